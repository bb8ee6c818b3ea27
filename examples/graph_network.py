"""Trains a two-layer graph convolutional network, and times a step beside torch.sparse.mm's.

Features and classes are generated. The losses are printed in full, and are the same in every run.
"""

import argparse
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
import torch

import matloom.torch

NODES, DEGREE = 3000, 4  # of the generated graph
FEATURES, HIDDEN, CLASSES = 128, 64, 7

Product = Callable[[Any, Any], Any]


def read_graph(path: Path | None) -> Any:
    if path is None:
        return scipy.sparse.random_array((NODES, NODES), density=DEGREE / 2 / NODES, rng=0)
    try:
        graph = scipy.sparse.coo_array(scipy.io.mmread(path, spmatrix=False))
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: {error}")
    if graph.shape[0] != graph.shape[1]:
        sys.exit(f"{path}: a graph's matrix must be square, not {graph.shape}")
    return graph


def normalised(graph: Any) -> Any:
    """Undirected, with self-loops, and scaled on both sides by the square roots of the degrees."""
    edges = (abs(graph) + abs(graph.T) + scipy.sparse.eye_array(graph.shape[0])) > 0
    scale = scipy.sparse.diags_array(edges.sum(axis=1) ** -0.5)
    return (scale @ edges @ scale).astype(np.float32).tocsr().sorted_indices()


def train(
    adjacency: Any,
    spread: Product,
    dense: Product,
    features: Any,
    classes: Any,
    steps: int,
    replayed: bool = False,
) -> tuple[list[float], float]:
    """Each step's loss, and the median seconds of a step, perhaps `replayed` as a CUDA graph."""
    generator = torch.Generator().manual_seed(0)
    first, second = weights = [
        (torch.randn(m, n, generator=generator) / m**0.5).to(features.device).requires_grad_()
        for m, n in ((FEATURES, HIDDEN), (HIDDEN, CLASSES))
    ]
    optimiser = torch.optim.Adam(weights, lr=0.02, capturable=replayed)

    def step() -> Any:
        optimiser.zero_grad()
        hidden = spread(adjacency, dense(features, first)).relu()
        loss = torch.nn.functional.cross_entropy(spread(adjacency, dense(hidden, second)), classes)
        loss.backward()
        optimiser.step()
        return loss.detach()

    losses, seconds, recording = [], [], None
    for turn in range(steps):
        if replayed and turn == 1:  # the first step has made the optimiser's state
            with torch.cuda.graph(recording := torch.cuda.CUDAGraph()):
                loss = step()
        start = time.perf_counter()
        if recording is None:
            loss = step()
        else:
            recording.replay()
        losses.append(loss.item())  # which waits for the device
        seconds.append(time.perf_counter() - start)
    return losses, statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", nargs="?", type=Path, help="a Matrix Market file (generated)")
    parser.add_argument("--device", default="cpu", help="a PyTorch device (cpu)")
    parser.add_argument("--steps", type=int, default=200, help="(200)")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")

    graph = normalised(read_graph(options.graph))
    print(f"{graph.shape[0]} nodes, {graph.nnz} entries")
    # A node's class follows from the features around it, so the graph is needed to learn it.
    x = np.random.default_rng(0).standard_normal((graph.shape[0], FEATURES), np.float32)
    y = (graph @ (graph @ x[:, :CLASSES])).argmax(axis=1)
    data = [torch.from_numpy(each).to(options.device) for each in (x, y)]
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
    torch.sparse.check_sparse_tensor_invariants.disable()  # the default, which otherwise warns
    adjacency = torch.sparse_csr_tensor(
        graph.indptr, graph.indices, graph.data, graph.shape, check_invariants=True
    ).to(options.device)

    ours, prepared = matloom.torch.matmul, matloom.SparseMatrix(adjacency)
    losses, seconds = train(prepared, ours, ours, data[0], data[1], options.steps)
    for step in sorted({*range(0, options.steps, max(options.steps // 10, 1)), options.steps - 1}):
        print(f"step {step:4}: loss {losses[step]!r}")

    times = {"matloom": seconds}
    others: dict[str, tuple[Any, Product, Product, bool]] = {
        "torch.sparse.mm, CSR": (adjacency, torch.sparse.mm, torch.mm, False),
        "torch.sparse.mm, COO": (adjacency.to_sparse_coo(), torch.sparse.mm, torch.mm, False),
    }
    if adjacency.is_cuda:  # a step with torch.sparse.mm cannot be captured
        others["matloom, in a CUDA graph"] = prepared, ours, ours, True
    for name, (matrix, spread, dense, replayed) in others.items():
        theirs, times[name] = train(
            matrix, spread, dense, data[0], data[1], options.steps, replayed
        )
        # Training magnifies rounding errors, so only the first steps must agree.
        np.testing.assert_allclose(losses[:10], theirs[:10], rtol=1e-3, equal_nan=False)
    for name, seconds in times.items():
        print(f"{1e3 * seconds:7.3f} ms a step: {name}")


if __name__ == "__main__":
    main()
