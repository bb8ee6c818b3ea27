"""`accelerate()`: runs the products of NumPy, SciPy and PyTorch on matloom, in the whole process.

Each host has a module here whose `hook` replaces what it must, and notes how to put it back. The
functions that then run are the extension's, in python/src/accelerate/.
"""

import _thread
import contextlib
import functools
import importlib
import warnings
from types import ModuleType
from typing import Self

from matloom._imports import Watch

_HOSTS = {"numpy": "numpy", "scipy.sparse": "scipy", "torch": "torch"}

_lock = _thread.RLock()
_active: set["Acceleration"] = set()
_installed: list[contextlib.ExitStack] = []  # one, while any acceleration is active
_warned: set[str] = set()


def _hook(undo: contextlib.ExitStack, name: str, module: ModuleType) -> None:
    hooks = importlib.import_module(f"{__name__}._{_HOSTS[name]}")
    with _lock:
        if undo not in _installed:
            return
        try:
            with contextlib.ExitStack() as changes:
                hooks.hook(module, changes)
                undo.push(changes.pop_all())
        except (AttributeError, ImportError, KeyError, RuntimeError, TypeError) as error:
            if name not in _warned:
                _warned.add(name)
                message = f"matloom leaves this version of {name} alone: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)


class Acceleration:
    """What `accelerate()` returns. The hosts are restored when every one has been undone."""

    __module__ = "matloom"

    def undo(self) -> None:
        """End this acceleration. A second call does nothing."""
        with _lock:
            _active.discard(self)
            if _installed and not _active:
                _installed.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def accelerate() -> Acceleration:
    """Run the matrix products of NumPy, SciPy and PyTorch on matloom, wherever that is faster.

    It holds for all threads, whether a library is imported before or after, and imports none of
    them. Results follow the library's own rules, and differ from its own by rounding only. It lasts
    until `undo()` is called on what it returns, or until the end of a `with` block. Calls nest.
    """
    acceleration, undo = Acceleration(), contextlib.ExitStack()
    with _lock:
        _active.add(acceleration)
        if _installed:
            return acceleration
        _installed.append(undo)
    # Without the lock, which the import of a host on another thread may be waiting for.
    try:
        for name in _HOSTS:
            undo.callback(Watch(name, functools.partial(_hook, undo, name)).cancel)
    except BaseException:
        acceleration.undo()
        raise
    return acceleration
