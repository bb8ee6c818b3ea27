"""Compares matloom.dask.matmul with dask.array.matmul: time, and each worker's peak memory.

Every sample gets a new cluster on loopback, whose workers hold the operands before the clock starts
and the result when it stops.
"""

import argparse
import importlib
import logging
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import machine
from bench.families import DTYPES

OURS, PEER = "matloom.dask", "dask.array"
WARM_UP_SIDE = 512  # large enough to start each library's threads and allocate its buffers
PROBES = 4


class Sample(NamedTuple):
    seconds: float
    peak_mib: float  # of the worker that needed most


def _peak_mib() -> float:
    """Not `ru_maxrss`, which a new process inherits from its parent."""
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def check(a: Any, b: Any, c: Any) -> None:
    """C @ x against A @ (B @ x) in long double, which every element of C enters."""
    x = np.random.default_rng(0).standard_normal((c.shape[1], PROBES)).astype(np.longdouble)
    actual, expected = (c @ x).compute(), (a @ (b @ x)).compute()
    error = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1).mean()
    if not error.max() <= 2 * np.sqrt(a.shape[1]) * np.finfo(c.dtype).eps:
        sys.exit(f"{c.name} is wrong: a row's relative error is {error.max():.3g}")


def _sample(contender: str, size: int, chunk: int, dtype: Any, workers: int) -> Sample:
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    matmul = importlib.import_module(contender).matmul
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=max(1, machine.cpu_count() // workers),
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(_peak_mib)  # imports this module now, and not on top of the peak
        ones = da.ones((WARM_UP_SIDE,) * 2, dtype=dtype)
        for address in cluster.scheduler_info["workers"]:
            wait(client.persist(matmul(ones, ones + 1), workers=[address]))
        normal = da.random.default_rng(0).standard_normal
        a, b = (normal((size, size), chunks=chunk, dtype=dtype).persist() for _ in "ab")
        wait([a, b])

        start = time.perf_counter()
        c = matmul(a, b).persist()
        wait(c)
        sample = Sample(time.perf_counter() - start, max(client.run(_peak_mib).values()))
        check(a, b, c)
        return sample


def _cell(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def compare(options: argparse.Namespace) -> None:
    """Prints a Markdown table of medians and ranges. Above 1, a ratio is in matloom's favour."""
    sys.path.insert(0, str(options.build.resolve() / "python"))  # workers inherit it
    print(f"{options.size}³ on {options.workers} workers; {machine.cpu_name()}\n")
    print(f"| Case | {OURS}, s | {PEER}, s | Ratio | {OURS}, MiB | {PEER}, MiB | Ratio |")
    print("|---" * 7 + "|")
    for name in options.types:
        for chunk in options.chunks:
            samples: dict[str, list[Sample]] = {OURS: [], PEER: []}
            for turn in range(options.rounds):
                for each in (OURS, PEER) if turn % 2 == 0 else (PEER, OURS):
                    sample = _sample(each, options.size, chunk, DTYPES[name], options.workers)
                    samples[each].append(sample)
            cells = [f"{name}, chunks of {chunk}"]
            for field, digits in ("seconds", 2), ("peak_mib", 0):
                ours, theirs = ([getattr(x, field) for x in xs] for xs in samples.values())
                ratio = statistics.median(theirs) / statistics.median(ours)
                cells += [_cell(ours, digits), _cell(theirs, digits), f"{ratio:.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
