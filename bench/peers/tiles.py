"""The tile example, and the same loops written in the engine's own instructions."""

import ctypes
from collections.abc import Iterator

from bench.families import Case
from bench.native import Libraries
from bench.timing import OURS, Contender
from bench.workload import Workload, aligned

DIRECT = "direct"
FUNCTIONS = {OURS: "with_tiles", DIRECT: "direct"}
BLOCK = 64  # the direct loops have no edges


class LayerJob(ctypes.Structure):
    """Mirrors `LayerJob` in native/layer.hpp."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in "mnk"),
        *((name, ctypes.c_void_p) for name in ("a", "b", "bias", "c", "packed_a", "packed_b")),
        ("stream", ctypes.c_void_p),
    )


def layer_job(case: Case, addresses: list[int], stream: int = 0) -> LayerJob:
    sizes = (*case.c, case.a[1])
    if any(size % BLOCK for size in sizes):
        raise ValueError(f"a layer's sizes must be multiples of {BLOCK}, not {sizes}")
    return LayerJob(*sizes, *addresses, stream)


class AmxLayer:
    def __init__(self, libraries: Libraries, name: str = OURS) -> None:
        self.libraries, self.name = libraries, name
        self.module = libraries.module("layer_amx")
        self.module.on_hardware.restype = ctypes.c_bool
        if not self.module.on_hardware():
            raise OSError("this process may not use AMX")
        self.description = "loops in AMX intrinsics" if name == DIRECT else "the tile example"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        scratch = [aligned(x.size, x.dtype) for x in (work.a, work.b)]
        job = layer_job(
            work.case, [x.ctypes.data for x in (work.a, work.b, work.bias, work.c, *scratch)]
        )
        job.scratch = scratch  # the timing loop keeps the job alive, and the job these
        yield Contender(
            self.name, work, self.libraries.loop(self.module[FUNCTIONS[self.name]], job)
        )
