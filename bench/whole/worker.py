"""A contender's process: it loads one program after another, and sleeps between requests."""

import contextlib
import faulthandler
import importlib
import pkgutil
import sys
import traceback
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parents[1] / "programs"
COSTLIEST = 5


class Worker:
    program: Any = None
    twins: Any = None

    def start(self, options: dict[str, Any], library: str, twin: bool) -> dict[str, str]:
        """Imports the libraries, and returns their versions."""
        torch = library == "PyTorch"
        sys.path.insert(0, str(FOLDER))
        if twin:
            self.twins = importlib.import_module("bench.whole.twins")
            self.twins.edit_imports(FOLDER)
        self.options = importlib.import_module("_script").Options(**options | {"torch": torch})
        names = ["torch"] if torch else ["numpy", "scipy"]
        versions = {name: str(importlib.import_module(name).__version__) for name in names}
        if self.options.device == "cuda":
            versions["on"] = sys.modules["torch"].cuda.get_device_name()
        return versions

    def load(self, module: str, kind: str, arguments: tuple[Any, ...]) -> float:
        """Returns the seconds that a twin took to prepare its sparse matrices."""
        self.program = None
        make = partial(getattr(importlib.import_module(module), kind), self.options, *arguments)
        self.program, seconds = self.twins.set_up(make) if self.twins else (make(), 0.0)
        return seconds

    def convert(self, conversion: str) -> None:
        pkgutil.resolve_name("bench.whole.conversions:CONVERSIONS")[conversion](self.program)

    def reference(self) -> Any:
        return self.program.expected()

    def expect(self, expected: Any) -> None:
        self.expected = expected

    def time(self) -> tuple[float, float]:
        """The seconds and the error of one pass, unless it is wrong."""
        seconds, result = self.program.timed_pass()
        error, tolerance = self.program.error(result, self.expected), self.program.tolerance
        if not error <= tolerance:
            raise ArithmeticError(f"the error is {error:.1e}, and may be {tolerance:.0e}")
        return seconds, error

    def record(self) -> dict[str, Any]:
        """Who ran the products of one more run, which recording makes too slow to time."""
        report = pkgutil.resolve_name("matloom._accelerate.report")
        report.start()
        try:
            self.program.run()
        finally:
            report.stop()
        products = report.products()
        total = sum(each.seconds for each in products)
        ours = sum(each.seconds for each in products if each.by_matloom)
        return {
            "share": ours / total if total else 0,
            "product_seconds": total,
            "products": [each._asdict() for each in products[:COSTLIEST]],
        }

    def check_device(self) -> None:
        """Raises if a fault has left the GPU unusable, so that a new process takes over."""
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()


def serve(pipe: Connection) -> None:
    """Answers each request with a fault, or with None and the result, until the pipe closes."""
    faulthandler.enable()
    worker = Worker()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, *arguments = pipe.recv()
            try:
                answer: tuple[str | None, Any] = None, getattr(worker, method)(*arguments)
            except Exception as error:  # however a program fails, the run goes on
                traceback.print_exc(-3)
                answer = f"{type(error).__name__}: {error}".splitlines()[0], None
                worker.check_device()
            pipe.send(answer)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
