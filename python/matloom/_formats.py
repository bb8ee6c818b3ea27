"""Sparse formats that the library does not read in place."""

import importlib
from typing import Any


def to_csr(matrix: Any) -> Any:
    """A SciPy or CuPy matrix as CSR, with every stored zero, since such a zero times NaN is NaN."""
    if matrix.format != "dia":
        return matrix.tocsr()
    # Converting DIA drops zeros. So the values' places, counted from 1, are converted instead.
    data, kind = matrix.data, type(matrix)
    xp = importlib.import_module(type(data).__module__.partition(".")[0])
    places = xp.arange(1, data.size + 1, dtype=xp.float64).reshape(data.shape)
    csr = kind((places, matrix.offsets), shape=matrix.shape).tocsr()
    csr.data = data.ravel()[csr.data.astype(xp.int64) - 1]
    return csr
