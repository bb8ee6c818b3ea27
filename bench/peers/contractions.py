"""The contenders for contractions. Each gives a new C-contiguous array."""

import importlib.metadata
import math
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.families import Case
from bench.native import Libraries
from bench.peers import python
from bench.timing import OURS, Contender
from bench.workload import Workload


def _contender(
    name: str, work: Workload, call: Callable[[], Any], prepare: Callable[[], object]
) -> Contender:
    """A call may take seconds, so the result that is checked is that of the last timed one."""
    results: list[Any] = []

    def keep() -> None:
        results.clear()
        results.append(call())

    def finish() -> None:
        work.c[...] = np.asarray(results.pop())

    run = timeit.Timer(keep).timeit
    return Contender(name, work, run, prepare=prepare, finish=finish, starts_warm=True)


class Matloom(python.Package):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        prepare = partial(self.matloom.set_num_threads, threads)
        prepare()
        arguments = work.case.subscripts, work.a, work.b
        contender = _contender(OURS, work, partial(self.matloom.einsum, *arguments), prepare)
        yield replace(contender, kernel=self.matloom.explain(*arguments))


class Product(python.Package):
    """Our product of row-major matrices with the same M, N and K."""

    name = "matloom product"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        case = work.case
        k = case.operations // 2 // math.prod(case.c)
        plain = Workload(Case("", case.types, (work.a.size // k, k), (k, work.b.size // k)))
        call = partial(self.matloom.matmul, plain.a, plain.b)
        yield _contender(self.name, plain, call, partial(self.matloom.set_num_threads, threads))


class NumPy(python.NumPy):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        einsum = partial(np.einsum, work.case.subscripts, work.a, work.b, optimize=True)
        prepare = partial(self.blas.limit, limits=threads)
        yield _contender("NumPy", work, lambda: np.ascontiguousarray(einsum()), prepare)


class PyTorch(python.PyTorch):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        tensors = (python.tensor_of(self.torch, x) for x in (work.a, work.b))
        einsum = partial(self.torch.einsum, work.case.subscripts, *tensors)
        prepare = partial(self.torch.set_num_threads, threads)
        yield _contender("PyTorch", work, lambda: einsum().contiguous(), prepare)


class Tblis:
    def __init__(self, libraries: Libraries) -> None:
        self.tblis = importlib.import_module("pytblis")
        self.description = importlib.metadata.version("pytblis")

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        contract = partial(self.tblis.contract, work.case.subscripts, work.a, work.b)
        prepare = partial(self.tblis.set_num_threads, threads)
        yield _contender("pytblis", work, lambda: contract(out=np.empty_like(work.c)), prepare)
