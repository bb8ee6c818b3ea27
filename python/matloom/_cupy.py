"""CuPy's arrays and sparse matrices. Imported only when a caller has passed one."""

from typing import Any

import cupy

from matloom._operands import (
    Dense,
    Library,
    Sparse,
    check_sparse_arrays,
    check_sparse_axes,
    element_strides,
)
from matloom._types import DType, element_type


def _borrow(what: str, matrix: Any) -> Sparse:
    """The arrays of CSR, CSC or COO. The library checks the indices in them."""
    form, values = matrix.format, matrix.data
    rows, cols = (matrix.row, matrix.col) if form == "coo" else (matrix.indptr, matrix.indices)
    for array in rows, cols, values:
        if not isinstance(array, cupy.ndarray):
            kind = f"{type(array).__module__}.{type(array).__name__}"
            raise TypeError(f"{what} is a CuPy sparse matrix, but one of its arrays is a {kind}")
    check_sparse_arrays(what, form, matrix.shape, rows, cols, values)
    index_type = cupy.int32 if rows.dtype == cols.dtype == cupy.int32 else cupy.int64
    with values.device:
        rows, cols = (cupy.ascontiguousarray(x, index_type) for x in (rows, cols))
        values = cupy.ascontiguousarray(values)
    return Sparse(
        values=values.data.ptr,
        dtype=element_type(what, values.dtype),
        shape=matrix.shape,
        rows=rows.data.ptr,
        device=values.device.id,
        cols=cols.data.ptr,
        index_dtype=element_type(what, rows.dtype),
        entries=values.size,
        compressed=form != "coo",
        transpose=form == "csc",
        owner=(rows, cols, values),
    )


class CuPy(Library):
    name = "CuPy"

    def read(self, what: str, array: Any) -> Dense:
        if not isinstance(array, cupy.ndarray):
            raise TypeError(f"{what} must be a dense array, not a {type(array).__name__}")
        dtype = element_type(what, array.dtype)
        strides = element_strides(array)
        if strides is None:
            with array.device:
                return self.read(what, array.copy())
        return Dense(
            array.data.ptr, dtype, array.shape, strides, array.device.id, False, False, array
        )

    def read_sparse(self, what: str, array: Any) -> Sparse | None:
        if isinstance(array, cupy.ndarray):
            return None
        check_sparse_axes(what, array.shape)
        form = array.format
        if form not in ("csr", "csc", "coo"):
            with array.data.device:
                return _borrow(what, array.tocsr())._replace(converted_from=form.upper())
        return _borrow(what, array)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        with cupy.cuda.Device(device):
            return cupy.empty(shape, dtype.name)

    def one(self, dtype: DType, device: int) -> Any:
        with cupy.cuda.Device(device):
            return cupy.ones(1, dtype.name)

    def assign(self, target: Any, source: Any) -> None:
        with target.device:
            cupy.copyto(target, source, casting="unsafe")

    def stream(self, device: int) -> int:
        return int(cupy.cuda.get_current_stream(device).ptr)
