"""Gives each family a fresh process.

Libraries read their settings from the environment once, and a peer that crashes must not take the
run with it. The GPU's families share a process, which takes longer to start than they to run.
"""

import faulthandler
import multiprocessing
import os
from multiprocessing.connection import Connection
from typing import Any

from bench.families import Case, Family
from bench.native import Libraries
from bench.timing import OURS
from bench.worker import Record, Worker

# Pools spin for a millisecond or two after a call: hot within a timing loop, soon asleep after it.
SPIN_TIMES = {"GOMP_SPINCOUNT": "50000", "KMP_BLOCKTIME": "2", "OPENBLAS_THREAD_TIMEOUT": "22"}
# What holds the peers to one of our instruction sets.
ISA_CAPS = {
    "avx2": {
        "OPENBLAS_CORETYPE": "Haswell",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "LIBXSMM_TARGET": "hsw",
    },
    "avx512_bf16": {
        "MKL_ENABLE_INSTRUCTIONS": "AVX512_E3",
        "ONEDNN_MAX_CPU_ISA": "AVX512_CORE_BF16",
    },
}
ISA_CAP_NAMES = {name for caps in ISA_CAPS.values() for name in caps}
THREAD_CAPS = [
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "MATLOOM")
]


def set_environment(isa: str | None) -> None:
    """Replaces whatever inherited settings would hold a contender back."""
    for name in (
        "MATLOOM_ISA",
        *ISA_CAP_NAMES,
        *THREAD_CAPS,
    ):
        os.environ.pop(name, None)
    os.environ.update(SPIN_TIMES | ISA_CAPS.get(isa or "", {}))
    if isa:
        os.environ["MATLOOM_ISA"] = isa


def _serve(pipe: Connection, running: Any, libraries: Libraries) -> None:
    faulthandler.enable()
    worker = Worker(libraries, lambda name: setattr(running, "value", name.encode()))
    while True:
        method, *arguments = pipe.recv()
        pipe.send(getattr(worker, method)(*arguments))


class MatloomCrashError(Exception):
    """The process died while matloom, not a peer, was loading or running."""


class FamilyProcess:
    """A `Worker` in a child process, which starts again without any peer that kills it."""

    def __init__(self, family: Family, libraries: Libraries) -> None:
        self.family, self.libraries = family, libraries
        self.crashed: set[str] = set()
        self.setup = self._start()

    def switch_to(self, family: Family) -> None:
        self.family = family
        self.setup = self._ask("load", family, self.crashed) or self._start()

    def measure(self, case: Case, threads: int, rounds: int) -> Record:
        while (record := self._ask("measure", case, threads, rounds)) is None:
            self._start()
        return record

    def close(self) -> None:
        self.child.kill()
        self.child.join()

    def _start(self) -> Record:
        context = multiprocessing.get_context("spawn")
        self.running = context.RawArray("c", 64)
        self.pipe, far_end = context.Pipe()
        arguments = (far_end, self.running, self.libraries)
        self.child = context.Process(target=_serve, args=arguments, daemon=True)
        self.child.start()
        far_end.close()
        return self._ask("load", self.family, self.crashed) or self._start()

    def _ask(self, *request: object) -> Record | None:
        """The worker's answer, or None if a peer killed it."""
        try:
            self.pipe.send(request)
            answer: Record = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.child.join()
            culprit = self.running.value.decode() or OURS
            if culprit.startswith(OURS):
                raise MatloomCrashError(
                    f"its process ended with code {self.child.exitcode}"
                ) from None
            self.crashed.add(culprit)
            return None
        return answer
