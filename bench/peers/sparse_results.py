"""Sparse times sparse and sampled products, on either device. Every contender allocates."""

import ctypes
import importlib
import importlib.metadata
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from bench.native import Libraries
from bench.peers import blas, python
from bench.timing import OURS, Contender

Call = Callable[[], Any]
BORROWED = "matloom borrowed"


def _contender(
    name: str, work: Any, call: Call, prepare: Call, to_scipy: Any = None, wait: Call = lambda: None
) -> Contender:
    """Each result is freed before the next is made. That of the first sample is checked."""
    results: list[Any] = []

    def run(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            results.clear()
            results.append(call())
        wait()
        return time.perf_counter() - start

    def finish() -> None:
        result = results.pop()
        if len(contender.samples) == 1:
            work.result = to_scipy(result) if to_scipy else result

    contender = Contender(name, work, run, prepare=prepare, finish=finish)
    return contender


def _tensors(torch: Any, work: Any, device: str) -> list[Any]:
    """A, B and the pattern."""

    def tensor(x: Any) -> Any:
        if not scipy.sparse.issparse(x):
            return torch.from_numpy(x).to(device)
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            return torch.sparse_csr_tensor(*map(tensor, (x.indptr, x.indices, x.data)), x.shape)

    return [tensor(x) for x in (work.a, work.b, work.pattern)]


def _from_tensor(x: Any) -> Any:
    arrays = x.values(), x.col_indices(), x.crow_indices()
    return scipy.sparse.csr_array(tuple(y.cpu().numpy() for y in arrays), tuple(x.shape))


def _waiter(torch: Any, device: str) -> Call:
    return torch.cuda.synchronize if device == "cuda" else lambda: None


def _on_tensors(
    name: str, torch: Any, library: Any, work: Any, device: str, prepare: Call
) -> Contender:
    a, b, pattern = _tensors(torch, work, device)
    if work.is_pair:
        call = partial(library.matmul, a, b)
    elif library is torch:
        call = partial(torch.sparse.sampled_addmm, pattern, a, b, beta=0)
    else:
        call = partial(library.sampled_matmul, a, b, pattern)
    return _contender(name, work, call, prepare, _from_tensor, _waiter(torch, device))


def gpu_contenders(gpu: Any, work: Any) -> list[Contender]:
    """PyTorch calls cuSPARSE for both. It checks no index, so our pattern is checked beforehand."""
    torch, ours = gpu.torch, gpu.libraries.package()
    libraries = {OURS if work.is_pair else BORROWED: ours, "cuSPARSE": torch}
    found = [_on_tensors(x, torch, libraries[x], work, gpu.device, lambda: None) for x in libraries]
    if work.is_pair:
        return found
    a, b, pattern = _tensors(torch, work, gpu.device)
    call = partial(ours.sampled_matmul, a, b, ours.SparseMatrix(pattern))
    to_scipy, wait = ours.SparseMatrix.to_scipy, _waiter(torch, gpu.device)
    return [_contender(OURS, work, call, lambda: None, to_scipy, wait), *found]


class Matloom(python.Package):
    def contenders(self, work: Any, threads: int) -> Iterator[Contender]:
        prepare = partial(self.matloom.set_num_threads, threads)
        if work.is_pair:
            yield _contender(OURS, work, partial(self.matloom.matmul, work.a, work.b), prepare)
            return
        torch = importlib.import_module("torch")
        both = lambda: (prepare(), torch.set_num_threads(threads))  # noqa: E731
        yield _on_tensors(OURS, torch, self.matloom, work, "cpu", both)


class PyTorch(python.PyTorch):
    def contenders(self, work: Any, threads: int) -> Iterator[Contender]:
        prepare = partial(self.torch.set_num_threads, threads)
        yield _on_tensors("PyTorch", self.torch, self.torch, work, "cpu", prepare)


class SciPy:
    """Its rows are not sorted."""

    def __init__(self, libraries: Libraries) -> None:
        self.description = scipy.__version__

    def contenders(self, work: Any, threads: int) -> Iterator[Contender]:
        yield _contender("SciPy", work, lambda: work.a @ work.b, lambda: None)


class GraphBlas:
    def __init__(self, libraries: Libraries) -> None:
        self.library = importlib.import_module("graphblas")
        self.description = f"SuiteSparse {importlib.metadata.version('suitesparse-graphblas')}"

    def contenders(self, work: Any, threads: int) -> Iterator[Contender]:
        a, b = map(self.library.io.from_scipy_sparse, (work.a, work.b))
        prepare = partial(self.library.ss.config.__setitem__, "nthreads", threads)
        to_scipy = self.library.io.to_scipy_sparse
        # Waiting for a matrix sorts its rows.
        yield _contender("GraphBLAS", work, lambda: a.mxm(b).new().wait(), prepare, to_scipy)


class _Handle(ctypes.c_void_p):
    """One of MKL's matrices."""

    library: Any = None

    def __del__(self) -> None:
        self.library.mkl_sparse_destroy(self)


class Mkl(blas.Mkl):
    def contenders(self, work: Any, threads: int) -> Iterator[Contender]:
        _Handle.library, letter = (
            self.library,
            {"f": "s", "d": "d", "F": "c", "D": "z"}[work.a.dtype.char],
        )
        a, b = (self._handle(letter, x) for x in (work.a, work.b))

        def multiply() -> _Handle:
            c, no_transpose = _Handle(), 10
            self._call("spmm", no_transpose, a, b, ctypes.byref(c))
            self._call("order", c)
            return c

        for count in self.thread_choices(threads):
            to_scipy = partial(self._export, letter, work.a.dtype)
            contender = _contender(
                "MKL", work, multiply, partial(self.set_threads, count), to_scipy
            )
            contender.variant = f"{count} threads" if count != threads else ""
            yield contender

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, f"mkl_sparse_{name}")(*arguments):
            raise RuntimeError(f"mkl_sparse_{name} gave the status {status}")

    def _handle(self, letter: str, x: Any) -> _Handle:
        handle, arrays = _Handle(), (x.indptr, x.indptr[1:], x.indices, x.data)
        pointers = (ctypes.c_void_p(y.ctypes.data) for y in arrays)
        self._call(f"{letter}_create_csr", ctypes.byref(handle), 0, *x.shape, *pointers)
        return handle

    def _export(self, letter: str, dtype: Any, handle: _Handle) -> Any:
        base, rows, cols = (ctypes.c_int() for _ in range(3))
        starts, ends, indices, values = (ctypes.POINTER(ctypes.c_int)() for _ in range(4))
        outputs = base, rows, cols, starts, ends, indices, values
        self._call(f"{letter}_export_csr", handle, *map(ctypes.byref, outputs))
        count, read = ends[rows.value - 1], np.ctypeslib.as_array
        arrays = (
            read(values, [count * dtype.itemsize // 4]).view(dtype),
            read(indices, [count]),
            np.append(read(starts, [rows.value]), np.int32(count)),
        )
        return scipy.sparse.csr_array(arrays, (rows.value, cols.value), copy=True)
