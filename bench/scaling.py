"""`python -m bench scaling`: how a sparse product's time and memory grow with the entries.

Each series has a fresh process, in which no workspace is left over from another.
"""

import ctypes
import itertools
import multiprocessing
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bench import machine, score, timing
from bench.families import Case, expand_sparse
from bench.generated import PREFIX, generated_matrix
from bench.gpu import REPLAYS_A_ROUND, Gpu
from bench.gpu_sparse import SparseRace
from bench.gpu_sparse_workload import GpuSparseWorkload
from bench.native import Libraries
from bench.peers.sparse_native import Matloom
from bench.results import Results
from bench.sparse_workload import SparseWorkload
from bench.timing import OURS, Outcome

Size = dict[str, Any]  # one matrix's entries and what they cost
Series = dict[str, Any]  # a case at both sizes, as the results file holds it

GROWTH = 10
WIDTH = 32
KINDS = ("stencil", "power-law")
FORMS = {"prepared": "prepared", "coo": "COO in place"}
# The smaller matrix, as a multiple of the benchmark's. Its operands exceed the L2 cache.
SCALES = {"cpu": 0.1, "cuda": 1.0}
WARM_UP_SCALE = 0.01
HEADER = [
    *("Matrix", "Form", "On", "Entries, millions"),
    *("Product", "Preparation and first product", "Memory, MiB"),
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


def _size(case: Case, outcome: Outcome, memory: int) -> Size:
    if outcome.fault:
        raise RuntimeError(f"{case.name}, with {case.entries} entries: {outcome.fault}")
    times = {"seconds": outcome.seconds, "first_seconds": outcome.first_seconds}
    return {"entries": case.entries, "bytes": memory} | times


def _on_cpu(libraries: Libraries, cases: list[Case], rounds: int) -> Iterator[Size]:
    ours = Matloom(libraries)

    def measure(case: Case) -> Size:
        work = SparseWorkload(case)
        peak = watch_memory()
        (contender,) = ours.contenders(work, machine.cpu_count())
        contender.run(1)
        memory = peak()
        timing.race([contender], [], rounds, lambda _: None)
        return _size(work.case, contender, memory)

    return map(measure, cases)


def _on_gpu(libraries: Libraries, cases: list[Case], rounds: int) -> Iterator[Size]:
    gpu = Gpu(libraries)
    race, cuda = SparseRace(gpu), gpu.torch.cuda

    def taken() -> int:
        """By all but PyTorch."""
        free, total = cuda.mem_get_info()
        return int(total - free - cuda.memory_reserved())

    pooled = 0  # the smaller cases' workspace, which matloom keeps and a larger one uses again

    def measure(case: Case) -> Size:
        nonlocal pooled
        work = GpuSparseWorkload(gpu.torch, case)
        c, before = work.result(), taken() - pooled
        with ExitStack() as stack:
            memory = peak_during(lambda: race.prepare_ours(work, c, stack)(), taken) - before
            gpu.stream.synchronize()
        pooled = taken() - before
        with ExitStack() as stack:
            entrant = race.enter(OURS, race.prepare_ours, work, stack)
            race.sample([entrant], work, rounds * REPLAYS_A_ROUND)
        return _size(work.case, entrant, memory)

    return map(measure, cases)


def _series(libraries: Libraries, device: str, cases: list[Case], rounds: int) -> list[Size]:
    """All but the first case, which starts threads and loads kernels."""
    return list((_on_gpu if device == "cuda" else _on_cpu)(libraries, cases, rounds))[1:]


def cases_of(kind: str, form: str, scale: float) -> list[Case]:
    matrices = [generated_matrix(kind, scale * x) for x in (WARM_UP_SCALE, 1, GROWTH)]
    return list(expand_sparse({"types": ["f32"], "widths": [WIDTH], "form": form}, matrices))


def cells(series: Series) -> list[str]:
    """Each amount at both sizes, and its growth."""
    small, large = series["sizes"]

    def change(key: str, show: Callable[[float], str]) -> str:
        if small[key] is None:
            return ""
        growth = f" ({large[key] / small[key]:.1f}x)" if small[key] else ""
        return f"{show(small[key])} to {show(large[key])}{growth}"

    return [
        *(f"`{series['matrix']}`", FORMS[series["form"]], score.place(series["threads"])),
        change("entries", lambda x: f"{x / 1e6:.1f}"),
        change("seconds", score.duration),
        change("first_seconds", score.duration),
        change("bytes", lambda x: f"{x / 2**20:.1f}"),
    ]


def measure(
    libraries: Libraries, results: Results, device: str, scale: float | None, rounds: int
) -> None:
    print(" | ".join(HEADER))
    for kind, form in itertools.product(KINDS, FORMS):
        cases = cases_of(kind, form, scale or SCALES[device])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            sizes = process.submit(_series, libraries, device, cases, rounds).result()
        threads = 0 if device == "cuda" else machine.cpu_count()
        series = {"matrix": PREFIX + kind, "form": form, "threads": threads, "sizes": sizes}
        results.add_scaling(series)
        print(" | ".join(cells(series)), flush=True)
