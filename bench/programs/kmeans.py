"""Clusters points of 128 dimensions by Lloyd's algorithm, in f32."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import numpy as np
from _script import Program, main, to_numpy

DIMENSIONS = 128


class Main(Program):
    tolerance = 1e-4

    def set_up(self) -> None:
        each, self.clusters, self.steps = self.size(
            small=(30, 8, 2), cpu=(500, 100, 6), gpu=(1000, 256, 40)
        )
        # The blobs are far apart, so that their means are the answer whatever the rounding.
        self.blobs = self.random.standard_normal((each, self.clusters, DIMENSIONS), np.float32)
        self.blobs += 2 * self.random.standard_normal((self.clusters, DIMENSIONS), np.float32)
        self.points = self.array(self.blobs.reshape(-1, DIMENSIONS))

    def run(self) -> Any:
        xp, x = self.xp, self.points
        centres, rows = x[: self.clusters], xp.arange(len(x), device=self.device)
        for _ in range(self.steps):
            distances = (centres**2).sum(1) - 2 * (x @ centres.T)  # less each point's own square
            labels = distances.argmin(1)
            members = xp.zeros_like(distances)
            members[rows, labels] = 1
            centres = (members.T @ x) / members.sum(0)[:, None]
        return centres, distances[rows, labels]

    def observe(self, result: Any) -> Any:
        centres, nearest = map(to_numpy, result)
        return np.append(centres, nearest / DIMENSIONS)

    def reference(self) -> Any:
        means = self.blobs.mean(0, dtype=np.float64)
        nearest = (means**2).sum(1) - 2 * np.einsum("pcd,cd->pc", self.blobs, means)
        return np.append(means, nearest / DIMENSIONS)


if __name__ == "__main__":
    main(Main)
