"""Times a case on the GPU: graph replays between events, each after the L2 has been flushed."""

import contextlib
import ctypes
import importlib
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from bench.families import DTYPES, Case, Family
from bench.gpu_workload import GpuWorkload, in_order
from bench.native import Array, Libraries, text_from
from bench.peers import cublas, tiles
from bench.peers.ours import Job, Matloom, job_for
from bench.timing import FEWEST_ROUNDS, OURS, Outcome

CUBLAS = "cuBLAS"
DEFAULT, BARE, PRODUCT = "matloom default", "matloom bare", "matloom product"
# Many times the L2. Reading it also keeps the GPU busy until the host has queued the replay.
FLUSH_BYTES = 2**30
REPLAYS_A_ROUND = 2
COPIES = 15


def describe_tensor(x: Any, type_name: str) -> Array:
    return Array(x.data_ptr(), list(DTYPES).index(type_name), x.ndim, tuple(x.shape), x.stride())


@dataclass
class Entrant(Outcome):
    c: Any
    launch: Callable[[], object]  # keeps alive the memory that the graph uses
    graph: Any


class Gpu:
    device = "cuda"  # tests put the CPU in its place

    def __init__(self, libraries: Libraries) -> None:
        self.torch = torch = importlib.import_module("torch")
        if not torch.cuda.is_available():
            raise OSError("PyTorch sees no GPU")
        self.libraries, self.matloom = libraries, Matloom(libraries)
        self.stream = torch.cuda.Stream()
        torch.cuda.set_stream(self.stream)
        self.filler = torch.rand(FLUSH_BYTES // 4, device=self.device)

    def descriptions(self, family: Family) -> dict[str, str]:
        card = self.torch.cuda.get_device_name()
        return {
            OURS: self.matloom.description,
            CUBLAS: f"through PyTorch {self.torch.__version__}, on {card}",
        } | ({tiles.DIRECT: "loops in `mma`"} if family.tiles else {})

    @cached_property
    def multiprocessors(self) -> int:
        return int(self.torch.cuda.get_device_properties(self.device).multi_processor_count)

    @cached_property
    def copy_bandwidth(self) -> float:
        target = self.torch.empty_like(self.filler)
        copies = (self.time(lambda: target.copy_(self.filler)) for _ in range(COPIES))
        return 2 * FLUSH_BYTES / statistics.median(copies)

    def workload(self, family: Family, case: Case) -> GpuWorkload:
        return GpuWorkload(self.torch, case, self.device, sampled=family.drawn)

    def race(self, family: Family, case: Case, rounds: int) -> list[Entrant]:
        work = self.workload(family, case)
        rivals = {peer for group in family.groups(case) for peer in group}
        entrants = [*self._layers(work)] if case.form == "layer" else [self.ours(OURS, work, case)]
        if DEFAULT in rivals:
            entrants.append(self.ours(DEFAULT, work, replace(case, form="plain")))
        if CUBLAS in rivals:
            entrants.append(self._best_cublas(work, family.peer_layouts))
        self.sample(work, entrants, rounds)
        if any(comparison.of == "error" for comparison in family.comparisons):
            for each in entrants:
                each.error = work.error(each.c)
        return entrants

    def sample(self, work: GpuWorkload, entrants: list[Entrant], rounds: int) -> None:
        """Times them in turn, and checks their results."""
        for each in entrants:  # so that what is checked comes from the replays
            work.poison(each.c)
        for _ in range(rounds * REPLAYS_A_ROUND):
            for each in entrants:
                each.samples.append(self.time(each.graph.replay))
        for each in entrants:
            each.fault = work.fault(each.c, product_only=each.peer in (CUBLAS, BARE, PRODUCT))

    def time(self, launch: Callable[[], object]) -> float:
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.filler.sum()  # a read, so that the lines it leaves need no writing back
        start.record()
        launch()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def capture(self, peer: str, c: Any, launch: Callable[[], object]) -> Entrant:
        launch()  # loads modules and makes handles, which a capture forbids
        graph = self.torch.cuda.CUDAGraph()
        graph.capture_begin()  # `torch.cuda.graph` would also empty the allocator's cache
        launch()
        graph.capture_end()
        graph.replay()  # the first replay uploads the graph
        return Entrant(peer, c, launch, graph)

    def job(self, work: GpuWorkload, case: Case, c: Any) -> Job:
        job = job_for(case, map(describe_tensor, (work.a, work.b, c), case.types))
        job.on_gpu, job.stream = c.is_cuda, self.stream.cuda_stream
        return job

    def prepare_ours(self, work: GpuWorkload, case: Case, c: Any) -> tuple[Callable[[], None], str]:
        """What launches our product into `c`, and its plan."""
        job = self.job(work, case, c)

        def launch() -> None:
            self.matloom.module.multiply(ctypes.byref(job))
            job.raise_error()

        return launch, text_from(self.matloom.module.describe_plan, ctypes.byref(job))

    def ours(self, name: str, work: GpuWorkload, case: Case) -> Entrant:
        c = work.result(case.types[2])
        launch, plan = self.prepare_ours(work, case, c)
        return replace(self.capture(name, c, launch), kernel=plan)

    def _layers(self, work: GpuWorkload) -> Iterator[Entrant]:
        module = self.libraries.module("layer_mma")

        def launch(function: str, arrays: tuple[Any, ...]) -> None:
            addresses = [x.data_ptr() for x in arrays]
            job = tiles.layer_job(work.case, addresses, self.stream.cuda_stream)
            if status := module[function](ctypes.byref(job)):
                raise RuntimeError(f"{function} gave CUDA error {status}")

        for name, function in tiles.FUNCTIONS.items():
            c = work.result(work.case.types[2])
            arrays = (work.a, work.b, work.bias, c, work.a.clone(), work.b.clone())
            yield self.capture(name, c, partial(launch, function, arrays))

    def _cublas(self, work: GpuWorkload, a: Any, b: Any) -> Entrant:
        self.torch.set_float32_matmul_precision("high" if work.case.form == "tf32" else "highest")
        on_bytes = work.case.types[0] == "i8"
        c = work.result("i32" if on_bytes else work.case.types[0])
        matmul = self.torch._int_mm if on_bytes else self.torch.matmul
        return self.capture(CUBLAS, c, partial(matmul, a, b, out=c))

    def _cublas_calls(self, work: GpuWorkload, a: Any, b: Any, layout: str) -> Iterator[Entrant]:
        """PyTorch's call and, for bytes, a direct one, for which cuBLAS picks other kernels."""
        with contextlib.suppress(RuntimeError):  # it lacks some layouts of bytes
            yield replace(self._cublas(work, a, b), variant=layout)
        if work.case.types[0] == "i8":
            c = work.result("i32")
            with contextlib.suppress(RuntimeError):
                each = self.capture(CUBLAS, c, partial(cublas.multiply_bytes, self.torch, a, b, c))
                yield replace(each, variant=f"{layout} GemmEx".strip())

    def _best_cublas(self, work: GpuWorkload, layouts: list[str]) -> Entrant:
        """On the case's own operands, or on copies in the layout that a short trial finds best."""
        inputs = {x: (in_order(work.a, x[0]), in_order(work.b, x[1])) for x in layouts}
        trials = [
            each
            for layout, (a, b) in (inputs or {"": (work.a, work.b)}).items()
            for each in self._cublas_calls(work, a, b, layout)
        ]
        if len(trials) < 2:
            return trials[0] if trials else self._cublas(work, work.a, work.b)
        for _ in range(FEWEST_ROUNDS):
            for each in trials:
                each.samples.append(self.time(each.graph.replay))
        return replace(min(trials, key=lambda each: each.seconds), samples=[])
