"""Pickles of a `SparseMatrix`."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from matloom import SparseMatrix
from sparse_cases import shuffled
from support import assert_same

RELEASED = Path(__file__).parent / "data" / "sparse_matrices_0.1.0.pickle"


def elements(s):
    return s @ np.eye(s.shape[1], dtype=s.dtype)


def test_the_pickles_of_release_0_1_0_load_whole():
    csr, flipped, coo, converted = pickle.loads(RELEASED.read_bytes())
    assert_same(elements(csr), np.float32([[0, 2, 0], [3, 0, 4]]))
    assert (csr.nnz, csr.device, csr.label) == (3, "cpu", "links")
    assert_same(elements(flipped), np.float32([[0, 3], [2, 0], [0, 4]]))
    assert_same(elements(coo), np.array([[0, 5 + 1j], [2j, 0]]))
    coo.set_values([1, 2, 4])  # in the source's order, which has a duplicate
    assert_same(elements(coo), np.array([[0, 5], [2, 0]], complex))
    assert_same(elements(converted), np.int16([[7, 0], [0, 8]]))
    with pytest.raises(TypeError, match="format DIA"):
        converted.set_values([1, 2])


@pytest.mark.parametrize("protocol", [*range(pickle.HIGHEST_PROTOCOL + 1), "deepcopy"])
def test_every_protocol_keeps_values_shared(rng, protocol):
    source = shuffled(rng, "csr")
    s = SparseMatrix(source)
    family = s.T, s, SparseMatrix(s)
    flipped, loaded, apart = (
        copy.deepcopy(family)
        if protocol == "deepcopy"
        else pickle.loads(pickle.dumps(family, protocol))
    )
    loaded.set_values(2 * source.data)
    assert_same(elements(flipped), 2 * source.toarray().T)
    for matrix in apart, s:
        assert_same(elements(matrix), source.toarray())


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize(
    ("key", "damage"),
    [
        *((name, lambda x: x[:-8]) for name in ("rows", "cols", "values")),
        *((name, lambda x: x + b"\0") for name in ("rows", "cols", "values")),
        ("rows", lambda x: b""),
        ("cols", lambda x: b"\x7f" * len(x)),
        ("values", lambda x: "text"),
        ("entries", lambda x: 10**9),
        ("shape", lambda x: (2, 2)),
        ("shape", lambda x: (-1, 11)),
        ("shape", lambda x: (7, 11, 1)),
        ("shape", lambda x: (2**70, 2**70)),
        ("dtype", lambda x: np.dtype(complex)),
        ("index_dtype", lambda x: "int8"),
        ("compressed", lambda x: not x),
    ],
)
def test_a_damaged_state_is_refused(rng, form, has_checksum, key, damage):
    state = SparseMatrix(shuffled(rng, form)).__getstate__()
    state[key] = damage(state[key])
    if not has_checksum:
        del state["checksum"]
    with pytest.raises(ValueError, match="pickle of a SparseMatrix cannot be loaded"):
        SparseMatrix.__new__(SparseMatrix).__setstate__(state)


def test_a_changed_value_is_noticed():
    data = pickle.dumps(SparseMatrix(scipy.sparse.csr_array([[3.0]])))
    with pytest.raises(ValueError, match="checksum"):
        pickle.loads(data.replace(np.float64(3).tobytes(), np.float64(4).tobytes()))
