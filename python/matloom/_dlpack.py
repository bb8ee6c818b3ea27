"""Arrays on the CPU that have `__dlpack__`. Each is read as a NumPy view of its memory."""

import importlib
import types
from typing import Any

import numpy as np

from matloom import _core
from matloom._numpy import NumPy
from matloom._operands import Dense
from matloom._types import DType

# DLPack's numbers for devices and for kinds of element.
_HOST_MEMORY = (1, 3, 11)  # ordinary, and pinned by CUDA or ROCm
_DEVICES = {2: "a CUDA GPU", 10: "a ROCm GPU", 13: "a CUDA GPU"}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


def _numpy_type(what: str, code: int, bits: int, lanes: int) -> np.dtype[Any]:
    name = f"{_KINDS.get(code)}{bits}".replace("bool8", "bool")
    if lanes != 1 or name not in DType.__members__:
        raise TypeError(
            f"{what} has a type that matloom does not multiply: "
            f"DLPack's code {code}, with {lanes} x {bits} bits"
        )
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")  # which teaches NumPy the name
        except ImportError as error:
            raise TypeError(f"{what} is bfloat16, which needs: pip install ml_dtypes") from error
    return np.dtype(name)


def _export(what: str, array: Any) -> Any:
    kind, _ = array.__dlpack_device__()
    if kind not in _HOST_MEMORY:
        where = _DEVICES.get(kind, f"DLPack's device type {int(kind)}")
        raise ValueError(
            f"{what} is on {where}, and matloom reads a {type(array).__name__} through DLPack, "
            "on the CPU only: on a CUDA GPU, torch.from_dlpack and cupy.from_dlpack give an array "
            "that it takes, without a copy"
        )
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # a producer from before DLPack 1.0
        return array.__dlpack__()


class DLPack(NumPy):
    """The protocol has no way to make an array, so a new result is NumPy's."""

    name = "DLPack"

    def view(self, what: str, array: Any) -> Any:
        if isinstance(array, np.ndarray):
            return array
        capsule = _export(what, array)
        address, element, shape, strides, writable = _core.read_dlpack(capsule)
        dtype = _numpy_type(what, *element)
        interface = {
            "version": 3,
            "data": (address, not writable),
            "typestr": f"V{dtype.itemsize}",
            "shape": shape,
            "strides": strides and tuple(step * dtype.itemsize for step in strides),
        }
        # An empty tensor has a null address, which means something else to NumPy.
        if 0 in shape:
            empty = np.empty(shape, dtype)
            empty.flags.writeable = writable
            return empty
        owner = types.SimpleNamespace(__array_interface__=interface, capsule=capsule)
        return np.asarray(owner).view(dtype)

    def read(self, what: str, array: Any) -> Dense:
        return super().read(what, self.view(what, array))

    def write(self, what: str, array: Any) -> Dense:
        return super().write(what, self.view(what, array))

    def assign(self, target: Any, source: Any) -> None:
        # NumPy returns at once where the two are the same elements.
        super().assign(self.view("out", target), source)
