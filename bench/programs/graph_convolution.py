"""Trains a graph convolution of two layers on the whole graph at once."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import torch
from _script import main
from _training import CLASSES, FEATURES, Training
from torch import nn

HIDDEN = 128


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(FEATURES, HIDDEN), nn.Linear(HIDDEN, CLASSES)

    def forward(self, adjacency: Any, x: Any) -> Any:
        x = torch.sparse.mm(adjacency, self.first(x)).relu()
        return torch.sparse.mm(adjacency, self.second(x))


class Main(Training):
    def set_up(self) -> None:
        nodes, self.epochs = self.size(small=(300, 2), cpu=(50_000, 1), gpu=(169_343, 16))
        graph = self.make_data(nodes)
        scale = graph.sum(axis=1) ** -0.5
        self.graph = self.sparse((graph * scale[:, None] * scale).tocsr())
        self.model = Network().to(self.device)


if __name__ == "__main__":
    main(Main)
