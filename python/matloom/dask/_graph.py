"""Builds a product's task graph. Only the chunks and types decide the order of each sum."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from matloom import _core
from matloom._core import DType, element_type, requested_type, resolve
from matloom.dask import _blocks, _tasks
from matloom.dask._chunks import ALL, Place, Stretch, paired_axes, result_axes, shared_axis
from matloom.dask._operands import aligned, as_array, known_shapes

_TASK_BYTES = 256 * 2**20
"""The dense blocks that one task may wait for: two of Dask's default size."""

_MOST_PAIRS = 16
"""Bounds a task's sparse blocks, whose sizes are not known until they are computed."""

_FAN_IN = 4
"""The partial sums that one task adds, all of which its worker must hold."""


def _is_sparse(x: Any) -> bool:
    return _blocks.is_sparse(x._meta)


def _types(a: Any, b: Any, out_dtype: object) -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The types of the partial sums and of the result."""
    x, y = element_type("A", a.dtype), element_type("B", b.dtype)
    inputs, result = resolve(x, y, None, requested_type("out_dtype", out_dtype))
    # float32 would round 32-bit integers, and the sums of bytes, which `matmul` keeps exact.
    if _core.is_exact(inputs) and not _core.is_exact(result):
        inputs = DType.float64
    return np.dtype(_core.arithmetic_type(inputs, result).name), np.dtype(result.name)


def _pairs_per_task(a: Any, b: Any, blocks: int) -> int:
    """A task with several pairs of blocks saves partial sums, but needs all the pairs at once.

    That costs little where other tasks need the same blocks, so it takes as many as read each one.
    """
    dense = [x for x in (a, b) if not _is_sparse(x)]
    pair_bytes = sum(math.prod(x.chunksize) * x.dtype.itemsize for x in dense)
    if math.isnan(pair_bytes):
        return 1
    readers = (
        blocks * x.numblocks[k] // math.prod(x.numblocks)
        for x, k in _with_k(a, b)
        if not _is_sparse(x)
    )
    return max(1, min(_MOST_PAIRS, _TASK_BYTES // max(pair_bytes, 1), *readers))


def _with_k(a: Any, b: Any) -> tuple[tuple[Any, int], tuple[Any, int]]:
    """Each operand with the number of its axis K."""
    return (a, a.ndim - 1), (b, max(b.ndim - 2, 0))


def _pair(a: Any, b: Any, stretches: Sequence[Stretch], step: Stretch) -> Any:
    """The blocks, and the slices of them, for one step along K towards one block of the result."""
    items: list[Any] = []
    for side, (x, k) in zip("ab", _with_k(a, b), strict=True):
        places: list[Place] = [place for stretch in stretches if (place := getattr(stretch, side))]
        places.insert(k, getattr(step, side))
        numbers, slices = zip(*places, strict=True)
        items += [TaskRef((x.name, *numbers)), None if all(s == ALL for s in slices) else slices]
    return List(*items)


def _groups(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def _block_tasks(
    key: tuple[Any, ...], groups: list[Sequence[Any]], paired: Any, sum_type: Any, dtype: Any
) -> Iterator[Any]:
    """A task for each group of pairs, and a tree that adds neighbours. Only its root rounds."""
    name, *index = key
    calls: list[Any] = [(_tasks.multiply, List(*pairs), paired, sum_type) for pairs in groups]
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


def _layer(name: str, a: Any, b: Any, *, sum_type: Any, dtype: Any) -> dict[Any, Any]:
    axes, paired = result_axes(a, b), paired_axes(a, b)
    steps = shared_axis(*(x.chunks[k] for x, k in _with_k(a, b)))
    size = _pairs_per_task(a, b, math.prod(map(len, axes)))
    layer = {}
    for index in np.ndindex(*map(len, axes)):
        stretches = [axis[i] for axis, i in zip(axes, index, strict=True)]
        groups = _groups([_pair(a, b, stretches, step) for step in steps], size)
        tasks = _block_tasks((name, *index), groups, paired, sum_type, dtype)
        layer.update({x.key: x for x in tasks})
    return layer


def matmul(a: Any, b: Any, /, *, out_dtype: object = None) -> Any:
    """The lazy product `a @ b`, as a Dask array with dense blocks.

    Shapes and types follow `matloom.matmul`. The blocks of one operand may be sparse, and
    the operands' chunks need not match. The result's bits depend on the chunks, and not on the
    scheduler, the number of workers or timing.
    """
    a, b = as_array("A", a), as_array("B", b)
    if _is_sparse(a) and _is_sparse(b):
        raise TypeError("A and B are both sparse, and matloom has no sparse times sparse product")
    sum_type, dtype = _types(a, b, out_dtype)
    _core.result_shape(*known_shapes(a, b))
    a, b = aligned(a, b)
    chunks = tuple(tuple(stretch.length for stretch in axis) for axis in result_axes(a, b))
    meta = np.empty((0,) * len(chunks), dtype)
    layer = functools.partial(_layer, sum_type=sum_type, dtype=dtype)
    if da.array_expr_enabled():
        from matloom.dask._expression import Matmul

        return da.Array(Matmul(a.expr, b.expr, chunks, meta, layer))
    name = f"matmul-{tokenize('matloom', a, b, dtype)}"
    graph = HighLevelGraph.from_collections(name, layer(name, a, b), dependencies=[a, b])
    return da.Array(graph, name, chunks, meta=meta)
