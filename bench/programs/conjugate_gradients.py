"""Solves an implicit step of the heat equation on a cube by conjugate gradients."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

from _matrices import laplacian
from _script import Program, main
from scipy import sparse
from scipy.sparse.linalg import cg

RESIDUAL, MOST_STEPS = 1e-9, 1000


class Main(Program):
    tolerance = 1e-5

    def set_up(self) -> None:
        side, time_step = self.size(small=(8, 3), cpu=(64, 3), gpu=(128, 100))
        matrix = time_step * laplacian(side) + sparse.eye_array(side**3, format="csr")
        self.solution = self.random.standard_normal(side**3)
        self.matrix, self.b = self.sparse(matrix), self.array(matrix.dot(self.solution))

    def run(self) -> Any:
        if not self.in_torch:
            return cg(self.matrix, self.b, rtol=RESIDUAL, maxiter=MOST_STEPS)[0]
        x, r, p = self.xp.zeros_like(self.b), self.b.clone(), self.b.clone()
        square = r.dot(r)
        enough = RESIDUAL**2 * square.item()
        for _ in range(MOST_STEPS):
            q = self.matrix @ p
            step = square / p.dot(q)
            x += step * p
            r -= step * q
            previous, square = square, r.dot(r)
            if square.item() < enough:
                break
            p = r + square / previous * p
        return x

    def reference(self) -> Any:
        return self.solution


if __name__ == "__main__":
    main(Main)
