"""`Queue`. Its thread and its events are the extension's, in python/src/queue.cpp."""

import numbers
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from matloom import _core, _general
from matloom._arguments import JAX, library_of, read_sparse
from matloom._core import Event
from matloom._operands import CPU, Dense, Sparse, device_name


def _read_device(device: object) -> int:
    match = re.fullmatch(r"cpu|(cuda)(?::(\d{1,9}))?", str(device))
    if match is None:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return int(match[2] or 0) if match[1] else CPU


def _read_stream(stream: Any) -> int | None:
    if stream is None or (type(stream) is int and 0 <= stream < 2**64):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for name in "cuda_stream", "ptr":  # PyTorch's and CuPy's, from before that protocol
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise TypeError(f"stream must be a CUDA stream or the address of one, not {stream!r}")


def _read_events(depends: Any) -> list[Event]:
    if not isinstance(depends, Iterable):
        raise TypeError(f"depends must be a list of events, not a {type(depends).__name__}")
    events = list(depends)
    for event in events:
        if not isinstance(event, Event):
            raise TypeError(f"depends must hold events, not a {type(event).__name__}")
    return events


def _is_in_place(operand: Dense | Sparse, value: Any) -> bool:
    """Whether `operand` is the memory of `value`. A copy would be elsewhere on a second reading."""
    if operand.owner is value:
        return True
    library = library_of(value)
    if isinstance(operand, Dense):
        return operand.address == library.read("out", value).address
    again = None if operand.converted_from else read_sparse("A", value, library)
    arrays = operand.rows, operand.cols, operand.values
    return again is not None and arrays == (again.rows, again.cols, again.values)


def _target(call: _general._Call, a: Any, b: Any, out: Any) -> tuple[Any, Dense] | None:
    """The result and its memory, unless Python would have more to do after the product."""
    if call.c is not None:
        return (out, call.c) if call.c.dtype is call.dtype and _is_in_place(call.c, out) else None
    if call.library is JAX:  # its arrays may not change once they exist
        return None
    empty = call.library.empty(call.shape, call.dtype, call.a.device)
    c, result = call.library.write("out", empty), call.library.finish(empty, a, b, False)
    return (result, c) if _is_in_place(c, result) else None


class Queue:
    """Runs products in order, on a thread of its own, while the caller goes on.

    `device` is "cpu", "cuda" or "cuda:N". On a GPU the queue makes a stream or borrows `stream`,
    and each product follows the work so far on the current stream of its operands' library.
    """

    __module__ = "matloom"

    def __init__(self, device: object = "cpu", stream: object = None) -> None:
        self._device = _read_device(device)
        self._lane = _core.Lane(self._device, _read_stream(stream), stream)

    @property
    def device(self) -> str:
        return device_name(self._device)

    def matmul(
        self,
        a: object,
        b: object,
        /,
        out: object = None,
        *,
        dtype: object = None,
        out_dtype: object = None,
        alpha: object = 1,
        beta: object = 0,
        precision: str = "full",
        batch_invariant: bool = False,
        backend: str = "native",
        depends: Iterable[Event] = (),
    ) -> tuple[Any, Event]:
        """Submit `matloom.matmul`, to run after this queue's earlier products and after `depends`.

        Returns the result and an event. Until the event is done, the result may only be given to
        products that run after this one, and the operands must not be changed.

        A call that needs a copy or a cast in Python waits for its turn and is done on return.
        """
        events, out = _read_events(depends), _general._unpack(out)
        options: dict[str, Any] = {
            "dtype": dtype,
            "out_dtype": out_dtype,
            "alpha": alpha,
            "beta": beta,
            "precision": precision,
            "batch_invariant": batch_invariant,
            "backend": backend,
        }
        call = _general._check(a, b, out, **options)
        if call.a.device != self._device:
            where = device_name(call.a.device)
            raise ValueError(f"the operands are on {where} but the queue is on {self.device}")

        # Whatever was read or copied just now may be a result that has not been computed yet.
        is_current = (
            all(isinstance(x, numbers.Number | np.generic) for x in (alpha, beta))
            and _is_in_place(call.a, a)
            and _is_in_place(call.b, b)
        )
        target = _target(call, a, b, out) if is_current else None
        if target is None:
            return self._multiply_here(a, b, out, options, events, call.options.stream)
        result, c = target
        signed = _general.signed(call.a, call.b, call.options)
        event = self._lane.multiply(call.a, call.b, c, signed, events)
        if out is not None:
            library_of(out).written(out)
        return result, event

    def wait(self) -> None:
        """Block until the products submitted so far have ended.

        Raises the error that stopped the queue, unless this queue or its events have already.
        """
        self._lane.wait()

    def __repr__(self) -> str:
        return f"matloom.Queue({self.device!r})"

    def _multiply_here(
        self, a: Any, b: Any, out: Any, options: dict[str, Any], events: list[Event], stream: int
    ) -> tuple[Any, Event]:
        turn = self._lane.take_turn(events, stream)
        try:
            turn.reached.wait()
            result = _general.matmul(a, b, ... if out is None else out, **options)
            if self._device != CPU:
                _core.synchronize(self._device, stream)
        finally:
            turn.leave()
        turn.passed.wait()
        return result, turn.passed
