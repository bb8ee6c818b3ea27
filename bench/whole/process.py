"""Starts a contender's worker with that contender's settings, and talks to it."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench.process import ISA_CAP_NAMES, SPIN_TIMES, THREAD_CAPS
from bench.whole.catalogue import BARE_TWIN, OPENBLAS_SETTING, RUN, SETTING, TWIN

ROOT = Path(__file__).parents[2]
NOT_INHERITED = {*ISA_CAP_NAMES, *SPIN_TIMES, *THREAD_CAPS, "OPENBLAS_L2_SIZE", "OMP_WAIT_POLICY"}


class WorkerError(Exception):
    """A request raised an error, crashed the worker or took too long."""


class Process:
    def __init__(
        self, contender: str, library: str, options: dict[str, Any], timeout: float
    ) -> None:
        self.timeout = timeout
        environment = {name: x for name, x in os.environ.items() if name not in NOT_INHERITED}
        environment |= OPENBLAS_SETTING if contender in (TWIN, SETTING) else {}
        folders = (environment.get("PYTHONPATH"), str(ROOT))
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        self.pipe, far_end = multiprocessing.Pipe()
        runner = ["-m", "matloom", "run"] if contender == RUN else []
        command = [sys.executable, *runner, "-m", "bench.whole.worker", str(far_end.fileno())]
        self.child = subprocess.Popen(command, env=environment, pass_fds=[far_end.fileno()])
        far_end.close()
        self.send("start", options, library, contender in (TWIN, BARE_TWIN))

    @property
    def alive(self) -> bool:
        return self.child.poll() is None

    def send(self, *request: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports it
            self.pipe.send(request)

    def receive(self) -> Any:
        if not self.pipe.poll(self.timeout):
            self.close()
            raise WorkerError(f"it gave no answer in {self.timeout:g} s")
        try:
            fault, result = self.pipe.recv()
        except (EOFError, ConnectionError):
            raise WorkerError(f"its process ended with code {self.child.wait()}") from None
        if fault:
            raise WorkerError(fault)
        return result

    def close(self) -> None:
        self.child.kill()
        self.child.wait()
