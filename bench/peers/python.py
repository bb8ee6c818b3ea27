"""The contenders that are called from Python: matloom's package, NumPy and PyTorch."""

import importlib
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from bench.families import DTYPES
from bench.native import Libraries
from bench.timing import OURS, Contender
from bench.workload import Array, Workload


def _epilogue(work: Workload, wrap: Callable[[Array], Any]) -> dict[str, Any]:
    form = work.case.form
    if not work.case.has_epilogue:
        return {}
    return {"bias": wrap(work.bias), "activation": None if form == "bias" else form}


def _contender(
    peer: str, work: Workload, matmul: Any, wrap: Callable[[Array], Any] = lambda x: x
) -> Contender:
    """Compiles the call into timeit's loop, so that no wrapper of ours is timed with it."""
    names = {"matmul": matmul, "operands": tuple(map(wrap, (work.a, work.b, work.c)))}
    allocating = work.case.form == "allocating"
    statement = "matmul(a, b, out=c)"
    if allocating:
        statement = "a @ b" if matmul is np.matmul else "matmul(a, b)"
    if work.case.has_epilogue:
        names |= _epilogue(work, wrap)
        statement = "matmul(a, b, out=c, bias=bias, activation=activation)"
    timer = timeit.Timer(statement, "a, b, c = operands", globals=names)
    contender = Contender(peer, work, timer.timeit)
    if allocating:
        contender.finish = lambda: np.copyto(work.c, matmul(wrap(work.a), wrap(work.b)).data)
    return contender


class Package:
    def __init__(self, libraries: Libraries) -> None:
        self.matloom = libraries.package()
        self.blas = ThreadpoolController().select(user_api="blas")
        self.description = f"{self.matloom.__version__}, from Python"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        def prepare() -> None:
            self.matloom.set_num_threads(threads)
            self.blas.limit(limits=threads)  # for the cases that alternate with NumPy

        prepare()
        plan = str(self.matloom.explain(work.a, work.b, out=work.c))
        yield replace(_contender(OURS, work, self.matloom.matmul), prepare=prepare, kernel=plan)


class NumPy:
    def __init__(self, libraries: Libraries) -> None:
        self.blas = ThreadpoolController().select(user_api="blas")
        blas = np.show_config("dicts")["Build Dependencies"]["blas"]
        self.description = f"{np.__version__}, with {blas['name']} {blas['version']}"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        if not work.case.matrix and np.result_type(work.a, work.b) == work.c.dtype:
            prepare = partial(self.blas.limit, limits=threads)
            yield replace(_contender("NumPy", work, np.matmul), prepare=prepare, starts_warm=True)


def tensor_of(torch: Any, x: Array) -> Any:
    if x.dtype == DTYPES["bf16"]:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


class PyTorch:
    def __init__(self, libraries: Libraries) -> None:
        self.torch = importlib.import_module("torch")
        kernels = self.torch.backends.cpu.get_cpu_capability()
        self.description = f"{self.torch.__version__}, {kernels}"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        case, matmul, variant = work.case, self.torch.matmul, ""
        if case.types == ("i8", "i8", "i32"):
            matmul, variant = self.torch._int_mm, "_int_mm"
        elif case.types == ("bf16", "bf16", "f32"):
            # It has no wider result on a CPU, so it is let off with writing half the bytes.
            work, variant = Workload(replace(case, types=("bf16",) * 3)), "bf16 result"
        elif len(set(case.types)) > 1 or any(step < 0 for step in case.steps):
            return
        prepare = partial(self.torch.set_num_threads, threads)
        contender = _contender("PyTorch", work, matmul, partial(tensor_of, self.torch))
        yield replace(contender, prepare=prepare, variant=variant)


class Tensors(Package):
    """`matloom.matmul` on PyTorch's own operands, so that both sides pay for a call from Python."""

    name = OURS

    def __init__(self, libraries: Libraries) -> None:
        self.torch = importlib.import_module("torch")
        super().__init__(libraries)

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        def prepare() -> None:
            self.matloom.set_num_threads(threads)
            self.torch.set_num_threads(threads)  # whose threads our tasks run on

        prepare()
        wrap = partial(tensor_of, self.torch)
        operands = map(wrap, (work.a, work.b, work.c))
        plan = str(self.matloom.explain(*operands, **_epilogue(work, wrap)))
        contender = _contender(self.name, work, self.matloom.matmul, wrap)
        yield replace(contender, prepare=prepare, kernel=plan)


class Bare(Tensors):
    """The same product without its bias and activation."""

    name = "matloom bare"

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        return super().contenders(Workload(replace(work.case, form="plain")), threads)


class OnTensors(Package):
    """The PyTorch operator, which records a gradient, or under another name the plain call."""

    def __init__(self, libraries: Libraries, name: str = OURS) -> None:
        super().__init__(libraries)
        self.name, self.torch = name, importlib.import_module("torch")

    def contenders(self, work: Workload, threads: int) -> Iterator[Contender]:
        operator = self.name == OURS
        matmul = self.matloom.torch.matmul if operator else self.matloom.matmul
        contender = _contender(
            self.name, work, matmul, lambda x: tensor_of(self.torch, x).requires_grad_(operator)
        )
        yield replace(contender, prepare=partial(self.matloom.set_num_threads, threads))
