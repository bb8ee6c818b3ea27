"""What runs on a worker. A task may be run again, so none changes its arguments."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from matloom import _core
from matloom.dask._blocks import Slices, read


def _worker_threads() -> int | None:
    """This process's share of the cores, if it is one of a cluster's workers."""
    distributed = sys.modules.get("distributed")
    if distributed is None or os.environ.get("MATLOOM_NUM_THREADS"):
        return None
    try:
        return int(distributed.get_worker().state.nthreads)
    except ValueError:
        return None


class _Cores:
    """Leaves each product the cores that no other is using. The process's cap is the user's."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._products = 0

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        cap = _core.get_num_threads()
        cap = min(cap, _worker_threads() or cap)
        with self._lock:
            others = self._products
            self._products += 1
        try:
            _core._limit_this_thread(max(cap - others, 1))
            yield
        finally:
            _core._limit_this_thread(0)
            with self._lock:
                self._products -= 1


_CORES = _Cores()


def _check_lengths(a: Any, b: Any, paired: Sequence[tuple[int, int]]) -> None:
    """A block of length 1 must not be broadcast along an axis of which it is only a part."""
    for i, j in paired:
        if a.shape[i] != b.shape[j]:
            raise ValueError(
                f"the chunks of unknown size along axis {i} of A and axis {j} of B differ, as "
                f"{a.shape[i]} and {b.shape[j]}: call their compute_chunk_sizes() first"
            )


def _rounded(total: Any, dtype: Any) -> Any:
    with np.errstate(over="ignore"):
        return total.astype(dtype, copy=False)


def multiply(
    pairs: Sequence[tuple[Any, Slices, Any, Slices]],
    paired: Sequence[tuple[int, int]],
    sum_type: Any,
    dtype: Any,
) -> Any:
    """Sums the products of pairs of blocks, first to last."""
    total = None
    for a, of_a, b, of_b in pairs:
        x, y = read("A", a, of_a), read("B", b, of_b)
        _check_lengths(x, y, paired)
        with _CORES.shared():
            # A block's strides, and whether it shares memory with the other, depend on whether it
            # came from another worker. Only with batch_invariant do the bits depend on neither.
            total = _core.matmul(
                x,
                y,
                ... if total is None else total,
                out_dtype=sum_type,
                beta=0 if total is None else 1,
                batch_invariant=True,
            )
        if isinstance(total, np.ndarray):
            total = np.asarray(total)  # an operand's subclass is not the result's
    return _rounded(total, dtype)


def add(terms: Sequence[Any], dtype: Any) -> Any:
    """Sums blocks, first to last."""
    total = terms[0].copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for term in terms[1:]:
            total += term
    return _rounded(total, dtype)
