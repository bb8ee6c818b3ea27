"""GPT-2 with random weights and a cache of keys and values."""

# mypy: allow-subclassing-any

from typing import Any

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // 64
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x: Any, past: Any) -> tuple[Any, Any]:
        qkv = self.qkv(self.attention_norm(x))
        q, k, v = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if past:
            k, v = torch.cat((past[0], k), dim=2), torch.cat((past[1], v), dim=2)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=not past)
        x = x + self.projection(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(self.mlp_norm(x)), (k, v)


class Gpt2(nn.Module):
    def __init__(self, small: bool) -> None:
        super().__init__()
        layers, width, self.vocabulary = (2, 128, 500) if small else (12, 768, 50257)
        self.tokens = nn.Embedding.from_pretrained(0.02 * torch.randn(self.vocabulary, width))
        self.positions = nn.Embedding.from_pretrained(0.02 * torch.randn(1024, width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, self.vocabulary, bias=False, device="meta")
        self.head.weight = self.tokens.weight

    def forward(self, ids: Any, cache: Any = None, last: int = 1) -> tuple[Any, Any]:
        """The logits at the last positions, and the new cache. With a cache it takes one token."""
        start = cache[0][0].shape[2] if cache else 0
        places = torch.arange(start, start + ids.shape[1], device=ids.device)
        x = self.tokens(ids) + self.positions(places)
        new_cache = []
        for index, block in enumerate(self.blocks):
            x, present = block(x, cache[index] if cache else None)
            new_cache.append(present)
        return self.head(self.norm(x[:, -last:])), new_cache
