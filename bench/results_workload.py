"""The operands of a product whose result is sparse, and the check of that result."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from bench.families import Case
from bench.sparse_workload import filled
from bench.workload import Array, Workload, random_values


class ResultsWorkload(Workload):
    """`a` and `b` are SciPy's CSR for a pair, and dense for a product that is sampled at `pattern`.

    A result is checked through its product with random weights.
    """

    a: Any
    b: Any
    result: Any

    def __init__(self, case: Case) -> None:
        assert case.matrix
        self.pattern = s = filled(case.matrix, case.types[0])[0]
        self.is_pair, self.result = case.form == "pair", None
        if self.is_pair:
            self.a, self.b = s, s if s.shape[0] == s.shape[1] else s.T.tocsr()
            terms = int(np.diff(self.b.indptr)[s.indices].sum(dtype=np.int64))
        else:
            k, terms = case.b[1], s.nnz
            lines = (
                random_values(n * k, s.dtype, seed).reshape(n, k)
                for seed, n in enumerate(s.shape, 1)
            )
            self.a, self.b = next(lines), next(lines).T
        self.case = replace(case, entries=terms)
        self._weights = np.random.default_rng(3).uniform(0.5, 1, self.b.shape[1])

    def poison(self) -> None:
        self.result = None

    poison_sample = poison

    @cached_property
    def _reference(self) -> tuple[Array, Array]:
        def weighted(a: Any, b: Any) -> Any:
            if self.is_pair:
                return a @ (b @ self._weights)
            s = self.pattern
            mask = scipy.sparse.csr_array((self._weights[s.indices], s.indices, s.indptr), s.shape)
            return np.einsum("ik,ik->i", a, mask @ b.T)

        roundings = 64 * np.finfo(self.a.dtype).eps
        return weighted(self.a, self.b), roundings * weighted(abs(self.a), abs(self.b))

    def fault(self, *, whole: bool = False) -> str | None:
        if self.result is None:
            return None
        expected, tolerance = self._reference
        wrong = ~(abs(self.result @ self._weights - expected) <= tolerance)
        return f"{wrong.sum()} of {wrong.size} rows are wrong" if wrong.any() else None
