"""Replacing a file so that a failure or a signal leaves the old one whole, and no draft."""

import contextlib
import errno
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

Put = Callable[[bytes], object]

# Those that users, terminals, limits and job schedulers send, and that end a process.
_SIGNALS = [
    signal.Signals[f"SIG{name}"]
    for name in ("HUP", "INT", "QUIT", "TERM", "PIPE", "ALRM", "USR1", "USR2", "XCPU")
]
_BLOCK_BYTES = 2**20


def check(path: Path) -> None:
    """Refuses, before any work is done, what cannot be replaced."""
    target = path.resolve()
    folder = target.parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise ValueError(f"there is no folder {folder}")
    if path.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ValueError("it exists and is not a writable file")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise ValueError(f"the folder {folder} is not writable")


@contextlib.contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Lists the signals that arrive, and lets them take effect at the end."""
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: arrived.append(number))
        for number in _SIGNALS
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
    }
    try:
        yield arrived
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def _copy_start(source: Path, target: Path, size: int) -> None:
    """Copies up to `size` bytes over the start of `target`, and waits until they are stored."""
    with source.open("rb") as reader, target.open("r+b") as writer:
        while block := reader.read(min(_BLOCK_BYTES, size - reader.tell())):
            writer.write(block)
        writer.flush()
        os.fsync(writer.fileno())


@contextlib.contextmanager
def _overwritten(target: Path, draft: Path) -> Iterator[None]:
    """Copies the draft into the existing file, and puts the old bytes back after a failure."""
    old_size, new_size = target.stat().st_size, draft.stat().st_size
    backup = draft.with_name("backup")
    backup.touch()
    _copy_start(target, backup, new_size)
    try:
        _copy_start(draft, target, new_size)
        yield
        os.truncate(target, new_size)
    except BaseException:
        os.truncate(target, old_size)
        _copy_start(backup, target, new_size)
        raise


def _can_stand_in(draft: Path, target: Path) -> bool:
    """Gives the draft the target's owner, mode and attributes, if it can, for a rename."""
    old, new = target.stat(), draft.stat()
    if old.st_nlink > 1:  # The other names would keep the old content.
        return False
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(target, draft)
        os.utime(draft)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def replaced(path: Path, write: Callable[[Put], None]) -> Iterator[None]:
    """`write` supplies the content on entry. It is final once the block ends without an error."""
    check(path)
    target = path.resolve()
    with (
        _signals_held() as signals,
        tempfile.TemporaryDirectory(prefix=".matloom-", dir=target.parent) as folder,
    ):

        def stop_if_signalled() -> None:
            if signals:
                raise InterruptedError(f"stopped by {signal.Signals(signals[0]).name}")

        draft = Path(folder, "draft")
        with draft.open("wb") as file:

            def put(block: bytes) -> None:
                stop_if_signalled()
                file.write(block)

            write(put)
            file.flush()
            os.fsync(file.fileno())
        stop_if_signalled()
        if target.exists() and not _can_stand_in(draft, target):
            with _overwritten(target, draft):
                yield
            return
        yield
        try:
            draft.replace(target)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            with _overwritten(target, draft):  # It is a mount point, as in a container.
                pass
