"""Lets a `SparseMatrix` pass through PyTorch's dispatcher and graphs, which carry only tensors."""

import copy
import functools
import secrets
import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from matloom._core import element_type
from matloom._sparse import SparseMatrix
from matloom.torch._repeats import History


class StandIn(NamedTuple):
    outline: Any  # has the matrix's shape and type, over one element that is never read
    handle: Any  # holds the number under which the matrix is listed, and keeps it alive


class _Entry(np.ndarray[Any, Any]):
    """A handle's memory. A backward pass that has saved the handle thus owns the matrix."""

    matrix: SparseMatrix
    version: int

    def is_current(self) -> bool:
        return self.version == self.matrix._changes.count


_entries: weakref.WeakValueDictionary[int, _Entry] = weakref.WeakValueDictionary()
_latest: weakref.WeakKeyDictionary[SparseMatrix, tuple[_Entry, StandIn]]
_latest = weakref.WeakKeyDictionary()


def _make(matrix: SparseMatrix, version: int) -> tuple[_Entry, StandIn]:
    # A saved graph holds the number, which must name no other matrix where the graph is loaded.
    number = secrets.randbits(63)
    entry = _entries[number] = np.array([number], np.int64).view(_Entry)
    entry.matrix, entry.version = copy.copy(matrix), version
    dtype = getattr(torch, element_type("the matrix", matrix.dtype).name)
    # They outlive this call, so they must be plain tensors in whatever mode it is made.
    with torch.inference_mode(False), torch._C._DisableFuncTorch(), _disable_current_modes():
        outline = torch.empty_strided(matrix.shape, (0, 0), dtype=dtype, device="cpu")
        return entry, StandIn(outline, torch.from_numpy(entry))


def _history(matrix: SparseMatrix) -> History:
    """The history is kept on `_changes`, so that a matrix shares it with its aliases."""
    shared = vars(matrix._changes)
    return shared.get("history") or shared.setdefault("history", History())  # type: ignore[no-any-return]


class _StandIns(dict[SparseMatrix, StandIn]):
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __missing__(self, matrix: SparseMatrix) -> StandIn:
        if not _history(matrix).admits_product():
            # The compiler's guards would swallow an error from here, so the kernel raises it.
            return _make(matrix, version=-1)[1]
        known = _latest.get(matrix)
        if known is None or not known[0].is_current():
            known = _latest[matrix] = _make(matrix, matrix._changes.count)
        return known[1]


# torch.compile cannot trace the code above. But it treats a property whose getter is a built-in as
# a plain attribute, and reads it again on each call. The stand-in's tensors thus become inputs of
# the graph, and one graph serves any matrix.
SparseMatrix._stand_in = property(_StandIns().__getitem__)  # type: ignore[attr-defined]

_set_values = SparseMatrix.set_values


@torch.compiler.disable  # type: ignore[untyped-decorator]
@functools.wraps(_set_values)
def _set_and_note(matrix: SparseMatrix, values: Any, /) -> None:
    _set_values(matrix, values)
    _history(matrix).note_change()


SparseMatrix.set_values = _set_and_note  # type: ignore[method-assign]


def matrix_of(handle: Any) -> SparseMatrix:
    entry = _entries.get(handle.item())
    if entry is None:
        raise RuntimeError(
            "this graph's SparseMatrix is not here: a graph with a SparseMatrix cannot leave its "
            "process, and a copy of the graph cannot outlive the matrix"
        )
    if not entry.is_current():
        raise RuntimeError(
            "set_values has changed a SparseMatrix whose old values this gradient or graph needs: "
            "call it after the backward pass, or make another SparseMatrix"
        )
    return entry.matrix
