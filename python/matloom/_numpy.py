"""NumPy arrays, and whatever else `numpy.asarray` takes."""

from typing import Any

import numpy as np

from matloom import _core
from matloom._operands import CPU, Dense, Library, element_strides
from matloom._types import DType, element_type


def _check_overrides(what: str, array: Any) -> None:
    """Types with units or labels would lose them without a word."""
    plain = np.ndarray.__array_ufunc__
    if getattr(type(array), "__array_ufunc__", plain) is not plain:
        raise TypeError(
            f"{what} is a {type(array).__name__}, which has its own rules for matmul: "
            "pass its values, as from numpy.asarray"
        )


def _native_copy(array: Any, writable: bool) -> Any:
    """Aligned and in this machine's byte order. An input's broadcast axes stay broadcast."""
    native = array.dtype.newbyteorder("=")
    if writable:
        return array.astype(native)
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return np.broadcast_to(distinct.astype(native), array.shape)


class NumPy(Library):
    name = "NumPy"

    def read(self, what: str, array: Any) -> Dense:
        values = array
        if type(array) is not np.ndarray:
            _check_overrides(what, array)
            array = array if isinstance(array, np.ndarray) else np.asarray(array)
            values = np.asarray(array)
        if values.ndim == 0 and what != "out":
            raise ValueError(f"{what} has no axes: an operand must be at least a vector")
        dtype = element_type(what, values.dtype)
        strides = element_strides(values)
        if strides is None or not (values.flags.aligned and values.dtype.isnative):
            return self.read(what, _native_copy(values, writable=what == "out"))
        return Dense(_core.address(values), dtype, values.shape, strides, CPU, False, False, array)

    def write(self, what: str, array: Any) -> Dense:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{what} must be a dense array, not a {type(array).__name__}")
        if not array.flags.writeable:
            raise ValueError(f"{what} is read-only")
        return self.read(what, array)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        return np.empty(shape, dtype.name)

    def one(self, dtype: DType, device: int) -> Any:
        return np.ones(1, dtype.name)

    def assign(self, target: Any, source: Any) -> None:
        np.copyto(target, source, casting="unsafe")

    def finish(self, result: Any, a: Any, b: Any, as_scalar: bool) -> Any:
        """As a ufunc does: the subclass of the highest priority wraps the result."""
        subclassed = [x for x in (a, b) if type(x) is not np.ndarray and isinstance(x, np.ndarray)]
        if not subclassed:
            return result[()] if as_scalar else result
        leader = max(subclassed, key=lambda x: x.__array_priority__)
        return leader.__array_wrap__(result, (np.matmul, (a, b), 0), as_scalar)
