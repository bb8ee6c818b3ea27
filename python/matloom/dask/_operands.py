"""From a caller's operands to two Dask arrays whose blocks can be paired."""

import math
from typing import Any

import dask.array as da
import scipy.sparse
from dask.utils import is_dataframe_like, is_index_like, is_series_like

from matloom import SparseMatrix
from matloom.dask import _blocks
from matloom.dask._chunks import is_unknown, shared_axes


def as_array(what: str, x: Any) -> Any:
    if isinstance(x, SparseMatrix):
        raise TypeError(f"{what} is a matloom.SparseMatrix: pass the SciPy matrix instead")
    if is_dataframe_like(x) or is_series_like(x) or is_index_like(x):
        raise TypeError(
            f"{what} is a {type(x).__name__}, whose labels a product would ignore: "
            "pass its values, as from to_dask_array() or to_numpy()"
        )
    if scipy.sparse.issparse(x):
        x = da.from_array(_blocks.sliceable(x).tocsr(), chunks=-1, asarray=False)
    x = da.asanyarray(x)
    _blocks.refuse_masks(what, x._meta)
    if x.ndim == 0:
        raise ValueError(f"{what} has no axes: an operand must be at least a vector")
    if _blocks.is_sparse(x._meta) and x.ndim != 2:
        raise ValueError(f"{what} is sparse, so it must have 2 axes, not the shape {x.shape}")
    return x


def _joined(what: str, x: Any, axis: int) -> Any:
    """With one block along the axis. `rechunk` refuses unknown sizes."""
    if x.numblocks[axis] == 1:
        return x
    old = tuple(range(x.ndim))
    new = tuple(x.ndim if i == axis else i for i in old)
    return da.blockwise(
        _blocks.join,
        new,
        *(x, old, what, None, axis, None),
        new_axes={x.ndim: (x.shape[axis],)},
        align_arrays=False,
        dtype=x.dtype,
        meta=x._meta,
    )


def aligned(a: Any, b: Any) -> tuple[Any, Any]:
    """Unknown chunks cannot be cut. They are paired with as many unknown ones, or else joined."""
    for turn, (i, j) in enumerate(shared_axes(a, b)):
        unknown = is_unknown(a.chunks[i]), is_unknown(b.chunks[j])
        paired = all(unknown) and a.numblocks[i] == b.numblocks[j]
        broadcast = turn > 0 and 1 in (a.shape[i], b.shape[j])
        if any(unknown) and not (paired or broadcast):
            a, b = _joined("A", a, i), _joined("B", b, j)
    return a, b


def known_shapes(a: Any, b: Any) -> list[tuple[int, ...]]:
    """Shapes that can be checked now: an unknown extent is the other operand's, or 1."""
    x, y = list(a.shape), list(b.shape)
    for i, j in shared_axes(a, b):
        x[i] = y[j] if math.isnan(x[i]) else x[i]
        y[j] = x[i] if math.isnan(y[j]) else y[j]
    return [tuple(1 if math.isnan(n) else n for n in shape) for shape in (x, y)]
