"""How a command ends early: with a failure reported in one line, or by an interrupt."""

import contextlib
import signal
from collections.abc import Iterator


class Refusal(Exception):
    """Its message names the files and the cause."""


@contextlib.contextmanager
def blame(subject: object) -> Iterator[None]:
    """Puts any failure down to `subject`: readers raise all sorts of types for a damaged file."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise Refusal(f"{subject}: {cause}") from error


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Lets Ctrl-C end the process, where Python would hold it back until a GPU is done."""
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
