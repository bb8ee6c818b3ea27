"""The operators behind `linear` and `grouped_matmul`, with their gradients.

A packed matrix passes through them as its bytes and its facts.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import flop_counter

from matloom import _core
from matloom._packed import Facts
from matloom.torch._operator import LIBRARY, define

Numbers = Sequence[int] | None


def multiply(
    x: Any, w: Any, offsets: Any, bias: Any, activation: Any, out_dtype: Any, precision: Any
) -> Any:
    if offsets is None:
        return _core.matmul(
            x, w, bias=bias, activation=activation, out_dtype=out_dtype, precision=precision
        )
    return _core.grouped_matmul(
        x, w, offsets, bias=bias, activation=activation, out_dtype=out_dtype, precision=precision
    )


def _layer(x: Any, w: Any, facts: Numbers, *others: Any) -> Any:
    with torch.no_grad():
        return multiply(x, w if facts is None else _core.Packed(w, facts), *others)


def _fake_layer(
    x: Any,
    w: Any,
    facts: Numbers,
    offsets: Any,
    bias: Any,
    activation: Any,
    out_dtype: Any,
    precision: str,
) -> Any:
    shape = w.shape if facts is None else Facts.of(facts).shape
    torch._check_value(
        x.ndim > 0 and x.shape[-1] == shape[-2],
        lambda: f"x has the shape {tuple(x.shape)}, but the weights' K is {shape[-2]}",
    )
    quantised = facts is not None and Facts.of(facts).group != 0
    theirs = _core.element_type("w", w.dtype) if facts is None else _core.DType(facts[0])
    types = (
        _core.element_type("x", x.dtype),
        theirs,
        None,
        _core.requested_type("out_dtype", out_dtype),
    )
    result = _core.resolve(*types, quantised)[1]
    width = shape[-1] // 2 if activation == "swiglu" else shape[-1]
    return x.new_empty((*x.shape[:-1], width), dtype=getattr(torch, result.name))


def _dequantize(memory: Any, facts: Sequence[int]) -> Any:
    return _core.Packed(memory, facts)._dequantize(memory)


def _fake_dequantize(memory: Any, facts: Sequence[int]) -> Any:
    return memory.new_empty(Facts.of(facts).shape, dtype=getattr(torch, _core.DType(facts[0]).name))


def _fake_outer(x: Any, y: Any, offsets: Any) -> Any:
    shape = offsets.shape[0], x.shape[1], y.shape[1]
    return x.new_empty(shape, dtype=torch.promote_types(x.dtype, y.dtype))


def _outer(x: Any, y: Any, offsets: Any) -> Any:
    """`x.T @ y` over the rows of each group. On a GPU it waits for the offsets."""
    result, start = _fake_outer(x, y, offsets), 0
    with torch.no_grad():
        for matrix, end in zip(result, offsets.tolist(), strict=True):
            _core.matmul(x[start:end].T, y[start:end], matrix)
            start = end
    return result


LAYER = define(
    "layer",
    "Tensor x, Tensor w, int[]? facts, Tensor? offsets, Tensor? bias, str? activation, "
    "ScalarType? out_dtype, str precision",
    _layer,
    _fake_layer,
)
DEQUANTIZE = define("dequantize", "Tensor memory, int[] facts", _dequantize, _fake_dequantize)
OUTER = define(
    "grouped_outer",
    "Tensor x, Tensor y, Tensor offsets",
    _outer,
    _fake_outer,
    torch.Tag.cudagraph_unsafe,
)


def _product(x: Any, w: Any, offsets: Any = None) -> Any:
    return LAYER(x, w, None, offsets, None, None, None, "full")


def _save_layer(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    x, w, ctx.facts, offsets, bias, ctx.activation, *_ = inputs
    ctx.bias_shape, ctx.real_x = None if bias is None else bias.shape, not x.is_complex()
    ctx.real_w, ctx.real_bias = not w.is_complex(), bias is None or not bias.is_complex()
    ctx.save_for_backward(x if w.requires_grad else None, w if x.requires_grad else None, offsets)


def _bias_gradient(grad: Any, shape: Sequence[int], offsets: Any) -> Any:
    if offsets is not None and len(shape) == 3:
        grad = OUTER(grad.new_ones(grad.shape[0], 1), grad, offsets)
    elif offsets is not None:  # the rows after the last end get no bias
        rows = torch.arange(grad.shape[0], device=grad.device)
        grad = torch.where(rows[:, None] < offsets[-1:].sum(), grad, 0)
    return grad.sum_to_size(shape)


def _layer_gradients(ctx: Any, grad: Any) -> tuple[Any, ...]:
    if ctx.activation is not None:
        raise RuntimeError("a fused activation has no gradient: call matloom.torch.linear")
    x, w, offsets = ctx.saved_tensors
    of_x = of_w = of_bias = None
    if ctx.needs_input_grad[0]:
        of_x = _product(grad, (w if ctx.facts is None else DEQUANTIZE(w, ctx.facts)).mH, offsets)
        of_x = of_x.real if ctx.real_x else of_x
    if ctx.needs_input_grad[1]:
        rows = math.prod(x.shape[:-1])
        left, right = x.reshape(rows, x.shape[-1]).conj(), grad.reshape(rows, grad.shape[-1])
        # The transpose has the layout of an `nn.Linear`'s weight.
        of_w = _product(right.T, left).T if offsets is None else OUTER(left, right, offsets)
        of_w = of_w.real if ctx.real_w else of_w
    if ctx.needs_input_grad[4]:
        of_bias = _bias_gradient(grad.real if ctx.real_bias else grad, ctx.bias_shape, offsets)
    return of_x, of_w, None, None, of_bias, None, None, None


def _save_outer(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.save_for_backward(*inputs)


def _outer_gradients(ctx: Any, grad: Any) -> tuple[Any, ...]:
    x, y, offsets = ctx.saved_tensors
    return _product(y.conj(), grad.mT, offsets), _product(x.conj(), grad, offsets), None


def _flops(
    x: Any, w: Any, facts: Any, offsets: Any, bias: Any, activation: Any, *_: Any, out_shape: Any
) -> Any:
    return (4 if activation == "swiglu" else 2) * math.prod(out_shape) * x[-1]


torch.library.register_autograd(LAYER, _layer_gradients, setup_context=_save_layer, lib=LIBRARY)
torch.library.register_autograd(OUTER, _outer_gradients, setup_context=_save_outer, lib=LIBRARY)
flop_counter.register_flop_formula(LAYER.overloadpacket)(_flops)
