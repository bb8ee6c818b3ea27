"""A sparse case's tensors on the GPU, and the check of a whole result against a finer one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from bench.families import DTYPES, Case, Shape
from bench.generated import generate, torch_arrays
from bench.gpu_workload import first_fault
from bench.matrices import Matrix
from bench.sparse_workload import positions
from bench.workload import POISON

TERMS_AT_ONCE = 2**26  # bounds the reference's temporaries
# Of the sum of the terms' magnitudes. Their signs are random, so this covers any order of adding.
TOLERANCE_EPS = 8


@lru_cache(maxsize=1)  # a matrix's cases follow one another
def _indices(torch: Any, matrix: Matrix, device: str) -> tuple[Any, ...]:
    """The row starts, rows and columns, sorted by row and column, in 32 bits."""
    if matrix.path:
        rows, columns = (torch.from_numpy(x).to(device) for x in positions(matrix).tocoo().coords)
    else:
        rows, columns = generate(matrix, torch_arrays(torch, device))
    starts = torch.searchsorted(rows.long(), torch.arange(matrix.shape[0] + 1, device=device))
    return starts.int(), rows.int(), columns.int()


class GpuSparseWorkload:
    """A, as both CSR and COO, and B of one case, which all its contenders share."""

    def __init__(self, torch: Any, case: Case, device: str = "cuda") -> None:
        assert case.matrix
        self.torch, self.device = torch, device
        self.starts, self.rows, self.columns = _indices(torch, case.matrix, device)
        self.case = replace(case, entries=len(self.rows))
        self.dtype = getattr(torch, DTYPES[case.types[0]].name)
        self.generator = torch.Generator(device).manual_seed(1)
        self.values, self.b = self._random(self.rows.shape), self._random(case.b)

    def result(self) -> Any:
        return self._empty(self.case.c)

    def poison(self, c: Any) -> None:
        c.untyped_storage().fill_(POISON)

    def fault(self, c: Any) -> str | None:
        """What is wrong with `c`, if anything."""
        return first_fault(c, *self._reference)

    def _empty(self, shape: Shape) -> Any:
        return self.torch.empty(shape, dtype=self.dtype, device=self.device)

    def _random(self, shape: Shape) -> Any:
        return self._empty(shape).uniform_(-1, 1, generator=self.generator)

    def _terms(self, wide: Any) -> Iterator[tuple[Any, Any]]:
        """Each entry's row and its product with a row of B, for some entries at a time."""
        b = self.b.reshape(len(self.b), -1)
        arrays = (self.rows, self.columns, self.values[:, None])
        parts = (x.split(max(TERMS_AT_ONCE // b.shape[1], 1)) for x in arrays)
        for rows, columns, values in zip(*parts, strict=True):
            yield rows, values.to(wide) * b[columns.long()]

    @cached_property
    def _reference(self) -> tuple[Any, Any]:
        """The product in f64, which no sparse library has a part in, and the tolerance."""
        torch, shape = self.torch, self.case.c
        wide = torch.promote_types(self.dtype, torch.float64)
        expected = torch.zeros(shape, dtype=wide, device=self.device).reshape(shape[0], -1)
        sizes = torch.zeros_like(expected, dtype=torch.float64)
        for rows, terms in self._terms(wide):
            expected.index_add_(0, rows, terms)
            sizes.index_add_(0, rows, terms.abs())
        sizes *= TOLERANCE_EPS * torch.finfo(self.dtype).eps
        return expected.reshape(shape), sizes.reshape(shape)
