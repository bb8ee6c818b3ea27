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
    within: slice = ALL


class Stretch(NamedTuple):
    """A stretch of one axis of the product. An operand without that axis has no place."""

    length: Any
    a: Place | None
    b: Place | None


def is_unknown(chunks: Chunks | None) -> bool:
    return chunks is not None and math.isnan(sum(chunks))


def shared_axes(a: Any, b: Any) -> list[tuple[int, int]]:
    """The numbers that K has in A and in B, and then those of each batch axis that both have."""
    batch = zip(reversed(range(a.ndim - 2)), reversed(range(b.ndim - 2)), strict=False)
    return [(a.ndim - 1, max(b.ndim - 2, 0)), *batch]


def paired_axes(a: Any, b: Any) -> tuple[tuple[int, int], ...]:
    """The shared axes whose blocks are taken on trust to have the same lengths in A and B."""
    return tuple(
        (i, j)
        for i, j in shared_axes(a, b)
        if is_unknown(a.chunks[i]) and is_unknown(b.chunks[j]) and a.numblocks[i] > 1
    )


def _whole_blocks(a: Chunks | None, b: Chunks | None) -> list[Stretch]:
    """An axis with unknown chunks, where `aligned` has left nothing to cut."""
    full = [chunks for chunks in (a, b) if chunks is not None and sum(chunks) != 1]
    lengths = min(full, key=is_unknown)
    whole = [Place(i) for i in range(len(lengths))]
    places = (whole if x in full else _places(x, [(0, 1)]) * len(whole) for x in (a, b))
    return list(map(Stretch, lengths, *places))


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


def shared_axis(a: Chunks | None, b: Chunks | None) -> list[Stretch]:
    """Cuts K, or a batch axis, wherever either operand does."""
    if is_unknown(a) or is_unknown(b):
        return _whole_blocks(a, b)
    extent = next((sum(x) for x in (a, b) if x is not None and sum(x) != 1), 1)
    full = [chunks for chunks in (a, b) if chunks is not None and sum(chunks) == extent]
    edges = sorted({0}.union(*map(itertools.accumulate, full)))
    cuts = list(itertools.pairwise(edges)) or [(0, 0)]
    lengths = [stop - start for start, stop in cuts]
    return list(map(Stretch, lengths, _places(a, cuts), _places(b, cuts)))


def result_axes(a: Any, b: Any) -> list[list[Stretch]]:
    """The batch axes, then the rows of A and the columns of B unless they are vectors."""
    rank = max(a.ndim, b.ndim) - 2
    batches = [([None] * rank + list(x.chunks[:-2]))[-rank:] for x in (a, b)]
    axes = [shared_axis(batches[0][i], batches[1][i]) for i in range(rank)]
    if a.ndim > 1:
        axes.append([Stretch(n, Place(i), None) for i, n in enumerate(a.chunks[-2])])
    if b.ndim > 1:
        axes.append([Stretch(n, None, Place(i)) for i, n in enumerate(b.chunks[-1])])
    return axes
