"""Trains a network to label the nodes of a graph, with the features and classes of ogbn-arxiv."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import copy
from typing import Any

import torch
from _matrices import links
from _script import Program
from scipy import sparse
from torch.nn import functional
from torch.nn.utils import parameters_to_vector

FEATURES, CLASSES = 128, 40
LEARNING_RATE = 0.5


class Training(Program):
    """A subclass sets `model`, `graph` and `epochs`. The result is how far the weights moved."""

    needs_torch = trains = True
    tolerance = 2e-3  # rounding moves a few inputs of ReLU across zero

    def make_data(self, nodes: int) -> Any:
        """Returns an undirected graph with a loop at each node."""
        self.features = torch.randn(nodes, FEATURES, device=self.device)
        self.labels = self.features[:, :CLASSES].argmax(1)
        citations = links(self.random, nodes, 7)
        return (citations + citations.T + sparse.eye_array(nodes)).tocsr().astype("float32")

    def train(self, graph: Any, dtype: Any) -> Any:
        model, features = copy.deepcopy(self.model).to(dtype), self.features.to(dtype)
        for _ in range(self.epochs):
            model.zero_grad()
            functional.cross_entropy(model(graph, features), self.labels).backward()
            with torch.no_grad():
                for weights in model.parameters():
                    weights -= LEARNING_RATE * weights.grad
        after, before = (parameters_to_vector(x.parameters()) for x in (model, self.model))
        return after - before

    def run(self) -> Any:
        return self.train(self.graph, torch.float32)

    def reference(self) -> Any:
        return self.train(self.graph.to(torch.float64), torch.float64)
