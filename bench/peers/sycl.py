"""dpnp's arrays on a SYCL device that is the CPU, multiplied by matloom and by dpnp."""

import importlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.native import Libraries, element_strides
from bench.peers.python import Package
from bench.timing import OURS, Contender
from bench.workload import ALIGNMENT, Array, Workload


def cpu_queue() -> Any:
    """dpnp's usual queue for that device. Raises `LookupError` if there is none."""
    dpctl = importlib.import_module("dpctl")
    if not dpctl.has_cpu_devices():
        raise LookupError("SYCL finds no CPU device")
    return importlib.import_module("dpnp").get_normalized_queue_device(device="cpu")


def shared(count: int, dtype: np.dtype[Any]) -> Array:
    """USM memory that NumPy can use too, so that every contender works on the same arrays."""
    memory = importlib.import_module("dpctl.memory").MemoryUSMShared(
        count * dtype.itemsize, alignment=ALIGNMENT, queue=cpu_queue()
    )
    return np.ndarray(count, dtype, memory)


def on_device(x: Array) -> Any:
    """The dpnp array over the same elements as a view of what `shared` gave."""
    memory: Any = x
    while isinstance(memory, np.ndarray):
        memory = memory.base
    offset = (x.ctypes.data - memory.__sycl_usm_array_interface__["data"][0]) // x.itemsize
    return importlib.import_module("dpnp").ndarray(
        x.shape, x.dtype, memory, offset, element_strides(x), sycl_queue=cpu_queue()
    )


def _loop(matmul: Any, work: Workload) -> Callable[[int], float]:
    """The calls are submitted one after another, and only the last is waited for."""
    a, b, c = map(on_device, (work.a, work.b, work.c))

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            matmul(a, b, out=c)
        c.sycl_queue.wait()
        return time.perf_counter() - start

    return run


class OnQueue(Package):
    def __init__(self, libraries: Libraries) -> None:
        super().__init__(libraries)
        try:
            self.matloom.explain(*[on_device(shared(1, np.dtype(np.float32)))] * 2)
        except RuntimeError as error:  # the plug-in is missing
            raise LookupError(error) from None

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        plan = str(self.matloom.explain(*map(on_device, (work.a, work.b, work.c))))
        prepare = partial(self.matloom.set_num_threads, threads)
        yield Contender(OURS, work, _loop(self.matloom.matmul, work), prepare=prepare, kernel=plan)


class WithoutQueue(Package):
    """The same memory as NumPy's arrays."""

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        return (replace(x, peer="matloom cpu") for x in super().contenders(work, threads))


class Dpnp:
    def __init__(self, libraries: Libraries) -> None:
        self.dpnp = importlib.import_module("dpnp")
        driver = cpu_queue().sycl_device.driver_version
        self.description = f"{self.dpnp.__version__}, on OpenCL {driver}"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        yield Contender("dpnp", work, _loop(self.dpnp.matmul, work))
