"""The sparse contenders that are called from C++: matloom, MKL and Eigen."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from functools import partial

from bench.native import Array, Libraries, describe_array
from bench.peers import blas, compiled, ours
from bench.sparse_workload import SparseWorkload
from bench.timing import OURS, Contender, settle
from bench.workload import Workload


class Job(ctypes.Structure):
    """Mirrors `SparseJob` in native/sparse_job.hpp."""

    _fields_ = (
        *((name, Array) for name in ("row_data", "col_indices", "values", "b", "c")),
        *((name, ctypes.c_bool) for name in ("coo", "trusted", "on_gpu")),
        ("stream", ctypes.c_void_p),
        ("prepared", ctypes.c_void_p),
        ("error", ctypes.c_char_p),
    )

    def raise_error(self) -> None:
        if self.error:
            raise RuntimeError(self.error.decode())


def job_of(work: Workload) -> Job:
    assert isinstance(work, SparseWorkload)
    a, coo = work.a, work.case.form == "coo"
    arrays = (*(a.coords if coo else (a.indptr, a.indices)), a.data, work.b, work.c)
    return Job(*map(describe_array, arrays), coo=coo)


def _contender(
    peer: str,
    work: Workload,
    libraries: Libraries,
    module: ctypes.CDLL,
    set_threads: Callable[[], object],
    *extra: int,
) -> Contender:
    """From a module's `prepare_sparse`, which also takes `extra`, and its two companions."""
    job = job_of(work)
    build = libraries.loop(module.prepare_sparse, job, *extra)
    run = libraries.loop(module.multiply_sparse, job)
    release = partial(module.release_sparse, ctypes.byref(job))
    weakref.finalize(run, release)
    contender = Contender(peer, work, run, prepare=set_threads, finish=job.raise_error)

    def start_afresh() -> float:
        release()
        seconds = build(1)
        job.raise_error()
        return seconds

    set_threads()
    if work.case.form == "prepared":
        settle()
        # Waking threads and mapping code, which a second try is spared, would swamp a small case.
        tries = 1 if work.case.large else 2
        contender.first_seconds = min(start_afresh() + run(1) for _ in range(tries))
    else:
        start_afresh()
    return contender


class Matloom(ours.Matloom):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        set_threads = partial(self.module.set_threads, threads)
        yield _contender(OURS, work, self.libraries, self.module, set_threads)


class Mkl(blas.Mkl):
    def __init__(self, libraries: Libraries) -> None:
        super().__init__(libraries)
        if not hasattr(self.library, "mkl_sparse_optimize"):
            raise OSError(f"{self.description}, lacks mkl_sparse_optimize; install `mkl`")
        self.module = libraries.module("mkl_sparse")

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        for count in self.thread_choices(threads):
            set_threads, handle = partial(self.set_threads, count), self.library._handle
            contender = _contender("MKL", work, self.libraries, self.module, set_threads, handle)
            contender.variant = f"{count} threads" if count != threads else ""
            yield contender


class Eigen(compiled.Eigen):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        run = self.libraries.loop(self.module.multiply_sparse, job_of(work))
        yield Contender("Eigen", work, run, prepare=partial(self.module.set_threads, threads))
