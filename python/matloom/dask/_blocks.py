"""Reads blocks of any class. An array's `meta` need not be true, so each task looks for itself."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from matloom._formats import to_csr

Slices = tuple[slice, ...] | None
"""What a product reads of a block. None is all of it."""


def refuse_masks(what: str, block: Any) -> None:
    if isinstance(block, np.ma.MaskedArray):
        raise TypeError(
            f"{what} has masked blocks, whose hidden values must not count: "
            "fill them first, as with dask.array.ma.filled"
        )


def _is_pydata(block: Any) -> bool:
    return isinstance(block, getattr(sys.modules.get("sparse"), "SparseArray", ()))


def is_sparse(block: Any) -> bool:
    """Whether it is multiplied as a sparse matrix."""
    if _is_pydata(block):
        return bool(block.ndim == 2 and block.fill_value == 0)
    return bool(scipy.sparse.issparse(block))


def sliceable(matrix: Any) -> Any:
    """A SciPy matrix as CSR or CSC, with all its stored entries."""
    return matrix if matrix.format == "csc" else to_csr(matrix)


def read(what: str, block: Any, slices: Slices = None) -> Any:
    """The slices of a block, as an operand of `matloom.matmul` that keeps its number of axes."""
    refuse_masks(what, block)
    if _is_pydata(block):
        block = block.asformat("coo").to_scipy_sparse() if is_sparse(block) else block.todense()
    # A class with its own rules for ufuncs, as for units, is left for `matmul` to refuse.
    foreign = hasattr(block, "__dlpack__") and not getattr(block, "__array_ufunc__", None)
    if foreign or isinstance(block, np.matrix):
        block = np.asarray(block)
    if slices is None:
        return block
    return (sliceable(block) if is_sparse(block) else block)[slices]


def join(blocks: Sequence[Any], what: str, axis: int) -> Any:
    """Neighbouring blocks as one."""
    blocks = [read(what, block) for block in blocks]
    if not any(map(is_sparse, blocks)):
        return np.concatenate(blocks, axis)
    stack = scipy.sparse.hstack if axis else scipy.sparse.vstack
    return stack([sliceable(x) if is_sparse(x) else scipy.sparse.csr_array(x) for x in blocks])
