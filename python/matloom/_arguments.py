"""Recognises each argument's library, without importing one that the caller has not."""

import functools
import numbers
import sys
from typing import Any

import numpy as np

from matloom import _core
from matloom._dlpack import DLPack
from matloom._jax import Jax
from matloom._numpy import NumPy
from matloom._operands import CPU, Dense, Library, Sparse, device_name
from matloom._scipy import read_scipy
from matloom._types import DType

NUMPY, DLPACK, JAX = NumPy(), DLPack(), Jax()
_NUMPYS = np.ndarray, _core.Prepared


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_sparse_of(value: object, module: str) -> bool:
    return _is_a(value, module, "sparray") or _is_a(value, module, "spmatrix")


@functools.cache
def _torch() -> Library:
    from matloom._torch import Torch

    return Torch()


@functools.cache
def _cupy() -> Library:
    from matloom._cupy import CuPy

    return CuPy()


def library_of(value: object) -> Library:
    """A `SparseMatrix` counts as NumPy's on any device, and so yields to the other operand."""
    if not isinstance(value, _NUMPYS):
        if _is_a(value, "torch", "Tensor"):
            return _torch()
        if _is_a(value, "cupy", "ndarray") or _is_sparse_of(value, "cupyx.scipy.sparse"):
            return _cupy()
        if _is_a(value, "jax", "Array"):
            return JAX
        if hasattr(type(value), "__dlpack__"):
            return DLPACK
    return NUMPY


def read_sparse(what: str, value: Any, library: Library) -> Sparse | None:
    """None for a dense array. A `SparseMatrix` is described with the values that it has now."""
    if library is NUMPY and not isinstance(value, np.ndarray):
        if isinstance(value, _core.Prepared):
            matrix = Sparse(*value._describe())
            return matrix._replace(dtype=DType(matrix.dtype))
        if _is_sparse_of(value, "scipy.sparse"):
            return read_scipy(what, value)
    return library.read_sparse(what, value)


def read_input(what: str, value: Any, library: Library) -> Dense | Sparse:
    return read_sparse(what, value, library) or library.read(what, value)


def common_library(operands: dict[str, tuple[Library, Dense | Sparse]]) -> Library:
    """The library that owns the stream and a new result. NumPy yields to any other."""
    if len({x.device for _, x in operands.values()}) > 1:
        places = (f"{what} on {device_name(x.device)}" for what, (_, x) in operands.items())
        raise ValueError(f"operands are on different devices: {', '.join(places)}")
    others = {library for library, _ in operands.values() if library not in (NUMPY, DLPACK)}
    if len(others) > 1:
        kinds = (f"{what} from {library.name}" for what, (library, _) in operands.items())
        raise TypeError(
            f"operands are from libraries that each have a current stream: {', '.join(kinds)}"
        )
    return others.pop() if others else NUMPY


def read_scalar(what: str, value: Any, library: Library, device: int) -> complex | Dense:
    """alpha or beta for operands of `library` on `device`."""
    if type(value) in (int, float, complex):
        return value  # type: ignore[no-any-return]
    if getattr(value, "ndim", 0) != 0:
        raise TypeError(f"{what} must be one number, not an array of shape {tuple(value.shape)}")
    own = library_of(value)
    if isinstance(own, DLPack):
        value = own.view(what, value)
    elif own is not NUMPY:
        scalar = own.write(what, value)
        if scalar.device != CPU:
            common_library(
                {what: (own, scalar), "the operands": (library, scalar._replace(device=device))}
            )
            return scalar
    number = value.item() if hasattr(value, "item") else value
    if isinstance(number, numbers.Rational) and number.denominator == 1:
        return int(number.numerator)
    if isinstance(number, numbers.Complex):
        return complex(number)
    raise TypeError(f"{what} must be a number, not {value!r}")
