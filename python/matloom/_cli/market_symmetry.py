"""The whole matrix from the one triangle that a Matrix Market file holds."""

from collections.abc import Callable
from typing import Any

import numpy as np

Entries = tuple[Any, Any, Any]  # rows, columns and values

_BLOCK_ENTRIES = 2**16


def _mirrored(values: Any, symmetry: str) -> Any:
    """What these values imply on the other side of the diagonal."""
    if symmetry != "skew-symmetric":
        return values.conj() if symmetry == "hermitian" else values
    negated = -values
    if values.dtype.kind in "iu":
        wrapped = values[(values != 0) & ((values < 0) == (negated < 0))]
        if wrapped.size:
            raise ValueError(f"the negative of {wrapped[0]} is out of range for {values.dtype}")
    return negated


def triangle_size(size: int, symmetry: str) -> int:
    return size * (size - 1 if symmetry == "skew-symmetric" else size + 1) // 2


def unpack_triangle(values: Any, size: int, symmetry: str) -> Any:
    """Grows `values`, the lower triangle by columns, into the matrix without a second copy."""
    skew = symmetry == "skew-symmetric"
    end = values.size
    values.resize(size * size, refcheck=False)
    matrix = values.reshape(size, size).T
    for j in reversed(range(size)):
        start = end - (size - j - skew)
        matrix[j + skew :, j] = values[start:end]
        if skew:
            matrix[j, j] = 0
        matrix[j, j + 1 :] = _mirrored(matrix[j + 1 :, j], symmetry)
        end = start
    return matrix


def _repeats(entries: Entries, symmetry: str, line_of: Callable[[int], int]) -> Any:
    """Marks the entries above the diagonal that only say again what is below it."""
    rows, cols, values = entries
    order = np.lexsort((np.minimum(rows, cols), np.maximum(rows, cols)))
    # Each run in this order holds the entries at one place and at its mirror image.
    starts_run = np.zeros(order.size, bool)
    starts_run[0] = True
    for pick in np.minimum, np.maximum:
        starts_run[1:] |= np.diff(pick(rows, cols)[order]) != 0
    starts = np.flatnonzero(starts_run)
    upper, values = (rows < cols)[order], values[order]
    both = np.logical_or.reduceat(upper, starts) & np.logical_or.reduceat(~upper, starts)
    with np.errstate(all="ignore"):
        below = np.add.reduceat(np.where(upper, 0, values), starts)
        above = _mirrored(np.add.reduceat(np.where(upper, values, 0), starts), symmetry)
    differ = both & (below != above) & ~(np.isnan(below) & np.isnan(above))
    if differ.any():
        start = starts[differ.argmax()]
        first, second = order[start], order[start + (upper[start:] != upper[start]).argmax()]
        i, j = rows[first] + 1, cols[first] + 1
        raise ValueError(
            f"Lines {line_of(first)} and {line_of(second)}: the entries at ({i}, {j}) and "
            f"({j}, {i}) contradict each other in a {symmetry} matrix: remove one, or call the "
            "matrix 'general'"
        )
    repeats = np.empty(order.size, bool)
    repeats[order] = upper & np.repeat(both, np.diff(starts, append=order.size))
    return repeats


def mirror_entries(
    entries: Entries, count: int, symmetry: str, line_of: Callable[[int], int]
) -> Entries:
    """Adds the images of the first `count` entries. The arrays have room for twice as many."""
    rows, cols, values = entries
    if (rows[:count] < cols[:count]).any() and (rows[:count] > cols[:count]).any():
        kept = ~_repeats((rows[:count], cols[:count], values[:count]), symmetry, line_of)
        count = int(kept.sum())
        for array in entries:
            array[:count] = array[: kept.size][kept]
    end = count
    for start in range(0, count, _BLOCK_ENTRIES):
        i, j, x = (array[start : min(start + _BLOCK_ENTRIES, count)] for array in entries)
        off_diagonal = i != j
        images = slice(end, end + int(off_diagonal.sum()))
        rows[images], cols[images] = j[off_diagonal], i[off_diagonal]
        values[images] = _mirrored(x[off_diagonal], symmetry)
        end = images.stop
    return rows[:end], cols[:end], values[:end]
