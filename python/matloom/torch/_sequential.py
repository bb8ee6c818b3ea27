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
    """Whether a hook or a replaced `forward` would miss its call."""
    own, shared = vars(layer), vars(every_module)
    return "forward" in own or any(own[name] or shared[f"_global{name}"] for name in _HOOKS)


class FusedSequential(nn.Sequential):  # type: ignore[misc]
    """Each converted layer applies the activation that follows it, as it stores its result."""

    __module__ = "matloom.torch"

    def forward(self, input: Any) -> Any:
        if torch.compiler.is_compiling():
            return super().forward(input)
        pairs = itertools.pairwise((*self, None))
        for layer, follower in pairs:
            activation = _activation_of(layer, follower)
            if activation is None or _is_watched(layer) or _is_watched(follower):
                input = layer(input)
            else:
                input = layer._multiply(input, activation)
                next(pairs)
        return input


def fuse_activations(model: Any) -> None:
    """A subclass may call its modules in any way, and is left."""
    for x in model.modules():
        if type(x) is nn.Sequential and any(
            itertools.starmap(_activation_of, itertools.pairwise(x))
        ):
            x.__class__ = FusedSequential
