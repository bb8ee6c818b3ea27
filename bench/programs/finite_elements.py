"""Forms the stiffness matrices of distorted elastic bricks, as batches of small products."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import itertools
from typing import Any

import numpy as np
from _script import Program, main

LAMBDA, MU = 1.5, 1.0  # Lamé's constants
CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
STRAINS = [(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]  # in Voigt's order


def shape_gradients(point: Any) -> Any:
    factors = 1 + CORNERS * point
    return (CORNERS * factors.prod(1, keepdims=True) / factors / 8).T.copy()


class Main(Program):
    tolerance = 1e-11

    def set_up(self) -> None:
        elements, self.repeats = self.size(small=(20, 1), cpu=(6000, 1), gpu=(100_000, 3))
        self.nodes = self.array(CORNERS + self.random.uniform(-0.3, 0.3, (elements, 8, 3)))
        self.gauss_points = [self.array(shape_gradients(x / np.sqrt(3))) for x in CORNERS]
        material = np.diag([2 * MU] * 3 + [MU] * 3)
        material[:3, :3] += LAMBDA
        self.material = self.array(material)
        self.displacement = self.array(self.random.standard_normal((8, 3)))

    def run(self) -> Any:
        xp, elements = self.xp, len(self.nodes)
        stiffness = xp.zeros((elements, 24, 24), dtype=xp.float64, device=self.device)
        b = xp.zeros((elements, 6, 24), dtype=xp.float64, device=self.device)
        for local in self.gauss_points:
            jacobian = local @ self.nodes
            gradients = xp.linalg.inv(jacobian) @ local
            for row, (i, j) in enumerate(STRAINS):
                b[:, row, i::3] = gradients[:, j]
                b[:, row, j::3] = gradients[:, i]
            stiffness += b.mT @ (self.material @ b * xp.linalg.det(jacobian)[:, None, None])
        return stiffness

    def observe(self, result: Any) -> Any:
        """The forces that hold one displacement."""
        return (result * self.displacement.reshape(24)).sum(2)

    def reference(self) -> Any:
        """The same forces from the stress tensor, without a stiffness matrix."""
        einsum, linalg, forces = self.xp.einsum, self.xp.linalg, 0
        for local in self.gauss_points:
            jacobian = einsum("in,enj->eij", local, self.nodes)
            gradients = einsum("eij,jn->ein", linalg.inv(jacobian), local)
            slope = einsum("ein,nj->eij", gradients, self.displacement)
            pressure = LAMBDA * einsum("eii->e", slope)[:, None, None] * self.array(np.eye(3))
            stress = (pressure + MU * (slope + slope.mT)) * linalg.det(jacobian)[:, None, None]
            forces += einsum("ein,eij->enj", gradients, stress)
        return self.xp.reshape(forces, (-1, 24))


if __name__ == "__main__":
    main(Main)
