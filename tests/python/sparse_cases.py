"""Sparse operands and faults that the tests of both devices use."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

from matloom import SparseMatrix
from support import values

# Each replaces one array of the 2 x 2 identity.
every_damage = pytest.mark.parametrize(
    ("form", "attribute", "content", "message"),
    [
        ("csr", "indices", [0, 5], "entry 1 has column index 5"),
        ("csr", "indices", [0, -1], "entry 1 has column index -1"),
        ("csc", "indices", [2, 0], "entry 0 has .* index 2"),
        ("csr", "indptr", [0, 3, 2], "falls at entry 2"),
        ("csr", "indptr", [0, 1, -1], "falls at entry 2"),
        ("csr", "indptr", [1, 1, 2], "entry 0 is 1"),
        ("csr", "indptr", [0, 1, 3], "entry 2 is 3"),
        ("csr", "indptr", [0, 2], "row pointer has 2 entries, but 2 rows need 3"),
        ("csc", "indptr", [], "column pointer has 0 entries, but 2 columns need 3"),
        ("csr", "data", [1], "entry 1 has a column index but no value"),
        ("csc", "indices", [0, 1, 1], "entry 2 has a row index but no value"),
        ("csr", "data", [[1, 1]], "must be vectors"),
        ("coo", "data", [1, 1, 1], "entry 2 has a value but no column index"),
        ("coo", "row", [0], "entry 1 has a column index but no row index"),
        ("coo", "row", [0, 2], "entry 1 has row index 2"),
    ],
)

every_duplicate = pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, SparseMatrix, lambda s: pickle.loads(pickle.dumps(s))],
    ids=["deepcopy", "constructor", "pickle"],
)


def shuffled(rng, form, shape=(7, 11), entries=40, dtype=np.float64):
    """Unsorted, with duplicates, as no constructor of SciPy's would leave it."""
    rows, cols = (rng.integers(0, extent, entries) for extent in shape)
    data = values(rng, entries, dtype)
    if form == "coo":
        return scipy.sparse.coo_array((data, (rows, cols)), shape)
    major, minor = (rows, cols) if form == "csr" else (cols, rows)
    starts = np.searchsorted(np.sort(major), np.arange(shape[form == "csc"] + 1))
    return getattr(scipy.sparse, f"{form}_array")((data, minor, starts), shape)
