"""Products with gradients for a sparse operand's values. None makes a dense temporary.

Autograd sees a sparse matrix as its vector of values. Every gradient is such a product again: that
of a sparse operand is sampled at its own pattern.
"""

from typing import Any, NamedTuple

import torch

from matloom import _core, _formats, _sparse_results
from matloom._sparse import SparseMatrix


class _Operand(NamedTuple):
    values: Any  # a dense operand; or a sparse one's values, or None if nothing follows them
    matrix: Any = None  # of a sparse one, without a gradient

    @property
    def whole(self) -> Any:
        return self.values if self.matrix is None else self.matrix

    def transposed(self) -> "_Operand":
        if self.matrix is None:
            return _Operand(self.values.mT)
        is_ours = isinstance(self.matrix, SparseMatrix)
        return _Operand(self.values, self.matrix.T if is_ours else self.matrix.t())


def is_tracked(x: Any) -> bool:
    """Whether it is sparse, and a gradient is to reach its values."""
    if isinstance(x, SparseMatrix):
        return x._changes.tracked is not None and torch.is_grad_enabled()
    return bool(x.layout is not torch.strided and x.requires_grad and torch.is_grad_enabled())


class _Values(torch.autograd.Function):  # type: ignore[misc]
    """A sparse tensor's values. The gradient of `values()` would share the tensor's indices."""

    @staticmethod
    def forward(ctx: Any, x: Any) -> Any:
        ctx.pattern, ctx.is_leaf = x.detach(), x.is_leaf
        return x.values().clone()

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        pattern = ctx.pattern
        if pattern.layout is torch.sparse_csc and ctx.is_leaf:  # PyTorch cannot store a CSC grad
            indices = torch.stack(_places(pattern))
            pattern = torch.sparse_coo_tensor(
                indices, grad.detach(), pattern.shape, check_invariants=False
            )
        return _Tensor.apply(grad, pattern)


def _read(what: str, x: Any) -> _Operand:
    if isinstance(x, SparseMatrix):
        return _Operand(x._changes.followed(), x)
    if not isinstance(x, torch.Tensor):
        raise TypeError(
            f"{what} is a {type(x).__name__}, and must be a tensor or a matloom.SparseMatrix"
        )
    if x.layout is torch.strided:
        return _Operand(x)
    if x.ndim != 2 or x.layout in (torch.sparse_bsr, torch.sparse_bsc):
        raise TypeError(
            f"{what} is a {str(x.layout)[6:]} tensor with {x.ndim} axes, but the gradients of "
            "sparse values and results need a COO, CSR or CSC tensor with 2"
        )
    if not is_tracked(x):
        return _Operand(x._values() if x.is_sparse else x.values(), x.detach())
    x = x.coalesce() if x.is_sparse else x
    return _Operand(_Values.apply(x), x.detach())


def _version(matrix: Any) -> int | None:
    return matrix._changes.count if isinstance(matrix, SparseMatrix) else None


def _with_values(pattern: Any, values: Any, *, shares: bool = True) -> Any:
    values = values.detach().resolve_conj()
    if isinstance(pattern, SparseMatrix):
        return pattern._derive(values)
    return _formats.tensor_with_values(pattern, values, shares=shares)


def _gradient(x: _Operand, y: _Operand, of: _Operand) -> Any:
    if of.matrix is not None and x.matrix is None and x.values.ndim > 2:  # a batch joins K
        x, y = _Operand(x.values.movedim(-2, 0).flatten(1)), _Operand(y.values.flatten(0, -2))
    result = _product(x, y, of.matrix, {}).values.conj()
    # Autograd casts a gradient to its operand's type, except from complex to real.
    return result if of.values.is_complex() else result.real


def _compute(a: Any, b: Any, patterns: list[Any], options: Any) -> Any:
    """Gives a dense result or a sparse one's values. It puts a new pattern into `patterns`."""
    if patterns[0] is not None:
        like = _sparse_results.like_of(a, b, patterns[0])
        return torch.as_tensor(_core.sample(a, b, patterns[0], like, **options))
    if any(isinstance(x, torch.Tensor) and x.layout is torch.strided for x in (a, b)):
        return _core.matmul(a, b, **options)
    patterns[0] = made = _core.matmul(a, b, **options)
    return torch.as_tensor(made.values) if isinstance(made, SparseMatrix) else made.values().clone()


