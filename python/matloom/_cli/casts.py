"""Refuses a cast that would do more to a file's values than round them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

_BLOCK_ELEMENTS = 2**16


def _blocks(values: Any) -> Iterator[Any]:
    flat = values.ravel(order="K")
    return (flat[i : i + _BLOCK_ELEMENTS] for i in range(0, flat.size, _BLOCK_ELEMENTS))


def _misfits(values: Any, dtype: Any) -> Any:
    """The values that would wrap around or become infinite."""
    if dtype.kind in "iu":
        return values[(values < np.iinfo(dtype).min) | (values > np.iinfo(dtype).max)]
    cast = values.astype(dtype)
    lost = np.isfinite(values.real) & ~np.isfinite(cast.real)
    if values.dtype.kind == "c":
        lost |= np.isfinite(values.imag) & ~np.isfinite(cast.imag)
    return values[lost]


def _check_values(values: Any, dtype: Any, what: str) -> None:
    for block in _blocks(values):
        if (misfits := _misfits(block, dtype)).size:
            raise ValueError(
                f"{what} {misfits[0]} is out of range for {dtype}: use a wider --dtype"
            )


@np.errstate(all="ignore")
def check(array: Any, dtype: Any) -> None:
    """`dtype` is of the array's kind or a higher one."""
    if np.can_cast(array.dtype, dtype):
        return
    if not scipy.sparse.issparse(array):
        _check_values(array, dtype, "the value")
        return
    _check_values(array.data, dtype, "the value")
    # Duplicate entries add. Finding them takes a sort, which is spared if no sum can be too large.
    bound = 2 * sum(np.nansum(np.abs(block * 1.0), dtype=float) for block in _blocks(array.data))
    if np.isinf(bound) or _misfits(np.array([bound]), dtype).size:
        summed = array.tocoo(copy=True)
        summed.data = summed.data.astype(
            {"i": "i8", "u": "u8", "f": "f8", "c": "c16"}[array.dtype.kind]
        )
        summed.sum_duplicates()
        _check_values(summed.data, dtype, "duplicate entries add, and their sum")
