"""Times a case on the GPU as a program runs it: calls from Python that allocate their results."""

import math
import time
from collections.abc import Callable
from typing import Any

from bench.families import Case, Family
from bench.gpu import Gpu
from bench.gpu_workload import GpuWorkload
from bench.timing import OURS, Outcome

PYTORCH = "PyTorch"
TURN_SECONDS = 0.002  # hundreds of times the wait that ends a turn


class EagerRace:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.torch, self.matloom = gpu, gpu.torch, gpu.libraries.package()
        self.calls = {OURS: self.matloom.matmul, PYTORCH: self.torch.matmul}

    def descriptions(self) -> dict[str, str]:
        return {
            OURS: f"{self.matloom.__version__}, from Python",
            PYTORCH: f"{self.torch.__version__}, on {self.torch.cuda.get_device_name()}",
        }

    def race(self, family: Family, case: Case, rounds: int) -> list[Outcome]:
        self.torch.set_float32_matmul_precision("highest")  # which an earlier family may change
        with self.torch.cuda.stream(self.torch.cuda.default_stream()):
            return self._race(self.gpu.workload(family, case), rounds)

    def _race(self, work: GpuWorkload, rounds: int) -> list[Outcome]:
        plan = str(self.matloom.explain(work.a, work.b))
        outcomes = [Outcome(OURS, kernel=plan), Outcome(PYTORCH)]
        counts = {}
        for name, call in self.calls.items():
            work.poison(call(work.a, work.b))  # the first call loads a kernel
            seconds, c = self._turn(call, work, 1)
            counts[name] = math.ceil(TURN_SECONDS / seconds)
            work.poison(c)
            del c
        results = {}
        for turn in range(rounds):
            for each in reversed(outcomes) if turn % 2 else outcomes:
                seconds, results[each.peer] = self._turn(
                    self.calls[each.peer], work, counts[each.peer]
                )
                each.samples.append(seconds)
                if turn < rounds - 1:  # the next call gets this memory, and must not find an answer
                    work.poison(results.pop(each.peer))
        for each in outcomes:
            each.fault = work.fault(results[each.peer], product_only=each.peer == PYTORCH)
        return outcomes

    def _turn(self, call: Callable[..., Any], work: GpuWorkload, count: int) -> tuple[float, Any]:
        """The seconds a call by the host's clock, and the last result. Only that is waited for."""
        a, b, wait = work.a, work.b, self.torch.cuda.synchronize
        wait()
        start = time.perf_counter()
        for _ in range(count - 1):
            call(a, b)
        c = call(a, b)
        wait()
        return (time.perf_counter() - start) / count, c
