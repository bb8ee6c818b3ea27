"""OpenBLAS, BLIS, MKL and our drop-in, through the Fortran interface that all of them export."""

import ctypes
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.machine import uses_avx512
from bench.native import Libraries, package_files, text_from
from bench.peers.ours import Matloom
from bench.peers.peer import column_major, require_threads
from bench.timing import OURS, Contender
from bench.workload import Array, Workload

PREFIXES = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}

Routine = tuple[str, tuple[Any, ...]]  # a name and its arguments


def _matrix(x: Array) -> tuple[str, int]:
    """The transposition flag and the leading dimension of an unpadded matrix."""
    rows, columns = x.shape[-2:]
    return ("N", rows) if x.strides[-2] == x.itemsize else ("T", columns)


def _routines(work: Workload, *, has_strided_batch: bool) -> Iterator[Routine]:
    a, b, c = column_major(work)
    (trans_a, lda), (trans_b, ldb) = _matrix(a), _matrix(b)
    (m, n), k = c.shape[-2:], a.shape[-1]
    types = work.case.types
    scalar_type = np.float32 if types[2] == "i32" else c.dtype
    one, zero = np.ones(1, scalar_type), np.zeros(1, scalar_type)
    head = (trans_a, trans_b, m, n, k, one)
    gemm = (*head, a, lda, b, ldb, zero, c, m)
    prefix = PREFIXES.get(types[0])

    if types == ("bf16", "bf16", "f32"):
        yield "gemm_bf16bf16f32", gemm
    elif types == ("u8", "i8", "i32") and a.dtype == np.int8:
        yield "gemm_s8u8s32", (*head[:2], "F", *head[2:], a, lda, 0, b, ldb, 0, zero, c, m, 0)
    elif prefix is None:
        return
    elif work.case.form == "triangle":
        yield f"{prefix}syrk", ("U", trans_a, n, k, one, a, lda, zero, c, m)
    elif c.ndim == 3 and has_strided_batch:
        tail = (a, lda, m * k, b, ldb, k * n, zero, c, m, m * n, len(c))
        yield f"{prefix}gemm_batch_strided", (*head, *tail)
    elif c.ndim == 3:
        a, b, c = (x.ctypes.data + x.strides[0] * np.arange(len(x)) for x in (a, b, c))
        yield f"{prefix}gemm_batch", (*head, a, lda, b, ldb, zero, c, m, 1, len(c))
    else:
        yield f"{prefix}gemm", gemm
        if n == 1:
            stored = (m, k) if trans_a == "N" else (k, m)
            yield f"{prefix}gemv", (trans_a, *stored, one, a, lda, b, 1, zero, c, 1)


def _by_reference(argument: Any) -> Any:
    if isinstance(argument, str):
        return ctypes.create_string_buffer(argument.encode())
    # Read through a pointer on a little-endian machine, 64 bits serve any narrower integer too.
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument


class Blas:
    name: str
    description: str
    library: ctypes.CDLL
    libraries: Libraries
    spellings: tuple[str, ...] = ("{}_",)
    build = ""

    def set_threads(self, threads: int) -> None:
        raise NotImplementedError

    def thread_choices(self, threads: int) -> list[int]:
        return [threads]

    def routine(self, name: str) -> Any:
        found = (getattr(self.library, each.format(name), None) for each in self.spellings)
        return next(filter(None, found), None)

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        strided = self.routine("sgemm_batch_strided") is not None
        for name, arguments in _routines(work, has_strided_batch=strided):
            if (function := self.routine(name)) is None:
                continue
            run = self.libraries.loop(function, *map(_by_reference, arguments))
            for count in self.thread_choices(threads):
                words = (self.build, name, f"{count} threads" if count != threads else "")
                variant = " ".join(filter(None, words))
                prepare = partial(self.set_threads, count)
                yield Contender(self.name, work, run, variant=variant, prepare=prepare)


