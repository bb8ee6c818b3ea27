"""SciPy's sparse arrays and matrices."""

import functools
from typing import Any

import numpy as np

from matloom import _core
from matloom._operands import CPU, Sparse, check_sparse_arrays, check_sparse_axes
from matloom._types import element_type


def _contiguous(array: Any, dtype: Any) -> Any:
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED"))


@functools.cache
def _introduce(kind: type, form: str) -> None:
    """Lets the extension read this class by itself from now on. It cannot import SciPy to ask."""
    _core.add_scipy_class(kind, form != "coo", form == "csc")


def read_scipy(what: str, matrix: Any) -> Sparse:
    """Borrows the arrays of CSR, CSC and COO. The library checks the indices in them."""
    check_sparse_axes(what, matrix.shape)
    dtype = element_type(what, matrix.dtype)
    form = matrix.format
    if form not in ("csr", "csc", "coo"):
        return read_scipy(what, matrix.tocsr())._replace(converted_from=form.upper())
    if type(matrix).__module__.startswith("scipy."):
        _introduce(matrix.__class__, form)
    compressed = form != "coo"
    rows, cols = map(np.asarray, (matrix.indptr, matrix.indices) if compressed else matrix.coords)
    values = _contiguous(matrix.data, matrix.dtype.newbyteorder("="))
    check_sparse_arrays(what, form, matrix.shape, rows, cols, values)

    index_type = np.dtype(np.int32 if rows.dtype == cols.dtype == np.int32 else np.int64)
    rows, cols = _contiguous(rows, index_type), _contiguous(cols, index_type)
    # SciPy allows spare room after the last row.
    has_room = compressed and 0 <= rows[-1] < values.size
    return Sparse(
        values=_core.address(values),
        dtype=dtype,
        shape=matrix.shape,
        rows=_core.address(rows),
        device=CPU,
        cols=_core.address(cols),
        index_dtype=element_type(what, index_type),
        entries=int(rows[-1]) if has_room else values.size,
        compressed=compressed,
        transpose=form == "csc",
        owner=(rows, cols, values),
    )
