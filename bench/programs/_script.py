"""What every program shares: its options, the timing of a pass, and the check of its result."""

import argparse
import importlib
import sys
import time
import warnings
from typing import Any, NamedTuple

import numpy as np

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


class Options(NamedTuple):
    device: str = "cpu"
    torch: bool = False  # a NumPy or SciPy program takes its PyTorch form, as it does on a GPU
    small: bool = False


class Program:
    """`set_up` makes the data, `run` is the work that is timed, and `reference` is its check."""

    tolerance: float  # of the largest error, as a share of the reference's largest element
    needs_torch = False
    trains = False
    repeats = 1  # runs in a pass, where one is too short to time

    def __init__(self, options: Options) -> None:
        self.device, self.small = options.device, options.small
        self.in_torch = self.needs_torch or options.torch or self.device != "cpu"
        self.xp: Any = importlib.import_module("torch") if self.in_torch else np
        self.random = np.random.default_rng(0)
        if self.in_torch:
            self.xp.manual_seed(0)
        self.set_up()
        self.wait()

    def set_up(self) -> None:
        raise NotImplementedError

    def run(self) -> Any:
        raise NotImplementedError

    def reference(self) -> Any:
        """What `observe` should give, found in higher precision or by other means."""
        raise NotImplementedError

    def observe(self, result: Any) -> Any:
        return result

    def size(self, *, small: Any, cpu: Any, gpu: Any) -> Any:
        return small if self.small else cpu if self.device == "cpu" else gpu

    def array(self, values: Any) -> Any:
        """A NumPy array, moved to the program's library and device."""
        return self.xp.asarray(values, device=self.device)

    def sparse(self, matrix: Any) -> Any:
        """The same for a SciPy matrix in CSR."""
        if not self.in_torch:
            return matrix
        parts = map(self.array, (matrix.indptr, matrix.indices, matrix.data))
        return self.xp.sparse_csr_tensor(*parts, matrix.shape, device=self.device)

    def wait(self) -> None:
        if self.device != "cpu":
            self.xp.cuda.synchronize()

    def timed_pass(self) -> tuple[float, Any]:
        start = time.perf_counter()
        for _ in range(self.repeats):
            result = self.run()
        self.wait()
        return time.perf_counter() - start, result

    def expected(self) -> Any:
        return to_numpy(self.reference())

    def error(self, result: Any, expected: Any) -> float:
        return float(abs(to_numpy(self.observe(result)) - expected).max() / abs(expected).max())


def to_numpy(x: Any) -> Any:
    return x if isinstance(x, np.ndarray) else x.detach().cpu().double().numpy()


def main(kind: type[Program]) -> None:
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--torch", action="store_true", help="use PyTorch even on the CPU")
    parser.add_argument("--small", action="store_true", help="use toy sizes")
    program = kind(Options(**vars(parser.parse_args())))
    first, _ = program.timed_pass()
    second, result = program.timed_pass()
    error = program.error(result, program.expected())
    print(f"first pass {first:.3f} s, second {second:.3f} s, error {error:.1e}")
    if not error <= program.tolerance:
        sys.exit(f"wrong: the error may be at most {program.tolerance:.0e}")
