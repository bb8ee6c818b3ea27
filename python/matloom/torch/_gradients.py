"""The operator's derivatives and its rule for vmap. All are products again, so they compose."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from matloom import _core
from matloom.torch._operator import LIBRARY, OF_HANDLES, OF_TENSORS, Call, dispatch, operate


def is_sparse(x: Any, handle: Any) -> bool:
    return handle is not None or x.layout is not torch.strided


def refuse_sparse_gradient(what: str) -> None:
    raise RuntimeError(
        f"{what} is sparse and requires grad, and only matloom.torch.matmul, outside a graph, "
        "gives it a gradient"
    )


def _summed_product(call: Call, x: Any, y: Any, shape: tuple[int, ...]) -> Any:
    """`x @ y`, summed over the batch axes along which a matrix of this shape was broadcast.

    Those axes join K, so there is no temporary as large as the broadcast, and one rounding.
    """
    if x.shape[:-2] == y.shape[:-2] == shape[:-2]:
        return product(*call._replace(a=x, b=y))
    rank = max(x.ndim, y.ndim)
    x, y = (each.reshape((1,) * (rank - each.ndim) + each.shape) for each in (x, y))
    target = (1,) * (rank - len(shape)) + shape
    summed = [i for i in range(rank - 2) if target[i] == 1 and x.shape[i] != 1]
    kept = [i for i in range(rank - 2) if i not in summed]
    depth = math.prod([x.shape[i] for i in (*summed, -1)])
    x = x.permute(*kept, -2, *summed, -1).reshape(*(x.shape[i] for i in kept), shape[-2], depth)
    y = y.permute(*kept, *summed, -2, -1).reshape(*(y.shape[i] for i in kept), depth, shape[-1])
    return product(*call._replace(a=x, b=y))


def _beside_dense(call: Call, grad: Any, of_a: bool) -> Any:
    a, b = call.a, call.b
    if a.ndim == b.ndim == 2:
        x, y = (grad, b.mH) if of_a else (a.mH, grad)
        return product(x, y, *call[2:])
    if b.ndim == 1:
        b, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
    if a.ndim == 1:
        a, grad = a.unsqueeze(-2), grad.unsqueeze(-2)
    if of_a:
        return _summed_product(call, grad, b.mH, a.shape).reshape(call.a.shape)
    return _summed_product(call, a.mH, grad, b.shape).reshape(call.b.shape)


def _beside_sparse(call: Call, grad: Any, of_a: bool) -> Any:
    """Sparse matrices have no lazy conjugate, so the gradient and the result are conjugated."""
    a, b = (grad.conj(), call.b.t()) if of_a else (call.a.t(), grad.conj())
    return product(*call._replace(a=a, b=b, transposed=not call.transposed)).conj()


def _gradient(call: Call, grad: Any, of_a: bool) -> Any:
    sparse = is_sparse(call.a, call.a_handle), is_sparse(call.b, call.b_handle)
    if sparse[not of_a]:
        refuse_sparse_gradient("A" if of_a else "B")
    result = (_beside_sparse if any(sparse) else _beside_dense)(call, grad, of_a)
    # Autograd casts a gradient to its operand's type, except from complex to real.
    return result if (call.a if of_a else call.b).is_complex() else result.real


def _gradients(ctx: Any, call: Call, grad: Any) -> tuple[Any, ...]:
    gradients = [None] * len(ctx.needs_input_grad)
    for i in 0, 1:
        if grad is not None and ctx.needs_input_grad[i]:
            gradients[i] = _gradient(call, grad, of_a=i == 0)
    return tuple(gradients)


def _save(ctx: Any, inputs: Sequence[Any]) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.handles = inputs[2:4]  # they own the matrix, and a hook may save only copies
    ctx.options = inputs[4:]
    ctx.set_materialize_grads(False)


def _below_autograd(operator: Any, keys: Any, call: Call) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator.redispatch(keys & torch._C._after_autograd_keyset, *call)


class _Matmul(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """One level of derivatives. The dispatcher comes here again for each torch.func transform."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *call, multiply = arguments
        _save(ctx, call)
        ctx.save_for_forward(*call[:4])
        return multiply()

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        call = Call(*ctx.saved_tensors, *ctx.options)._replace(out_dtype=None)
        return _gradients(ctx, call, grad)

    @staticmethod
    def jvp(ctx: Any, da: Any, db: Any, *others: Any) -> Any:
        call = Call(*ctx.saved_tensors, *ctx.options)
        # PyTorch turns forward mode off in here, so an enclosing jvp would get zeros.
        with forward_ad._set_fwd_grad_enabled(True):
            a = call.a if da is None else forward_ad.unpack_dual(call.a, level=0).primal
            b = call.b if db is None else forward_ad.unpack_dual(call.b, level=0).primal
            pairs = [(x, y) for x, y in ((da, b), (a, db)) if x is not None and y is not None]
            first, *second = (dispatch(*call._replace(a=x, b=y)) for x, y in pairs)
            return sum(second, first)


