"""One product on either device, with the time of the product alone."""

import copy
import time
from typing import Any

import numpy as np
import scipy.sparse

import matloom
from matloom import _core
from matloom._cli.errors import interruptible
from matloom._core import DType, RawArray
from matloom._formats import to_csr


def transposed(array: Any) -> Any:
    if array.ndim < 2:
        return array
    return array.T if array.ndim == 2 else array.mT


class OnCpu:
    def __init__(self, a: Any, b: Any, dtype: DType) -> None:
        self._a, self._b, self._dtype = a, b, dtype.name

    def explain(self) -> str:
        return matloom.explain(self._a, self._b, dtype=self._dtype)

    def run(self) -> tuple[Any, float]:
        """The result, and the seconds that it took."""
        start = time.perf_counter()
        result = matloom.matmul(self._a, self._b, dtype=self._dtype)
        return np.asarray(result), time.perf_counter() - start


def _upload(what: str, array: Any, dtype: DType, device: str) -> RawArray:
    if not scipy.sparse.issparse(array):
        return RawArray.upload(what, np.require(array, dtype.name, "A"), device)
    # SciPy's `astype` would add duplicates first, and knows no 16-bit floats.
    matrix = copy.copy(array) if array.format in ("csr", "csc", "coo") else to_csr(array)
    matrix.data = matrix.data.astype(dtype.name, copy=False)
    return RawArray.upload(what, matrix, device)


def _is_transpose(a: Any, b: Any) -> bool:
    return bool(transposed(a).__array_interface__ == getattr(b, "__array_interface__", None))


class OnGpu:
    """For arrays as files give them: sparse, or without gaps though perhaps transposed."""

    def __init__(self, a: Any, b: Any, dtype: DType, device: str) -> None:
        self._device = device
        self._a = _upload("A", a, dtype, device)
        if a is b:
            self._b = self._a
        elif isinstance(a, np.ndarray) and _is_transpose(a, b):
            self._b = self._a.transposed()
        else:
            self._b = _upload("B", b, dtype, device)

    def explain(self) -> str:
        return matloom.explain(self._a, self._b)

    @interruptible()
    def run(self) -> tuple[Any, float]:
        """The result, and the seconds that it took."""
        c = matloom.matmul(self._a, self._b)  # a kernel is loaded when it is first launched
        _core.synchronize(self._device)
        start = time.perf_counter()
        matloom.matmul(self._a, self._b, c)
        _core.synchronize(self._device)
        seconds = time.perf_counter() - start
        return c.download(), seconds


class OfTwoSparse:
    """On any device. The result is a SciPy CSR array."""

    def __init__(self, a: Any, b: Any, dtype: DType, device: str) -> None:
        if dtype.name in ("float16", "bfloat16"):
            raise TypeError(f"a sparse result cannot be {dtype.name}: pass --dtype f32")
        self._dtype = dtype.name
        self._operands = [x if device == "cpu" else matloom.SparseMatrix(x, device) for x in (a, b)]

    def explain(self) -> str:
        return matloom.explain(*self._operands, dtype=self._dtype)

    def run(self) -> tuple[Any, float]:
        """The result, and the seconds that it took."""
        start = time.perf_counter()
        result = matloom.matmul(*self._operands, dtype=self._dtype)
        seconds = time.perf_counter() - start
        return result.to_scipy() if isinstance(result, matloom.SparseMatrix) else result, seconds
