"""Trains two layers of dot-product attention over a graph's edges, such as those of Cora.

Features and classes are generated. No step makes an array of nodes by nodes.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from graph_network import CLASSES, FEATURES, HIDDEN, normalised, read_graph

import matloom.torch


class Attention(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, edges: matloom.SparseMatrix, rows: Any, inputs: int, outputs: int) -> None:
        """`rows` has each edge's row."""
        super().__init__()
        self.edges, self.rows = edges, rows
        self.query, self.key, self.value = (torch.nn.Linear(inputs, outputs) for _ in range(3))

    def forward(self, x: Any) -> Any:
        query, key = self.query(x), self.key(x)
        scale = key.shape[1] ** -0.5
        scores = matloom.torch.sampled_matmul(query, key.T, self.edges, alpha=scale).values
        # A softmax over each row's edges, whose sum is a product with ones.
        top = x.new_full((len(x),), -torch.inf).scatter_reduce(0, self.rows, scores, "amax")
        weights = self.edges.with_values((scores - top.detach()[self.rows]).exp())
        totals = matloom.torch.matmul(weights, x.new_ones(len(x), 1))
        return matloom.torch.matmul(weights, self.value(x)) / totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", type=Path, help="a Matrix Market file (generated)")
    parser.add_argument("--device", default="cpu", help="a PyTorch device (cpu)")
    parser.add_argument("--steps", type=int, default=100, help="(100)")
    options = parser.parse_args()

    graph = normalised(read_graph(options.graph))
    print(f"{graph.shape[0]} nodes, {graph.nnz} entries")
    features = np.random.default_rng(0).standard_normal((graph.shape[0], FEATURES), np.float32)
    classes = (graph @ (graph @ features[:, :CLASSES])).argmax(axis=1)
    x, y, rows = (
        torch.from_numpy(each).to(options.device)
        for each in (features, classes, graph.tocoo().row.astype(np.int64))
    )
    edges = matloom.SparseMatrix(graph, device=x.device)

    torch.manual_seed(0)
    model = torch.nn.Sequential(
        Attention(edges, rows, FEATURES, HIDDEN),
        torch.nn.ELU(),
        Attention(edges, rows, HIDDEN, CLASSES),
    ).to(x.device)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.005)
    trains = torch.arange(len(x), device=x.device) % 5 != 0  # every fifth node is held out
    for step in range(options.steps):
        optimiser.zero_grad()
        logits = model(x)
        loss = torch.nn.functional.cross_entropy(logits[trains], y[trains])
        loss.backward()
        optimiser.step()
        if step % 10 == 0 or step == options.steps - 1:
            right = (logits.argmax(1) == y)[~trains].float().mean()
            print(f"step {step:4}: loss {loss.item():.4f}, {right:.0%} of the held-out nodes right")


if __name__ == "__main__":
    main()
