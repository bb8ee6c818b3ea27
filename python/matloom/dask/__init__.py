"""Lazy products of Dask arrays, with the same bits on every scheduler."""

from matloom import _extras

_extras.require("dask.array", extra="dask")

from matloom.dask._graph import matmul  # noqa: E402

__all__ = ["matmul"]
