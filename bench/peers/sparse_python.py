"""The sparse contenders that are called from Python: matloom's package, SciPy and PyTorch."""

import importlib
import timeit
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy

from bench.native import Libraries
from bench.peers import python
from bench.sparse_workload import SparseWorkload
from bench.timing import OURS, Contender
from bench.workload import Array, Workload


def _contender(peer: str, work: Workload, statement: str, **names: Any) -> Contender:
    return Contender(peer, work, timeit.Timer(statement, globals=names).timeit)


def _allocating(peer: str, work: Workload, product: str, **names: Any) -> Contender:
    """Frees each result before making the next, and keeps the last for the check."""
    kept: list[Array] = []
    statement = f"kept.clear(); kept.append({product})"
    contender = _contender(peer, work, statement, kept=kept, a=work.a, b=work.b, **names)
    contender.finish = lambda: np.copyto(work.c, kept[0], casting="no")
    return contender


class Package(python.Package):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        if not work.case.matrix:
            yield from super().contenders(work, threads)
            return
        contender = _allocating(OURS, work, "matmul(a, b)", matmul=self.matloom.matmul)
        yield replace(contender, prepare=partial(self.matloom.set_num_threads, threads))


class SciPy:
    def __init__(self, libraries: Libraries) -> None:
        # `@` has no `out`. The kernels behind it add to an existing result, sparing the allocation.
        self.kernels = importlib.import_module("scipy.sparse._sparsetools")
        self.description = scipy.__version__

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        if not work.case.matrix:
            return
        if work.case.form == "allocating":
            yield _allocating("SciPy", work, "a @ b")
            return
        assert isinstance(work, SparseWorkload)
        a, width = work.a, work.b.shape[1:]
        if a.format == "coo":
            name, head = "coo_matmat_dense" if width else "coo_matvec", (a.nnz, *width, *a.coords)
        else:
            name = "csr_matvecs" if width else "csr_matvec"
            head = (*a.shape, *width, a.indptr, a.indices)
        c = work.c.ravel()
        add = partial(getattr(self.kernels, name), *head, a.data, work.b.ravel(), c)
        # NumPy fills bytes with memset, and wider elements more slowly.
        yield _contender("SciPy", work, "fill(0); add()", fill=c.view(np.uint8).fill, add=add)


class PyTorch(python.PyTorch):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        assert isinstance(work, SparseWorkload)
        torch, a, b, c = self.torch, work.a, work.b, work.c
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            if a.format == "coo":
                arrays = map(torch.from_numpy, (np.array(a.coords, np.int64), a.data))
                tensor = torch.sparse_coo_tensor(*arrays, a.shape, is_coalesced=True)
                b, c = (x.reshape(len(x), -1) for x in (b, c))  # its COO has no `addmv`
            else:
                arrays = map(torch.from_numpy, (a.indptr, a.indices, a.data))
                tensor = torch.sparse_csr_tensor(*arrays, a.shape)
        names = {"a": tensor, "b": torch.from_numpy(b), "c": torch.from_numpy(c)}
        add = torch.addmm if b.ndim == 2 else torch.addmv
        contender = _contender("PyTorch", work, "add(c, a, b, beta=0, out=c)", add=add, **names)
        yield replace(contender, prepare=partial(torch.set_num_threads, threads))
