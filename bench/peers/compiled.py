"""Eigen and libxsmm, through the modules that CMakeLists.txt compiles from them."""

import ctypes
from collections.abc import Iterator
from functools import partial

from bench.machine import CACHED_BYTES, has_flag, uses_avx512
from bench.native import Libraries, describe_array, text_from
from bench.peers.peer import column_major
from bench.timing import Contender
from bench.workload import Workload


class Eigen:
    def __init__(self, libraries: Libraries) -> None:
        if not has_flag("avx2"):
            raise OSError("its modules need AVX2")
        self.libraries = libraries
        isa = "avx512" if uses_avx512() else "avx2"
        self.module = libraries.module(f"eigen_{isa}")
        self.description = f"{text_from(self.module.describe)}, {isa}"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        types = set(work.case.types)
        if types in ({"f32"}, {"f64"}, {"i32"}, {"i64"}) and work.c.ndim == 2:
            arrays = map(describe_array, column_major(work))
            run = self.libraries.loop(self.module.multiply, *arrays)
            yield Contender("Eigen", work, run, prepare=partial(self.module.set_threads, threads))


class Xsmm:
    def __init__(self, libraries: Libraries) -> None:
        self.libraries = libraries
        self.module = libraries.module("xsmm")
        self.module.multiply.restype = ctypes.c_bool
        self.description = text_from(self.module.describe)

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        case = work.case
        if set(case.types) not in ({"f32"}, {"f64"}) or case.layout not in ("rrr", "ccc"):
            return
        arrays = [describe_array(x) for x in column_major(work)]
        settings = {"": (0, threads)}
        if case.traffic >= CACHED_BYTES:
            settings["prefetch"] = (1, threads)
        elif threads > 1 and work.c.ndim == 3:
            settings["1 thread"] = (0, 1)
        for variant, words in settings.items():
            if self.module.multiply(*map(ctypes.byref, arrays), *map(ctypes.c_int64, words)):
                run = self.libraries.loop(self.module.multiply, *arrays, *words)
                yield Contender("libxsmm", work, run, variant=variant)
