"""The `nn.Sequential` that `convert` leaves where an activation follows a converted layer."""

import itertools
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as every_module

from matloom.torch._converted import PackedConv1D, PackedLinear

_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


def _activation_of(layer: Any, follower: Any) -> str | None:
    """The name of `follower`, if `layer` can apply it."""
    if type(layer) not in (PackedLinear, PackedConv1D):
        return None
    if type(follower) is nn.GELU:
        return {"none": "gelu", "tanh": "gelu_tanh"}.get(follower.approximate)
    return {nn.ReLU: "relu", nn.SiLU: "silu"}.get(type(follower))


def _is_watched(layer: Any) -> bool:
    """Whether a hook, a replaced `forward` or a compiled one would miss its call."""
    own, shared = vars(layer), vars(every_module)
    if "forward" in own or layer._compiled_call_impl is not None:
        return True
    return any(own[name] or shared[f"_global{name}"] for name in _HOOKS)


def _is_real(layer: Any, x: Any) -> bool:
    """Whether their product is, as a fused activation needs. `torch.fx` passes no tensor."""
    return (
        isinstance(x, torch.Tensor) and x.is_floating_point() and not layer.packed.dtype.is_complex
    )


class FusedSequential(nn.Sequential):  # type: ignore[misc]
    """Each converted layer applies the activation that follows it, as it stores its result."""

    __module__ = "matloom.torch"

    def forward(self, input: Any) -> Any:
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return super().forward(input)
        layers: list[Any] = [*self, None]
        pairs = itertools.pairwise(layers)
        for layer, follower in pairs:
            activation = _activation_of(layer, follower)
            if (
                activation
                and _is_real(layer, input)
                and not any(map(_is_watched, (layer, follower)))
            ):
                input = layer._multiply(input, activation)
                next(pairs)
            else:
                input = layer(input)
        return input


def fuse_activations(model: Any) -> None:
    """A subclass may call its modules in any way, and is left."""
    for x in model.modules():
        if type(x) is nn.Sequential and any(
            itertools.starmap(_activation_of, itertools.pairwise(x))
        ):
            x.__class__ = FusedSequential
