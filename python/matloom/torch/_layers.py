"""`linear` and `grouped_matmul`. torch.compile traces this file."""

from typing import Any, Literal

import torch
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from matloom import _core
from matloom._packed import PackedMatrix
from matloom.torch._function import autocast, matmul
from matloom.torch._layer_operators import DEQUANTIZE, LAYER, multiply

Precision = Literal["full", "int8"]


def check_precision(precision: object) -> None:
    if precision not in ("full", "int8"):
        raise ValueError(f"a layer's precision must be 'full' or 'int8', not {precision!r}")


def _activate(y: Any, activation: str | None) -> Any:
    if activation is None:
        return y
    if activation in ("relu", "silu"):
        return getattr(functional, activation)(y)
    if activation in ("gelu", "gelu_tanh"):
        return functional.gelu(y, approximate="none" if activation == "gelu" else "tanh")
    if activation != "swiglu":
        raise ValueError(
            "activation must be 'relu', 'gelu', 'gelu_tanh', 'silu', 'swiglu' or None, "
            f"not {activation!r}"
        )
    if y.shape[-1] % 2:
        raise ValueError(f"swiglu needs an even number of columns, not {y.shape[-1]}")
    gate, factor = y.chunk(2, dim=-1)
    return functional.silu(gate) * factor


def apply_layer(
    x: Any, w: Any, offsets: Any, bias: Any, activation: str | None, precision: Precision
) -> Any:
    check_precision(precision)
    packed = isinstance(w, PackedMatrix)
    stored = w._bytes if packed else w
    for what, value in ("x", x), ("the weights", stored), ("bias", x if bias is None else bias):
        if not isinstance(value, torch.Tensor):
            kind = "packed from a tensor" if packed and value is stored else "a tensor"
            raise TypeError(f"{what} must be {kind}, not {type(value).__name__}")
    out_dtype = None
    if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(x.device.type):
        x = autocast(x)
        if not packed:
            w = stored = autocast(w)
        elif x.is_floating_point():
            out_dtype = x.dtype

    # The operator has only reverse-mode gradients, and `matmul` has all that there are.
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        if offsets is not None:
            raise RuntimeError(
                "grouped_matmul has no forward-mode derivative and no rule for torch.func"
            )
        if packed:
            w = DEQUANTIZE(stored, w._facts).to(x.dtype if w.quantize or out_dtype else w.dtype)
        y = matmul(x, w)
        return _activate(y if bias is None else y + bias.to(y.dtype), activation)

    records = torch.is_grad_enabled() and (
        x.requires_grad or stored.requires_grad or (bias is not None and bias.requires_grad)
    )
    if not (records or is_dynamo_compiling()) and _core.is_unobserved(x, stored):
        return multiply(x, w, offsets, bias, activation, out_dtype, precision)
    facts = w._facts if packed else None
    if not records:
        return LAYER(x, stored, facts, offsets, bias, activation, out_dtype, precision)
    # The activation's gradient needs its argument, which a fused one would not keep.
    return _activate(LAYER(x, stored, facts, offsets, bias, None, out_dtype, precision), activation)


def linear(
    x: Any,
    weight: Any,
    bias: Any = None,
    activation: str | None = None,
    *,
    precision: Precision = "full",
) -> Any:
    """`activation(x @ weight.T + bias)` as one operator, with gradients.

    `weight` is (N, K), as in `nn.Linear`, or else `matloom.PackedMatrix(weight.T)`. The
    activations are those of `matloom.matmul`. `precision="int8"` lets a CPU round `x` to bytes
    beside quantised weights; gradients are those of the product without that rounding.
    """
    if isinstance(weight, torch.Tensor | PackedMatrix) and weight.ndim != 2:
        raise ValueError(f"weight must have two axes, not the shape {tuple(weight.shape)}")
    are_tensors = isinstance(weight, torch.Tensor) and isinstance(x, torch.Tensor)
    if are_tensors and x.ndim > 0 and x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"weight must be (N, K) with the K = {x.shape[-1]} of x, not {tuple(weight.shape)}"
        )
    w = weight.t() if isinstance(weight, torch.Tensor) else weight
    return apply_layer(x, w, None, bias, activation, precision)


def grouped_matmul(
    x: Any,
    w: Any,
    offsets: Any,
    /,
    *,
    bias: Any = None,
    activation: str | None = None,
    precision: Precision = "full",
) -> Any:
    """`matloom.grouped_matmul` as an operator, with gradients for `x`, `w` and `bias`."""
    if not isinstance(offsets, torch.Tensor):
        offsets = torch.tensor(offsets, device=getattr(x, "device", None))
    return apply_layer(x, w, offsets, bias, activation, precision)
