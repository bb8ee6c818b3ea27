"""Takes an `einsum` of two arrays from NumPy's plain loops, or from its copies for a BLAS."""

import math
import re
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from matloom._core import hooks

_SUBSCRIPTS = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)(?:->([a-zA-Z]+))?")

_LEAST_WORK = 1 << 17
"""Multiply-adds that take NumPy's loops longer than this file takes."""

_LEAST_REUSE = 4
"""Multiply-adds for each element, below which NumPy's loops keep up with memory."""

_MOST_REUSE = 64
"""Multiply-adds for each element that NumPy copies, above which the BLAS's time hides the copy."""


def _axes(subscripts: str, a: Any, b: Any) -> tuple[str, str, str, dict[str, int]] | None:
    """The three arrays' labels and each label's extent, if every label is on two of them or all."""
    match = _SUBSCRIPTS.fullmatch(subscripts.replace(" ", ""))
    if match is None or (len(match[1]), len(match[2])) != (a.ndim, b.ndim):
        return None
    of_a, of_b = match[1], match[2]
    of_c = match[3] or "".join(sorted(set(of_a) ^ set(of_b)))
    labels, extents = of_a + of_b + of_c, dict(zip(of_a + of_b, a.shape + b.shape, strict=True))
    if (
        any(len(set(x)) != len(x) for x in (of_a, of_b, of_c))
        or any(labels.count(x) < 2 for x in labels)
        or tuple(extents[x] for x in of_a) != a.shape
    ):
        return None
    return of_a, of_b, of_c, extents


def _is_interleaved(x: Any, labels: str, other: str, result: str) -> bool:
    """Whether NumPy must copy `x`, since axes of different roles alternate in its memory."""
    stored = sorted(labels, key=lambda label: x.strides[labels.index(label)])
    roles = [role for role, _ in groupby(stored, lambda label: (label in other, label in result))]
    return len(roles) > len(set(roles))


def contract(
    numpy: Any, host: Callable[..., Any], by_blas: bool, /, *arguments: Any, **options: Any
) -> Any:
    """`host` is NumPy's plain loops or, `by_blas`, its optimised step for two operands."""
    subscripts, a, b = arguments
    plain = type(a) is type(b) is numpy.ndarray and a.dtype == b.dtype and a.dtype.isnative
    axes = _axes(subscripts, a, b) if plain and a.dtype.char in "fdFDilq" and not options else None
    if axes is None or not axes[2] or 0 in a.shape + b.shape:
        return host(*arguments, **options)
    of_a, of_b, of_c, extents = axes

    def size(labels: Iterable[str]) -> int:
        return math.prod(extents[x] for x in labels)

    work, elements = size(extents), a.size + b.size + size(of_c)
    if by_blas:
        copied = a.size * _is_interleaved(a, of_a, of_b, of_c)
        copied += b.size * _is_interleaved(b, of_b, of_a, of_c)
        gains = copied >= _LEAST_WORK and work <= _MOST_REUSE * copied
    else:
        gains = work >= max(_LEAST_WORK, _LEAST_REUSE * elements)
    if not (gains or hooks.claims_all()):
        return host(*arguments)

    # NumPy chooses the result's layout from the operands' strides. Running it on a tiny corner of
    # each, which has the same strides, shows that layout.
    with numpy.errstate(all="ignore"):
        corner = host(subscripts, *(x[(slice(2),) * x.ndim] for x in (a, b)))
    result = numpy.empty_like(corner, shape=[extents[x] for x in of_c])
    batch = [x for x in of_c if x in of_a and x in of_b]
    rows, cols = ([x for x in of_c if x not in other] for other in (of_b, of_a))
    sizes = size(batch), size(rows), size(cols), work // size(of_c)
    done = hooks.contract(f"{of_a},{of_b}->{of_c}", a, b, result, by_blas, *sizes)
    return result if done else host(*arguments)
