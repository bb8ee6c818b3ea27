"""SciPy's sparse products: its routines for a dense array, and its method for two matrices."""

import contextlib
import functools
import types
from typing import Any

from matloom import _core
from matloom._accelerate._patches import replace
from matloom._core import hooks


def _check_fresh_results(kind: Any) -> None:
    """SciPy's routines add to the result, and ours overwrite it, so it must be new."""
    for method in kind._matmul_vector, kind._matmul_multivector:
        code = method.__code__
        if code.co_argcount + code.co_kwonlyargcount != 2 or "zeros" not in code.co_names:
            raise RuntimeError(f"its {method.__qualname__} may add to an existing result")


def _multiply_pair(a: Any, b: Any) -> Any:
    """By SciPy's rules: the result has the class of `a`, which is CSR or CSC, and no zeros."""
    b = type(a)(b)
    dtype = (a.data[:0] * b.data[:0]).dtype
    operands = (a, b) if a.format == "csr" else (b.T, a.T)
    try:
        starts, indices, values = _core.multiply_pair(*operands, a.data, False, dtype=dtype)
    except (ValueError, TypeError, MemoryError):
        return None
    result = type(a)((values, indices, starts), shape=(a.shape[0], b.shape[1]))
    if not values.all():
        result.eliminate_zeros()
    result.has_canonical_format = True
    return result


def _matmul_sparse(host: Any, a: Any, b: Any) -> Any:
    if a.ndim != 2 or b.ndim != 2 or a.dtype.char in "gG" or a.shape[1] != b.shape[0]:
        return host(a, b)
    calls = functools.partial(_multiply_pair, a, b), functools.partial(host, a, b)
    sizes = a.shape[0], b.shape[1], a.shape[1], a.nnz + b.nnz
    return hooks.sparse_pair(*calls, _core.element_type("a", a.dtype), *sizes)


def hook(sparse: Any, undo: contextlib.ExitStack) -> None:
    compressed, coo = sparse._compressed, sparse._coo
    _check_fresh_results(compressed._cs_matrix)
    _check_fresh_results(coo._coo_base)
    # We patch a copy of the module. Some programs call its routines directly and rely on their
    # adding to the result, which ours do not.
    tools = types.SimpleNamespace(**vars(compressed._sparsetools))
    for name in "csr_matvec", "csr_matvecs", "csc_matvec", "csc_matvecs":
        setattr(tools, name, hooks.sparse_routine(name, getattr(tools, name)))
    replace(undo, compressed, "_sparsetools", tools)
    for name in "coo_matvec", "coo_matmat_dense":
        replace(undo, coo, name, hooks.sparse_routine(name, getattr(coo, name)))
    host = compressed._cs_matrix._matmul_sparse
    replace(undo, compressed._cs_matrix, "_matmul_sparse", lambda a, b: _matmul_sparse(host, a, b))
