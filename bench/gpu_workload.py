"""A case's tensors, made on the GPU, and the check of a whole result against a finer one."""

import math
from functools import cached_property
from typing import Any

from bench.families import DTYPES, Case, Shape
from bench.workload import POISON

LARGEST_INTEGER = 1000  # keeps the reference's sums exact in f64
ILL_SCALED_LINE_BITS, ILL_SCALED_ELEMENT_BITS = 20, 4
CANCELLED_BITS = 10
# Products of normal values cut to this many fraction bits add up exactly in f64, up to K = 2**22.
HEAD_BITS = 12
# A longer K is cut into parts to occupy the GPU, so errors grow no further.
LONGEST_SUM = 2**16
SAMPLED_ELEMENTS = 2**28  # of A, B and C together, in a reference for some of a batch's items
FP8_ERROR = 2.0**-8  # tensor cores keep about 14 bits of such sums, and truncate
TF32_ERROR = 2.0**-7  # many deviations of a sum whose inputs are truncated to 11 bits


def in_order(x: Any, order: str) -> Any:
    """The same values in dense row-major or column-major matrices."""
    return x.mT.contiguous().mT if order == "c" else x.contiguous()


def first_fault(c: Any, expected: Any, tolerance: Any) -> str | None:
    wrong = ~((c - expected).abs() <= tolerance)
    if not wrong.any():
        return None
    place = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{int(wrong.sum())} of {wrong.numel()} elements are wrong, such as "
        f"{c[place].item():.9g} for {expected[place].item():.9g} at {place}"
    )


def _some_items(case: Case) -> list[int] | None:
    """Evenly spread, the first and the last among them. None stands for all."""
    elements = sum(map(math.prod, (case.a, case.b, case.c)))
    if elements <= SAMPLED_ELEMENTS or (len(case.a), len(case.b)) != (3, 3):
        return None
    count = max(case.c[0] * SAMPLED_ELEMENTS // elements, 2)
    return [(case.c[0] - 1) * index // (count - 1) for index in range(count)]


class GpuWorkload:
    """`a` and `b` of one case, which all its contenders share.

    If it is `sampled`, only some items of a large batch are compared, and the rest must be written.
    """

    def __init__(
        self, torch: Any, case: Case, device: str = "cuda", *, sampled: bool = False
    ) -> None:
        self.torch, self.case, self.device = torch, case, device
        self._items = _some_items(case) if sampled else None
        self._tolerances: dict[tuple[Any, bool], Any] = {}
        self.generator = torch.Generator(device).manual_seed(0)
        steps = case.steps or (1,) * len(case.a)
        whole = tuple(extent * step for extent, step in zip(case.a, steps, strict=True))
        a = in_order(self._input(whole, case.types[0], k_axis=-1), case.layout[0])
        self.a = a[tuple(slice(None, None, step) for step in steps)]
        if case.has_one_input:
            self.b = self.a.mT if case.symmetric else self.a
        else:
            self.b = in_order(self._input(case.b, case.types[1], k_axis=-2), case.layout[1])

    @cached_property
    def bias(self) -> Any:
        return self._random(self.case.c[-1:], self.case.types[2])

    def result(self, type_name: str) -> Any:
        c = self.torch.empty(self.case.c, dtype=self._dtype(type_name), device=self.device)
        return in_order(c, self.case.layout[2])

    def poison(self, c: Any) -> None:
        c.untyped_storage().fill_(POISON)

    def fault(self, c: Any, *, product_only: bool = False) -> str | None:
        """What is wrong with `c`, if anything.

        `product_only` is for cuBLAS, which has no layer and may round the parts of K to C's type.
        """
        if self._items and (missing := c.isnan()).any():
            return f"{int(missing.count_nonzero())} elements are NaN or were not written"
        expected, key = self._product, (c.dtype, product_only)
        if key not in self._tolerances:
            self._tolerances[key] = self._tolerance(c.dtype, rounds_parts=product_only)
        if self.case.form == "layer" and not product_only:
            expected = (expected + self.bias).relu()
        return first_fault(self._compared(c), expected, self._tolerances[key])

    def error(self, c: Any) -> float:
        """Relative, in the Frobenius norm."""
        return float((self._compared(c) - self._product).norm() / self._product.norm())

    def _compared(self, x: Any) -> Any:
        return x[self._items] if self._items else x

    def _dtype(self, type_name: str) -> Any:
        return getattr(self.torch, DTYPES[type_name].name)

    def _random(self, shape: Shape, type_name: str) -> Any:
        x = self.torch.empty(shape, dtype=self._dtype(type_name), device=self.device)
        if DTYPES[type_name].kind in "iu":
            limits = self.torch.iinfo(x.dtype)
            low, high = max(limits.min, -LARGEST_INTEGER), min(limits.max, LARGEST_INTEGER)
            return x.random_(low, high + 1, generator=self.generator)
        draw = x.uniform_ if self.case.inputs == "positive" else x.normal_
        return draw(generator=self.generator)

    def _input(self, shape: Shape, type_name: str, k_axis: int) -> Any:
        x = self._random(shape, type_name)
        if self.case.inputs == "ill-scaled":
            lines = x.narrow(k_axis, 0, 1)
            for like, bits in ((lines, ILL_SCALED_LINE_BITS), (x, ILL_SCALED_ELEMENT_BITS)):
                x *= x.new_empty(like.shape).uniform_(-bits, bits, generator=self.generator).exp2()
        if self.case.inputs == "cancelling":  # [X, X + noise] @ [Y; -Y]
            first, second = x.chunk(2, k_axis)
            second.copy_(first + second / 2**CANCELLED_BITS if k_axis == -1 else -first)
        return x

    @cached_property
    def _wide(self) -> tuple[Any, Any]:
        wide = self._dtype("c128" if self.case.types[2].startswith("c") else "f64")
        return self._compared(self.a).to(wide), self._compared(self.b).to(wide)

    def _head(self, x: Any) -> Any:
        if x.is_complex():
            return self.torch.complex(self._head(x.real), self._head(x.imag))
        return (x * 2**HEAD_BITS).round() / 2**HEAD_BITS

    @cached_property
    def _product(self) -> Any:
        a, b = self._wide
        if self.case.types[2] not in ("f64", "c128"):
            return a @ b
        a_head, b_head = self._head(a), self._head(b)
        return a_head @ b_head + (a_head @ (b - b_head) + (a - a_head) @ b)

    def _tolerance(self, dtype: Any, *, rounds_parts: bool) -> Any:
        if not (dtype.is_floating_point or dtype.is_complex):
            return 0
        result, (a, b) = self.torch.finfo(dtype), self._wide
        terms = min(a.shape[-1], LONGEST_SUM)
        sum_eps = min(result.eps, self.torch.finfo(self.torch.float32).eps)
        # Roundings add up like a random walk. Tensor cores truncate once in 16 terms, and those
        # errors all have one sign.
        summing = sum_eps * (4 * math.sqrt(terms) + (terms / 8 if self.a.itemsize == 2 else 0))
        summing += TF32_ERROR * (self.case.form == "tf32") + 4 * result.eps * rounds_parts
        summing += FP8_ERROR * self.case.in_fp8
        summing += 1.5 * result.eps * (self.case.bits > 0)  # weights may be rounded to A's type
        # A partial sum is near this when signs are random, and near the result when they agree.
        usual = a.norm(dim=-1, keepdim=True) * b.norm(dim=-2, keepdim=True) / math.sqrt(a.shape[-1])
        size = self._product.abs()
        return summing * (usual + size) + result.eps * (size + result.smallest_normal)
