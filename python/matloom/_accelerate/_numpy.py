"""NumPy's products: the loops of `matmul`, `dot`, `tensordot`, and the pairs of `einsum`."""

import contextlib
import copyreg
import functools
import os
import pkgutil
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

from matloom._accelerate._numpy_einsum import einsum, tensordot
from matloom._accelerate._patches import replace
from matloom._core import hooks

SHORT_SPIN = 18
"""With this OPENBLAS_THREAD_TIMEOUT, idle workers spin for 2**18 cycles, and not for 2**28."""


class _StandIn:
    """Stands for a function of NumPy. It equals the original, as keys of libraries' tables."""

    # There is no `__weakref__`, so that Numba's tables of functions hold this object strongly.
    __slots__ = "__dict__", "_original"
    __call__: Callable[..., Any]  # each subclass has its own

    def __init__(self, original: Any) -> None:
        functools.update_wrapper(self, original)
        self._original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __eq__(self, other: object) -> bool:
        return other is self._original or other is self

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"numpy:{self.__name__}",)

    def dispatch(self, *arguments: Any, **keywords: Any) -> Any:
        """NumPy's protocol for other libraries' arrays, which may ask `function is numpy.dot`."""
        overriding = _overriding((*arguments, *keywords.values()))
        classes = tuple(map(type, overriding))
        for x in overriding:
            result = type(x).__array_function__(x, self, classes, arguments, keywords)
            if result is not NotImplemented:
                return result
        raise TypeError(
            f"no implementation found for 'numpy.{self.__name__}' on types that implement "
            f"__array_function__: {list(classes)}"
        )


class _Dot(_StandIn):
    __slots__ = ()
    __call__ = staticmethod(hooks.dot)


class _Tensordot(_StandIn):
    __slots__ = ()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        numpy = sys.modules["numpy"]
        if numpy.tensordot is self:  # the program may still hold this after `undo()`
            plain = numpy.ndarray.__array_function__
            given = (*arguments, *keywords.values())
            if any(getattr(type(x), "__array_function__", plain) is not plain for x in given):
                return self.dispatch(*arguments, **keywords)
            if (result := tensordot(numpy, *arguments, **keywords)) is not None:
                return result
        return self._original(*arguments, **keywords)


@functools.cache
def _stand_ins(dot: Any, tensordot: Any) -> tuple[_StandIn, ...]:
    return _Dot(dot), _Tensordot(tensordot)


def _introduce_to_dynamo(function: _StandIn) -> None:
    """torch.compile lists NumPy's functions once, by their addresses, and must know both."""
    rules = sys.modules.get("torch._dynamo.trace_rules")
    if (known := getattr(rules, "_numpy_function_ids", None)) is not None:
        name = f"numpy.{function.__name__}"
        known().update({id(function): name, id(function._original): name})


def _overriding(arguments: Iterable[Any]) -> list[Any]:
    """One argument of each class that takes part, subclasses before their bases."""
    found: list[Any] = []
    for x in arguments:
        if hasattr(type(x), "__array_function__") and all(type(x) is not type(y) for y in found):
            bases = (i for i, y in enumerate(found) if isinstance(x, type(y)))
            found.insert(next(bases, len(found)), x)
    return found


def _dot_reports_errors(numpy: Any) -> bool:
    huge = numpy.full((2, 2), 1e300)
    try:
        with numpy.errstate(over="raise"):
            numpy.dot(huge, huge)
    except FloatingPointError:
        return True
    return False


def _has_short_spin() -> bool:
    value = os.environ.get("OPENBLAS_THREAD_TIMEOUT", "")
    return value.isdecimal() and 0 < int(value) <= SHORT_SPIN + 2


def hook(numpy: Any, undo: contextlib.ExitStack) -> None:
    core, original = numpy._core, numpy.dot
    functions, loops = _stand_ins(original, numpy.tensordot), core.einsumfunc.c_einsum
    hooks.find_blas(core._multiarray_umath.__file__, _has_short_spin())
    hooks.connect_numpy(
        original,
        functions[0].dispatch,
        loops,
        functools.partial(einsum, numpy, loops, False),
        core._multiarray_umath._extobj_contextvar,
        lambda: numpy.geterr()["under"] == "ignore",
        _dot_reports_errors(numpy),
    )
    undo.callback(hooks.replace_loops, core.umath.matmul, False)
    hooks.replace_loops(core.umath.matmul, True)
    for function in functions:
        _introduce_to_dynamo(function)
        undo.callback(_introduce_to_dynamo, function)
        for module in numpy, core.numeric, core.einsumfunc:
            if getattr(module, function.__name__, None) is function._original:
                replace(undo, module, function.__name__, function)
    replace(undo, core.einsumfunc, "c_einsum", hooks.einsum)
    if step := getattr(core.einsumfunc, "bmm_einsum", None):  # earlier releases call `tensordot`
        replace(undo, core.einsumfunc, "bmm_einsum", functools.partial(einsum, numpy, step, True))

    # A function is pickled by its name, which must lead back to it.
    kind = type(core.multiarray.dot)
    if kind not in copyreg.dispatch_table:
        copyreg.pickle(kind, lambda x: next((y for y in functions if y == x), x).__reduce__())
        undo.callback(copyreg.dispatch_table.pop, kind, None)
