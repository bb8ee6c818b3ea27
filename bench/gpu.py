"""Times a case on the GPU: graph replays between events, each after the L2 has been flushed."""

import ctypes
import importlib
import statistics
from collections.abc import Callable
from typing import Any

from bench.native import Libraries, text_from
from bench.peers.ours import Matloom, job_of
from bench.timing import OURS, Contender
from bench.workload import Workload

# Many times the L2. Reading it also keeps the GPU busy until the host has queued the replay.
FLUSH_BYTES = 2**30
REPLAYS_A_ROUND = 2
COPIES = 15


class Gpu:
    def __init__(self, libraries: Libraries) -> None:
        self.torch = torch = importlib.import_module("torch")
        if not torch.cuda.is_available():
            raise OSError("PyTorch sees no GPU")
        torch.set_float32_matmul_precision("highest")
        self.matloom = Matloom(libraries)
        self.descriptions = {
            OURS: self.matloom.description,
            "cuBLAS": f"through PyTorch {torch.__version__}, on {torch.cuda.get_device_name()}",
        }
        self.stream = torch.cuda.Stream()
        torch.cuda.set_stream(self.stream)
        self.filler = torch.rand(FLUSH_BYTES // 4, device="cuda")
        target = torch.empty_like(self.filler)
        copies = (self._time(lambda: target.copy_(self.filler)) for _ in range(COPIES))
        self.copy_bandwidth = 2 * FLUSH_BYTES / statistics.median(copies)

    def _time(self, launch: Callable[[], object]) -> float:
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.filler.sum()  # a read, so that the lines it leaves need no writing back
        start.record()
        launch()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def _capture(self, launch: Callable[[], object]) -> Callable[[int], float]:
        cuda = self.torch.cuda
        launch()  # loads modules and makes handles, which a capture forbids
        cuda.synchronize()
        graph = cuda.CUDAGraph()
        with cuda.graph(graph, stream=self.stream):
            launch()
        graph.replay()  # the first replay uploads the graph
        return lambda count: sum(self._time(graph.replay) for _ in range(count))

    def race(self, work: Workload, rounds: int) -> list[Contender]:
        work.poison()
        a, b, ours, theirs = (
            self.torch.from_numpy(x).cuda() for x in (work.a, work.b, work.c, work.c)
        )
        job = job_of(work)
        job.on_gpu, job.stream = True, self.stream.cuda_stream
        job.a.data, job.b.data, job.c.data = a.data_ptr(), b.data_ptr(), ours.data_ptr()

        def launch() -> None:
            self.matloom.module.multiply(ctypes.byref(job))
            job.raise_error()

        plan = text_from(self.matloom.module.describe_plan, ctypes.byref(job))
        results: list[Any] = [ours, theirs]
        contenders = [
            Contender(OURS, work, self._capture(launch), kernel=plan),
            Contender("cuBLAS", work, self._capture(lambda: self.torch.matmul(a, b, out=theirs))),
        ]
        for result in results:  # so that what is checked comes from the replays
            result.copy_(self.torch.from_numpy(work.c))
        for _ in range(rounds * REPLAYS_A_ROUND):
            for contender in contenders:
                contender.samples.append(contender.run(1))
        for contender, result in zip(contenders, results, strict=True):
            self.torch.from_numpy(work.c).copy_(result)
            contender.fault = work.fault(whole=True)
        return contenders
