"""The arrays of a case, and the check of a result against a higher-precision one."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from bench.families import DTYPES, MOST_DRAWN_BYTES, Case, Shape

Array = NDArray[Any]
Allocate = Callable[[int, np.dtype[Any]], Array]

ALIGNMENT = 64
RANDOM_PERIOD = 1_000_003  # a prime, so that rows and batch items do not repeat in step with it
SAMPLED_PRODUCTS = 2**23  # multiplications in a reference: tens of milliseconds in long double
SAMPLED_SIDE = 96  # rows, and columns, of one matrix
CENSUS_SIDE = 24  # in its place, where a reference must take only milliseconds
STEEPEST_ACTIVATION = 1.2  # a bound on the slope of each
POISON = 0xFF  # in every byte: NaN in each floating-point type, -1 in an integer

_pools: dict[tuple[int, str, Allocate], Array] = {}


def aligned(count: int, dtype: np.dtype[Any]) -> Array:
    raw = np.empty(count * dtype.itemsize + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][: count * dtype.itemsize].view(dtype)


def random_values(count: int, dtype: np.dtype[Any], seed: int) -> Array:
    generator = np.random.default_rng(seed)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = max(limits.min, -1000), min(limits.max, 1000)
        return generator.integers(low, high, count, dtype, endpoint=True)
    if dtype.kind == "c":
        return generator.uniform(-1, 1, 2 * count).view(np.complex128).astype(dtype)
    return generator.uniform(-1, 1, count).astype(dtype)


def _filled(pool: Array, role: int) -> Array:
    if role < 2:
        period = random_values(min(len(pool), RANDOM_PERIOD), pool.dtype, seed=role)
        for start in range(0, len(pool), RANDOM_PERIOD):
            pool[start : start + RANDOM_PERIOD] = period[: len(pool) - start]
    return pool


@cache
def _room(role: int) -> Array:
    """Only the pages that are used take memory."""
    return aligned(MOST_DRAWN_BYTES, DTYPES["u8"])


def reserve(cases: Sequence[Case]) -> None:
    """Makes the pools for drawn cases of one type at once, in the memory of the type before."""
    _pools.clear()
    for role, name in enumerate(cases[0].types):
        count = max(math.prod((case.a, case.b, case.c)[role]) for case in cases)
        _pools[role, name, aligned] = _filled(_room(role).view(DTYPES[name])[:count], role)


def operand(
    role: int, type_name: str, shape: Shape, order: str, allocate: Allocate = aligned
) -> Array:
    """A view of memory that later cases reuse. Roles 0 and 1 hold random data, 2 is a result."""
    count, dtype = math.prod(shape), DTYPES[type_name]
    key = role, type_name, allocate
    if len(_pools.get(key, ())) < count:
        _pools[key] = _filled(allocate(count, dtype), role)
    if order == "c" and len(shape) > 1:
        return _pools[key][:count].reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)
    return _pools[key][:count].reshape(shape)


def sample(extent: int, count: int) -> Array:
    """About `count` indices, both ends among them."""
    chosen = np.random.default_rng(extent).choice(extent, min(count, extent), replace=False)
    return np.union1d(chosen, [0, extent - 1])


def _may_hold_nan(x: Array) -> bool:
    """Several times as fast as `isnan`, and more so for the types that NumPy converts singly."""
    if x.itemsize > 2:
        return x.dtype.kind == "c" or bool(np.isnan(x.max()))
    # The bits of a NaN are above those of the infinity of its sign.
    ends = ((np.int16, np.inf), (np.uint16, -np.inf))
    return any(x.view(bits).max() > np.array(end, x.dtype).view(bits) for bits, end in ends)


class Workload:
    """`a`, `b` and `c` of one case, which all its contenders share."""

    def __init__(self, case: Case, allocate: Allocate = aligned, side: int = SAMPLED_SIDE) -> None:
        self.case, self._side = case, side
        steps = case.steps or (1,) * len(case.a)
        whole = tuple(extent * abs(step) for extent, step in zip(case.a, steps, strict=True))
        slices = tuple(slice(None, None, step) for step in steps)
        self.a = operand(0, case.types[0], whole, case.layout[0], allocate)[slices]
        self.b = (
            self.a.T
            if case.symmetric
            else operand(1, case.types[1], case.b, case.layout[1], allocate)
        )
        self.c = operand(2, case.types[2], case.c, case.layout[2], allocate)

    @cached_property
    def bias(self) -> Array:
        return random_values(self.b.shape[-1], self.c.dtype, seed=2)

    def poison(self) -> None:
        self.c.ravel("K").view(np.uint8).fill(POISON)

    def poison_sample(self) -> None:
        """Spoils only the elements that `fault` compares, which is quick however large C is."""
        spoilt = np.full(self.c.itemsize, POISON, np.uint8).view(self.c.dtype)
        self._batches()[2][self._indices] = spoilt

    def fault(self, *, whole: bool = False) -> str | None:
        """What is wrong with C, if anything. `whole` also looks everywhere for leftover NaN."""
        expected, tolerance = self._reference
        actual = self._batches()[2][self._indices].astype(expected.dtype)
        wrong = ~(np.abs(actual - expected) <= tolerance) if self._inexact else actual != expected
        if self.case.form == "triangle":
            wrong &= self._indices[1] >= self._indices[2]
        if wrong.any():
            return (
                f"{wrong.sum()} of {wrong.size} sampled elements are wrong, such as "
                f"{actual[wrong][0]:.9g} for {expected[wrong][0]:.9g}"
            )
        if whole and self._inexact and _may_hold_nan(self.c):
            missing = np.isnan(self.c)
            count = np.count_nonzero(np.tril(missing) if self.case.form == "triangle" else missing)
            if count:
                return f"{count} elements are NaN or were not written"
        return None

    @property
    def _inexact(self) -> bool:
        return self.c.dtype.kind not in "iu"

    def _batches(self) -> tuple[Array, Array, Array]:
        """The operands, each with the axes item, row and column."""
        b, c = (self.b, self.c) if self.b.ndim > 1 else (self.b[:, None], self.c[..., None])
        c = c if c.ndim == 3 else c[None]
        a, b = (np.broadcast_to(x, (len(c), *x.shape[-2:])) for x in (self.a, b))
        return a, b, c

    def _items_of_b(self, items: Array) -> Array:
        return items

    @cached_property
    def _indices(self) -> tuple[Array, ...]:
        items, m, n = self._batches()[2].shape
        elements = max(1, min(self._side**2, SAMPLED_PRODUCTS // self.a.shape[-1]))
        rows, columns = (sample(extent, math.isqrt(elements)) for extent in (m, n))
        return np.ix_(sample(items, elements // (len(rows) * len(columns))), rows, columns)

    @cached_property
    def _reference(self) -> tuple[Array, Array]:
        """The sampled elements of the result, and how far rounding may move each."""
        form, columns = self.case.form, self._indices[2].ravel()
        x, tolerance = self._product(columns)
        if form == "layer":
            return np.maximum(x + self.bias[columns], 0), tolerance
        if not self.case.has_epilogue:
            return x, tolerance
        eps = float(ml_dtypes.finfo(self.c.dtype).eps)
        x = x + self.bias[columns].astype(x.dtype)
        if form == "gelu":
            x = x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))
        elif form == "swiglu":
            columns = columns + self.c.shape[-1]
            factor, its_tolerance = self._product(columns)
            factor = factor + self.bias[columns].astype(x.dtype)
            x = x * (1 + np.tanh(x / 2)) / 2
            x, tolerance = x * factor, tolerance * np.abs(factor) + its_tolerance * np.abs(x)
        return x, STEEPEST_ACTIVATION * tolerance + 4 * eps * np.abs(x)

    def _product(self, columns: Array) -> tuple[Array, Array]:
        """The same for A @ B, in the sampled rows and these columns."""
        a, b, _ = self._batches()
        items, rows, _ = (index.ravel() for index in self._indices)
        left = a[items[:, None], rows]
        right = b.swapaxes(1, 2)[self._items_of_b(items)[:, None], columns]
        return self._dots(left, right)

    def _dots(self, left: Array, right: Array) -> tuple[Array, Array]:
        """The same for each row of `left` times each of `right`, item by item."""
        c = self.c
        if not self._inexact:
            exact = np.einsum("bik,bjk->bij", left, right, dtype=np.int64)
            return exact.astype(c.dtype), np.zeros(())
        result_eps = float(ml_dtypes.finfo(c.dtype).eps)
        sum_eps = min(result_eps, float(np.finfo(np.float32).eps))
        wide = np.float64 if sum_eps > np.finfo(np.float64).eps else np.longdouble
        left, right = (
            x.astype(np.result_type(wide, 1j if c.dtype.kind == "c" else 1.0))
            for x in (left, right)
        )
        expected = np.einsum("bik,bjk->bij", left, right)
        # K roundings add up like a random walk. Each is relative to a partial sum, which is near
        # norms / sqrt(K) when signs are random and near the result when they agree.
        left_norm, right_norm = (np.linalg.norm(x, axis=2) for x in (left, right))
        norms = left_norm[:, :, None] * right_norm[:, None, :]
        walk = norms + math.sqrt(left.shape[2]) * np.abs(expected)
        return expected, 4 * sum_eps * walk + result_eps * np.abs(expected)
