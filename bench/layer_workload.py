"""The arrays of a case whose weights are quantised, or come in groups."""

import numpy as np

from bench.families import DTYPES, QUANTISED_GROUP, Case
from bench.workload import Array, Workload, random_values


class QuantisedWorkload(Workload):
    """`b` is `scales * q`. The scales are powers of two, so every library holds the same weights.

    PyTorch has one scale for a column of bytes, so at 8 bits a column's groups all have the same.
    An A that may be rounded to bytes is made of bytes, so that its result is checked as strictly.
    """

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        (k, n), groups = case.b, case.b[0] // QUANTISED_GROUP
        self.q = (random_values(k * n, DTYPES["i8"], seed=1) >> 8 - case.bits).reshape(n, k).T
        shape = (groups if case.bits == 4 else 1, n)
        exponents = np.random.default_rng(2).integers(-2, 1, shape) + 1 - case.bits
        self.scales = np.broadcast_to(np.float32(2.0) ** np.float32(exponents), (groups, n)).copy()
        columns = self.q.T.reshape(n, groups, -1) * self.scales.T[..., None]
        self.b = columns.astype(self.b.dtype).reshape(n, k).T
        if case.rounds_a:
            self.a[:] = np.random.default_rng(4).integers(-127, 128, self.a.shape) / 128
            self.a[:, ::QUANTISED_GROUP] = 127 / 128


def ends_of_groups(case: Case) -> Array:
    """Their sizes are uneven, as a router leaves them."""
    generator = np.random.default_rng(3)
    sizes = generator.multinomial(case.a[0], generator.dirichlet([2] * case.b[0]))
    return sizes.cumsum(dtype=np.int32)


class GroupedWorkload(Workload):
    """Each row is checked as an item."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.ends = ends_of_groups(case)

    def _batches(self) -> tuple[Array, Array, Array]:
        return self.a[:, None], self.b, self.c[:, None]

    def _items_of_b(self, items: Array) -> Array:
        return np.searchsorted(self.ends, items, side="right")
