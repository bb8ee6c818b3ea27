"""`tensordot`, `transpose`, and every `einsum` that takes more than one step.

The extension's `einsum`, in python/src/einsum.cpp, runs the others itself. NumPy is imported with
the first call, through `_steps`.
"""

import importlib
import math
import operator
import os
import string
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from matloom import _core

if TYPE_CHECKING:
    from matloom._steps import Step

_OF_EVERY_STEP = "precision", "batch_invariant", "backend"


class Types(NamedTuple):
    inputs: _core.DType  # in which every operand is read
    sums: _core.DType  # of the intermediates
    result: _core.DType


def types_of(operands: Sequence[_core.DType], dtype: Any = None, out_dtype: Any = None) -> Types:
    inputs = result = _core.DType.bool
    asked = _core.requested_type("dtype", dtype)
    for each in operands:
        inputs, wide = _core.resolve(inputs, each, asked, None)
        result = _core.resolve(result, wide, None, None)[1]
    if out_dtype is not None:
        result = _core.resolve(inputs, inputs, None, _core.requested_type("out_dtype", out_dtype))[
            1
        ]
    return Types(inputs, _core.arithmetic_type(inputs, result), result)


def _one(like: Any, device: str) -> Any:
    """A scalar that changes neither a product nor its type, on the device of an array."""
    if device == "cpu":
        return True
    if hasattr(like, "new_ones"):
        return like.new_ones((), dtype=sys.modules["torch"].bool)
    if type(like).__module__.startswith("cupy"):
        with like.device:
            return sys.modules["cupy"].ones((), bool)
    xp = like.__array_namespace__()
    return xp.ones((), dtype=xp.bool, device=like.device)


class _Call:
    def __init__(self, arguments: Sequence[Any], optimize: Any, options: dict[str, Any]) -> None:
        planner = importlib.import_module("matloom._steps")
        subscripts, operands = planner.split(arguments)
        outlines = [_core.outline(f"operand {i}", x) for i, x in enumerate(operands)]
        shapes, self.dtypes, devices = zip(*outlines, strict=True)
        if len(set(devices)) > 1:
            raise ValueError(f"the operands are on different devices: {', '.join(devices)}")
        self.values, self.device, self.options = list(operands), devices[0], options
        self.steps: Sequence[Step] = planner.plan(subscripts, shapes, planner.hashable(optimize))
        self.types = types_of(self.dtypes, options.get("dtype"), options.get("out_dtype"))

    def take(self, step: "Step") -> tuple[Any, Any]:
        """A step's operands. Each is used once, so an intermediate is freed after its step."""
        a, *b = (self.values[x] for x in step.inputs)
        for number in step.inputs:
            self.values[number] = None
        return a, b[0] if b else _one(a, self.device)

    def intermediate_bytes(self) -> int:
        """The most that are needed at one time."""
        held: dict[int, int] = {}
        most = 0
        for number, step in enumerate(self.steps[:-1], len(self.dtypes)):
            held[number] = math.prod(step.shape) * _core.size_of(self.types.sums)
            most = max(most, sum(held.values()))
            held = {x: size for x, size in held.items() if x not in step.inputs}
        return most

    def run(self) -> Any:
        *earlier, last = self.steps
        if not earlier:
            return _core.contract(last.subscripts, *self.take(last), **self.options)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if self.device == "cpu" and (needed := self.intermediate_bytes()) > memory:
            raise MemoryError(
                f"the intermediates of this einsum need {needed:,} bytes, "
                f"and the machine has {memory:,}"
            )
        inputs, sums, result = self.types
        for number, own in enumerate(self.dtypes):
            # The steps read in the type of the sums, so a cast that rounds comes before them.
            if inputs != sums and _core.resolve(own, inputs, None, None)[0] != inputs:
                x = self.values[number]
                self.values[number] = _core.contract(
                    "...,", x, _one(x, self.device), dtype=inputs, out=...
                )
        common = {x: self.options[x] for x in _OF_EVERY_STEP if x in self.options}
        for step in earlier:
            self.values.append(
                _core.contract(step.subscripts, *self.take(step), dtype=sums, out=..., **common)
            )
        options = self.options | {"dtype": sums, "out_dtype": result}
        return _core.contract(last.subscripts, *self.take(last), **options)


def einsum(*arguments: Any, optimize: Any = None, **options: Any) -> Any:
    return _Call(arguments, optimize, options).run()


def explain(*arguments: Any, optimize: Any = None, **options: Any) -> str:
    call = _Call(arguments, optimize, options)
    if len(call.steps) == 1:
        (step,) = call.steps
        return _core.explain_contraction(step.subscripts, *call.take(step), **options)
    lines = [f"problem:   {len(call.dtypes)} operands, summed in {call.types.sums.name}"]
    for number, step in enumerate(call.steps, len(call.dtypes)):
        inputs = " and ".join(f"#{x}" for x in step.inputs)
        lines.append(
            f"step:      #{number} {step.shape} is {','.join(step.terms)}->{step.result} "
            f"of {inputs}, {step.multiply_adds:,} multiply-adds"
        )
    return "\n".join((*lines, f"workspace: {call.intermediate_bytes()} bytes of intermediates"))


def _axes(name: str, axes: Any, rank: int) -> list[int]:
    numbers = [operator.index(x) for x in (axes if hasattr(axes, "__iter__") else [axes])]
    if any(not -rank <= x < rank for x in numbers) or len({x % rank for x in numbers}) < len(
        numbers
    ):
        raise ValueError(f"{numbers} are not distinct axes of {name}, which has {rank}")
    return [x % rank for x in numbers]


def tensordot(a: Any, b: Any, axes: Any = 2, **options: Any) -> Any:
    """Sum the products over some axes of `a` and of `b`, with the rules of `numpy.tensordot`.

    `axes` is a count, for the last axes of `a` and the first of `b`, or a pair of axes or of lists
    of them. The options are those of `einsum`.
    """
    left, right = (_core.outline(name, x)[0] for name, x in (("a", a), ("b", b)))
    if not hasattr(axes, "__iter__"):
        if axes < 0:
            raise ValueError(f"axes counts the summed axes, and cannot be {axes}")
        axes = range(-axes, 0), range(axes)
    of_a, of_b = axes
    of_a, of_b = _axes("a", of_a, len(left)), _axes("b", of_b, len(right))
    if [left[x] for x in of_a] != [right[x] for x in of_b]:
        raise ValueError(
            f"the axes {of_a} of a, {left}, do not match the axes {of_b} of b, {right}"
        )
    if len(left) + len(right) - len(of_a) > len(string.ascii_letters):
        raise ValueError(f"a and b may have at most {len(string.ascii_letters)} different axes")
    letters = iter(string.ascii_letters)
    first = [next(letters) for _ in left]
    second = [first[of_a[of_b.index(x)]] if x in of_b else next(letters) for x in range(len(right))]
    result = [x for x in first + second if (x in first) != (x in second)]
    subscripts = "{},{}->{}".format(*map("".join, (first, second, result)))
    return _core.contract(subscripts, a, b, **{"out": ...} | options)


def transpose(a: Any, axes: Any = None) -> Any:
    """A view of `a`, in its own library, with its axes in this order; by default reversed."""
    a = a if hasattr(a, "ndim") else importlib.import_module("numpy").asarray(a)
    order = _axes("a", range(a.ndim)[::-1] if axes is None else axes, a.ndim)
    if hasattr(a, "permute"):
        return a.permute(order)
    if hasattr(a, "transpose"):
        return a.transpose(order)
    return a.__array_namespace__().permute_dims(a, order)
