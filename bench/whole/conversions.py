"""The edits with which a program's author would move its layers to packed weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import matloom


def _convert(program: Any, **options: Any) -> None:
    matloom.torch.convert(program.model, **options)


def _group_experts(program: Any) -> None:
    """Sorts the tokens by expert, so that each of an expert's two layers is one call for all."""
    block = program.block
    gated = [torch.cat((x.gate.weight, x.up.weight)) for x in block.experts]
    first, second = (
        matloom.PackedMatrix(torch.stack(weights).mT)
        for weights in (gated, [x.down.weight for x in block.experts])
    )
    numbers = torch.arange(len(gated), device=program.device)

    def forward(x: Any) -> Any:
        scores, chosen = block.router(x).topk(block.active)
        experts, order = chosen.flatten().sort()
        ends, tokens = torch.searchsorted(experts, numbers, right=True), order // block.active
        hidden = matloom.grouped_matmul(x[tokens], first, ends, activation="swiglu")
        hidden *= scores.softmax(-1).flatten()[order, None]
        return torch.zeros_like(x).index_add_(
            0, tokens, matloom.grouped_matmul(hidden, second, ends)
        )

    program.block = forward


CONVERSIONS: dict[str, Callable[[Any], None]] = {
    "convert": _convert,
    "int8": partial(_convert, quantize="int8"),
    "grouped": _group_experts,
}
