"""JAX arrays, read through DLPack. Used only when the caller has imported JAX.

JAX shows no stream. So on a GPU the host waits for the operands, and again for the product, which
runs on the default stream.
"""

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from matloom import _core
from matloom._dlpack import DLPack
from matloom._operands import CPU, Dense, row_major
from matloom._types import DType

_CUDA = 2  # DLPack's number

_ALIGNMENT = 64
"""JAX adopts host memory at a multiple of this, and copies any other."""


class _Fresh(NamedTuple):
    """An array on a GPU that nobody has seen yet, and that may therefore be written."""

    array: Any


@functools.cache
def _zeros() -> Any:
    """Unlike the plain function, it never returns a buffer that is shared."""
    jax = sys.modules["jax"]
    return jax.jit(jax.numpy.zeros, static_argnums=(0, 1))


def _gpu_of(what: str, array: Any) -> int:
    """CPU for an array elsewhere. Refuses what cannot be read on any device."""
    if isinstance(array, np.ndarray):
        return CPU
    if isinstance(array, sys.modules["jax"].core.Tracer):
        raise TypeError(
            f"{what} is a JAX tracer, and matloom needs values and records no gradient: "
            "call it outside jit, grad and vmap, or through jax.pure_callback"
        )
    if (count := len(array.devices())) > 1:
        raise ValueError(f"{what} lies on {count} JAX devices: jax.device_put moves it to one")
    if array.dtype.name not in DType.__members__:
        raise TypeError(f"{what} has the type {array.dtype}, which matloom does not multiply")
    kind, index = array.block_until_ready().__dlpack_device__()
    return int(index) if kind == _CUDA else CPU


def _jax_type(dtype: DType) -> np.dtype[Any]:
    element = np.dtype(dtype.name)
    if sys.modules["jax"].dtypes.canonicalize_dtype(element) != element:
        raise TypeError(
            f"the result would be {dtype.name}, which JAX would narrow: "
            "choose a narrower dtype or out_dtype, or set jax_enable_x64"
        )
    return element


class Jax(DLPack):
    name = "JAX"

    def view(self, what: str, array: Any) -> Any:
        """Copies an array that is on a GPU, which only alpha and beta need."""
        return super().view(what, array) if _gpu_of(what, array) == CPU else np.asarray(array)

    def read(self, what: str, array: Any) -> Dense:
        if (device := _gpu_of(what, array)) == CPU:
            return super().read(what, array)
        capsule = array.__dlpack__()  # which holds the memory even if the array is deleted
        address, _, shape, strides, _ = _core.read_dlpack(capsule)
        dtype, owner = DType[array.dtype.name], (array, capsule)
        return Dense(address, dtype, shape, strides or row_major(shape), device, owner=owner)

    def write(self, what: str, array: Any) -> Dense:
        if isinstance(array, _Fresh):
            return self.read(what, array.array)
        if not isinstance(array, np.ndarray):
            raise ValueError(f"{what} is a JAX array, which is read-only")
        return super().write(what, array)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        jax, element = sys.modules["jax"], _jax_type(dtype)
        if device == CPU:
            memory = np.empty(math.prod(shape) * element.itemsize + _ALIGNMENT, np.uint8)
            return np.ndarray(shape, element, memory, -_core.address(memory) % _ALIGNMENT)
        (gpu,) = (x for x in jax.local_devices(backend="cuda") if x.local_hardware_id == device)
        # Under a trace, where only concrete operands get this far, the result is concrete too.
        with jax.default_device(gpu), jax.core.eval_context():
            return _Fresh(_zeros()(shape, element))

    def cast(self, array: Dense, dtype: DType) -> Any:
        if array.device == CPU:
            return super().cast(array, dtype)
        return array.owner[0].astype(_jax_type(dtype))

    def release(self, device: int) -> None:
        if device != CPU:
            _core.synchronize(device, 0)

    def finish(self, result: Any, a: Any, b: Any, as_scalar: bool) -> Any:
        """On an operand's device, and bound to it only if that operand is."""
        jax = sys.modules["jax"]
        if isinstance(result, _Fresh):
            result = result.array
        leader = max((x for x in (a, b) if isinstance(x, jax.Array)), key=lambda x: x.committed)
        (device,) = leader.devices()
        with jax.default_device(device):
            return jax.device_put(result, device if leader.committed else None)
