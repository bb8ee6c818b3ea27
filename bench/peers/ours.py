"""matloom through its C++ interface, and the settings of it that serve as yardsticks."""

import ctypes
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bench.families import Case
from bench.native import Array, Libraries, describe_array, text_from
from bench.timing import FORCED, OURS, Contender
from bench.workload import Workload

PRECISIONS = {"tf32": 1, "split": 2}  # the values of matloom::Precision
MOST_ADDED_WORKSPACE = 2**30  # bytes, beyond the chosen plan's, of a forced one that is tried


class Job(ctypes.Structure):
    """Mirrors `Job` in native/dense_job.hpp."""

    _fields_ = (
        ("a", Array),
        ("b", Array),
        ("c", Array),
        ("stream", ctypes.c_void_p),
        ("on_gpu", ctypes.c_bool),
        ("lower_triangle", ctypes.c_bool),
        ("batch_invariant", ctypes.c_bool),
        ("precision", ctypes.c_uint8),
        ("error", ctypes.c_char_p),
    )

    def raise_error(self) -> None:
        if self.error:
            raise RuntimeError(self.error.decode())


def job_for(case: Case, arrays: Iterable[Array]) -> Job:
    return Job(
        *arrays,
        lower_triangle=case.form == "triangle",
        batch_invariant=case.form == "invariant",
        precision=PRECISIONS.get(case.form, 0),
    )


class ForcedPlan(NamedTuple):
    number: int  # which `multiply_forced` takes
    added_workspace: int
    text: str


class Matloom:
    def __init__(self, libraries: Libraries) -> None:
        self.libraries = libraries
        self.module = libraries.module("matloom")
        self.description = " ".join(text_from(self.module.describe).replace("\n", "; ").split())

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        yield self._contender(OURS, work, threads)

    def forced_plans(self, job: Job) -> list[ForcedPlan]:
        """Those that differ from the chosen one. Their numbers hold until the next call of this."""
        lines = text_from(self.module.list_plans, ctypes.byref(job)).splitlines()
        job.raise_error()
        listed = [line.split(" ", 1) for line in lines]
        plans = [
            ForcedPlan(number, int(workspace) - int(listed[0][0]), text)
            for number, (workspace, text) in enumerate(listed)
        ]
        return [plan for plan in plans[1:] if plan.added_workspace <= MOST_ADDED_WORKSPACE]

    def _contender(self, name: str, work: Workload, threads: int) -> Contender:
        job = job_for(work.case, map(describe_array, (work.a, work.b, work.c)))
        prepare = partial(self.module.set_threads, threads)
        prepare()
        plan = text_from(self.module.describe_plan, ctypes.byref(job))
        job.raise_error()
        run = self.libraries.loop(self.module.multiply, job)
        return Contender(name, work, run, prepare=prepare, finish=job.raise_error, kernel=plan)


class Direct(Matloom):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        yield self._contender("matloom direct", work, threads)


class Forced(Matloom):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        job = job_for(work.case, map(describe_array, (work.a, work.b, work.c)))
        self.module.set_threads(threads)
        for plan in self.forced_plans(job):
            run = self.libraries.loop(self.module.multiply_forced, job, plan.number)
            yield Contender(FORCED, work, run, variant=plan.text, finish=job.raise_error)


class Serial(Matloom):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        if threads > 1:
            yield self._contender("matloom serial", work, 1)


class Default(Matloom):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        plain = Workload(replace(work.case, form="plain"))
        yield self._contender("matloom default", plain, threads)


class Float32(Matloom):
    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        floats = Workload(replace(work.case, types=("f32", "f32", "f32")))
        yield self._contender("matloom f32", floats, threads)
