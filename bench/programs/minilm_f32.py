"""MiniLM-L6 embeds padded batches of 32 sentences, in f32."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import copy
from typing import Any

import torch
from _script import Program, main
from torch import nn
from torch.nn import functional


class Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // 32
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.attention_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Any, mask: Any) -> Any:
        q, k, v = (
            layer(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v, mask[:, None, None, :])
        x = self.attention_norm(x + self.output(mixed.transpose(1, 2).flatten(2)))
        return self.output_norm(x + self.down(functional.gelu(self.up(x))))


class MiniLm(nn.Module):
    def __init__(self, layers: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))

    def forward(self, ids: Any, mask: Any) -> Any:
        x = self.norm(self.tokens(ids) + self.positions.weight[: ids.shape[1]])
        for layer in self.layers:
            x = layer(x, mask)
        return functional.normalize((x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


def embed(model: Any, batches: list[tuple[Any, Any]]) -> Any:
    with torch.inference_mode():
        return torch.cat([model(ids, mask) for ids, mask in batches])


class Main(Program):
    needs_torch = True
    tolerance = 5e-5
    dtype = torch.float32

    def longest_sentences(self) -> Any:
        """For each batch."""
        return self.size(small=[9], cpu=[96], gpu=[96, 150] * 14)

    def set_up(self) -> None:
        layers, width, vocabulary = (2, 64, 100) if self.small else (6, 384, 30522)
        with torch.device(self.device):
            self.model = MiniLm(layers, width, vocabulary).to(self.dtype).eval()
            self.batches = [
                (
                    torch.randint(vocabulary, (32, longest)),
                    torch.arange(longest) < torch.randint(longest // 2, longest + 1, (32, 1)),
                )
                for longest in self.longest_sentences()
            ]

    def run(self) -> Any:
        return embed(self.model, self.batches)

    def reference(self) -> Any:
        return embed(copy.deepcopy(self.model).double(), self.batches)


if __name__ == "__main__":
    main(Main)
