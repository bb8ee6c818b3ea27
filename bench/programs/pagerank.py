"""Ranks the pages of a power-law graph by power iteration."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import numpy as np
from _matrices import links
from _script import Program, main
from scipy import sparse

DAMPING, CHANGE, MOST_STEPS = 0.85, 1e-10, 100


def pagerank(transitions: Any, rank: Any) -> Any:
    for _ in range(MOST_STEPS):
        previous, rank = rank, DAMPING * (transitions @ rank)
        rank += (1 - rank.sum()) / len(rank)  # random jumps, also from pages without links
        if abs(rank - previous).sum() < CHANGE:
            break
    return rank


class Main(Program):
    tolerance = 1e-7

    def set_up(self) -> None:
        pages, self.repeats = self.size(small=(500, 1), cpu=(300_000, 1), gpu=(600_000, 20))
        graph = links(self.random, pages, 10)
        graph.data /= np.bincount(graph.indices, graph.data)[graph.indices]
        self.transitions, self.start = self.sparse(graph), self.array(np.full(pages, 1 / pages))
        self.entries = graph.data, graph.indices, graph.indptr

    def run(self) -> Any:
        return pagerank(self.transitions, self.start)

    def reference(self) -> Any:
        """SciPy's result for PyTorch, and one in long double for SciPy itself."""
        pages, dtype = len(self.start), np.float64 if self.in_torch else np.longdouble
        graph = sparse.csr_array(self.entries, (pages, pages), dtype)
        return pagerank(graph, np.full(pages, 1 / pages, dtype))


if __name__ == "__main__":
    main(Main)
