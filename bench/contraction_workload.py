"""The arrays of a contraction. Sampled elements of the result are checked one by one."""

import math
from functools import cached_property

import numpy as np

from bench.families import Case
from bench.workload import Array, Workload, sample

SAMPLED_ELEMENTS = 200


class ContractionWorkload(Workload):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._places = sample(math.prod(case.c), SAMPLED_ELEMENTS)

    def _batches(self) -> tuple[Array, Array, Array]:
        return self.a, self.b, self.c.reshape(-1, 1, 1)

    @cached_property
    def _indices(self) -> tuple[Array, ...]:
        return np.ix_(self._places, np.zeros(1, int), np.zeros(1, int))

    def _product(self, columns: Array) -> tuple[Array, Array]:
        *terms, result = self.case.terms
        summed = [x for x in terms[0] if x not in result]
        lines = []
        for array, term in zip((self.a, self.b), terms, strict=True):
            kept = [x for x in term if x in result]
            places = np.unravel_index(self._places, self.c.shape)
            turned = array.transpose([term.index(x) for x in kept + summed])
            chosen = turned[tuple(places[result.index(x)] for x in kept)]
            lines.append(chosen.reshape(len(chosen), 1, -1))
        return self._dots(*lines)
