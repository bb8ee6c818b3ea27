"""GPT-2 small continues a prompt token by token, with a cache of keys and values."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import copy
from functools import cached_property
from typing import Any

import torch
from _gpt2 import Gpt2
from _script import Program, main


class Main(Program):
    needs_torch = True
    tolerance = 5e-5

    def set_up(self) -> None:
        length, self.steps = self.size(small=(8, 3), cpu=(64, 12), gpu=(64, 32))
        with torch.device(self.device):
            self.model = Gpt2(self.small).eval()
            self.prompt = torch.randint(self.model.vocabulary, (1, length))

    @cached_property
    def prompt_cache(self) -> Any:
        """Only the first pass reads the prompt."""
        return self.model(self.prompt[:, :-1])[1]

    def run(self) -> Any:
        with torch.inference_mode():
            token, cache, scores = self.prompt[:, -1:], self.prompt_cache, []
            for _ in range(self.steps):
                logits, cache = self.model(token, cache)
                token = logits.argmax(-1)
                scores.append(logits)
            return torch.cat(scores, dim=1)

    def reference(self) -> Any:
        """The whole text at once, in f64 and without a cache."""
        with torch.inference_mode():
            text = torch.cat((self.prompt, self.run().argmax(-1)[:, :-1]), dim=1)
            return copy.deepcopy(self.model).double()(text, last=self.steps)[0]


class OnGrid(Main):
    """Bytes hold its weights exactly, so a quantised run writes the same text and has one check.

    Each 128 neighbours include both ends of the grid.
    """

    def set_up(self) -> None:
        super().set_up()
        for layer in self.model.modules():
            if isinstance(layer, torch.nn.Linear):
                groups = layer.weight.data.view(-1, 128).mul_(2**11).round_().clamp_(-128, 127)
                groups[:, :2] = torch.tensor([-128, 127])
                groups /= 2**11


if __name__ == "__main__":
    main(Main)
