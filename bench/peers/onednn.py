"""oneDNN 3's matmul primitive, made once outside the timing, on operands in their plain layouts."""

import ctypes
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bench.native import Libraries, element_strides
from bench.timing import Contender
from bench.workload import Array, Workload

# From dnnl_types.h and dnnl_common_types.h.
DATA_TYPES = {"f16": 1, "bf16": 2, "f32": 3, "i32": 4, "i8": 5, "u8": 6}
SOURCE, WEIGHTS, DESTINATION = 1, 33, 17
CPU_ENGINE = 1
IN_ORDER = 1
IMPLEMENTATION_NAME = 8
Dims = ctypes.c_int64 * 12


class Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", ctypes.c_void_p))


class OneDnn:
    def __init__(self, libraries: Libraries) -> None:
        self.libraries = libraries
        self.library = libraries.find("libdnnl.so.3")
        self.library.dnnl_version.restype = ctypes.POINTER(ctypes.c_int * 3)
        self.description = ".".join(map(str, self.library.dnnl_version().contents))
        self.set_threads = self.library.omp_set_num_threads  # of the runtime that it links
        self.engine = self._create("engine_create", CPU_ENGINE, ctypes.c_size_t(0))
        self.stream = self._create("stream_create", self.engine, IN_ORDER)

    def _create(self, function: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        if status := self.library[f"dnnl_{function}"](ctypes.byref(handle), *arguments):
            raise RuntimeError(f"dnnl_{function} returned status {status}")
        return handle

    def _layout(self, x: Array, type_name: str) -> ctypes.c_void_p:
        arguments = (x.ndim, Dims(*x.shape), DATA_TYPES[type_name], Dims(*element_strides(x)))
        return self._create("memory_desc_create_with_strides", *arguments)

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        if not set(work.case.types) <= set(DATA_TYPES):
            return
        if work.case.form == "layer":  # it is let off the bias and the ReLU
            work = Workload(replace(work.case, form="plain"))
        # Its fast kernels want a row-major C.
        arrays = (work.a, work.b, work.c)
        types = work.case.types
        if work.case.layout[2] == "c":
            arrays, types = (work.b.T, work.a.T, work.c.T), (types[1], types[0], types[2])
        self.set_threads(threads)  # a primitive divides its work when it is made
        a, b, c = layouts = [self._layout(*pair) for pair in zip(arrays, types, strict=True)]
        choice = self._create("matmul_primitive_desc_create", self.engine, a, b, None, c, None)
        primitive = self._create("primitive_create", choice)
        name = ctypes.c_char_p()
        self.library.dnnl_primitive_desc_query(choice, IMPLEMENTATION_NAME, 0, ctypes.byref(name))
        memories = (
            self._create("memory_create", layout, self.engine, ctypes.c_void_p(x.ctypes.data))
            for layout, x in zip(layouts, arrays, strict=True)
        )
        arguments = (Argument * 3)(*map(Argument, (SOURCE, WEIGHTS, DESTINATION), memories))
        execute = self.library.dnnl_primitive_execute
        yield Contender(
            "oneDNN",
            work,
            self.libraries.loop(execute, primitive.value, self.stream.value, 3, arguments),
            prepare=partial(self.set_threads, threads),
            kernel=(name.value or b"").decode(),
        )
