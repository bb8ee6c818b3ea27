"""Times a layer on the GPU: an epilogue, quantised weights, fp8 or groups; or a contraction.

Both sides are called from Python, once, while a graph is captured.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from bench.families import QUANTISED_GROUP, Case
from bench.gpu import BARE, CUBLAS, PRODUCT, Entrant, Gpu
from bench.gpu_eager import PYTORCH
from bench.gpu_workload import GpuWorkload, first_fault, in_order
from bench.layer_workload import ends_of_groups
from bench.timing import OURS, Outcome

BLOCK = 128
STEEPEST = 1.2  # no activation has a greater slope
Calls = dict[str, partial[Any]]


class Epilogue(GpuWorkload):
    @cached_property
    def bias(self) -> Any:
        return self._random(self.case.b[-1:], self.case.types[2])

    def calls(self, matloom: Any) -> Calls:
        activation = None if self.case.form == "bias" else self.case.form
        bare = partial(matloom.matmul, self.a, self.b)
        return {OURS: partial(bare, bias=self.bias, activation=activation), BARE: bare}

    def fault(self, c: Any, *, product_only: bool = False) -> str | None:
        if product_only:
            return super().fault(c)
        functions = self.torch.nn.functional
        x = self._product + self.bias
        tolerance = STEEPEST * self._tolerance(c.dtype, rounds_parts=False)
        if self.case.form == "gelu":
            x = functions.gelu(x)
        if self.case.form == "swiglu":
            (gate, factor), (of_gate, of_factor) = x.chunk(2, -1), tolerance.chunk(2, -1)
            x = functions.silu(gate) * factor
            tolerance = of_gate * (factor.abs() + of_factor) + gate.abs() * of_factor
        return first_fault(c, x, tolerance + self.torch.finfo(c.dtype).eps * x.abs())


class Quantised(GpuWorkload):
    """cuBLAS gets the weights as they are after quantising."""

    def calls(self, matloom: Any) -> Calls:
        packed = matloom.PackedMatrix(self.b, self.case.form, QUANTISED_GROUP)
        self.b.copy_(packed.dequantize())
        return {
            OURS: partial(matloom.matmul, self.a, packed),
            CUBLAS: partial(self.torch.matmul, self.a, self.b),
        }


class Fp8(GpuWorkload):
    """Each scale has the layout that PyTorch demands. Its sums are as accurate as ours."""

    def calls(self, matloom: Any) -> Calls:
        (m, k), n = self.case.a, self.case.b[1]
        shapes = {
            "fp8": ((1, 1), (1, 1)),
            "fp8-rows": ((m, 1), (1, n)),
            "fp8-blocks": ((m, k // BLOCK), (k // BLOCK, n // BLOCK)),
        }[self.case.form]
        scales = [self._random(shape, "f32").abs() + 0.5 for shape in shapes]
        if self.case.form == "fp8-blocks":
            scales = [in_order(x, "c") for x in scales]
        inputs = [x.to(self.torch.float8_e4m3fn) for x in (self.a, self.b)]
        dtype = self.a.dtype
        self.a, self.b = map(self._scaled, inputs, scales)
        options = {"scale_a": scales[0], "scale_b": scales[1], "out_dtype": dtype}
        return {
            OURS: partial(matloom.matmul, *inputs, **options),
            PYTORCH: partial(self.torch._scaled_mm, *inputs, **options, use_fast_accum=False),
        }

    @staticmethod
    def _scaled(x: Any, scale: Any) -> Any:
        for axis, extent in enumerate(x.shape):
            scale = scale.repeat_interleave(extent // scale.shape[axis], axis)
        return x.double() * scale


class Grouped(GpuWorkload):
    def calls(self, matloom: Any) -> Calls:
        ends = self.torch.as_tensor(ends_of_groups(self.case), device=self.device)
        return {
            OURS: partial(matloom.grouped_matmul, self.a, self.b, ends),
            PYTORCH: partial(self.torch._grouped_mm, self.a, self.b, ends),
        }

    @cached_property
    def _wide(self) -> tuple[Any, Any]:
        """For the tolerance, any of the matrices serves."""
        return self.a.double(), self.b[0].double()

    @cached_property
    def _product(self) -> Any:
        groups = self._wide[0].tensor_split(ends_of_groups(self.case)[:-1].tolist())
        return self.torch.cat([x @ w.double() for x, w in zip(groups, self.b, strict=True)])


class Contraction(GpuWorkload):
    """Beside our product of row-major matrices with the same M, N and K, which is not checked."""

    def calls(self, matloom: Any) -> Calls:
        arguments = self.case.subscripts, self.a, self.b
        matrices = self.a.view(-1, self._depth), self.b.view(self._depth, -1)
        return {
            OURS: partial(matloom.einsum, *arguments),
            PYTORCH: partial(lambda: self.torch.einsum(*arguments).contiguous()),
            PRODUCT: partial(matloom.matmul, *matrices),
        }

    @property
    def _depth(self) -> int:
        return self.case.operations // 2 // math.prod(self.case.c)

    @cached_property
    def _wide(self) -> tuple[Any, Any]:
        """For the tolerance, a line of each serves."""
        a, b = (x.flatten()[: self._depth].double() for x in (self.a, self.b))
        return a[None], b[:, None]

    @cached_property
    def _product(self) -> Any:
        return self.torch.einsum(self.case.subscripts, self.a.double(), self.b.double())

    def fault(self, c: Any, *, product_only: bool = False) -> str | None:
        return super().fault(c, product_only=True) if not product_only else None


def _workload(gpu: Gpu, case: Case) -> Any:
    kinds = {
        Epilogue: case.has_epilogue,
        Quantised: case.bits,
        Fp8: case.in_fp8,
        Contraction: case.subscripts,
    }
    return next((kind for kind in kinds if kinds[kind]), Grouped)(gpu.torch, case, gpu.device)


def _enter(gpu: Gpu, peer: str, call: Callable[[], Any]) -> Entrant:
    """A replay writes the result that the call returned during the capture."""
    entrant = Entrant(peer, None, call, None)
    entrant.graph = gpu.capture(peer, None, lambda: setattr(entrant, "c", call())).graph
    return entrant


def race_layer(gpu: Gpu, case: Case, rounds: int) -> list[Outcome]:
    work, matloom = _workload(gpu, case), gpu.libraries.package()
    calls = work.calls(matloom)
    ours = calls.pop(OURS)
    entrants = [_enter(gpu, OURS, ours)]
    if case.form != "grouped":
        entrants[0].kernel = str(matloom.explain(*ours.args, **ours.keywords))
    refusals = []
    for peer, call in calls.items():
        try:
            entrants.append(_enter(gpu, peer, call))
        except (RuntimeError, ValueError) as error:  # not every GPU or release has these
            refusals.append(Outcome(peer, fault=f"raised {error}"))
    gpu.sample(work, entrants, rounds)
    return [*entrants, *refusals]
