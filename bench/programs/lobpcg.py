"""Finds the ten lowest energies of a quantum oscillator on a cube with LOBPCG."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import sys
from typing import Any

import numpy as np
from _matrices import laplacian
from _script import Program, main
from scipy import linalg, sparse
from scipy.sparse.linalg import lobpcg

STATES = 10


def over_cube(line: Any) -> Any:
    return (line[:, None, None] + line[:, None] + line).ravel()


class Main(Program):
    tolerance = 1e-3

    def set_up(self) -> None:
        if self.in_torch:
            sys.exit("this program has no PyTorch form")
        side = 8 if self.small else 20
        self.well = 2 * np.linspace(-1, 1, side) ** 2
        self.matrix = laplacian(side) + sparse.diags_array(over_cube(self.well), format="csr")
        self.guess = self.random.standard_normal((side**3, STATES))

    def run(self) -> Any:
        energies, _ = lobpcg(self.matrix, self.guess.copy(), largest=False, tol=1e-2, maxiter=200)
        return np.sort(energies)

    def reference(self) -> Any:
        """The axes separate, so each energy is a sum of three of a line's."""
        line = linalg.eigvalsh_tridiagonal(2 + self.well, -np.ones(len(self.well) - 1))
        return np.sort(over_cube(line))[:STATES]


if __name__ == "__main__":
    main(Main)
