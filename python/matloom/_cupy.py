"""CuPy arrays. Imported only when a caller has passed one."""

from typing import Any

import cupy

from matloom._operands import Dense, Library, element_strides
from matloom._types import DType, element_type


class CuPy(Library):
    name = "CuPy"

    def read(self, what: str, array: Any) -> Dense:
        dtype = element_type(what, array.dtype)
        strides = element_strides(array)
        if strides is None:
            with array.device:
                return self.read(what, array.copy())
        return Dense(
            array.data.ptr, dtype, array.shape, strides, array.device.id, False, False, array
        )

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        with cupy.cuda.Device(device):
            return cupy.empty(shape, dtype.name)

    def one(self, dtype: DType, device: int) -> Any:
        with cupy.cuda.Device(device):
            return cupy.ones(1, dtype.name)

    def assign(self, target: Any, source: Any) -> None:
        with target.device:
            cupy.copyto(target, source, casting="unsafe")

    def stream(self, device: int) -> int:
        with cupy.cuda.Device(device):
            return int(cupy.cuda.get_current_stream().ptr)
