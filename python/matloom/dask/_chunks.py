"""Pairs the blocks of two operands whose chunks need not match."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

Chunks = tuple[Any, ...]
"""The lengths of the blocks along one axis. NaN is a length that Dask does not know yet."""

ALL = slice(None)


class Place(NamedTuple):
    """A stretch of one axis of an operand: a block's number, and a slice of that block."""

    block: int
    part: slice = ALL


class Piece(NamedTuple):
    """A stretch of one axis of the product. An operand without that axis has no place."""

    length: Any
    a: Place | None
    b: Place | None


def _places(chunks: Chunks | None, cuts: Sequence[tuple[int, int]]) -> list[Place | None]:
    if chunks is None:
        return [None] * len(cuts)
    if sum(chunks) == 1:  # broadcast
        return [Place(chunks.index(1))] * len(cuts)
    ends = list(itertools.accumulate(chunks))
    places: list[Place | None] = []
    for start, stop in cuts:
        block = bisect.bisect_left(ends, stop)
        offset = ends[block] - chunks[block]
        whole = stop - start == chunks[block]
        places.append(Place(block, ALL if whole else slice(start - offset, stop - offset)))
    return places


def shared_axis(extent: int, a: Chunks | None, b: Chunks | None) -> list[Piece]:
    """Cuts K, or a batch axis, wherever either operand does."""
    full = [chunks for chunks in (a, b) if chunks is not None and sum(chunks) == extent]
    edges = sorted({0}.union(*map(itertools.accumulate, full)))
    cuts = list(itertools.pairwise(edges)) or [(0, 0)]
    lengths = [stop - start for start, stop in cuts]
    return list(map(Piece, lengths, _places(a, cuts), _places(b, cuts)))


def result_axes(a: Any, b: Any, shape: Sequence[int]) -> list[list[Piece]]:
    """The batch axes, then the rows of A and the columns of B unless they are vectors."""
    rank = max(a.ndim, b.ndim) - 2
    batches = [([None] * rank + list(x.chunks[:-2]))[-rank:] for x in (a, b)]
    axes = [shared_axis(shape[i], batches[0][i], batches[1][i]) for i in range(rank)]
    if a.ndim > 1:
        axes.append([Piece(n, Place(i), None) for i, n in enumerate(a.chunks[-2])])
    if b.ndim > 1:
        axes.append([Piece(n, None, Place(i)) for i, n in enumerate(b.chunks[-1])])
    return axes


def known_shape(what: str, x: Any, free_axis: int) -> tuple[int, ...]:
    """The shape, with 1 for an unknown extent on the one axis that need not be matched."""
    for axis, extent in enumerate(x.shape):
        if math.isnan(extent) and (x.ndim == 1 or axis != x.ndim + free_axis):
            raise ValueError(
                f"{what} has chunks of unknown size along axis {axis}: "
                "call its compute_chunk_sizes() first"
            )
    return tuple(1 if math.isnan(extent) else extent for extent in x.shape)
