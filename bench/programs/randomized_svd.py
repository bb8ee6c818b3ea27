"""Finds the 50 leading singular triplets of a tall matrix from a random sketch."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import numpy as np
from _script import Program, main, to_numpy
from scipy import fft

RANK, OVERSAMPLING, POWER_STEPS = 50, 10, 2


class Main(Program):
    tolerance = 1e-5

    def set_up(self) -> None:
        shape, self.repeats = self.size(
            small=((200, 100), 1), cpu=((10_000, 2000), 1), gpu=((20_000, 2000), 6)
        )
        # Cosine transforms are orthogonal, so they keep the singular values of the diagonal.
        self.spectrum, self.rows = 0.85 ** np.arange(shape[1]), shape[0]
        right = fft.idct(np.diag(self.spectrum), norm="ortho")
        self.matrix = self.array(fft.idct(right, n=self.rows, axis=0, norm="ortho", workers=4))
        self.sketch = self.array(self.random.standard_normal((shape[1], RANK + OVERSAMPLING)))
        self.probe = self.random.standard_normal(shape[1])

    def run(self) -> Any:
        a, linalg = self.matrix, self.xp.linalg
        q = linalg.qr(a @ self.sketch).Q
        for _ in range(POWER_STEPS):
            q = linalg.qr(a.T @ q).Q
            q = linalg.qr(a @ q).Q
        u, s, vt = linalg.svd(q.T @ a, full_matrices=False)
        return q @ u[:, :RANK], s[:RANK], vt[:RANK]

    def observe(self, result: Any) -> Any:
        """The approximation times a vector."""
        u, s, vt = map(to_numpy, result)
        return (u * (s * (vt * self.probe).sum(1))).sum(1)

    def reference(self) -> Any:
        leading = (self.spectrum * fft.dct(self.probe, norm="ortho"))[:RANK]
        return fft.idct(leading, n=self.rows, norm="ortho")


if __name__ == "__main__":
    main(Main)
