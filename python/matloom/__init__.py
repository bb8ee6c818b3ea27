"""Matrix multiplication for any strides, batch shape, element type and sparsity."""

import typing as _typing

from matloom import _threadpoolctl  # noqa: F401
from matloom._accelerate import accelerate
from matloom._core import (
    Event,
    __version__,
    einsum,
    explain,
    get_num_threads,
    grouped_matmul,
    matmul,
    set_num_threads,
)
from matloom._einsum import tensordot, transpose
from matloom._packed import PackedMatrix
from matloom._queue import Queue
from matloom._sparse import SparseMatrix
from matloom._sparse_results import sampled_matmul
from matloom._tiles import TileShape, default_tile, tile_shapes, tile_supported

__all__ = [
    "Event",
    "PackedMatrix",
    "Queue",
    "SparseMatrix",
    "TileShape",
    "__version__",
    "accelerate",
    "default_tile",
    "einsum",
    "explain",
    "get_num_threads",
    "grouped_matmul",
    "matmul",
    "sampled_matmul",
    "set_num_threads",
    "tensordot",
    "tile_shapes",
    "tile_supported",
    "transpose",
]

if _typing.TYPE_CHECKING:
    from matloom import dask, torch  # noqa: F401
else:
    from matloom._extras import on_demand as __getattr__  # noqa: F401
