"""The sparse formats of other libraries."""

import importlib
import sys
from typing import Any

from matloom import _core

_SPARSE_CLASSES = (
    ("scipy", "scipy.sparse", ("sparray", "spmatrix")),
    ("torch", "torch", ("Tensor",)),
    ("cupy", "cupyx.scipy.sparse", ("sparray", "spmatrix")),
    ("pydata", "sparse", ("SparseArray",)),
)


def _check_blocks(starts: Any, others: Any, blocks: int, lines: int, across: int) -> None:
    """The libraries' own conversions trust these indices."""
    rise = len(starts) == lines + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
    if not rise or starts[-1] > min(len(others), blocks):
        raise ValueError(
            f"a matrix of blocks needs {lines + 1} pointers that rise from 0 to its {blocks} blocks"
        )
    used = others[: int(starts[-1])]
    if (outside := (used < 0) | (used >= across)).any():
        block = int((outside * 1).argmax())
        raise ValueError(
            f"sparse block {block} has index {int(used[block])}, outside [0, {across})"
        )


def blocks_to_coo(tensor: Any) -> Any:
    """For a PyTorch BSR or BSC matrix."""
    values = tensor.values()
    counts = [x // y for x, y in zip(tensor.shape[:2], values.shape[1:3], strict=True)]
    _check_blocks(
        *compressed_indices(tensor), len(values), *counts[:: 1 if is_by_row(tensor) else -1]
    )
    return tensor.to_sparse_coo()


def to_csr(matrix: Any) -> Any:
    """A SciPy or CuPy matrix as CSR, with every stored zero, since such a zero times NaN is NaN."""
    if matrix.format == "bsr":
        counts = [x // y for x, y in zip(matrix.shape, matrix.blocksize, strict=True)]
        _check_blocks(matrix.indptr, matrix.indices, len(matrix.data), *counts)
    if matrix.format != "dia":
        return matrix.tocsr()
    # Converting DIA drops zeros. So the values' places, counted from 1, are converted instead.
    data, kind = matrix.data, type(matrix)
    xp = importlib.import_module(type(data).__module__.partition(".")[0])
    places = xp.arange(1, data.size + 1, dtype=xp.float64).reshape(data.shape)
    csr = kind((places, matrix.offsets), shape=matrix.shape).tocsr()
    csr.data = data.ravel()[csr.data.astype(xp.int64) - 1]
    return csr


def library_of(x: Any) -> str | None:
    """The name of a sparse array's library, or None if it is dense."""
    if isinstance(x, _core.Prepared):
        return "matloom"
    for name, module, classes in _SPARSE_CLASSES:
        found = sys.modules.get(module)
        if found and any(isinstance(x, getattr(found, y, ())) for y in classes):
            return name if name != "torch" or "sparse" in str(x.layout) else None
    return None


def check_fill(array: Any) -> None:
    if array.fill_value != 0:
        raise ValueError(f"a sparse operand's fill value must be 0, not {array.fill_value}")


def from_pydata(matrix: Any) -> Any:
    """A matrix of pydata/sparse as SciPy's, over the same arrays if it is COO or GCXS."""
    check_fill(matrix)
    scipy = importlib.import_module("scipy.sparse")
    if hasattr(matrix, "compressed_axes"):
        kind = scipy.csr_array if matrix.compressed_axes == (0,) else scipy.csc_array
        return kind((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    listed = matrix.asformat("coo")
    return scipy.coo_array((listed.data, tuple(listed.coords)), shape=matrix.shape)


def tensor_with_values(pattern: Any, values: Any, *, shares: bool = False) -> Any:
    """A PyTorch COO, CSR or CSC tensor with another's pattern.

    One that a user gets must not share the indices, which methods such as `zero_` change in place.
    """
    torch, options = sys.modules["torch"], {"size": pattern.shape, "check_invariants": False}
    theirs = (pattern._indices(),) if pattern.is_sparse else compressed_indices(pattern)
    indices = theirs if shares else [x.clone() for x in theirs]
    if pattern.is_sparse:
        return torch.sparse_coo_tensor(
            *indices, values, is_coalesced=pattern.is_coalesced(), **options
        )
    return torch.sparse_compressed_tensor(*indices, values, layout=pattern.layout, **options)


def is_by_row(tensor: Any) -> bool:
    return str(tensor.layout).endswith("r")


def compressed_indices(tensor: Any) -> tuple[Any, Any]:
    if is_by_row(tensor):
        return tensor.crow_indices(), tensor.col_indices()
    return tensor.ccol_indices(), tensor.row_indices()
