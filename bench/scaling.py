"""`python -m bench scaling`: how time and memory grow with the batch, with K and with the entries.

Each series has a fresh process, in which no workspace is left over from another.
"""

import ctypes
import itertools
import multiprocessing
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench import machine, score, timing
from bench.families import Case, expand, expand_sparse, load_families
from bench.generated import PREFIX, generated_matrix
from bench.gpu import REPLAYS_A_ROUND, Gpu
from bench.gpu_sparse import SparseRace
from bench.gpu_sparse_workload import GpuSparseWorkload
from bench.gpu_workload import GpuWorkload
from bench.native import Libraries
from bench.process import set_environment
from bench.results import Results
from bench.sparse_workload import SparseWorkload
from bench.timing import OURS, Outcome
from bench.worker import Worker
from bench.workload import Workload

Size = dict[str, Any]  # a number of items, steps of K or entries, and what they cost
Series = dict[str, Any]  # a case at both sizes, as the results file holds it

GROWTH = 10
WIDTH = 32
DENSE_COUNT = 10**6  # items, or steps of K, at a scale of 1
SERIES = [
    ("8x8x8", "batch"),
    ("64x64", "K"),
    *itertools.product((f"{PREFIX}stencil", f"{PREFIX}power-law"), ("prepared", "coo")),
    (f"{PREFIX}power-law", "filled"),
]
FORMS = {
    "batch": "batch",
    "K": "K",
    "prepared": "rows and columns, prepared",
    "coo": "rows and columns, COO in place",
    "filled": "entries alone, prepared",
}
# The smaller case, as a multiple of the benchmark's matrix. Its operands exceed the L2 cache.
SCALES = {"cpu": 0.1, "cuda": 1.0}
WARM_UP_SCALE = 0.01
HEADER = [
    *("Case", "Grows in", "On", "Millions"),
    *("Product", "Preparation and first product", "Memory, MiB", "Fastest peer's product"),
]


def _status_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def watch_memory() -> Callable[[], int]:
    """Returns what tells by how much resident memory has at most grown since."""
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status_bytes("VmRSS")
    return lambda: max(_status_bytes("VmHWM") - before, 0)


def peak_during(action: Callable[[], object], amount: Callable[[], int]) -> int:
    """Polls `amount` while another thread acts, and once after."""
    peak = 0
    with ThreadPoolExecutor(1) as thread:
        acting = thread.submit(action)
        while not acting.done():
            peak = max(peak, amount())
        acting.result()
    return max(peak, amount())


def _size(case: Case, outcomes: Sequence[Outcome], memory: int) -> Size:
    """matloom's outcome comes first."""
    ours, count = outcomes[0], case.entries if case.matrix else max(case.a)
    if ours.fault:
        raise RuntimeError(f"{case.name}, at a size of {count}: {ours.fault}")
    return {
        "entries": count,
        "bytes": memory,
        "seconds": ours.seconds,
        "first_seconds": ours.first_seconds,
        "peer_seconds": min((x.seconds for x in outcomes[1:] if not x.fault), default=None),
    }


def _on_cpu(libraries: Libraries, cases: list[Case], rounds: int) -> Iterator[Size]:
    sparse, threads = cases[0].matrix is not None, machine.cpu_count()
    name = {"prepared": "cpu-sparse", "coo": "cpu-sparse-coo"}.get(cases[0].form, "cpu-large")
    family, worker = load_families()[name], Worker(libraries, lambda _: None)
    worker.load(family, banned=set() if sparse else family.peers)
    matloom, *peers = (peer for _, peer in worker.loaded)

    def measure(case: Case) -> Size:
        work = (SparseWorkload if sparse else Workload)(case)
        work.poison()  # so that C's pages are not counted
        peak = watch_memory()
        (ours,) = matloom.contenders(work, threads)
        ours.run(1)
        memory = peak()
        contenders = [ours, *(each for peer in peers for each in peer.contenders(work, threads))]
        timing.race(contenders, family.groups(case), rounds, worker.announce)
        return _size(work.case, contenders, memory)

    return map(measure, cases)


