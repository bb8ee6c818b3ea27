"""Trains a graph attention network of two layers, the first with four heads."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import torch
from _script import main
from _training import CLASSES, FEATURES, Training
from torch import nn
from torch.nn import functional


class Edges:
    """A symmetric pattern in CSR, with the order that its transpose gives to the values."""

    def __init__(self, starts: Any, sources: Any) -> None:
        self.starts, self.sources, self.nodes = starts.long(), sources.long(), len(starts) - 1
        self.targets = torch.repeat_interleave(self.starts.diff())
        self.mirror = self.sources.argsort(stable=True)

    def matrix(self, values: Any) -> Any:
        shape = (self.nodes, self.nodes)
        return torch.sparse_csr_tensor(self.starts, self.sources, values, shape)


class Aggregate(torch.autograd.Function):
    """A sparse product whose gradient for the weights of the edges needs no dense matrix."""

    @staticmethod
    def forward(context: Any, edges: Edges, weights: Any, x: Any) -> Any:
        context.edges = edges
        context.save_for_backward(weights, x)
        return edges.matrix(weights.detach()) @ x

    @staticmethod
    def backward(context: Any, grad: Any) -> tuple[None, Any, Any]:
        edges, (weights, x), grad = context.edges, context.saved_tensors, grad.contiguous()
        sampled = torch.sparse.sampled_addmm(edges.matrix(weights.detach()), grad, x.T, beta=0)
        return None, sampled.values(), edges.matrix(weights[edges.mirror]) @ grad


class Messages:
    """The same product as graph libraries compute it: a copy of its source's row for each edge."""

    @staticmethod
    def apply(edges: Edges, weights: Any, x: Any) -> Any:
        messages = weights[:, None] * x.index_select(0, edges.sources)
        return torch.zeros_like(x).index_add_(0, edges.targets, messages)


class Head(nn.Module):
    def __init__(self, inputs: int, outputs: int, passes_messages: bool) -> None:
        super().__init__()
        self.aggregate = Messages.apply if passes_messages else Aggregate.apply
        self.project = nn.Linear(inputs, outputs, bias=False)
        self.attend = nn.Linear(outputs, 2, bias=False)

    def forward(self, edges: Edges, x: Any) -> Any:
        x = self.project(x)
        source, target = self.attend(x).unbind(1)
        scores = source.index_select(0, edges.sources) + target.index_select(0, edges.targets)
        weights = functional.leaky_relu(scores, 0.2).exp()
        totals = x.new_zeros(edges.nodes).index_add(0, edges.targets, weights)
        return self.aggregate(edges, weights, x) / totals[:, None]


class Network(nn.Module):
    def __init__(self, passes_messages: bool) -> None:
        super().__init__()
        self.heads = nn.ModuleList(Head(FEATURES, 32, passes_messages) for _ in range(4))
        self.output = Head(4 * 32, CLASSES, passes_messages)

    def forward(self, edges: Edges, x: Any) -> Any:
        x = torch.cat([head(edges, x) for head in self.heads], dim=1)
        return self.output(edges, functional.elu(x))


class Main(Training):
    passes_messages = False

    def set_up(self) -> None:
        nodes, self.epochs = self.size(small=(300, 2), cpu=(30_000, 1), gpu=(169_343, 8))
        graph = self.make_data(nodes)
        self.graph = Edges(self.array(graph.indptr), self.array(graph.indices))
        self.model = Network(self.passes_messages).to(self.device)

    def reference(self) -> Any:
        return self.train(self.graph, torch.float64)


class WithMessages(Main):
    passes_messages = True


if __name__ == "__main__":
    main(Main)
