"""`einsum` with gradients. Each step is the operator `matloom::contract`, and so are its own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils import flop_counter

from matloom import _core, _steps
from matloom._einsum import tensordot_subscripts, types_of
from matloom.torch._function import autocast
from matloom.torch._operator import LIBRARY, define


def _terms(subscripts: str) -> list[str]:
    return subscripts.replace("->", ",").split(",")


def _extents(subscripts: str, a: Sequence[Any], b: Sequence[Any]) -> dict[str, Any]:
    return dict(zip("".join(_terms(subscripts)[:2]), (*a, *b), strict=True))


def _contract(subscripts: str, a: Any, b: Any, dtype: Any, out_dtype: Any) -> Any:
    with torch.no_grad():
        return _core.contract(subscripts, a, b, dtype=dtype, out_dtype=out_dtype)


def _fake_contract(subscripts: str, a: Any, b: Any, dtype: Any, out_dtype: Any) -> Any:
    extents = _extents(subscripts, a.shape, b.shape)
    return a.new_empty([extents[x] for x in _terms(subscripts)[2]], dtype=out_dtype)


# Its subscripts have a letter for each axis, none twice in one operand, and nothing broadcasts.
CONTRACT = define(
    "contract",
    "str subscripts, Tensor a, Tensor b, ScalarType? dtype, ScalarType out_dtype",
    _contract,
    _fake_contract,
)


def _save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.subscripts, a, b = inputs[:3]
    ctx.outlines = [(x.shape, x.dtype) for x in (a, b)]
    ctx.save_for_backward(b if a.requires_grad else None, a if b.requires_grad else None)


def _gradients(ctx: Any, grad: Any) -> tuple[Any, ...]:
    *terms, result = _terms(ctx.subscripts)
    gradients: list[Any] = [None] * 5
    for number, other in enumerate(ctx.saved_tensors):
        if not ctx.needs_input_grad[1 + number]:
            continue
        own, others, (shape, dtype) = terms[number], terms[1 - number], ctx.outlines[number]
        reached = "".join(x for x in own if x in result + others)
        wide = torch.promote_types(dtype, grad.dtype) if grad.is_complex() else dtype
        y = CONTRACT(f"{result},{others}->{reached}", grad, other.conj(), None, wide)
        y = y if dtype.is_complex else y.real
        gradients[1 + number] = y[tuple(slice(None) if x in reached else None for x in own)].expand(
            shape
        )
    return tuple(gradients)


def _flops(subscripts: str, a: Any, b: Any, *_: Any, **__: Any) -> Any:
    return 2 * torch.Size(_extents(subscripts, a, b).values()).numel()


def _plain(tensors: Sequence[Any], terms: Sequence[str]) -> tuple[list[Any], list[str]]:
    """Views with diagonals taken and broadcasts expanded, whose gradients PyTorch knows."""
    extents: dict[str, Any] = {}
    for x, term in zip(tensors, terms, strict=True):
        extents |= {index: n for index, n in zip(term, x.shape, strict=True) if n != 1}
    views, distinct = [], []
    for x, term in zip(tensors, terms, strict=True):
        while twice := next((index for index in term if term.count(index) > 1), None):
            first, last = term.index(twice), term.rindex(twice)
            x = x.diagonal(0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + twice
        views.append(x.expand([extents.get(index, 1) for index in term]))
        distinct.append(term)
    return views, distinct


def _einsum(subscripts: str, operands: Sequence[Any]) -> Any:
    *earlier, last = _steps.plan(subscripts, tuple(tuple(map(int, x.shape)) for x in operands))
    types = types_of([_core.element_type(f"operand {i}", x.dtype) for i, x in enumerate(operands)])
    sums, result = getattr(torch, types.sums.name), getattr(torch, types.result.name)
    values = dict(enumerate(operands))
    for number, step in enumerate((*earlier, last), len(operands)):
        (a, *b), (left, *right) = _plain([values.pop(x) for x in step.inputs], step.terms)
        other = b[0] if b else a.new_ones((), dtype=torch.bool)
        text = f"{left},{''.join(right)}->{step.result}"
        values[number] = CONTRACT(text, a, other, sums, result if step is last else sums)
    return values[number]


torch.library.register_autograd(CONTRACT, _gradients, setup_context=_save, lib=LIBRARY)
flop_counter.register_flop_formula(CONTRACT.overloadpacket)(_flops)
# torch.compile cannot trace the planner, so it is shown one operator that expands into the steps.
LIBRARY.define("einsum(str subscripts, Tensor[] operands) -> Tensor")
LIBRARY.impl("einsum", torch.compiler.disable(_einsum), "CompositeImplicitAutograd")


def einsum(*arguments: Any) -> Any:
    """`matloom.einsum` of tensors, with gradients. The operands may also come as one list."""
    subscripts = arguments[0] if arguments else None
    operands: Sequence[Any] = arguments[1:]
    if not isinstance(subscripts, str) or not operands:
        subscripts, operands = _steps.split(arguments)
    elif len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    for number, x in enumerate(operands):
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"operand {number} must be a tensor, not a {type(x).__name__}")
        if x.layout is not torch.strided:
            raise TypeError(f"operand {number} must be dense: matmul takes sparse tensors")
    # The operator has only reverse-mode gradients.
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return torch.einsum(subscripts, *operands)
    if torch._C._is_any_autocast_enabled():
        operands = tuple(map(autocast, operands))
    return (torch.ops.matloom.einsum if is_dynamo_compiling() else _einsum)(subscripts, operands)


def tensordot(a: Any, b: Any, axes: Any = 2, *, dims: Any = None) -> Any:
    """`matloom.tensordot` of tensors, with gradients. `dims` is PyTorch's name for `axes`."""
    return einsum(tensordot_subscripts(a.shape, b.shape, axes if dims is None else dims), a, b)
