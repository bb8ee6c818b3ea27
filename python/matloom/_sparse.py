"""`SparseMatrix`. Its state is the extension's `Prepared`, in python/src/sparse.cpp."""

import dataclasses
from typing import Any, Self

import numpy as np

from matloom import _core
from matloom._arguments import NUMPY, library_of, read_sparse
from matloom._operands import CPU, Library, Sparse, device_name
from matloom._types import DType, check_cast, element_type
from matloom._uploads import upload_sparse

_PICKLE_VERSION = 1


@dataclasses.dataclass
class _Changes:
    """The calls of `set_values` on a matrix and its aliases."""

    count: int = 0  # which gradients check
    library: Library = NUMPY  # of the last, whose current stream a copy of the matrix follows


class SparseMatrix(_core.Prepared):
    """A sparse matrix that is checked and prepared once, for many products with dense arrays.

    It copies a SciPy or CuPy sparse array or matrix, a PyTorch sparse tensor or another
    SparseMatrix, on the device where that is, and stands on either side of `@`, `matmul` and
    `explain`. Several threads may use one at a time.
    """

    __module__ = "matloom"
    __array_ufunc__ = None  # so that NumPy leaves `array @ matrix` to `__rmatmul__`

    _converted_from: str | None  # a format that has no vector of values
    _changes: _Changes

    def __init__(self, matrix: Any, /) -> None:
        library = library_of(matrix)
        source = read_sparse("the matrix", matrix, library)
        if source is None:
            raise TypeError(
                "SparseMatrix takes a SciPy or CuPy sparse matrix or a PyTorch sparse tensor, "
                f"not a dense {type(matrix).__name__}"
            )
        converted_from, dtype = source.converted_from, matrix.dtype
        if isinstance(matrix, SparseMatrix):
            converted_from, library = matrix._converted_from, matrix._changes.library
        native = dtype.newbyteorder("=") if isinstance(dtype, np.dtype) else dtype
        super().__init__(source, native, library.stream(source.device))
        self._converted_from, self._changes = converted_from, _Changes()

    @property
    def device(self) -> str:
        """Where the matrix is, as "cpu" or "cuda:0"."""
        return device_name(self._device)

    @property
    def T(self) -> Self:
        """The transpose, which shares this matrix's values."""
        return self._alias(transpose=True)

    def set_values(self, values: Any, /) -> None:
        """Replace the values, also for the transpose, without a new analysis.

        `values` is a vector of `nnz` numbers on the matrix's device, in the order of the source's
        own: `data`, or PyTorch's `_values()`. On the CPU, products that have already started keep
        the old values. On a GPU the change is ordered on the current stream of the values' library.
        """
        if self._converted_from is not None:
            raise TypeError(
                f"the matrix was made from the format {self._converted_from}, whose values are in "
                "no one vector: make it from tocsr(), and give values in the order of that data"
            )
        what, library = "the vector of values", library_of(values)
        vector, dtype = library.read(what, values), element_type(what, self.dtype)
        if vector.dtype is not dtype or vector.conjugate or vector.negated:
            check_cast("the values", vector.dtype, dtype)
            vector = library.read(what, library.cast(vector, dtype))
        self._set_values(vector, library.stream(vector.device))
        library.release(vector.device)
        self._changes.count += 1
        self._changes.library = library

    def __matmul__(self, other: Any) -> Any:
        return _core.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _core.matmul(other, self)

    def __repr__(self) -> str:
        (rows, cols), name = self.shape, element_type("the matrix", self.dtype).name
        where = "" if self._device == CPU else f" on {self.device}"
        return f"<matloom.SparseMatrix: {rows} x {cols} {name} with {self.nnz} entries{where}>"

    def __copy__(self) -> Self:
        return self._alias(transpose=False)

    def __getstate__(self) -> dict[str, Any]:
        """The source's arrays with today's values. Layouts suit one machine, so they are left.

        Saved pickles must keep loading, so this names no class of matloom's.
        """
        rows, cols, values = self._arrays(self._changes.library.stream(self._device))
        form = Sparse(*self._describe())
        return {
            "version": _PICKLE_VERSION,
            "shape": form.shape,
            "compressed": form.compressed,
            "transpose": form.transpose,
            "entries": form.entries,
            "index_dtype": DType(form.index_dtype).name,
            "dtype": self.dtype,
            "rows": rows,
            "cols": cols,
            "values": values,
            "device": form.device,
            "converted_from": self._converted_from,
            "attributes": {
                k: x for k, x in vars(self).items() if k not in ("_changes", "_converted_from")
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise ValueError(
                f"this SparseMatrix was pickled in format {state['version']}, by a later matloom"
            )
        arrays = [np.frombuffer(state[name], np.uint8) for name in ("rows", "cols", "values")]
        rows, cols, values = map(_core.address, arrays)
        form = Sparse(
            values=values,
            dtype=element_type("the matrix", state["dtype"]),
            shape=state["shape"],
            rows=rows,
            device=CPU,
            cols=cols,
            index_dtype=DType[state["index_dtype"]],
            entries=state["entries"],
            compressed=state["compressed"],
            transpose=state["transpose"],
            owner=arrays,
        )
        if state["device"] != CPU:
            form = upload_sparse(form, arrays, state["device"])
        super().__init__(form, state["dtype"], 0)
        self._converted_from, self._changes = state["converted_from"], _Changes()
        vars(self).update(state["attributes"])

    def _alias(self, transpose: bool) -> Self:
        other = type(self).__new__(type(self))
        _core.Prepared.__init__(other, self, transpose)
        vars(other).update(vars(self))
        return other
