"""What the CPU is, and its limits: peak arithmetic rates and memory bandwidth, as measured now."""

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from bench.families import DTYPES, Case
from bench.native import Libraries

Limits = dict[str, float]  # operations or bytes a second

PEAK_SECONDS = 0.015
PEAK_TRIES = 7
STREAMED_BYTES = 2**30  # several times any last-level cache
CACHED_BYTES = 2**25  # a dense case below this size is not held to the memory's bandwidth


@cache
def _cpuinfo() -> dict[str, str]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in lines}


def cpu_count() -> int:
    return len(os.sched_getaffinity(0))


def cpu_name() -> str:
    return f"{_cpuinfo().get('model name', platform.machine())}, {cpu_count()} CPUs"


def has_flag(flag: str) -> bool:
    return flag in _cpuinfo().get("flags", "").split()


def uses_avx512() -> bool:
    return has_flag("avx512vl") and os.environ.get("MATLOOM_ISA") != "avx2"


def _steps_a_second(loop_of: Callable[[int], Callable[[int], float]]) -> float:
    steps = 2**14
    while min(loop_of(steps)(1), loop_of(steps)(1)) < PEAK_SECONDS / 2:
        steps *= 2
    return steps / min(loop_of(steps)(1) for _ in range(PEAK_TRIES))


def measure_limits(libraries: Libraries, thread_counts: list[int]) -> dict[int, Limits]:
    loops = libraries.module("loops")
    memory = np.ones(STREAMED_BYTES + 64, np.uint8)
    memory = memory[-memory.ctypes.data % 64 :]
    values = np.random.default_rng(0).uniform(-1, 1, 512).astype(np.float32)

    def peak(function: object, data: object, width: int, threads: int) -> float:
        return threads * _steps_a_second(
            lambda steps: libraries.loop(function, data, steps, width, threads)
        )

    def limits_on(threads: int) -> Limits:
        read = libraries.loop(loops.read_memory, memory, STREAMED_BYTES, threads)
        limits = {"memory": STREAMED_BYTES / min(read(1) for _ in range(3))}
        if has_flag("fma"):
            for lanes in (8, 16) if has_flag("avx512f") else (8,):
                rate = peak(loops.fma_steps, values, lanes, threads)
                limits[f"fma{32 * lanes}"] = 12 * 2 * lanes * rate
        if has_flag("avx512_bf16"):
            rate = peak(loops.bf16_steps, values.astype(DTYPES["bf16"]), 16, threads)
            limits["pairs-bf16"] = 12 * 2 * 32 * rate
        if has_flag("amx_tile"):
            loops.request_amx.restype = ctypes.c_bool
            for name, size in (("bf16", 2), ("i8", 1)) if loops.request_amx() else ():
                rate = peak(loops.amx_steps, values.astype(DTYPES["bf16"]), size, threads)
                limits[f"amx-{name}"] = 4 * 2 * 16 * 16 * (64 // size) * rate
        return limits

    return {threads: limits_on(threads) for threads in thread_counts}


def floor_seconds(case: Case, limits: Limits, isa: str | None) -> float | None:
    """The time that the limits allow, or None where none of them describes the case."""
    if isa == "avx2":
        limits = {name: limits[name] for name in ("memory", "fma256")}
    if isa == "avx512_bf16":
        limits = {name: rate for name, rate in limits.items() if not name.startswith("amx")}
    fma = limits.get("fma512", limits.get("fma256", 0.0))
    peak = {
        **dict.fromkeys(("f16", "f32", "c64"), fma),
        **dict.fromkeys(("f64", "c128"), fma / 2),
        **dict.fromkeys(("i8", "u8"), limits.get("amx-i8", 0.0)),
        "bf16": limits.get("amx-bf16", max(fma, limits.get("pairs-bf16", 0.0))),
    }.get(case.types[2] if case.types[2].startswith("c") else case.types[0])
    peak = None if case.rounds_a else peak  # no loop measures the peak for vectors of bytes
    arithmetic = case.operations / (2 if case.symmetric else 1) / peak if peak else 0.0
    streamed = case.matrix is not None or case.traffic >= CACHED_BYTES
    memory = case.traffic / limits["memory"] if streamed else 0.0
    return max(arithmetic, memory) or None
