"""Products whose result is sparse, as matrices of their operands' libraries."""

import copy
import importlib
import sys
from typing import Any

from matloom import _core, _formats, _sparse_batches
from matloom._formats import library_of
from matloom._sparse import SparseMatrix


def like_of(*operands: Any) -> Any:
    """A dense array of the library that is to give the stream and the new arrays."""
    for x in operands:
        if (torch := sys.modules.get("torch")) and isinstance(x, torch.Tensor):
            return torch.empty(0, device=x.device)
        if library_of(x) == "cupy":
            return x.data
        if type(x).__module__.partition(".")[0] in ("cupy", "dpnp", "dpctl"):
            return x
    likes = [x._like() for x in operands if isinstance(x, SparseMatrix)]
    tensors = (x for x in likes if hasattr(x, "requires_grad"))
    return next(tensors, likes[0] if likes else importlib.import_module("numpy").empty(0))


def _check_type(values: Any, library: str | None) -> None:
    if library != "torch" and values.dtype.name in ("float16", "bfloat16"):
        raise TypeError(
            f"SciPy and CuPy have no sparse {values.dtype.name}: pass out_dtype='float32'"
        )


def multiply_matrices(a: Any, b: Any, **options: Any) -> Any:
    libraries, like = (library_of(a), library_of(b)), like_of(a, b)
    if "matloom" in libraries:
        return SparseMatrix._around(_core.multiply_pair(a, b, like, True, **options), like)
    starts, cols, values = _core.multiply_pair(a, b, like, False, **options)
    shape = a.shape[0], b.shape[1]
    if "torch" in libraries:
        make = sys.modules["torch"].sparse_csr_tensor
        return make(starts, cols, values, shape, check_invariants=False)
    _check_type(values, libraries[0])
    if "pydata" in libraries:
        return sys.modules["sparse"].GCXS((values, cols, starts), shape, compressed_axes=(0,))
    module = sys.modules["cupyx.scipy.sparse" if "cupy" in libraries else "scipy.sparse"]
    kind = module.csr_matrix if isinstance(a, module.spmatrix) else module.csr_array
    result = kind((values, cols, starts), shape=shape)
    result.has_canonical_format = True
    return result


def _plain_out(out: Any) -> Any:
    out = out[0] if isinstance(out, tuple) else out
    return None if out is ... else out


def matmul(a: Any, b: Any, /, out: Any = None, **options: Any) -> Any:
    """`matloom.matmul` of two sparse operands, or with one that is no matrix."""
    if any(library_of(x) and len(x.shape) != 2 for x in (a, b)):
        return _sparse_batches.matmul(a, b, _plain_out(out), options, explains=False)
    return multiply_matrices(a, b, **options)


def explain(a: Any, b: Any, /, out: Any = None, **options: Any) -> Any:
    """`matloom.explain` with a sparse operand that is no matrix."""
    return _sparse_batches.matmul(a, b, _plain_out(out), options, explains=True)


def _with_values(pattern: Any, values: Any) -> Any:
    """A SciPy or CuPy matrix. It has indices of its own, since either may be sorted in place."""
    result = copy.copy(pattern)
    result.data = values
    if hasattr(pattern, "coords"):
        result.coords = tuple(x.copy() for x in pattern.coords)
    elif pattern.format == "coo":
        result.row, result.col = pattern.row.copy(), pattern.col.copy()
    else:
        result.indptr, result.indices = pattern.indptr.copy(), pattern.indices[: len(values)].copy()
    return result


def sampled_matmul(a: Any, b: Any, pattern: Any, /, **options: Any) -> Any:
    """`a @ b`, only at the stored entries of `pattern`, whose values are ignored.

    `a` and `b` are matrices, both dense or both sparse. The result is a matrix of the pattern's
    kind, with its entries in the same order. The options are `dtype`, `out_dtype` and `alpha`, as
    for `matmul`.
    """
    if unknown := options.keys() - {"dtype", "out_dtype", "alpha"}:
        raise TypeError(f"sampled_matmul() got an unexpected keyword argument {min(unknown)!r}")
    library = library_of(pattern)
    if library is None:
        raise TypeError(f"the pattern must be a sparse matrix, not a {type(pattern).__name__}")
    if len(pattern.shape) != 2:
        raise ValueError(f"the pattern must have 2 axes, not the shape {tuple(pattern.shape)}")
    if library == "pydata":
        result, module = (
            sampled_matmul(a, b, _formats.from_pydata(pattern), **options),
            sys.modules["sparse"],
        )
        kind = module.COO if result.format == "coo" else module.GCXS
        return kind.from_scipy_sparse(result).asformat(pattern.format)
    if library == "matloom":
        return pattern._derive(_core.sample(a, b, pattern, like_of(a, b, pattern), **options))
    if library == "torch":
        pattern = pattern.detach()
        if pattern.layout in (sys.modules["torch"].sparse_bsr, sys.modules["torch"].sparse_bsc):
            result = sampled_matmul(a, b, _formats.blocks_to_coo(pattern), **options).coalesce()
            return result.to_sparse(layout=pattern.layout, blocksize=pattern.values().shape[1:])
        values = _core.sample(a, b, pattern, like_of(pattern), **options)
        return _formats.tensor_with_values(pattern, values)
    if pattern.format not in ("csr", "csc", "coo"):
        result = sampled_matmul(a, b, _formats.to_csr(pattern), **options)
        return (
            result.tobsr(pattern.blocksize)
            if pattern.format == "bsr"
            else result.asformat(pattern.format)
        )
    values = _core.sample(a, b, pattern, like_of(pattern), **options)
    _check_type(values, library)
    return _with_values(pattern, values)
