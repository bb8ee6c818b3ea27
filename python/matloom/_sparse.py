"""`SparseMatrix`. Its state is the extension's `Prepared`, in python/src/prepared.cpp."""

import copyreg
import importlib
import sys
from typing import Any, Self

from matloom import _core, _exports, _formats, _pickles
from matloom._devices import read_device
from matloom._imports import Watch
from matloom._order import Order


class _Leaf:
    """The tensor that `with_values` has copied, if an optimiser can change it."""

    def __init__(self, values: Any, base: Any, copy: Any) -> None:
        self.values, self.version = values.detach(), values._version
        self.base, self.address = base, base.data_ptr()  # an assignment to `data` moves it
        self.has_had_gradient = False
        copy.register_hook(lambda _: setattr(self, "has_had_gradient", True))

    def differs_from(self, copy: Any) -> bool:
        if self.values._version != self.version or self.base.data_ptr() != self.address:
            return True
        # Fused optimisers leave the version alone, so after a backward pass the values must tell.
        torch = sys.modules["torch"]
        if not self.has_had_gradient or (copy.is_cuda and torch.cuda.is_current_stream_capturing()):
            return False
        return not torch.allclose(self.values, copy.detach(), rtol=0, atol=0, equal_nan=True)


class _Changes:
    """The calls of `set_values` on a matrix and its aliases."""

    def __init__(self) -> None:
        self.count = 0  # a backward pass checks that this has not changed
        self.token = _pickles.Token()  # of the present values
        self.tracked: Any = None  # those values, if they are a tensor that gradients are to reach
        self.source: _Leaf | None = None

    def followed(self) -> Any:
        """`tracked`, unless an optimiser has moved on from it."""
        is_needed = self.tracked is not None and sys.modules["torch"].is_grad_enabled()
        if is_needed and self.source and self.source.differs_from(self.tracked):
            raise RuntimeError(
                "the tensor given to with_values has changed in place, and the matrix has a copy "
                "of its old values: call with_values again, in each step"
            )
        return self.tracked


