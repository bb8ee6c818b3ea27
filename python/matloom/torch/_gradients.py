"""The operator's derivatives and its rule for vmap. All are products again, so they compose."""

import math
from typing import Any

import torch
from torch.autograd import forward_ad

from matloom.torch._operator import LIBRARY, OF_HANDLES, OF_TENSORS, Call, operate


def is_sparse(x: Any, handle: Any) -> bool:
    return handle is not None or x.layout is not torch.strided


def refuse_sparse_gradient(what: str) -> None:
    raise RuntimeError(
        f"{what} is sparse and requires grad, but only a dense operand gets a gradient: detach it"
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
    if b.ndim == 1:
        b, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
    if a.ndim == 1:
        a, grad = a.unsqueeze(-2), grad.unsqueeze(-2)
    if of_a:
        return _summed_product(call, grad, b.mH, a.shape).reshape(call.a.shape)
    return _summed_product(call, a.mH, grad, b.shape).reshape(call.b.shape)


def _beside_sparse(call: Call, grad: Any, of_a: bool) -> Any:
    """A sparse matrix has a transpose but no lazy conjugate, so the dense factors take that."""
    a, b = (grad.conj(), call.b.t()) if of_a else (call.a.t(), grad.conj())
    return product(*call._replace(a=a, b=b, transposed=not call.transposed)).conj()


def _gradient(call: Call, grad: Any, of_a: bool) -> Any:
    sparse = is_sparse(call.a, call.a_handle), is_sparse(call.b, call.b_handle)
    if sparse[not of_a]:
        refuse_sparse_gradient("A" if of_a else "B")
    result = (_beside_sparse if any(sparse) else _beside_dense)(call, grad, of_a)
    # Autograd casts a gradient to its operand's type, except from complex to real.
    return result if (call.a if of_a else call.b).is_complex() else result.real


def _save(ctx: Any, inputs: tuple[Any, ...]) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.handles = inputs[2:4]  # they own the matrix, and a hook may save only copies
    ctx.options = inputs[4:]
    ctx.set_materialize_grads(False)


class _Product(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return operate(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _save(ctx, inputs)
        ctx.save_for_forward(*inputs[:4])

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
        call = Call(*ctx.saved_tensors, *ctx.options)._replace(out_dtype=None)
        gradients = [None] * len(ctx.needs_input_grad)
        for i in 0, 1:
            if grad is not None and ctx.needs_input_grad[i]:
                gradients[i] = _gradient(call, grad, of_a=i == 0)
        return tuple(gradients)

    @staticmethod
    def jvp(ctx: Any, da: Any, db: Any, *others: Any) -> Any:
        call = Call(*ctx.saved_tensors, *ctx.options)
        # PyTorch turns forward mode off in here, so an enclosing jvp would get zeros.
        with forward_ad._set_fwd_grad_enabled(True):
            a = call.a if da is None else forward_ad.unpack_dual(call.a).primal
            b = call.b if db is None else forward_ad.unpack_dual(call.b).primal
            pairs = [(x, y) for x, y in ((da, b), (a, db)) if x is not None and y is not None]
            first, *second = (product(*call._replace(a=x, b=y)) for x, y in pairs)
            return sum(second, first)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], a: Any, b: Any, *rest: Any) -> Any:
        """The mapped axis becomes the first batch axis of one product."""
        a_rank, b_rank = a.ndim - (in_dims[0] is not None), b.ndim - (in_dims[1] is not None)

        def batched(x: Any, dim: int | None, rank: int, vector_axis: int) -> Any:
            x = x if dim is None else x.movedim(dim, 0)
            x = x.unsqueeze(vector_axis) if rank == 1 else x
            return x if dim is None else x[:, *[None] * (max(a_rank, b_rank, 2) - max(rank, 2))]

        c = product(batched(a, in_dims[0], a_rank, -2), batched(b, in_dims[1], b_rank, -1), *rest)
        c = c.squeeze(-2) if a_rank == 1 else c
        return c.squeeze(-1) if b_rank == 1 else c, 0


class _EagerProduct(torch.autograd.Function):  # type: ignore[misc]
    """With a separate `setup_context`, PyTorch reads a signature on every call."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        _save(ctx, arguments)
        return operate(*arguments)

    backward = staticmethod(_Product.backward)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def product(*arguments: Any) -> Any:
    """The registered formula, which graphs need, serves neither forward mode nor torch.func."""
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return _Product.apply(*arguments)
    records = torch.is_grad_enabled() and (arguments[0].requires_grad or arguments[1].requires_grad)
    if records and not (torch.compiler.is_compiling() or torch.jit.is_tracing()):
        return _EagerProduct.apply(*arguments)
    return operate(*arguments)


for _operator in OF_TENSORS, OF_HANDLES:
    torch.library.register_autograd(
        _operator, _Product.backward, setup_context=_Product.setup_context, lib=LIBRARY
    )
    torch.library.register_vmap(_operator, _Product.vmap, lib=LIBRARY)
