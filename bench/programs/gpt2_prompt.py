"""GPT-2 small reads a prompt, and gives the logits of the next token."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import copy
from typing import Any

import torch
from _gpt2 import Gpt2
from _script import Program, main


class Main(Program):
    needs_torch = True
    tolerance = 5e-5

    def set_up(self) -> None:
        shape = self.size(small=(2, 16), cpu=(1, 384), gpu=(16, 1024))
        with torch.device(self.device):
            self.model = Gpt2(self.small).eval()
            self.prompt = torch.randint(self.model.vocabulary, shape)

    def run(self) -> Any:
        with torch.inference_mode():
            return self.model(self.prompt)[0]

    def reference(self) -> Any:
        with torch.inference_mode():
            return copy.deepcopy(self.model).double()(self.prompt)[0]


if __name__ == "__main__":
    main(Main)
