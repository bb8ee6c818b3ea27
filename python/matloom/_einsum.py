"""`tensordot`, `transpose`, and every `einsum` that takes more than one step.

The extension's `einsum`, in python/src/einsum.cpp, runs the others itself. NumPy is imported with
the first call, through `_steps`.
"""

import functools
import importlib
import math
import operator
import string
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from matloom import _core

if TYPE_CHECKING:
    from matloom._steps import Step

_OF_EVERY_STEP = "precision", "batch_invariant", "backend"
_OF_THE_LAST_STEP = "out", "dtype", "out_dtype", "alpha", "beta", "bias", "activation"
_MEMORY = _core.memory_limit()


class Types(NamedTuple):
    inputs: _core.DType  # in which every operand is read
    sums: _core.DType  # of the intermediates
    result: _core.DType


def types_of(
    operands: Sequence[_core.DType],
    dtype: _core.DType | None = None,
    out_dtype: _core.DType | None = None,
    out: _core.DType | None = None,
) -> Types:
    inputs = result = _core.DType.bool
    for each in operands:
        inputs, wide = _core.resolve(inputs, each, dtype, None)
        result = _core.resolve(result, wide, None, None)[1]
    if out_dtype is not None:
        result = _core.resolve(inputs, inputs, None, out_dtype)[1]
    elif out is not None and dtype is None:
        result = _core.resolve(result, out, None, None)[1]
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


class _Program(NamedTuple):
    """All that follows from a call's subscripts, shapes and types."""

    steps: Sequence["Step"]
    types: Types
    device: str
    rounded: list[int]  # the operands that `dtype` changes, before steps that read wider types
    intermediate_bytes: int  # the most at one time


@functools.cache
def _planner() -> Any:
    return importlib.import_module("matloom._steps")


@functools.lru_cache(1024)
def _compile(subscripts: str, outlines: Any, optimize: Any, *asked: Any) -> _Program:
    shapes, dtypes, devices = zip(*outlines, strict=True)
    if len(set(devices)) > 1:
        raise ValueError(f"the operands are on different devices: {', '.join(devices)}")
    steps, types = _planner().plan(subscripts, shapes, optimize), types_of(dtypes, *asked)
    held: dict[int, int] = {}
    most = 0
    for number, step in enumerate(steps[:-1], len(shapes)):
        held[number] = math.prod(step.shape) * _core.size_of(types.sums)
        most = max(most, sum(held.values()))
        held = {x: size for x, size in held.items() if x not in step.inputs}
    narrows = [_core.resolve(x, types.inputs, None, None)[0] != types.inputs for x in dtypes]
    rounded = [number for number, x in enumerate(narrows) if x and types.inputs != types.sums]
    return _Program(steps, types, devices[0], rounded, most)


def _read(arguments: Sequence[Any], optimize: Any, options: Any) -> tuple[_Program, list[Any]]:
    subscripts, operands = _planner().split(arguments)
    outlines = tuple(map(_core.outline, range(len(operands)), operands))
    asked = [_core.requested_type(x, options.get(x)) for x in ("dtype", "out_dtype")]
    if (out := getattr(options.get("out"), "dtype", None)) is not None:
        asked.append(_core.element_type("out", out))
    optimize = _planner().hashable(optimize)
    if options.get("batch_invariant") and not isinstance(optimize, tuple):
        optimize = _planner().in_order(len(operands))
    return _compile(subscripts, outlines, optimize, *asked), list(operands)


def _take(step: "Step", values: list[Any], device: str) -> tuple[str, Any, Any]:
    """A step's arguments. Each value is used once, so an intermediate is freed after its step."""
    first, last = step.inputs[0], step.inputs[-1]
    a, b = values[first], values[last] if last != first else _one(values[first], device)
    values[first] = values[last] = None
    return step.subscripts, a, b


def einsum(*arguments: Any, optimize: Any = None, **options: Any) -> Any:
    ((*earlier, last), types, device, rounded, needed), values = _read(arguments, optimize, options)
    if not earlier:
        return _core.contract(*_take(last, values, device), **options)
    if device == "cpu" and needed > _MEMORY:
        raise MemoryError(
            f"this einsum's intermediates need {needed:,} bytes, and the machine has {_MEMORY:,}"
        )
    for number in rounded:
        x = values[number]
        values[number] = _core.contract("...,", x, _one(x, device), dtype=types.inputs, out=...)
    common = {x: options[x] for x in options if x in _OF_EVERY_STEP}
    for step in earlier:
        values.append(
            _core.contract(*_take(step, values, device), dtype=types.sums, out=..., **common)
        )
    if any(step.multiply_adds == 0 for step in earlier):
        options["alpha"] = 0  # there are no terms, so no infinity may meet the zeros
    options.update(dtype=types.sums, out_dtype=types.result)
    return _core.contract(*_take(last, values, device), **options)


def plain_steps(*arguments: Any) -> tuple[tuple[Any, ...], ...] | None:
    """Each step's subscripts and its two inputs, if steps without options give the result."""
    (steps, types, _, _, needed), values = _read(arguments, None, {})
    plain = all(_core.outline(0, x)[1] == types.sums == types.result for x in values)
    if plain and needed <= _MEMORY and all(len(x.inputs) == 2 and x.multiply_adds for x in steps):
        return tuple((x.subscripts, *x.inputs) for x in steps)
    return None


def explain(*arguments: Any, optimize: Any = None, **options: Any) -> str:
    program, values = _read(arguments, optimize, options)
    if len(program.steps) == 1:
        return _core.explain_contraction(
            *_take(program.steps[0], values, program.device), **options
        )
    lines = [f"problem:   {len(values)} operands, summed in {program.types.sums.name}"]
    for number, step in enumerate(program.steps, len(values)):
        inputs = " and ".join(f"#{x}" for x in step.inputs)
        lines.append(
            f"step:      #{number} {step.shape} is {','.join(step.terms)}->{step.result} "
            f"of {inputs}, {step.multiply_adds:,} multiply-adds"
        )
    return "\n".join((*lines, f"workspace: {program.intermediate_bytes} bytes of intermediates"))


def _axes(name: str, axes: Any, rank: int) -> list[int]:
    numbers = [operator.index(x) for x in (axes if hasattr(axes, "__iter__") else [axes])]
    if any(not -rank <= x < rank for x in numbers) or len({x % rank for x in numbers}) < len(
        numbers
    ):
        raise ValueError(f"{numbers} are not distinct axes of {name}, which has {rank}")
    return [x % rank for x in numbers]


def tensordot_subscripts(left: Sequence[int], right: Sequence[int], axes: Any) -> str:
    """For operands of these shapes."""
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
    return f"{''.join(first)},{''.join(second)}->{''.join(result)}"


def tensordot(a: Any, b: Any, axes: Any = 2, **options: Any) -> Any:
    """Sum the products over some axes of `a` and of `b`, with the rules of `numpy.tensordot`.

    `axes` is a count, for the last axes of `a` and the first of `b`, or a pair of axes or of lists
    of them. The options are those of `einsum`.
    """
    if unknown := options.keys() - {*_OF_EVERY_STEP, *_OF_THE_LAST_STEP}:
        raise TypeError(f"tensordot() got an unexpected keyword argument {min(unknown)!r}")
    subscripts = tensordot_subscripts(_core.outline(0, a)[0], _core.outline(1, b)[0], axes)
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
