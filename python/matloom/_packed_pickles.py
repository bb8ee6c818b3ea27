"""A `PackedMatrix` as a pickle holds it, in format 1.

The layout suits one device and one release, so the state has plain row-major arrays, little-endian:
the elements, or the integers in two's complement, with scales and offsets. Integers of 4 bits lie
two to a byte, the first in its lower half. Saved pickles must keep loading.
"""

import math
import zlib
from typing import Any

import numpy as np

from matloom import _core
from matloom._homes import Home

_VERSION = 1
_ARRAYS = "values", "scales", "offsets"
_FACTS = "shape", "stored_dtype", "scale_dtype", "bits", "group", "signed", "library", "device"


def _checksum(state: dict[str, Any]) -> int:
    dtype = _core.element_type("the matrix", state["dtype"]).name
    checksum = zlib.crc32(repr([dtype, *(state[name] for name in _FACTS)]).encode())
    for name in _ARRAYS:
        checksum = zlib.crc32(state[name], checksum)
    return checksum


def _paired(integers: bytes) -> bytes:
    halves = np.frombuffer(integers + bytes(len(integers) % 2), np.uint8) & 15
    return (halves[::2] | halves[1::2] << 4).tobytes()


def _unpaired(pairs: bytes, count: int, signed: bool) -> bytes:
    both = np.frombuffer(pairs, np.uint8)
    on_top = np.stack((both << 4, both & 0xF0), axis=1).view(np.int8 if signed else np.uint8)
    return (on_top >> 4).ravel()[:count].tobytes()


def state_of(matrix: Any) -> dict[str, Any]:
    dtype, group, bits, zero, _, scale_dtype, _, _, *shape = matrix._facts
    values, scales, offsets = matrix._parts()
    state = {
        "version": _VERSION,
        "shape": tuple(shape),
        "dtype": matrix.dtype,
        "stored_dtype": _core.DType(dtype).name,
        "scale_dtype": _core.DType(scale_dtype).name,
        "bits": bits if group else 0,
        "group": group,
        "signed": zero != 0,
        "library": matrix._home.library,
        "device": matrix.device,
        "values": _paired(values) if bits == 4 else values,
        "scales": scales,
        "offsets": offsets,
    }
    return state | {"checksum": _checksum(state)}


def _pack(state: dict[str, Any], device: str) -> tuple[Any, list[int], str]:
    array = _core.RawArray.from_buffer
    shape, values, bits, group = (state[name] for name in ("shape", "values", "bits", "group"))
    if not bits:
        return _core.pack(array(values, shape, _core.DType[state["stored_dtype"]]), 0, 0, device)
    if bits == 4:
        values = _unpaired(values, math.prod(shape), state["signed"])
    q = array(values, shape, _core.DType["int8" if state["signed"] else "uint8"])
    factors = (*shape[:-2], -(-shape[-2] // group), shape[-1]), _core.DType[state["scale_dtype"]]
    offsets = array(state["offsets"], *factors) if state["offsets"] else None
    return _core.pack_parts(q, array(state["scales"], *factors), offsets, bits, group)


def parts_of(state: dict[str, Any]) -> tuple[Any, list[int], Home, Any]:
    """What `PackedMatrix._adopt` takes."""
    try:
        if state["version"] > _VERSION:
            raise ValueError(f"it is in format {state['version']}, of a later matloom")
        if state["checksum"] != _checksum(state):
            raise ValueError("its checksum does not match")
        home = Home.nearest(state["library"], state["device"])
        memory, facts, _ = _pack(state, home.device)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"this pickle of a PackedMatrix cannot be loaded: {error}") from error
    return home.bring(memory), facts, home, state["dtype"]
