"""Generated sparse matrices, in SciPy's CSR with 32-bit indices."""

from typing import Any

import numpy as np
from scipy import sparse


def laplacian(side: int) -> Any:
    """The seven-point stencil on a cube, with zeros beyond its faces."""
    points = np.arange(side**3)
    diagonals, offsets = [np.full(side**3, 6.0)], [0]
    for step in (1, side, side**2):
        diagonals += 2 * [np.where(points[:-step] // step % side < side - 1, -1.0, 0.0)]
        offsets += [step, -step]
    return sparse.diags_array(diagonals, offsets=offsets, format="csr")


def links(random: np.random.Generator, nodes: int, degree: int) -> Any:
    """A directed graph whose rows' lengths follow a power law, with a mean of about `degree`."""
    lengths = np.minimum(1 + random.pareto(2, nodes) * (degree - 0.5), nodes // 10).astype(np.int32)
    starts = np.concatenate(([0], lengths.cumsum())).astype(np.int32)
    columns = random.integers(nodes, size=starts[-1], dtype=np.int32)
    graph = sparse.csr_array((np.ones(len(columns)), columns, starts), (nodes, nodes))
    graph.sum_duplicates()
    return graph
