"""Loops of single calls, which are timed in the same way as the programs."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import contextlib
import time
from typing import Any

import numpy as np
from _script import Options, Program, to_numpy


class Loop(Program):
    """Multiplies two square matrices `count` times, and gives the time of one turn."""

    def __init__(self, options: Options, dtype: str, side: int, count: int, form: str) -> None:
        self.dtype, self.form = dtype, form
        self.side, self.count = (min(side, 16), 2) if options.small else (side, count)
        self.trains = form == "recording"
        super().__init__(options)

    def set_up(self) -> None:
        dtype = getattr(self.xp, self.dtype)
        values = self.random.standard_normal((2, self.side, self.side))
        self.a, self.b = (self.xp.asarray(x, dtype=dtype, device=self.device) for x in values)
        self.tolerance = 2e-2 if self.dtype == "bfloat16" else 1e-5

    def timed_pass(self) -> tuple[float, Any]:
        """It does not wait for a GPU, so this is the host's time."""
        start = time.perf_counter()
        result = self.run()
        return (time.perf_counter() - start) / self.count, result

    def observe(self, result: Any) -> Any:
        return to_numpy(result).sum(1, dtype=np.float64)

    def reference(self) -> Any:
        a, b = (to_numpy(x).astype(np.longdouble) for x in (self.a, self.b))
        return (a * b.sum(1)).sum(1)


class Call(Loop):
    """`form` is plain, inference_mode, recording or sparse."""

    def set_up(self) -> None:
        super().set_up()
        self.a.requires_grad_(self.trains)
        # In a tuple, where a twin does not prepare it: both sides get the same sparse tensor.
        self.operands = (self.a.to_sparse_csr() if self.form == "sparse" else self.a, self.b)

    def run(self) -> Any:
        xp, (a, b) = self.xp, self.operands
        multiply = xp.matmul
        with xp.inference_mode() if self.form == "inference_mode" else contextlib.nullcontext():
            for _ in range(self.count):
                c = multiply(a, b)
        return c


class Named(Loop):
    """`form` names the library's function."""

    def run(self) -> Any:
        multiply = getattr(self.xp, self.form)
        operands = (self.a * 0, self.a, self.b) if self.form == "addmm" else (self.a, self.b)
        for _ in range(self.count):
            c = multiply(*operands)
        return c


class Turns(Loop):
    """Each product is followed by a second, which even a twin leaves to the library."""

    def run(self) -> Any:
        for _ in range(self.count):
            c = self.a @ self.b
            self.xp.matmul(self.b, self.a)
        return c
