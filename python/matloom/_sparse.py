"""`SparseMatrix`. Its state is the extension's `Prepared`, in python/src/sparse.cpp."""

from typing import Any, Self

import numpy as np

from matloom import _core
from matloom._arguments import library_of, read_sparse
from matloom._operands import Sparse
from matloom._types import check_cast, element_type


class SparseMatrix(_core.Prepared):
    """A sparse matrix that is checked and prepared once, for many products with dense arrays.

    It copies a SciPy sparse array or matrix, a PyTorch sparse tensor or another SparseMatrix, and
    stands on either side of `@`, `matmul` and `explain`. Several threads may use one at a time.
    """

    __module__ = "matloom"
    __array_ufunc__ = None  # so that NumPy leaves `array @ matrix` to `__rmatmul__`

    _converted_from: str | None  # a format that has no vector of values
    _version: list[int]  # one count of `set_values` calls for all aliases, which gradients check

    def __init__(self, matrix: Any, /) -> None:
        source = read_sparse("the matrix", matrix, library_of(matrix))
        if source is None:
            raise TypeError(
                "SparseMatrix takes a SciPy sparse matrix or a PyTorch sparse tensor, "
                f"not a dense {type(matrix).__name__}"
            )
        dtype = matrix.dtype
        super().__init__(source, dtype.newbyteorder("=") if isinstance(dtype, np.dtype) else dtype)
        is_ours = isinstance(matrix, SparseMatrix)
        self._converted_from = matrix._converted_from if is_ours else source.converted_from
        self._version = [0]

    @property
    def T(self) -> Self:
        """The transpose, which shares this matrix's values."""
        return self._alias(transpose=True)

    def set_values(self, values: Any, /) -> None:
        """Replace the values, also for the transpose, without a new analysis.

        `values` is a vector of `nnz` numbers in the order of the source's own: SciPy's `data` or
        PyTorch's `_values()`. Products that have already started keep the old values.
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
            cast = library.empty(vector.shape, dtype, vector.device)
            library.assign(cast, vector.owner)
            vector = library.read(what, cast)
        self._set_values(vector)
        self._version[0] += 1

    def __matmul__(self, other: Any) -> Any:
        return _core.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _core.matmul(other, self)

    def __repr__(self) -> str:
        (rows, cols), name = self.shape, element_type("the matrix", self.dtype).name
        return f"<matloom.SparseMatrix: {rows} x {cols} {name} with {self.nnz} entries>"

    def __copy__(self) -> Self:
        return self._alias(transpose=False)

    def __getstate__(self) -> tuple[Any, ...]:
        """The source's arrays with today's values. Layouts suit one machine, so they are left."""
        form = Sparse(*self._describe())._replace(rows=0, cols=0, values=0, owner=self._arrays())
        return form, self.dtype, vars(self) | {"_version": [0]}

    def __setstate__(self, state: tuple[Sparse, Any, dict[str, Any]]) -> None:
        form, dtype, attributes = state
        rows, cols, values = (_core.address(np.frombuffer(x, np.uint8)) for x in form.owner)
        super().__init__(form._replace(rows=rows, cols=cols, values=values), dtype)
        vars(self).update(attributes)

    def _alias(self, transpose: bool) -> Self:
        other = type(self).__new__(type(self))
        _core.Prepared.__init__(other, self, transpose)
        vars(other).update(vars(self))
        return other
