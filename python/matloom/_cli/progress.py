"""One line on a terminal that says what a long command is doing."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 2
_REFRESH_SECONDS = 0.25


class Stage:
    """What the command is doing now."""

    def __init__(self) -> None:
        self.enter("starting")

    def enter(self, name: str, share_done: Callable[[], float] = float) -> None:
        self._now = name, share_done

    def __str__(self) -> str:
        name, share_done = self._now
        done = share_done()
        return f"{name}, {done:.0%}" if done else name


def _show(stage: Stage, ended: threading.Event) -> None:
    start, width = time.monotonic(), 0
    while not ended.wait(_REFRESH_SECONDS if width else _QUIET_SECONDS):
        line = f"{stage}, {time.monotonic() - start:.0f} s".ljust(width)
        width = len(line)
        print("\r" + line, end="", file=sys.stderr, flush=True)
    if width:
        print("\r" + " " * width, end="\r", file=sys.stderr, flush=True)


@contextlib.contextmanager
def shown() -> Iterator[Stage]:
    """The line appears only if standard error is a terminal, and is erased at the end."""
    stage, ended = Stage(), threading.Event()
    if sys.stderr is None or not sys.stderr.isatty():
        yield stage
        return
    thread = threading.Thread(target=_show, args=(stage, ended), daemon=True)
    thread.start()
    try:
        yield stage
    finally:
        ended.set()
        thread.join()
