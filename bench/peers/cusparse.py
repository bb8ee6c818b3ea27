"""cuSPARSE's algorithms for CSR and COO, called directly in the library that PyTorch brings."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np

from bench.families import DTYPES, Case
from bench.gpu_sparse_workload import GpuSparseWorkload

# From cusparse.h and library_types.h.
NOT_SUPPORTED, NOT_TRANSPOSED, ZERO_BASED, INDEX_32, COLUMN_MAJOR, ROW_MAJOR = 10, 0, 0, 2, 1, 2
TYPES = {"f32": 0, "f64": 1, "c64": 4, "c128": 5}
ALGORITHMS = {
    "SpMM": {"COO1": 1, "COO2": 2, "COO3": 3, "COO4": 5, "CSR1": 4, "CSR2": 6, "CSR3": 12},
    "SpMV": {"COO1": 1, "COO2": 4, "CSR1": 2, "CSR2": 3},
}


class UnsupportedError(RuntimeError):
    """The algorithm does not take this case."""


class Call(NamedTuple):
    function: str
    algorithm: str
    order: int = ROW_MAJOR

    @property
    def name(self) -> str:
        return f"{self.function} {self.algorithm}" + " by columns" * (self.order == COLUMN_MAJOR)


def calls(case: Case) -> Iterator[Call]:
    """All that read the case's arrays as they are. A vector is also a matrix in either order."""
    ways = [("SpMM", ROW_MAJOR)]
    if len(case.b) == 1:
        ways += [("SpMM", COLUMN_MAJOR), ("SpMV", ROW_MAJOR)]
    for function, order in ways:
        for algorithm in ALGORITHMS[function]:
            if case.form == "prepared" or algorithm.startswith("COO"):
                yield Call(function, algorithm, order)


def _address(x: Any) -> c_void_p:
    return c_void_p(x.data_ptr())


class Cusparse:
    def __init__(self, stream: int) -> None:
        self.library, self.handle = ctypes.CDLL("libcusparse.so.12"), c_void_p()
        self._call("Create", byref(self.handle))
        self._call("SetStream", self.handle, c_void_p(stream))
        version = ctypes.c_int()
        self._call("GetVersion", self.handle, byref(version))
        self.description = f"{version.value // 1000}.{version.value // 100 % 10}"

    def prepare(
        self, call: Call, work: GpuSparseWorkload, c: Any, stack: ExitStack
    ) -> Callable[[], object]:
        """Preprocesses, and returns what launches a product until `stack` closes."""
        type_name = work.case.types[0]
        code = TYPES[type_name]
        a = self._sparse(call, work, code, stack)
        dense_b, dense_c = (self._dense(call, x, code, stack) for x in (work.b, c))
        alpha, beta = (np.array(x, DTYPES[type_name]).tobytes() for x in (1, 0))
        operations = [NOT_TRANSPOSED] * (2 if call.function == "SpMM" else 1)
        algorithm = ALGORITHMS[call.function][call.algorithm]
        arguments = (self.handle, *operations, alpha, a, dense_b, beta, dense_c, code, algorithm)
        size = c_size_t()
        self._call(f"{call.function}_bufferSize", *arguments, byref(size))
        buffer = c.new_empty(size.value + 1, dtype=work.torch.uint8)  # never null
        with suppress(UnsupportedError):
            self._call(f"{call.function}_preprocess", *arguments, _address(buffer))
        return lambda: self._call(call.function, *arguments, _address(buffer))

    def _sparse(self, call: Call, work: GpuSparseWorkload, code: int, stack: ExitStack) -> c_void_p:
        coo, a = call.algorithm.startswith("COO"), c_void_p()
        self._call(
            "CreateCoo" if coo else "CreateCsr",
            byref(a),
            *map(c_int64, (*work.case.a, work.case.entries)),
            *map(_address, (work.rows if coo else work.starts, work.columns, work.values)),
            *[INDEX_32] * (1 if coo else 2),
            *(ZERO_BASED, code),
        )
        stack.callback(self._call, "DestroySpMat", a)
        return a

    def _dense(self, call: Call, x: Any, code: int, stack: ExitStack) -> c_void_p:
        dense, rows, columns = c_void_p(), c_int64(len(x)), c_int64(x.numel() // len(x))
        if call.function == "SpMV":
            self._call("CreateDnVec", byref(dense), rows, _address(x), code)
            stack.callback(self._call, "DestroyDnVec", dense)
        else:
            layout = (rows, columns, columns if call.order == ROW_MAJOR else rows)
            self._call("CreateDnMat", byref(dense), *layout, _address(x), code, call.order)
            stack.callback(self._call, "DestroyDnMat", dense)
        return dense

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"cusparse{name}")(*arguments):
            error = UnsupportedError if status == NOT_SUPPORTED else RuntimeError
            raise error(f"cusparse{name} gave status {status}")