class _Product(torch.autograd.Function):  # type: ignore[misc]
    """`_compute`, with gradients."""

    @staticmethod
    def forward(
        ctx: Any, first: Any, second: Any, matrices: Any, patterns: list[Any], options: Any
    ) -> Any:
        a, b = _Operand(first, matrices[0]).whole, _Operand(second, matrices[1]).whole
        values = _compute(a, b, patterns, options)
        ctx.save_for_backward(first, second)
        ctx.matrices, ctx.pattern, ctx.versions = (
            matrices,
            patterns[0],
            list(map(_version, matrices)),
        )
        return values

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        if ctx.versions != list(map(_version, ctx.matrices)):
            raise RuntimeError(
                "set_values has changed a SparseMatrix whose old values this gradient needs: "
                "call it after the backward pass, or use with_values"
            )
        a, b = map(_Operand, ctx.saved_tensors, ctx.matrices)
        # Sparse matrices have no lazy conjugate, so the gradient and the results are conjugated.
        grad = grad.conj()
        g = _Operand(grad, None if ctx.pattern is None else _with_values(ctx.pattern, grad))
        of_a = _gradient(g, b.transposed(), a) if ctx.needs_input_grad[0] else None
        of_b = _gradient(a.transposed(), g, b) if ctx.needs_input_grad[1] else None
        return of_a, of_b, None, None, None


def _product(a: _Operand, b: _Operand, pattern: Any, options: Any) -> _Operand:
    """The matrix of a sparse result has only its pattern."""
    if torch._C._are_functorch_transforms_active():
        raise RuntimeError(
            "torch.func has no rule for sparse results or gradients of sparse values"
        )
    patterns = [pattern]
    if torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0:
        values = _Product.apply(a.values, b.values, (a.matrix, b.matrix), patterns, options)
    else:  # as in most backward passes. A node of autograd costs more than a GPU's launch.
        values = _compute(a.whole, b.whole, patterns, options)
    return _Operand(values, patterns[0])


def _places(x: Any) -> tuple[Any, ...]:
    """Each entry's row and column, in the order of the values."""
    if x.is_sparse:
        return tuple(x._indices())
    starts, others = _formats.compressed_indices(x)
    lines = torch.repeat_interleave(starts.long().diff())
    return (lines, others.long())[:: 1 if _formats.is_by_row(x) else -1]


def _keys(x: Any) -> Any:
    rows, cols = _places(x)
    return rows * x.shape[1] + cols


class _Tensor(torch.autograd.Function):  # type: ignore[misc]
    """A sparse tensor of these values. The gradient of PyTorch's own constructors is dense."""

    @staticmethod
    def forward(ctx: Any, values: Any, pattern: Any) -> Any:
        ctx.pattern = pattern
        return _with_values(pattern, values, shares=False)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        wanted = _keys(ctx.pattern)
        if grad.layout is torch.strided:
            return grad.take(wanted), None
        grad = grad.to_sparse_coo().coalesce()
        keys, values = _keys(grad), torch.cat([grad.values(), grad.values().new_zeros(1)])
        places = torch.searchsorted(keys, wanted)
        found = torch.cat([keys, keys.new_full((1,), -1)])[places] == wanted
        return values[places.where(found, len(keys))], None


def tensor_of(values: Any, pattern: Any) -> Any:
    return _Tensor.apply(values, pattern)


def _result(x: _Operand) -> Any:
    if x.matrix is None:
        return x.values
    if isinstance(x.matrix, SparseMatrix):
        return x.matrix._derive(x.values)
    return tensor_of(x.values, x.matrix)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def matmul(a: Any, b: Any, **options: Any) -> Any:
    """At least one operand is sparse."""
    x, y = _read("A", a), _read("B", b)
    if x.matrix is None and x.values.ndim == 1:
        return matmul(a[None], b, **options)[0]
    if y.matrix is None and y.values.ndim == 1:
        return matmul(a, b[:, None], **options)[:, 0]
    return _result(_product(x, y, None, options))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def sampled_matmul(
    a: Any, b: Any, pattern: Any, /, *, out_dtype: Any = None, alpha: Any = None
) -> Any:
    """`matloom.sampled_matmul` of tensors or `SparseMatrix`es, with gradients for `a` and `b`."""
    if _formats.library_of(pattern) not in ("torch", "matloom"):
        raise TypeError(
            f"the pattern is a {type(pattern).__name__}, not a sparse tensor or a SparseMatrix"
        )
    where = _read("the pattern", pattern.detach() if isinstance(pattern, torch.Tensor) else pattern)
    x = _product(_read("A", a), _read("B", b), where.matrix, {"out_dtype": out_dtype})
    return _result(x if alpha is None else x._replace(values=alpha * x.values))
