"""One product on either device, with the time of the product alone."""

import math
import time
from typing import Any

import numpy as np
import scipy.sparse

import matloom
from matloom import _core
from matloom._arguments import NUMPY
from matloom._cli.errors import interruptible
from matloom._operands import Dense, Options, Sparse, unallocated
from matloom._scipy import read_scipy
from matloom._types import DType
from matloom._uploads import upload, upload_sparse

_GPU = 0


def transposed(array: Any) -> Any:
    if array.ndim < 2:
        return array
    return array.T if array.ndim == 2 else array.mT


class CpuProduct:
    def __init__(self, a: Any, b: Any, dtype: DType) -> None:
        self._a, self._b, self._dtype = a, b, dtype.name

    def explain(self) -> str:
        return matloom.explain(self._a, self._b, dtype=self._dtype)

    def run(self) -> tuple[Any, float]:
        """The result, and the seconds that it took."""
        start = time.perf_counter()
        result = matloom.matmul(self._a, self._b, dtype=self._dtype)
        return np.asarray(result), time.perf_counter() - start


def _upload(what: str, array: Any, dtype: DType) -> Dense | Sparse:
    if scipy.sparse.issparse(array):
        matrix = read_scipy(what, array)
        rows, cols, values = matrix.owner
        arrays = rows, cols, values.astype(dtype.name, copy=False)
        return upload_sparse(matrix._replace(dtype=dtype), arrays, _GPU)
    host = NUMPY.read(what, np.require(array, dtype.name, "A"))
    buffer = upload(host.owner, _GPU)
    return host._replace(address=buffer.address, device=_GPU, owner=buffer)


def _is_transpose(a: Any, b: Any) -> bool:
    return bool(transposed(a).__array_interface__ == getattr(b, "__array_interface__", None))


class GpuProduct:
    """For arrays as files give them: sparse, or without gaps though perhaps transposed."""

    def __init__(self, a: Any, b: Any, dtype: DType) -> None:
        self._a = _upload("A", a, dtype)
        if a is b:
            self._b = self._a
        elif isinstance(self._a, Dense) and _is_transpose(a, b):
            strides = self._a.strides
            self._b = self._a._replace(shape=b.shape, strides=(*strides[:-2], *strides[:-3:-1]))
        else:
            self._b = _upload("B", b, dtype)
        self._c = unallocated(_core.result_shape(a.shape, b.shape), dtype, _GPU)
        self._options = Options(alpha=1, beta=0, dtype=dtype)

    def explain(self) -> str:
        return _core.explain(self._a, self._b, self._c, self._options)

    @interruptible()
    def run(self) -> tuple[Any, float]:
        """The result, and the seconds that it took."""
        result = np.empty(self._c.shape, self._c.dtype.name)
        buffer = _core.DeviceBuffer(result.nbytes, _GPU)
        c = self._c._replace(address=buffer.address)
        seconds = math.inf
        for _ in range(2):  # CUDA loads a kernel when it is first launched
            _core.synchronize(_GPU, 0)
            start = time.perf_counter()
            _core.multiply(self._a, self._b, c, self._options)
            _core.synchronize(_GPU, 0)
            seconds = time.perf_counter() - start
        buffer.download(_core.address(result))
        return result, seconds
