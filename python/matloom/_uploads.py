"""Copies of NumPy's arrays on a GPU, where no array library is at hand to hold them."""

from collections.abc import Iterable
from typing import Any

from matloom import _core
from matloom._operands import Sparse


def upload(array: Any, device: int) -> _core.DeviceBuffer:
    """`array` has no gaps. The copy is complete on return."""
    buffer = _core.DeviceBuffer(array.nbytes, device)
    buffer.upload(_core.address(array))
    return buffer


def upload_sparse(matrix: Sparse, arrays: Iterable[Any], device: int) -> Sparse:
    """`matrix` over copies of these row data, column indices and values."""
    buffers = tuple(upload(x, device) for x in arrays)
    rows, cols, values = (x.address for x in buffers)
    return matrix._replace(rows=rows, cols=cols, values=values, device=device, owner=buffers)
