"""`Queue`. Its thread and its events are the extension's, in python/src/queue.cpp."""

import functools
import os
import sys
from collections.abc import Iterable
from typing import Any

from matloom import _core
from matloom._core import Event
from matloom._devices import read_device, read_stream


def _read_events(depends: Any) -> list[Event]:
    if not isinstance(depends, Iterable):
        raise TypeError(f"depends must be a list of events, not a {type(depends).__name__}")
    events = list(depends)
    for event in events:
        if not isinstance(event, Event):
            raise TypeError(f"depends must hold events, not a {type(event).__name__}")
    return events


def _finish_child() -> None:
    _core.finish_queues()
    if _core.report_unseen():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(1)


@functools.cache
def _finish_before_exit(process: int) -> None:
    """A forked child of `multiprocessing` leaves through `os._exit`, which skips `atexit`."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        # After its own finalizers, down to -100, which flush the child's queues and pipes.
        Finalize(None, _finish_child, exitpriority=-1000)


class Queue:
    """Runs products in order, on a thread of its own, while the caller goes on.

    `device` is "cpu", or "cuda", "sycl" or "hip" with an optional index, as in "cuda:1". On a GPU
    the queue makes a stream or borrows `stream`, and each product follows the work so far on the
    current stream of its operands' library. A `dpctl.SyclQueue`, as either argument, is borrowed.
    """

    __module__ = "matloom"

    def __init__(self, device: object = "cpu", stream: object = None) -> None:
        self._device, sycl_queue = read_device(device)
        stream = sycl_queue if stream is None else stream
        self._jobs = _core.JobQueue(self._device, read_stream(stream, self._device), stream)
        self._sycl_queue = stream if self._device.startswith("sycl") else None

    @property
    def device(self) -> str:
        return self._device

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
        scale_a: object = None,
        scale_b: object = None,
        bias: object = None,
        activation: str | None = None,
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
        events = _read_events(depends)
        options: dict[str, Any] = {
            "out": ... if out is None else out,  # two vectors give an array
            "dtype": dtype,
            "out_dtype": out_dtype,
            "alpha": alpha,
            "beta": beta,
            "scale_a": scale_a,
            "scale_b": scale_b,
            "bias": bias,
            "activation": activation,
            "precision": precision,
            "batch_invariant": batch_invariant,
            "backend": backend,
        }
        _finish_before_exit(os.getpid())
        submitted = self._jobs.submit(a, b, options, events)
        if submitted is None:
            return self._multiply_here(a, b, options, events)
        if self._sycl_queue is not None:
            _core.join_order(self._sycl_queue)
        return submitted

    def wait(self) -> None:
        """Block until the products submitted so far have ended.

        Raises the error that stopped the queue, unless this queue or its events have already.
        """
        self._jobs.wait()

    def __repr__(self) -> str:
        return f"matloom.Queue({self.device!r})"

    def _multiply_here(
        self, a: Any, b: Any, options: dict[str, Any], events: list[Event]
    ) -> tuple[Any, Event]:
        turn = self._jobs.take_turn(events, a, b)
        try:
            turn.reached.wait()
            result = _core.matmul(a, b, **options)
            turn.finish_stream()
        finally:
            turn.leave()
        turn.passed.wait()
        return result, turn.passed