def _on_gpu(libraries: Libraries, cases: list[Case], rounds: int) -> Iterator[Size]:
    gpu = Gpu(libraries)
    race, cuda = SparseRace(gpu), gpu.torch.cuda

    def taken() -> int:
        """By all but PyTorch."""
        free, total = cuda.mem_get_info()
        return int(total - free - cuda.memory_reserved())

    pooled = 0  # the smaller cases' workspace, which matloom keeps and a larger one uses again

    def measure_sparse(case: Case) -> Size:
        nonlocal pooled
        work = GpuSparseWorkload(gpu.torch, case)
        c, before = work.result(), taken() - pooled
        with ExitStack() as stack:
            memory = peak_during(lambda: race.prepare_ours(work, c)(stack)(), taken) - before
            gpu.stream.synchronize()
        pooled = taken() - before
        return _size(work.case, race.race(work, rounds)[0], memory)

    def measure_dense(case: Case) -> Size:
        nonlocal pooled
        work = GpuWorkload(gpu.torch, case)
        c, before = work.result(case.types[2]), taken() - pooled
        launch, _ = gpu.prepare_ours(work, case, c)
        memory = peak_during(launch, taken) - before
        gpu.stream.synchronize()
        pooled = taken() - before
        entrant = gpu.capture(OURS, c, launch)
        work.poison(c)
        entrant.samples = [gpu.time(entrant.graph.replay) for _ in range(rounds * REPLAYS_A_ROUND)]
        entrant.fault = work.fault(c)
        return _size(case, [entrant], memory)

    return map(measure_sparse if cases[0].matrix else measure_dense, cases)


def _series(libraries: Libraries, device: str, cases: list[Case], rounds: int) -> list[Size]:
    """All but the first case, which starts threads and loads kernels."""
    return list((_on_gpu if device == "cuda" else _on_cpu)(libraries, cases, rounds))[1:]


def cases_of(name: str, form: str, scale: float) -> list[Case]:
    scales = [scale * x for x in (WARM_UP_SCALE, 1, GROWTH)]
    if name.startswith(PREFIX):
        matrices = [generated_matrix(name.removeprefix(PREFIX), x) for x in scales]
        if form == "filled":
            form, matrices[2] = "prepared", replace(matrices[1], fill=GROWTH)
        return list(expand_sparse({"types": ["f32"], "widths": [WIDTH], "form": form}, matrices))
    counts = [max(round(x * DENSE_COUNT), 1) for x in scales]
    if form == "K":
        return list(expand({"types": ["f32"], "sizes": [f"{name}x{k}" for k in counts]}))
    (one,) = expand({"types": ["f32"], "sizes": [name]})
    return [replace(one, a=(items, *one.a), b=(items, *one.b)) for items in counts]


def growth(series: Series, key: str) -> float | None:
    small, large = (size.get(key) for size in series["sizes"])
    return large / small if small and large is not None else None


def cells(series: Series) -> list[str]:
    """Each amount at both sizes, and its growth."""
    small, large = series["sizes"]

    def change(key: str, show: Callable[[float], str]) -> str:
        if small.get(key) is None or large.get(key) is None:
            return ""
        factor = f" ({growth(series, key):.1f}x)" if small[key] else ""
        return f"{show(small[key])} to {show(large[key])}{factor}"

    return [
        *(f"`{series['matrix']}`", FORMS[series["form"]], score.place(series["threads"])),
        change("entries", lambda x: f"{x / 1e6:.1f}"),
        change("seconds", score.duration),
        change("first_seconds", score.duration),
        change("bytes", lambda x: f"{x / 2**20:.1f}"),
        change("peer_seconds", score.duration),
    ]


def measure(
    libraries: Libraries, results: Results, device: str, scale: float | None, rounds: int
) -> None:
    print(" | ".join(HEADER))
    set_environment(os.environ.get("MATLOOM_ISA"))
    for name, form in SERIES:
        cases = cases_of(name, form, scale or SCALES[device])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            sizes = process.submit(_series, libraries, device, cases, rounds).result()
        threads = 0 if device == "cuda" else machine.cpu_count()
        series = {"matrix": name, "form": form, "threads": threads, "sizes": sizes}
        results.add_scaling(series)
        print(" | ".join(cells(series)), flush=True)
