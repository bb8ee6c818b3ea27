"""Reads the devices and streams that callers give to `Queue` and `SparseMatrix`."""

import sys
from typing import Any

from matloom import _core


def _is_a(value: object, module: str, name: str) -> bool:
    """The module is not imported to find out."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _kind_of(value: object) -> str | None:
    """The kind of GPU behind a device or a stream, if its library is one that we know.

    PyTorch and CuPy keep CUDA's names when they are built for ROCm.
    """
    if _is_a(value, "dpctl", "SyclQueue"):
        return "sycl"
    if _is_a(value, "torch", "device") or _is_a(value, "torch", "Stream"):
        return "hip" if sys.modules["torch"].version.hip else "cuda"
    if type(value).__module__.startswith("cupy."):
        return "hip" if sys.modules["cupy"].cuda.runtime.is_hip else "cuda"
    return None


def read_device(device: Any) -> tuple[str, Any]:
    """Its name, and the `dpctl.SyclQueue` that it is or has, if any."""
    if _is_a(device, "dpctl", "SyclDevice"):  # the queue that dpnp gives arrays on that device
        device = sys.modules["dpctl"].get_device_cached_queue(device)
    queue = getattr(device, "sycl_queue", device)
    kind = _kind_of(queue)
    if kind == "sycl":
        return _core.device_of_queue(queue), queue
    name = _core.device_name(
        f"cuda:{device.id}" if _is_a(device, "cupy.cuda", "Device") else device
    )
    return name.replace("cuda", kind or "cuda"), None


def read_stream(stream: Any, device: str) -> int | None:
    """The address of a stream for the device of this name."""
    if stream is None:
        return None
    kind, found = device.partition(":")[0], _kind_of(stream)
    if kind == "sycl" and found != "sycl":
        raise TypeError(f"the stream of {device} must be a dpctl.SyclQueue, not {stream!r}")
    if kind != "cpu" and found not in (None, kind):
        raise ValueError(f"the stream is one of {found}, but the queue is on {device}")
    if found == "sycl":
        _core.device_of_queue(stream)  # refuses a queue of another SYCL runtime than ours
        return int(stream.addressof_ref())
    if type(stream) is int and 0 <= stream < 2**64:
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "ptr"):  # CuPy's streams may lack that protocol
        return int(stream.ptr)
    raise TypeError(f"stream must be a CUDA stream, a HIP stream or an address, not {stream!r}")
