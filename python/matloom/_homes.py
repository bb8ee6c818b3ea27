"""The library and the device that a `PackedMatrix` came from, and that its arrays go to."""

import importlib
import sys
from typing import Any, NamedTuple, Self

from matloom import _core

_ARRAY_CLASSES = {"torch": "Tensor", "cupy": "ndarray", "jax": "Array"}


class Home(NamedTuple):
    library: str
    device: str
    queue: Any = None  # on a SYCL device

    @classmethod
    def of(cls, array: Any, device: str) -> Self:
        for library, name in _ARRAY_CLASSES.items():
            if isinstance(array, getattr(sys.modules.get(library), name, ())):
                return cls(library, device)
        if device.startswith("sycl"):
            library = "dpnp" if type(array).__module__.startswith("dpnp") else "dpctl.tensor"
            return cls(library, device, getattr(array, "sycl_queue", None))
        return cls("numpy", device)

    @classmethod
    def nearest(cls, library: str, device: str) -> Self:
        """On that device, or on the first of its kind if this machine has fewer."""
        if library not in (*_ARRAY_CLASSES, "numpy", "dpnp", "dpctl.tensor"):
            raise ValueError(f"it names the unknown library {library!r}")
        kind, _, index = device.partition(":")
        if kind != "cpu" and int(index) >= _core.device_count(kind):
            device = f"{kind}:0"
        return cls(library, device)

    @property
    def _index(self) -> int:
        return int(self.device.partition(":")[2] or 0)

    def empty(self) -> Any:
        """An array without elements."""
        xp, np = map(importlib.import_module, (self.library, "numpy"))
        on_cpu = self.device == "cpu"
        if self.library == "torch":
            return xp.empty(0, device="cpu" if on_cpu else f"cuda:{self._index}")
        if self.library == "cupy":
            with xp.cuda.Device(self._index):
                return xp.empty(0)
        if self.library == "jax":
            return xp.device_put(
                np.empty(0, "f4"), xp.devices("cpu" if on_cpu else "gpu")[self._index]
            )
        if on_cpu:
            return np.empty(0)
        place = self.queue or importlib.import_module("dpctl").get_devices()[self._index]
        return xp.empty(0, dtype="f4", device=place)

    def bring(self, memory: Any) -> Any:
        """NumPy's bytes on the device, where its library knows when they may be freed."""
        xp = importlib.import_module(self.library)
        if self.library == "torch":
            with xp.inference_mode(False):  # so that a backward pass may save them
                return xp.from_numpy(memory).to(self.empty().device)
        if self.device == "cpu":
            return memory
        if self.library == "cupy":
            with xp.cuda.Device(self._index):
                copy = xp.asarray(memory)
                xp.cuda.get_current_stream().synchronize()
                return copy
        if self.library == "jax":
            return xp.device_put(memory, self.empty().device)
        return xp.asarray(memory, device=self.empty().device)

    def dtype_of(self, array: Any, otherwise: _core.DType) -> Any:
        """The array's type, if it has one that this library would show."""
        if self.library == "torch":
            return getattr(array, "dtype", getattr(sys.modules["torch"], otherwise.name))
        np, dtype = importlib.import_module("numpy"), getattr(array, "dtype", None)
        return dtype.newbyteorder("=") if isinstance(dtype, np.dtype) else np.dtype(otherwise.name)
