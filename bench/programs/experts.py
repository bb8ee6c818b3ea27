"""A mixture-of-experts block sends each token to 8 of 32 gated experts, as in Granite 1B."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import copy
from typing import Any

import torch
from _script import Program, main
from torch import nn
from torch.nn import functional


class Expert(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, width // 2, bias=False)
        self.up = nn.Linear(width, width // 2, bias=False)
        self.down = nn.Linear(width // 2, width, bias=False)

    def forward(self, x: Any) -> Any:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Mixture(nn.Module):
    def __init__(self, width: int, experts: int) -> None:
        super().__init__()
        self.active = experts // 4
        self.router = nn.Linear(width, experts, bias=False)
        self.experts = nn.ModuleList(Expert(width) for _ in range(experts))

    def forward(self, x: Any) -> Any:
        scores, chosen = self.router(x).topk(self.active)
        weights, out = scores.softmax(-1), torch.zeros_like(x)
        for index, expert in enumerate(self.experts):
            tokens, slots = torch.where(chosen == index)
            out.index_add_(0, tokens, expert(x[tokens]) * weights[tokens, slots, None])
        return out


class Main(Program):
    needs_torch = True
    tolerance = 5e-5

    def set_up(self) -> None:
        width, experts = (64, 8) if self.small else (1024, 32)
        tokens, self.repeats = self.size(small=(50, 1), cpu=(2048, 1), gpu=(4096, 12))
        with torch.device(self.device):
            self.block = Mixture(width, experts).requires_grad_(False)
            x = torch.randn(tokens, width)
        # Rounding could send a token with a near tie to another expert, so those are left out.
        best = self.block.router(x).topk(self.block.active + 1).values
        self.x = x[best[:, -2] - best[:, -1] > 1e-4]

    def run(self) -> Any:
        with torch.inference_mode():
            return self.block(self.x)

    def reference(self) -> Any:
        return copy.deepcopy(self.block).double()(self.x.double())


if __name__ == "__main__":
    main(Main)
