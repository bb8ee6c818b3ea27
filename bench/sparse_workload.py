"""The arrays of a sparse case, and the check of a result against a higher-precision one."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from bench.families import DTYPES, Case
from bench.generated import generate, numpy_arrays
from bench.matrices import READ_ERRORS, Matrix
from bench.workload import Array, Workload, operand, random_values, sample

SAMPLED_ROWS = 96


@lru_cache(maxsize=1)  # a matrix's cases follow one another
def positions(matrix: Matrix) -> Any:
    """As a CSR array with sorted columns."""
    if not matrix.path:
        rows, columns = generate(matrix, numpy_arrays())
        starts = np.searchsorted(rows, np.arange(matrix.shape[0] + 1))
        return scipy.sparse.csr_array((np.ones(len(rows), bool), columns, starts), matrix.shape)
    try:
        return scipy.io.mmread(matrix.path, spmatrix=False).tocsr()
    except READ_ERRORS as error:
        raise SystemExit(f"{matrix.path}: {error}") from None


@lru_cache(maxsize=1)
def filled(matrix: Matrix, type_name: str) -> tuple[Any, Any]:
    """As CSR and as COO, sorted by row and column, with 32-bit indices and random values."""
    pattern = positions(matrix)
    values = random_values(pattern.nnz, DTYPES[type_name], seed=0)
    indices = (x.astype(np.int32) for x in (pattern.indices, pattern.indptr))
    csr = scipy.sparse.csr_array((values, *indices), shape=pattern.shape)
    return csr, csr.tocoo(copy=False)


class SparseWorkload(Workload):
    """`a` is a SciPy array, in the format that the case asks for.

    A row of C is checked through its sum under random weights, which is `a @ (b @ weights)`. So
    a reference for every element costs one product with a vector, however wide B is.
    """

    a: Any

    def __init__(self, case: Case) -> None:
        assert case.matrix
        self.csr, coo = filled(case.matrix, case.types[0])
        self.case = replace(case, entries=self.csr.nnz)
        self.a = coo if case.form == "coo" else self.csr
        self.b = operand(1, case.types[1], case.b, "r")
        self.c = operand(2, case.types[2], case.c, "r")
        self.poison()  # so that nobody's preparation pays for mapping C's pages
        self._rows = sample(len(self.c), SAMPLED_ROWS)
        # No weight is near zero, where it would hide a column.
        weights = np.random.default_rng(3).uniform(0.5, 1, math.prod(case.b[1:]))
        self._weights = weights.astype(self.c.dtype)

    def poison_sample(self) -> None:
        self.c[self._rows] = np.nan

    def fault(self, *, whole: bool = False) -> str | None:
        """What is wrong with the sampled rows of C or, if `whole`, with any."""
        rows = slice(None) if whole else self._rows
        expected, tolerance = (x[rows] for x in self._reference)
        actual = self._sums(self.c[rows])
        wrong = ~(np.abs(actual - expected) <= tolerance)
        if not wrong.any():
            return None
        return (
            f"{wrong.sum()} of {wrong.size} rows are wrong, such as row "
            f"{np.arange(len(self.c))[rows][wrong][0]}, whose weighted sum is "
            f"{actual[wrong][0]:.9g} for {expected[wrong][0]:.9g}"
        )

    def _sums(self, x: Array, dtype: np.dtype[Any] | None = None) -> Array:
        # Unlike `@`, einsum leaves the threads of NumPy's BLAS asleep.
        sums: Array = np.einsum("ij,j->i", x.reshape(len(x), -1), self._weights, dtype=dtype)
        return sums

    @cached_property
    def _reference(self) -> tuple[Array, Array]:
        """Each row's weighted sum, and how far rounding may move it."""
        eps = float(np.finfo(self.c.dtype).eps)
        wide = np.float64 if eps > np.finfo(np.float64).eps else np.longdouble
        expected = self.csr @ self._sums(self.b, np.result_type(wide, self.c.dtype))
        # B's elements are at most about 1, and their signs are random. So an element's rounding
        # is within eps times the 1-norm of A's row, and N of them add up like a random walk. The
        # weighted sum adds N roundings, each relative to about sqrt(N) times the row's 2-norm.
        n, starts = len(self._weights), self.csr.indptr
        used = np.diff(starts) > 0
        sizes, firsts = np.abs(self.csr.data), starts[:-1][used]
        one_norm, squares = (np.add.reduceat(x, firsts) for x in (sizes, sizes * sizes))
        tolerance = np.zeros(len(expected))
        tolerance[used] = 4 * eps * (math.sqrt(n) * one_norm + n * np.sqrt(squares))
        return expected.astype(self.c.dtype), tolerance
