"""One iteration of coupled-cluster doubles in spin orbitals, written with `einsum`."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from functools import partial
from typing import Any

import numpy as np
from _script import Program, main, to_numpy


class Main(Program):
    tolerance = 1e-11

    def integrals(self, *shape: int) -> Any:
        """Antisymmetric in each pair of indices of one kind."""
        x = self.array(self.random.uniform(-0.05, 0.05, shape))
        for axis in (0, 2):
            if shape[axis] == shape[axis + 1]:
                x = x - x.swapaxes(axis, axis + 1)
        return x

    def set_up(self) -> None:
        o, v, self.repeats = self.size(small=(4, 7, 1), cpu=(20, 64, 1), gpu=(30, 80, 20))
        self.oooo, self.oovv = self.integrals(o, o, o, o), self.integrals(o, o, v, v)
        self.ovvo, self.vvvv = self.integrals(o, v, v, o), self.integrals(v, v, v, v)
        gaps = self.random.uniform(-2, -0.5, (o, 1)) - self.random.uniform(0.5, 3, v)
        self.denominators = self.array(gaps[:, None, :, None] + gaps[None, :, None, :])
        self.amplitudes = self.oovv / self.denominators
        self.probes = self.random.standard_normal((2, o))

    def run(self) -> Any:
        xp, t, g = self.xp, self.amplitudes, self.oovv
        einsum = xp.einsum if self.in_torch else partial(xp.einsum, optimize=True)
        f_vv = -0.5 * einsum("mnbf,mnef->be", t, g)
        f_oo = 0.5 * einsum("jnef,mnef->mj", t, g)
        w_oooo = self.oooo + 0.5 * einsum("ijef,mnef->mnij", t, g)
        w_ovvo = self.ovvo - 0.5 * einsum("jnfb,mnef->mbej", t, g)

        residual = g + 0.5 * einsum("mnab,mnij->ijab", t, w_oooo)
        residual += 0.5 * einsum("ijef,abef->ijab", t, self.vvvv)
        ring = einsum("imae,mbej->ijab", t, w_ovvo)
        term = einsum("ijae,be->ijab", t, f_vv) + ring - ring.swapaxes(0, 1)
        residual += term - term.swapaxes(2, 3)
        term = einsum("imab,mj->ijab", t, f_oo)
        residual -= term - term.swapaxes(0, 1)
        return residual / self.denominators

    def observe(self, result: Any) -> Any:
        """The residual, with a random vector on each occupied index."""
        p, q = self.array(self.probes)[:, :, None, None]
        return (((result * self.denominators) * q).sum(1) * p).sum(0)

    def reference(self) -> Any:
        """The vectors go in first, which leaves sums short enough for plain loops."""
        einsum, (p, q) = np.einsum, self.probes
        blocks = (self.amplitudes, self.oovv, self.oooo, self.ovvo, self.vvvv)
        t, g, oooo, ovvo, vvvv = map(to_numpy, blocks)
        t_p, t_q = einsum("i,imab->mab", p, t), einsum("i,imab->mab", q, t)
        t_pq = einsum("j,jab->ab", q, t_p)
        w_oo = einsum("mnij,i,j->mn", oooo, p, q) + 0.5 * einsum("ef,mnef->mn", t_pq, g)
        total = einsum("ijab,i,j->ab", g, p, q) + 0.5 * einsum("mnab,mn->ab", t, w_oo)
        total += 0.5 * einsum("ef,abef->ab", t_pq, vvvv)
        term = -0.5 * einsum("ae,be->ab", t_pq, einsum("mnbf,mnef->be", t, g))
        for sign, t_i, t_j, j in ((1, t_p, t_q, q), (-1, t_q, t_p, p)):
            w = einsum("mbej,j->mbe", ovvo, j) - 0.5 * einsum("nfb,mnef->mbe", t_j, g)
            term += sign * einsum("mae,mbe->ab", t_i, w)
            total -= sign * 0.5 * einsum("mab,m->ab", t_i, einsum("nef,mnef->m", t_j, g))
        return total + term - term.T


if __name__ == "__main__":
    main(Main)