class _EagerMatmul(torch.autograd.Function):  # type: ignore[misc]
    """Reverse mode alone, without the way through the dispatcher."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        _save(ctx, arguments)
        return operate(*arguments)

    backward = staticmethod(_Matmul.backward)


class _DenseMatmul(torch.autograd.Function):  # type: ignore[misc]
    """The same for two plain dense tensors. The extension applies it, and runs no Python."""

    forward = staticmethod(_core.torch_forward)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        _, precision, batch_invariant = getattr(ctx, "options", (None, "full", False))
        a, b = ctx.saved_tensors
        call = Call(a, b, precision=precision, batch_invariant=batch_invariant)
        return _gradients(ctx, call, grad)


def _records(a: Any, b: Any) -> bool:
    return bool(torch.is_grad_enabled() and (a.requires_grad or b.requires_grad))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _differentiate(operator: Any, keys: Any, *arguments: Any) -> Any:
    """The autograd kernel. That of `torch.library.register_autograd` drops tangents."""
    call, enclosed = Call(*arguments), torch._C._are_functorch_transforms_active()
    if call.compiled and not (enclosed or _records(call.a, call.b)):
        return _below_autograd(operator, keys, call)  # where the kernel refuses a tangent
    compiled = bool(torch._guards.CompileContext.try_get()) and not torch.compiler.is_exporting()
    # A function's `forward` runs with both modes off, but enclosing transforms still need them.
    reverse = enclosed and torch.is_grad_enabled()
    forward = enclosed and torch._C._is_fwd_grad_enabled()

    def multiply() -> Any:
        with torch.set_grad_enabled(reverse), forward_ad._set_fwd_grad_enabled(forward):
            return _below_autograd(operator, keys, call._replace(compiled=compiled))

    with enable_single_level_autograd_function():
        return _Matmul.apply(*call, multiply)


def _vmap(info: Any, in_dims: tuple[int | None, ...], a: Any, b: Any, *rest: Any) -> Any:
    """The mapped axis becomes the first batch axis of one product."""
    rest = Call(a, b, *rest)[2:]  # the dispatcher leaves out defaults
    a_rank, b_rank = a.ndim - (in_dims[0] is not None), b.ndim - (in_dims[1] is not None)

    def batched(x: Any, dim: int | None, rank: int, vector_axis: int) -> Any:
        x = x if dim is None else x.movedim(dim, 0)
        x = x.unsqueeze(vector_axis) if rank == 1 else x
        return x if dim is None else x[:, *[None] * (max(a_rank, b_rank, 2) - max(rank, 2))]

    c = product(batched(a, in_dims[0], a_rank, -2), batched(b, in_dims[1], b_rank, -1), *rest)
    c = c.squeeze(-2) if a_rank == 1 else c
    return c.squeeze(-1) if b_rank == 1 else c, 0


def product(*arguments: Any) -> Any:
    """The operator, by the shortest way that loses no derivative."""
    if (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    ):
        return dispatch(*arguments)
    if _records(*arguments[:2]):
        return _EagerMatmul.apply(*arguments)
    return operate(*arguments)


for _operator in OF_TENSORS, OF_HANDLES:
    _kernel = functools.partial(_differentiate, _operator)
    LIBRARY.impl(_operator, _kernel, "Autograd", with_keyset=True)
    torch.library.register_vmap(_operator, _vmap, lib=LIBRARY)

_core.connect_operator(
    torch._C._has_torch_function_variadic,
    super(torch.autograd.Function, _DenseMatmul).apply,  # without its checks for torch.func
)
