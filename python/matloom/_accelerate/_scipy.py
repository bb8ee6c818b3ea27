"""SciPy's sparse products: the compiled routines behind CSR, CSC and COO times a dense array."""

import contextlib
import types
from typing import Any

from matloom._accelerate._patches import replace
from matloom._core import hooks


def _check_fresh_results(kind: Any) -> None:
    """SciPy's routines add to the result, and ours overwrite it, so it must be new."""
    for method in kind._matmul_vector, kind._matmul_multivector:
        code = method.__code__
        if code.co_argcount + code.co_kwonlyargcount != 2 or "zeros" not in code.co_names:
            raise RuntimeError(f"its {method.__qualname__} may add to an existing result")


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
