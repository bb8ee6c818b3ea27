"""NumPy's `einsum` and `tensordot` of two arrays, as contractions."""

from collections.abc import Callable
from typing import Any

from matloom._accelerate._einsum import LEAST_WORK, Pair, corner, read_pair
from matloom._core import hooks
from matloom._einsum import tensordot_subscripts


def _are_plain(numpy: Any, a: Any, b: Any) -> bool:
    alike = type(a) is type(b) is numpy.ndarray and a.dtype == b.dtype
    return bool(alike and a.dtype.isnative and a.dtype.char in "fdFDilq")


def _gaining(subscripts: str, a: Any, b: Any, by_blas: bool) -> Pair | None:
    pair = read_pair(subscripts, a.shape, b.shape)
    gains = pair and (pair.beats_copies(a.strides, b.strides) if by_blas else pair.beats_loops())
    return pair if gains else None


def einsum(
    numpy: Any, host: Callable[..., Any], by_blas: bool, /, *arguments: Any, **options: Any
) -> Any:
    """`host` is NumPy's plain loops or, `by_blas`, its optimised step for two operands."""
    subscripts, a, b = arguments
    if not options and _are_plain(numpy, a, b) and (pair := _gaining(subscripts, a, b, by_blas)):
        with numpy.errstate(all="ignore"):
            like = host(subscripts, a[corner(a.shape)], b[corner(b.shape)])
        result = numpy.empty_like(like, shape=pair.shape)
        if hooks.contract(subscripts, a, b, result, by_blas, *pair.sizes):
            return result
    return host(*arguments, **options)


def _are_plain_axes(axes: Any) -> bool:
    """An iterator, for one, can be read only once."""
    return type(axes) is int or (
        type(axes) in (tuple, list, range) and all(map(_are_plain_axes, axes))
    )


def tensordot(
    numpy: Any, a: Any = None, b: Any = None, axes: Any = 2, *more: Any, **others: Any
) -> Any:
    """None if it is left to NumPy."""
    if more or others or not _are_plain(numpy, a, b) or not _are_plain_axes(axes):
        return None
    if a.size + b.size < LEAST_WORK and not hooks.claims_all():
        return None
    try:
        subscripts = tensordot_subscripts(a.shape, b.shape, axes)
    except (TypeError, ValueError):
        return None
    if not (pair := _gaining(subscripts, a, b, True)):
        return None
    result = numpy.empty(pair.shape, a.dtype)
    return result if hooks.contract(subscripts, a, b, result, True, *pair.sizes) else None
