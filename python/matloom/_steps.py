"""Cuts an `einsum` into steps of one operand or two. NumPy chooses their order."""

import functools
import math
import string
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from matloom import _core

Shape = tuple[int, ...]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_MOST_SEARCHED = 5
"""The operands up to which every order is tried. That takes milliseconds, once for each shape."""


class Step(NamedTuple):
    inputs: tuple[int, ...]  # the operands have the first numbers, and each step's result the next
    terms: tuple[str, ...]  # with a letter for each axis
    result: str
    shape: Shape
    multiply_adds: int
    subscripts: str  # for two operands: a single one is multiplied by a scalar


def _spelled(sublist: Iterable[Any]) -> str:
    def letter(index: Any) -> str:
        if not hasattr(index, "__index__") or np.ndim(index) > 0:
            raise TypeError(f"a list of subscripts holds integers and `...`, not {index!r}")
        if not 0 <= index < len(_LETTERS):
            raise ValueError(f"the subscript {index} is not between 0 and {len(_LETTERS) - 1}")
        return str(_LETTERS[index])

    return "".join("..." if x is Ellipsis else letter(x) for x in sublist)


def split(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, also of a call that gives a list after each operand."""
    if len(arguments) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(text := arguments[0], str | bytes):
        return text.decode() if isinstance(text, bytes) else text, arguments[1:]
    if any(isinstance(x, str) for x in arguments):
        raise TypeError("einsum takes the subscripts first, and then the operands")
    end = len(arguments) // 2 * 2
    inputs = ",".join(map(_spelled, arguments[1:end:2]))
    return inputs + "".join(f"->{_spelled(x)}" for x in arguments[end:]), arguments[:end:2]


def hashable(optimize: Any) -> Any:
    """A path becomes a tuple in NumPy's form, which starts with a word that opt_einsum's lacks."""
    if not isinstance(optimize, list | tuple):
        if optimize not in (None, True, False, "greedy", "optimal"):
            raise ValueError(f"optimize must be 'greedy', 'optimal' or a path, not {optimize!r}")
        return optimize
    if any(isinstance(x, str) for x in optimize[1:]):
        raise ValueError("optimize must be a path alone: take [0] of what einsum_path returns")
    steps = tuple(tuple(x) if isinstance(x, list) else x for x in optimize)
    return steps if steps and isinstance(steps[0], str) else ("einsum_path", *steps)


def in_order(operands: int) -> tuple[Any, ...]:
    """The path from left to right, which depends on no shape."""
    return "einsum_path", (0, 1), *((0, last) for last in range(operands - 2, 0, -1))


def _path(terms: list[str], result: str, extents: dict[str, int], optimize: Any) -> list[Any]:
    if len(terms) < 3:
        return [range(len(terms))]
    if optimize is None or isinstance(optimize, bool):
        optimize = "optimal" if len(terms) <= _MOST_SEARCHED else "greedy"
    if isinstance(optimize, str):
        optimize = optimize, 2**62  # with less memory NumPy would stop short of pairs
    outlines = (np.broadcast_to(False, [extents[x] for x in term]) for term in terms)
    subscripts = f"{','.join(terms)}->{result}"
    return np.einsum_path(subscripts, *outlines, optimize=list(optimize))[0][1:]


@functools.lru_cache(1024)
def plan(subscripts: str, shapes: tuple[Shape, ...], optimize: Any = None) -> tuple[Step, ...]:
    labels = _core.read_labels(subscripts, shapes)
    used = sorted({x for term in labels for x in term})
    spare = iter(x for number, x in enumerate(_LETTERS) if number not in used)
    if len(used) > len(_LETTERS):
        raise ValueError(f"{subscripts!r} has {len(used)} indices, of at most {len(_LETTERS)}")
    letters = {x: _LETTERS[x] if x < len(_LETTERS) else next(spare) for x in used}
    *terms, result = ("".join(letters[x] for x in term) for term in labels)
    sizes, steps, live = list(shapes), [], list(range(len(terms)))

    def extents_of(numbers: Iterable[int]) -> dict[str, int]:
        pairs = [pair for x in numbers for pair in zip(terms[x], sizes[x], strict=True)]
        return dict(pairs) | {index: extent for index, extent in pairs if extent != 1}

    def contract(*inputs: int) -> int:
        """Adds a step that sums every index that nothing else has, and gives its number."""
        own, extents = [terms[x] for x in inputs], extents_of(inputs)
        others = result + "".join(terms[x] for x in live if x not in inputs)
        shared = [x for x in own[0] if x in own[-1]]
        order = dict.fromkeys(x for x in (*shared, *own[0], *own[-1]) if x in others)
        terms.append(result if len(live) == len(inputs) else "".join(order))
        sizes.append(tuple(extents[x] for x in terms[-1]))
        work, text = math.prod(extents.values()), f"{own[0]},{''.join(own[1:])}->{terms[-1]}"
        steps.append(Step(inputs, tuple(own), terms[-1], sizes[-1], work, text))
        live[:] = [*(x for x in live if x not in inputs), len(terms) - 1]
        return live[-1]

    # An index that only one operand has is summed before anything is multiplied.
    waiting = list(live)
    for place, number in enumerate(waiting if len(waiting) > 1 else ()):
        if set(terms[number]) - set(result).union(*(terms[x] for x in live if x != number)):
            waiting[place] = contract(number)
    for places in _path([terms[x] for x in waiting], result, extents_of(waiting), optimize):
        group = [waiting[x] for x in places]
        waiting = [*(x for x in waiting if x not in group), functools.reduce(contract, group)]
    if not steps:
        contract(0)
    return tuple(steps)
