"""Notices when the source of a `SparseMatrix` is sorted in place after it was copied.

`set_values` takes values in the order that the source's had then. SciPy, CuPy and PyTorch sort an
unsorted matrix in place as a side effect of innocent calls such as `max`, and a vector computed
from its values afterwards would land in the wrong places.
"""

import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, Self


def _indices(source: Any) -> tuple[Any, Any]:
    """The row indices, or None for a compressed format, and the other indices."""
    if hasattr(source, "_indices"):
        return tuple(source._indices())
    if hasattr(source, "indices"):
        return None, source.indices
    return source.coords if hasattr(source, "coords") else (source.row, source.col)


def _falls(major: Any, minor: Any) -> Any:
    """For each entry but the last, whether the next one belongs before it."""
    falls = minor[1:] < minor[:-1]
    if major is None:
        return falls
    return (major[1:] < major[:-1]) | ((major[1:] == major[:-1]) & falls)


def _first_fall(source: Any, entries: int) -> int | None:
    major, minor = _indices(source)
    if entries < 2:
        return None
    falls = _falls(major, minor[:entries])
    if major is None:
        starts = source.indptr
        falls[starts[(starts > 0) & (starts < entries)] - 1] = False
    if not falls.any():
        return None
    return int((falls.byte() if hasattr(falls, "byte") else falls).argmax())


def _version(source: Any) -> int | None:
    """A tensor's count of changes, which one from `inference_mode` does not keep."""
    counts = hasattr(source, "is_inference") and not source.is_inference()
    return source._version if counts else None


def _is_capturing(array: Any) -> bool:
    if getattr(array, "is_cuda", False):
        return bool(sys.modules["torch"].cuda.is_current_stream_capturing())
    cupy = sys.modules.get("cupy")
    on_gpu = cupy is not None and isinstance(array, cupy.ndarray)
    return bool(cupy and on_gpu and cupy.cuda.get_current_stream().is_capturing())


class Order:
    """Remembers one pair of entries that was out of order. Any sort puts that pair right."""

    def __init__(self, source: Any = None, entries: int = 0, lost: bool = False) -> None:
        self._sorted_since, self._version = lost, None
        self._source: Callable[[], Any] = lambda: None
        self._arrays: Any = None
        if source is None or not _may_be_unsorted(source):
            return
        if (place := _first_fall(source, entries)) is None:
            return
        self._entries, self._place = entries, place
        if hasattr(source, "indptr"):
            # These may be sorted where they lie, also through another matrix that shares them.
            self._arrays = types.SimpleNamespace(indptr=source.indptr, indices=source.indices)
        self._source, self._version = weakref.ref(source), _version(source)
        if not hasattr(source, "is_inference"):
            # A sort may also give the source new arrays, whose values may outlive it.
            last = weakref.finalize(source, _look_last, weakref.ref(self), vars(source))
            last.atexit = False
            weakref.finalize(self, last.detach).atexit = False

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves the source behind, and holds only whether the order is lost."""
        return bool, (self.is_lost(),)

    def is_lost(self) -> bool:
        if self._arrays is not None:
            self._look(self._arrays)
        source = self._source()
        # Reading a tensor's indices waits for its GPU, so they are read only if its count of
        # changes has moved.
        if source is not None and (self._version is None or _version(source) != self._version):
            self._look(source)
        return self._sorted_since

    def _look(self, source: Any) -> None:
        major, minor = _indices(source)
        # If the source has lost entries, its values no longer have the right length, and
        # `set_values` refuses them anyway.
        if self._sorted_since or len(minor) < self._entries or _is_capturing(minor):
            return
        pair = slice(self._place, self._place + 2)
        if not _falls(None if major is None else major[pair], minor[pair]).any():
            self._sorted_since = bool(
                _first_fall(source, self._entries) is None and minor.min() >= 0
            )


def _may_be_unsorted(source: Any) -> bool:
    if hasattr(source, "is_coalesced"):  # PyTorch keeps its compressed layouts sorted
        return bool(source.is_sparse and not source.is_coalesced())
    return True


def _look_last(reference: weakref.ref[Order], attributes: dict[str, Any]) -> None:
    if (order := reference()) is not None:
        order._look(types.SimpleNamespace(**attributes))
