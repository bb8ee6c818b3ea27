"""Takes an `einsum` of two arrays without `optimize`, for which NumPy runs plain loops."""

import math
import re
from collections.abc import Callable
from typing import Any

from matloom._core import hooks

_SUBSCRIPTS = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)(?:->([a-zA-Z]+))?")

_LEAST_WORK = 1 << 17
"""Multiply-adds that take NumPy's loops longer than this file takes."""

_LEAST_REUSE = 4
"""Multiply-adds for each element, below which NumPy's loops keep up with memory."""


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


def contract(numpy: Any, loops: Callable[..., Any], subscripts: str, a: Any, b: Any) -> Any:
    plain = a.dtype == b.dtype and a.dtype.isnative and a.dtype.char in "fdFDilq"
    axes = _axes(subscripts, a, b) if plain else None
    if axes is None or not axes[2] or 0 in a.shape + b.shape:
        return loops(subscripts, a, b)
    of_a, of_b, of_c, extents = axes

    def size(labels: list[str] | str) -> int:
        return math.prod(extents[x] for x in labels)

    work, elements = size(list(extents)), a.size + b.size + size(of_c)
    if work < max(_LEAST_WORK, _LEAST_REUSE * elements) and not hooks.claims_all():
        return loops(subscripts, a, b)

    # NumPy chooses the result's layout from the operands' strides. Running its loops on a tiny
    # corner of each, which has the same strides, shows that layout.
    corner = loops(subscripts, *(x[(slice(2),) * x.ndim] for x in (a, b)))
    result = numpy.empty_like(corner, shape=[extents[x] for x in of_c])
    batch = [x for x in of_c if x in of_a and x in of_b]
    rows, cols = ([x for x in of_c if x not in other] for other in (of_b, of_a))
    sizes = size(batch), size(rows), size(cols), work // size(of_c)
    done = hooks.contract(f"{of_a},{of_b}->{of_c}", a, b, result, *sizes)
    return result if done else loops(subscripts, a, b)