def _refuse_gradient(what: str, x: Any) -> None:
    if getattr(x, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
        raise RuntimeError(
            f"{what} requires grad, which only with_values keeps: use that, or detach() it"
        )


_operators: tuple[Any, ...] = ()  # SciPy's `LinearOperator`, once it has been imported

_OWN_ATTRIBUTES = "_dtype", "_converted_from", "_order", "_changes"


class SparseMatrix(_core.Prepared):
    """A sparse matrix that is checked and prepared once, for many products.

    It copies a SciPy or CuPy sparse array or matrix, a PyTorch sparse tensor or another
    SparseMatrix, and stands on either side of `@`, `matmul` and `explain`. Several threads may use
    one at a time.

    It is on its source's device, unless `device` says where a source on the CPU is to go: a name
    such as "cuda:0" or "sycl:0", a PyTorch, CuPy or dpnp array's `device`, or a `dpctl.SyclQueue`.
    """

    __module__ = "matloom"
    __array_ufunc__ = None  # so that NumPy leaves `array @ matrix` to `__rmatmul__`

    ndim = 2

    _dtype: Any
    _converted_from: str | None  # a format that has no vector of values
    _order: Order
    _changes: _Changes

    def __init__(self, matrix: Any, /, device: object = None) -> None:
        if _formats.library_of(matrix) == "pydata" and matrix.ndim == 2:
            matrix = _formats.from_pydata(matrix)
        _refuse_gradient("the matrix", matrix)
        source = matrix if device is None else _core.placed(matrix, *read_device(device))
        _core.Prepared.__init__(self, source)
        dtype, self._changes = matrix.dtype, _Changes()
        self._dtype = dtype.newbyteorder("=") if hasattr(dtype, "newbyteorder") else dtype
        if isinstance(matrix, SparseMatrix):
            self._converted_from, self._order = matrix._converted_from, matrix._order
        elif (layout := str(getattr(matrix, "layout", ""))[-3:]) in ("bsr", "bsc"):
            self._converted_from, self._order = layout.upper(), Order()
        elif getattr(matrix, "format", "csr") in ("csr", "csc", "coo"):
            self._converted_from, self._order = None, Order(matrix, self.nnz)
        else:
            self._converted_from, self._order = matrix.format.upper(), Order()

    @property
    def dtype(self) -> Any:
        """The values' type, as the source's library has it."""
        return self._dtype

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
        self._check_order()
        _refuse_gradient("the vector of values", values)
        self._set_values(values)
        self._changes.count += 1
        self._changes.token, self._changes.tracked = _pickles.Token(), None

    def with_values(self, values: Any, /) -> Self:
        """A new matrix with these values, of their type, that shares the pattern and its analysis.

        `values` is as for `set_values`. It is copied. If it requires grad, gradients reach it
        through `@` and the functions of `matloom.torch`.
        """
        self._check_order()
        return self._derive(values)

    @property
    def values(self) -> Any:
        """A copy of the values, in the order that `with_values` takes."""
        if self._changes.tracked is not None:
            return self._changes.followed().clone()
        copy = self._values(self._like())
        return copy.download() if isinstance(copy, _core.RawArray) else copy

    def to_scipy(self) -> Any:
        """A copy as SciPy's CSR, CSC or COO array, with the entries in the order of `values`."""
        return _exports.to_scipy(self)

    def to_torch(self) -> Any:
        """The same as a sparse tensor on the matrix's device. Gradients pass through it."""
        tensor = _exports.to_torch(self)
        if self._changes.tracked is None:
            return tensor
        attach = importlib.import_module("matloom.torch._sparse").tensor_of
        return attach(self._changes.followed(), tensor)

    def _like(self) -> Any:
        """An empty array on the matrix's device, of the library that its values belong to."""
        kind, _, index = self.device.partition(":")
        if type(self._dtype).__module__ == "torch" and kind != "sycl":
            device = "cpu" if kind == "cpu" else f"cuda:{index}"
            return importlib.import_module("torch").empty(0, device=device)
        if kind in ("cuda", "hip") and (cupy := sys.modules.get("cupy")):
            with cupy.cuda.Device(int(index)):
                return cupy.empty(0)
        if kind == "sycl" and self._queue is not None and (dpnp := sys.modules.get("dpnp")):
            return dpnp.empty(0, dtype="f", sycl_queue=self._queue)
        empty = importlib.import_module("numpy").empty(0, "f")
        return (
            empty if kind == "cpu" else _core.RawArray.upload("", empty, self.device, self._queue)
        )

    @classmethod
    def _around(cls, prepared: _core.Prepared, like: Any) -> Self:
        """`like` is an array of the library that the values came from."""
        matrix = cls.__new__(cls)
        _core.Prepared.__init__(matrix, prepared, False)
        name = prepared._type.name
        if type(getattr(like, "dtype", None)).__module__ == "torch":
            matrix._dtype = getattr(sys.modules["torch"], name)
        else:
            matrix._dtype = importlib.import_module("numpy").dtype(name)
        matrix._converted_from, matrix._order, matrix._changes = None, Order(), _Changes()
        return matrix

    def _derive(self, values: Any) -> Self:
        """`values` come in the matrix's own order, whatever has become of its source."""
        tracks = getattr(values, "requires_grad", False)
        if tracks and sys.modules["torch"]._C._are_functorch_transforms_active():
            raise RuntimeError("torch.func has no rule for gradients of sparse values")
        matrix = self._around(self._with_values(values.detach() if tracks else values), values)
        if tracks and sys.modules["torch"].is_grad_enabled():
            matrix._follow(values.clone())  # which a later change in place leaves alone
            base = values if values._base is None else values._base
            matrix._changes.source = (
                _Leaf(values, base, matrix._changes.tracked) if base.is_leaf else None
            )
        matrix._order = self._order
        return matrix

    def _follow(self, values: Any) -> None:
        self._changes.tracked = values
        self._track(values)

    @staticmethod
    def _multiply(a: Any, b: Any) -> Any:
        tracks = any(
            x._changes.tracked is not None
            if isinstance(x, SparseMatrix)
            else getattr(x, "requires_grad", False)
            for x in (a, b)
        )
        return (importlib.import_module("matloom.torch") if tracks else _core).matmul(a, b)

    def _check_order(self) -> None:
        if self._converted_from is not None:
            raise TypeError(
                f"the matrix was made from the format {self._converted_from}, whose values are in "
                "no one vector: make it from tocsr(), and give values in the order of that data"
            )
        if self._order.is_lost():
            raise ValueError(
                "the source of this SparseMatrix was unsorted and has since been sorted in place, "
                "as max() and other methods do, so the order of these values is unknown: "
                "make the SparseMatrix again, from the sorted source"
            )

    def matvec(self, x: Any) -> Any:
        """`self @ x`."""
        return _core.matmul(self, x)

    def rmatvec(self, x: Any) -> Any:
        """The conjugate transpose times `x`."""
        if not _core.is_complex(_core.element_type("the matrix", self._dtype)):
            return _core.matmul(self.T, x)
        return _core.matmul(self.T, x.conj()).conj()

    matmat = _matvec = _matmat = matvec
    rmatmat = _rmatvec = _rmatmat = rmatvec

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, _operators) and not isinstance(other, SparseMatrix):
            return _operators[0].dot(self, other)  # SciPy's lazy product of two operators
        may_track = isinstance(other, SparseMatrix) or getattr(other, "requires_grad", False)
        if may_track or self._changes.tracked is not None:
            return self._multiply(self, other)
        return _core.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        if self._changes.tracked is not None or getattr(other, "requires_grad", False):
            return self._multiply(other, self)
        return _core.matmul(other, self)

    def __repr__(self) -> str:
        (rows, cols), name = self.shape, _core.element_type("the matrix", self.dtype).name
        where = "" if self.device == "cpu" else f" on {self.device}"
        return f"<matloom.SparseMatrix: {rows} x {cols} {name} with {self.nnz} entries{where}>"

    def __copy__(self) -> Self:
        return self._alias(transpose=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        return _pickles.state_of(self, self._dtype) | {
            "converted_from": self._converted_from,
            "order_lost": self._order,
            "shared": self._changes.token,
            "attributes": {k: x for k, x in vars(self).items() if k not in _OWN_ATTRIBUTES},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        shared = state.get("shared")
        shared = shared if isinstance(shared, dict) else {}
        matrix = _pickles.matrix_of(state)
        matrix, self._changes = shared.setdefault("loaded", (matrix, _Changes()))
        _core.Prepared.__init__(self, matrix, bool(state["transpose"]))
        self._dtype, self._converted_from = state["dtype"], state["converted_from"]
        order = state.get("order_lost", False)
        self._order = order if isinstance(order, Order) else Order(lost=order)
        vars(self).update(state["attributes"])

    def _alias(self, transpose: bool) -> Self:
        other = type(self).__new__(type(self))
        _core.Prepared.__init__(other, self, transpose)
        vars(other).update(vars(self))
        return other


def _become_an_operator(linalg: Any) -> None:
    """Makes `LinearOperator` a base class, since many of SciPy's functions check for it.

    Importing it is slow, so this runs only once the program has.
    """
    global _operators
    _operators = (linalg.LinearOperator,)
    SparseMatrix.__bases__ += _operators
    # From SciPy 1.18 on, an operator names its array library.
    library = getattr(linalg.LinearOperator((1, 1), abs, dtype=float), "_xp", None)
    SparseMatrix._xp = library  # type: ignore[attr-defined]


Watch("scipy.sparse.linalg", _become_an_operator)