class DropIn(Blas):
    name = OURS

    def __init__(self, libraries: Libraries) -> None:
        self.libraries = libraries
        self.library = ctypes.CDLL(str(libraries.build.resolve() / "libmatloom_blas.so"))
        self.direct = Matloom(libraries)  # on the same libmatloom.so, and so the same threads
        self.description = self.direct.description

    def set_threads(self, threads: int) -> None:
        self.direct.module.set_threads(threads)

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        yield replace(next(super().contenders(work, threads)), variant="")


class OpenBlas(Blas):
    name = "OpenBLAS"

    def __init__(self, libraries: Libraries, *, bundled: bool) -> None:
        self.libraries = libraries
        self.c_spelling = "{}"
        if bundled:
            paths = package_files("numpy", "../numpy.libs/libscipy_openblas64_*")
            if not paths:
                raise OSError("this NumPy bundles no OpenBLAS")
            self.library = ctypes.CDLL(str(paths[0]))
            self.spellings, self.c_spelling = ("scipy_{}_64_",), "scipy_{}64_"
        else:
            self.library = libraries.find("libopenblas.so.0")
        self.build = ".".join(text_from(self._function("get_config")).split()[1].split(".")[:3])
        self.description = f"{self.build}, {text_from(self._function('get_corename'))}"

    def _function(self, name: str) -> Any:
        return self.library[self.c_spelling.format(f"openblas_{name}")]

    def set_threads(self, threads: int) -> None:
        self._function("set_num_threads")(threads)
        require_threads(self.name, self._function("get_num_threads")(), threads)


class Blis(Blas):
    name = "BLIS"

    def __init__(self, libraries: Libraries) -> None:
        self.libraries = libraries
        self.library = blis = libraries.find("libblis.so.4")
        # BLIS counts a Xeon's FMA units from its model name, which virtual machines hide, and then
        # settles for AVX2. Its first architecture is the one with AVX-512.
        if uses_avx512() and text_from(blis.bli_arch_string, 0) == "skx":
            os.environ["BLIS_ARCH_TYPE"] = "0"
        blis.bli_init()
        kernels = text_from(blis.bli_arch_string, blis.bli_arch_query_id())
        self.description = f"{text_from(blis.bli_info_get_version_str)}, {kernels}"

    def set_threads(self, threads: int) -> None:
        self.library.bli_thread_set_num_threads(ctypes.c_int64(threads))
        threaded = self.library.bli_info_get_enable_threading()
        reported = self.library.bli_thread_get_num_threads() if threaded else 1
        require_threads(self.name, reported, threads)


class Mkl(Blas):
    """The library itself or, failing that, the part of it that PyTorch links and exports."""

    name = "MKL"
    spellings = ("{}_", "mkl_blas_{}")  # PyTorch's copy has syrk only under its inner name

    def __init__(self, libraries: Libraries) -> None:
        self.libraries = libraries
        if "torch" in sys.modules:
            # PyTorch has made GNU OpenMP global, and Intel's does not work beside it.
            os.environ["MKL_THREADING_LAYER"] = "GNU"
        try:
            self.library, origin = libraries.find("libmkl_rt.so.3", "libmkl_rt.so.2"), ""
        except OSError:
            if not (paths := package_files("torch", "lib/libtorch_cpu.so")):
                raise
            self.library, origin = ctypes.CDLL(str(paths[0])), ", inside PyTorch"
        version = ctypes.create_string_buffer(256)
        self.library.MKL_Get_Version_String(version, len(version) - 1)
        self.description = version.value.decode().split("Version ")[1].split(" for ")[0] + origin

    def thread_choices(self, threads: int) -> list[int]:
        """Left to itself, MKL runs one thread a physical core, which may be the faster choice."""
        self.library.MKL_Set_Dynamic(1)
        self.library.MKL_Set_Num_Threads_Local(threads)
        return sorted({threads, self.library.MKL_Get_Max_Threads()})

    def set_threads(self, threads: int) -> None:
        self.library.MKL_Set_Dynamic(0)
        self.library.MKL_Set_Num_Threads_Local(threads)
        require_threads(self.name, self.library.MKL_Get_Max_Threads(), threads)
