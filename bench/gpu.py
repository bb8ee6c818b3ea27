"""Times a case on the GPU: graph replays between events, each after the L2 has been flushed."""

import ctypes
import importlib
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from bench.families import Family
from bench.native import Libraries, text_from
from bench.peers import tiles
from bench.peers.ours import Matloom, job_of
from bench.peers.python import tensor_of
from bench.timing import OURS, Contender
from bench.workload import Array, Workload

# Many times the L2. Reading it also keeps the GPU busy until the host has queued the replay.
FLUSH_BYTES = 2**30
REPLAYS_A_ROUND = 2
COPIES = 15

Entrant = tuple[Contender, Any]  # with the tensor that it writes


class Gpu:
    def __init__(self, libraries: Libraries, family: Family) -> None:
        self.torch = torch = importlib.import_module("torch")
        if not torch.cuda.is_available():
            raise OSError("PyTorch sees no GPU")
        torch.set_float32_matmul_precision("highest")
        self.libraries, self.matloom = libraries, Matloom(libraries)
        self.descriptions = {
            OURS: self.matloom.description,
            "cuBLAS": f"through PyTorch {torch.__version__}, on {torch.cuda.get_device_name()}",
        }
        if family.tiles:
            self.descriptions[tiles.DIRECT] = "loops in `mma`"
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
        graph.launch = launch  # keeps alive the memory that the graph uses
        return lambda count: sum(self._time(graph.replay) for _ in range(count))

    def _tensor(self, x: Array) -> Any:
        return tensor_of(self.torch, x).cuda()

    def _product(self, work: Workload, a: Any, b: Any) -> Iterator[Entrant]:
        c = self._tensor(work.c)
        job = job_of(work)
        job.on_gpu, job.stream = True, self.stream.cuda_stream
        job.a.data, job.b.data, job.c.data = a.data_ptr(), b.data_ptr(), c.data_ptr()

        def launch() -> None:
            self.matloom.module.multiply(ctypes.byref(job))
            job.raise_error()

        plan = text_from(self.matloom.module.describe_plan, ctypes.byref(job))
        yield Contender(OURS, work, self._capture(launch), kernel=plan), c

    def _layers(self, work: Workload, a: Any, b: Any) -> Iterator[Entrant]:
        module = self.libraries.module("layer_mma")

        def launch(function: str, arrays: tuple[Any, ...]) -> None:
            job = tiles.layer_job(work, [x.data_ptr() for x in arrays], self.stream.cuda_stream)
            if status := module[function](ctypes.byref(job)):
                raise RuntimeError(f"{function} gave CUDA error {status}")

        for name, function in tiles.FUNCTIONS.items():
            c = self._tensor(work.c)
            arrays = (a, b, self._tensor(work.bias), c, a.clone(), b.clone())
            yield Contender(name, work, self._capture(partial(launch, function, arrays))), c

    def _cublas(self, work: Workload, a: Any, b: Any) -> Entrant:
        plain = Workload(replace(work.case, form="plain", types=(work.case.types[0],) * 3))
        c = self._tensor(plain.c)
        return Contender("cuBLAS", plain, self._capture(partial(self.torch.matmul, a, b, out=c))), c

    def race(self, work: Workload, rounds: int) -> list[Contender]:
        a, b = self._tensor(work.a), self._tensor(work.b)
        ours = self._layers if work.case.form == "layer" else self._product
        entrants = [*ours(work, a, b), self._cublas(work, a, b)]
        for contender, c in entrants:  # so that what is checked comes from the replays
            contender.work.poison()
            c.copy_(tensor_of(self.torch, contender.work.c))
        for _ in range(rounds * REPLAYS_A_ROUND):
            for contender, _ in entrants:
                contender.samples.append(contender.run(1))
        for contender, c in entrants:
            tensor_of(self.torch, contender.work.c).copy_(c)
            contender.fault = contender.work.fault(whole=True)
        return [contender for contender, _ in entrants]
