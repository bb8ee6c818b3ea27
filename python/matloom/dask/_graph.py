"""Builds a product's task graph. Only the chunks and types decide the order of each sum."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from matloom import _core
from matloom._sparse import SparseMatrix
from matloom._types import DType, element_type, requested_type, resolve
from matloom.dask import _tasks
from matloom.dask._chunks import ALL, Piece, Place, known_shape, result_axes, shared_axis

_TASK_BYTES = 256 * 2**20
"""The dense blocks that one task may wait for: two of Dask's default size."""

_MOST_PAIRS = 16
"""Bounds a task's sparse blocks, whose sizes are not known until they are computed."""

_FAN_IN = 4
"""The partial sums that one task adds, all of which its worker must hold."""


def _is_sparse(x: Any) -> bool:
    return bool(scipy.sparse.issparse(x._meta))


def _as_array(what: str, x: Any) -> Any:
    if isinstance(x, SparseMatrix):
        raise TypeError(f"{what} is a matloom.SparseMatrix: pass the SciPy matrix instead")
    if scipy.sparse.issparse(x):
        x = da.from_array(x.tocsr(), chunks=-1, asarray=False)
    x = da.asanyarray(x)
    element_type(what, x.dtype)
    if x.ndim == 0:
        raise ValueError(f"{what} has no axes: an operand must be at least a vector")
    if _is_sparse(x) and x.ndim != 2:
        raise ValueError(f"{what} is sparse, so it must have 2 axes, not the shape {x.shape}")
    return x


def _types(a: Any, b: Any, out_dtype: object) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The types of the partial sums and of the result."""
    x, y = element_type("A", a.dtype), element_type("B", b.dtype)
    inputs, result = resolve(x, y, None, requested_type("out_dtype", out_dtype))
    if result < DType.float16:
        return np.dtype(result.name), np.dtype(result.name)
    # float32 would round 32-bit integers, and the sums of bytes, which `matmul` keeps exact.
    terms = DType.float64 if inputs < DType.float16 else inputs
    wide = [max(each, DType.float32).name for each in (terms, result)]
    return np.result_type(*wide), np.dtype(result.name)


def _pairs_per_task(a: Any, b: Any, blocks: int) -> int:
    """A task with several pairs of blocks saves partial sums, but needs all the pairs at once.

    That costs little where other tasks need the same blocks, so it takes as many as read each one.
    """
    dense = [x for x in (a, b) if not _is_sparse(x)]
    pair_bytes = sum(math.prod(x.chunksize) * x.dtype.itemsize for x in dense)
    if math.isnan(pair_bytes):
        return 1
    readers = (
        blocks * x.numblocks[k] // x.npartitions for x, k in _with_k(a, b) if not _is_sparse(x)
    )
    return max(1, min(_MOST_PAIRS, _TASK_BYTES // max(pair_bytes, 1), *readers))


def _with_k(a: Any, b: Any) -> tuple[tuple[Any, int], tuple[Any, int]]:
    """Each operand with the number of its axis K."""
    return (a, a.ndim - 1), (b, max(b.ndim - 2, 0))


def _pair(a: Any, b: Any, pieces: Sequence[Piece], step: Piece) -> Any:
    """The blocks, and their parts, for one step along K towards one block of the result."""
    items: list[Any] = []
    for side, (x, k) in zip("ab", _with_k(a, b), strict=True):
        places: list[Place] = [place for piece in pieces if (place := getattr(piece, side))]
        places.insert(k, getattr(step, side))
        numbers, part = zip(*places, strict=True)
        items += [TaskRef((x.name, *numbers)), None if all(s == ALL for s in part) else part]
    return List(*items)


def _groups(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def _block_tasks(
    key: tuple[Any, ...], groups: list[Sequence[Any]], sum_type: Any, dtype: Any
) -> Iterator[Any]:
    """A task for each group of pairs, and a tree that adds neighbours. Only its root rounds."""
    name, *index = key
    calls: list[Any] = [(_tasks.multiply, List(*pairs), sum_type) for pairs in groups]
    for level in itertools.count():
        if len(calls) == 1:
            break
        terms = [
            Task((f"partial-{name}", *index, level, i), *call, sum_type)
            for i, call in enumerate(calls)
        ]
        yield from terms
        calls = [(_tasks.add, List(*(x.ref() for x in xs))) for xs in _groups(terms, _FAN_IN)]
    yield Task(key, *calls[0], dtype)


def matmul(a: Any, b: Any, /, *, out_dtype: object = None) -> Any:
    """The lazy product `a @ b`, as a Dask array with dense blocks.

    Shapes and types follow `matloom.matmul`. The blocks of one operand may be SciPy sparse, and
    the operands' chunks need not match. The result's bits depend on the chunks, and not on the
    scheduler, the number of workers or timing.
    """
    a, b = _as_array("A", a), _as_array("B", b)
    if _is_sparse(a) and _is_sparse(b):
        raise TypeError("A and B are both sparse, and matloom has no sparse times sparse product")
    sum_type, dtype = _types(a, b, out_dtype)
    shape = _core.result_shape(known_shape("A", a, -2), known_shape("B", b, -1))
    axes = result_axes(a, b, shape)
    steps = shared_axis(a.shape[-1], *(x.chunks[k] for x, k in _with_k(a, b)))
    size = _pairs_per_task(a, b, math.prod(map(len, axes)))

    name = f"matmul-{tokenize('matloom', a, b, dtype)}"
    layer = {}
    for index in np.ndindex(*map(len, axes)):
        pieces = [axis[i] for axis, i in zip(axes, index, strict=True)]
        groups = _groups([_pair(a, b, pieces, step) for step in steps], size)
        layer.update({x.key: x for x in _block_tasks((name, *index), groups, sum_type, dtype)})
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[a, b])
    chunks = tuple(tuple(piece.length for piece in axis) for axis in axes)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(axes), dtype))
