"""What python/src/arrays/jax.cpp asks of JAX. Imported only when a caller has passed its arrays."""

import math
from typing import Any

import jax
import numpy as np

from matloom import _core

_CUDA, _ROCM = 2, 10  # DLPack's numbers

_ALIGNMENT = 64
"""JAX adopts host memory at a multiple of this, and copies any other."""

_zeros = jax.jit(jax.numpy.zeros, static_argnums=(0, 1))
"""Unlike the plain function, it never returns a buffer that is shared."""


def ready_device(what: str, array: Any) -> str:
    """Waits for the array, and names its device. Refuses what cannot be read on any device."""
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"{what} is a JAX tracer, and matloom needs values and records no gradient: "
            "call it outside jit, grad and vmap, or through jax.pure_callback"
        )
    if (count := len(array.devices())) > 1:
        raise ValueError(f"{what} lies on {count} JAX devices: jax.device_put moves it to one")
    _core.element_type(what, array.dtype)
    kind, index = array.block_until_ready().__dlpack_device__()
    if kind in (_CUDA, _ROCM):
        return f"{'cuda' if kind == _CUDA else 'hip'}:{index}"
    return "cpu"  # or a device that the reader of DLPack will refuse


def _element(name: str) -> np.dtype[Any]:
    element = np.dtype(name)
    if jax.dtypes.canonicalize_dtype(element) != element:
        raise TypeError(
            f"the result would be {name}, which JAX would narrow: "
            "choose a narrower dtype or out_dtype, or set jax_enable_x64"
        )
    return element


def empty(shape: tuple[int, ...], dtype: str, device: str) -> Any:
    """On the CPU it is a NumPy array, until `adopt`."""
    element = _element(dtype)
    if device == "cpu":
        memory = np.empty(math.prod(shape) * element.itemsize + _ALIGNMENT, np.uint8)
        return np.ndarray(shape, element, memory, -memory.ctypes.data % _ALIGNMENT)
    kind, index = device.split(":")
    gpus = jax.local_devices(backend="rocm" if kind == "hip" else kind)
    (gpu,) = (x for x in gpus if x.local_hardware_id == int(index))
    # Under a trace, where only concrete operands get this far, the result is concrete too.
    with jax.default_device(gpu), jax.core.eval_context():
        return _zeros(shape, element)


def cast(array: Any, dtype: str) -> Any:
    return array.astype(_element(dtype))


def adopt(result: Any, a: Any, b: Any) -> Any:
    """On an operand's device, and bound to it only if that operand is."""
    leader = max((x for x in (a, b) if isinstance(x, jax.Array)), key=lambda x: x.committed)
    (device,) = leader.devices()
    with jax.default_device(device):
        return jax.device_put(result, device if leader.committed else None)
