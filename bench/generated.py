"""The positions of the generated sparse matrices, made with NumPy or, on a GPU, with PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bench.matrices import Matrix

PREFIX = "generated-"
GRID_SIDE = 100
POWER_LAW_SIDE, DRAWS_A_ROW = 10**6, 16
SCATTER = 7919  # a prime, which moves the long rows apart
RANDOM_SIDE, RANDOM_FILL = 4096, 0.1


class Arrays(NamedTuple):
    """What NumPy and PyTorch spell differently. Integers and floats have 64 bits."""

    arange: Callable[[int], Any]
    uniform: Callable[[int], Any]
    truncate: Callable[[Any], Any]
    sort: Callable[[Any], Any]


def numpy_arrays() -> Arrays:
    return Arrays(np.arange, np.random.default_rng(0).random, lambda x: x.astype(np.int64), np.sort)


def torch_arrays(torch: Any, device: str) -> Arrays:
    generator = torch.Generator(device).manual_seed(0)
    return Arrays(
        lambda count: torch.arange(count, device=device),
        lambda count: torch.rand(count, generator=generator, dtype=torch.float64, device=device),
        torch.Tensor.long,
        torch.msort,
    )


def _stencil(arrays: Arrays, matrix: Matrix) -> Any:
    """The Kronecker product of three tridiagonal matrices, of which the first may have any size."""
    side = matrix.shape[0]
    rows, neighbours = arrays.arange(side)[:, None], arrays.arange(27)
    places, inside = rows * (side + 1), rows >= 0
    for axis, extent in enumerate((GRID_SIDE, GRID_SIDE, side // GRID_SIDE**2)):
        at, step = rows // GRID_SIDE**axis % extent, neighbours // 3**axis % 3 - 1
        inside = inside & (at >= -step) & (at < extent - step)
        places = places + step * GRID_SIDE**axis
    return places[inside]


def _power_law(arrays: Arrays, matrix: Matrix) -> Any:
    side = matrix.shape[0]
    draws = DRAWS_A_ROW * matrix.fill * side
    rows, columns = (
        arrays.truncate(side * arrays.uniform(draws) ** 3) * SCATTER % side for _ in range(2)
    )
    places = arrays.sort(rows * side + columns)
    is_new = places >= 0
    is_new[1:] = places[1:] != places[:-1]
    return places[is_new]


def _random(arrays: Arrays, matrix: Matrix) -> Any:
    places = matrix.shape[0] ** 2
    return arrays.arange(places)[arrays.uniform(places) < RANDOM_FILL]


# For each kind: its side at so many times the usual entries, and its `row * side + column`, rising.
KINDS: dict[str, tuple[Callable[[float], int], Callable[[Arrays, Matrix], Any]]] = {
    "stencil": (lambda scale: max(round(scale * GRID_SIDE), 1) * GRID_SIDE**2, _stencil),
    "power-law": (lambda scale: max(round(scale * POWER_LAW_SIDE), 1), _power_law),
    "random": (lambda scale: max(round(scale**0.5 * RANDOM_SIDE), 1), _random),
}


def generated_matrix(kind: str, scale: float = 1) -> Matrix:
    side = KINDS[kind][0](scale)
    return Matrix(PREFIX + kind, is_complex=False, shape=(side, side))


def generate(matrix: Matrix, arrays: Arrays) -> tuple[Any, Any]:
    """Rows and columns, sorted and without duplicates."""
    side = matrix.shape[0]
    places = KINDS[matrix.name.removeprefix(PREFIX)][1](arrays, matrix)
    return places // side, places % side
