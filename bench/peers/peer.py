"""What the harness asks of a library that it times."""

from collections.abc import Iterator
from typing import Protocol

from bench.timing import Contender
from bench.workload import Array, Workload


class Peer(Protocol):
    """Its constructor loads the library, and raises if that is absent."""

    description: str  # version and kernels

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        """Each call that might be its fastest for this case; none if it cannot compute it."""


def column_major(work: Workload) -> tuple[Array, Array, Array]:
    """The same product with a column-major C: B.T @ A.T where C is row-major."""
    if work.case.layout[2] == "c":
        return work.a, work.b, work.c
    return work.b.swapaxes(-1, -2), work.a.swapaxes(-1, -2), work.c.swapaxes(-1, -2)


def require_threads(library: str, reported: int, asked: int) -> None:
    if reported != asked:
        raise RuntimeError(f"{library} reports {reported} threads, not {asked}")
