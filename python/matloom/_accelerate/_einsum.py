"""Finds the contractions of two arrays that a host would give to plain loops, or would copy."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from matloom._core import hooks, read_labels

LEAST_WORK = 1 << 17
"""Multiply-adds, or copied elements, that take a host longer than this file takes."""

_LEAST_REUSE = 4
"""Multiply-adds for each element, below which NumPy's loops keep up with memory."""

_MOST_REUSE = 64
"""Multiply-adds for each element that a host copies, above which the BLAS's time hides the copy."""

Labels = Sequence[int]


class Pair(NamedTuple):
    """A contraction in which every label is on two of the three arrays, or on all."""

    a: Labels
    b: Labels
    c: Labels
    extents: dict[int, int]

    def size(self, labels: Iterable[int]) -> int:
        return math.prod(self.extents[x] for x in labels)

    @property
    def shape(self) -> list[int]:
        return [self.extents[x] for x in self.c]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The batch, M, N and K."""
        a, b, c = map(set, self[:3])
        return tuple(map(self.size, (a & b & c, c - b, c - a, a - c)))

    def beats_loops(self) -> bool:
        elements = sum(map(self.size, self[:3]))
        gains = self.size(self.extents) >= max(LEAST_WORK, _LEAST_REUSE * elements)
        return gains or hooks.claims_all()

    def beats_copies(self, a_strides: Sequence[int], b_strides: Sequence[int]) -> bool:
        copied = self._copied(self.a, a_strides, self.b) + self._copied(self.b, b_strides, self.a)
        gains = copied >= LEAST_WORK and self.size(self.extents) <= _MOST_REUSE * copied
        return gains or hooks.claims_all()

    def _copied(self, own: Labels, strides: Sequence[int], other: Labels) -> int:
        """A host must copy an operand in whose memory axes of different roles alternate."""
        stored = sorted(own, key=lambda label: strides[own.index(label)])
        roles = [role for role, _ in groupby(stored, lambda x: (x in other, x in self.c))]
        return self.size(own) if len(roles) > len(set(roles)) else 0


def read_pair(subscripts: str, a: Sequence[int], b: Sequence[int]) -> Pair | None:
    """For operands of these shapes. None also for a mistake, which the host is to report."""
    try:
        terms = of_a, of_b, of_c = read_labels(subscripts, (a, b))
    except ValueError:
        return None
    labels, extents = of_a + of_b + of_c, dict(zip(of_a + of_b, (*a, *b), strict=True))
    if (
        "." in subscripts
        or 0 in extents.values()
        or any(not x or len(set(x)) != len(x) for x in terms)
        or any(labels.count(x) < 2 for x in labels)
        or [extents[x] for x in of_a] != list(a)
    ):
        return None
    return Pair(of_a, of_b, of_c, extents)


def corner(shape: Sequence[int]) -> tuple[slice, ...]:
    """A host lays its result out by the operands' strides. A tiny corner of each has the same."""
    return (slice(2),) * len(shape)
