"""SciPy's sparse arrays and matrices."""

from typing import Any

import numpy as np

from matloom import _core
from matloom._operands import CPU, Sparse
from matloom._types import element_type


def _contiguous(array: Any, dtype: Any) -> Any:
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED"))


def read_sparse(what: str, matrix: Any) -> Sparse:
    """Borrows the arrays of CSR, CSC and COO. The library checks the indices in them."""
    if matrix.ndim != 2:
        raise ValueError(f"{what} is sparse, so it must have 2 axes, not the shape {matrix.shape}")
    dtype = element_type(what, matrix.dtype)
    if matrix.format not in ("csr", "csc", "coo"):
        matrix = matrix.tocsr()
    compressed = matrix.format != "coo"
    transpose = matrix.format == "csc"
    rows, cols = (matrix.indptr, matrix.indices) if compressed else (matrix.row, matrix.col)

    index_type = np.dtype(np.int32 if rows.dtype == cols.dtype == np.int32 else np.int64)
    rows, cols = _contiguous(rows, index_type), _contiguous(cols, index_type)
    values = _contiguous(matrix.data, matrix.dtype.newbyteorder("="))

    # The attributes can be assigned to, and the library cannot see where an array ends.
    if compressed:
        fits = rows.size == matrix.shape[transpose] + 1 and rows[-1] <= min(cols.size, values.size)
    else:
        fits = rows.size == cols.size == values.size
    if not fits:
        raise ValueError(
            f"{what} is not a valid {matrix.format.upper()} matrix of shape {matrix.shape}: its "
            f"index arrays, of {rows.size} and {cols.size} items, do not fit {values.size} values"
        )
    return Sparse(
        values=_core.address(values),
        dtype=dtype,
        shape=matrix.shape,
        rows=_core.address(rows),
        device=CPU,
        cols=_core.address(cols),
        index_dtype=element_type(what, index_type),
        entries=int(rows[-1]) if compressed else values.size,
        compressed=compressed,
        transpose=transpose,
        owner=(rows, cols, values),
    )
