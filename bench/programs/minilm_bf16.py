"""MiniLM-L6 embeds padded batches of 32 sentences, in bf16."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import minilm_f32
import torch
from _script import main


class Main(minilm_f32.Main):
    tolerance = 4e-2
    dtype = torch.bfloat16

    def longest_sentences(self) -> Any:
        return self.size(small=[9], cpu=[75, 96], gpu=[96, 150] * 24)


if __name__ == "__main__":
    main(Main)
