"""SciPy's sparse arrays and matrices, on either side."""

import numpy as np
import pytest
import scipy.sparse

import matloom
from matloom import matmul
from support import TYPES, assert_same, peak_allocation, values


def mostly_zeros(rng, shape, dtype=np.float64):
    return values(rng, shape, dtype) * (rng.random(shape) < 0.3)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_format_on_either_side(rng, form, kind):
    dense = mostly_zeros(rng, (7, 11))
    sparse = getattr(scipy.sparse, f"{form}_{kind}")(dense)
    for shape in (11, 5), (11,), (2, 3, 11, 5), (11, 0):
        b = values(rng, shape)
        assert_same(matmul(sparse, b), dense @ b)
    for shape in (5, 7), (7,), (2, 3, 5, 7), (0, 7):
        a = values(rng, shape)
        assert_same(matmul(a, sparse), a @ dense)


@pytest.mark.parametrize("first", [x for x in TYPES if x != np.float16], ids=str)
def test_types_promote_as_for_dense_operands(rng, first):
    dense = mostly_zeros(rng, (7, 11), first)
    for second in TYPES:
        b = values(rng, (11, 5), second)
        assert_same(matmul(scipy.sparse.csr_array(dense), b), dense @ b)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_out_and_scalars(rng, dtype):
    dense, b, out = mostly_zeros(rng, (7, 11)), values(rng, (11, 5)), values(rng, (5, 7), dtype).T
    expected = (2 * dense @ b[::-1] - out).astype(dtype)
    assert_same(matmul(scipy.sparse.csc_array(dense), b[::-1], out, alpha=2, beta=-1), expected)


def test_unsorted_duplicates_add_and_stay_as_they_are():
    a = scipy.sparse.coo_array(([1, 2, 4], ([1, 0, 1], [0, 1, 0])), shape=(3, 2))
    assert matmul(a, [[1, 10], [100, 1000]]).tolist() == [[200, 2000], [5, 50], [0, 0]]
    assert (a.row.tolist(), a.data.tolist()) == ([1, 0, 1], [1, 2, 4])


@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0)])
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_no_entries(form, shape):
    a = scipy.sparse.coo_array(shape).asformat(form)
    assert_same(matmul(a, np.full((shape[1], 2), np.nan)), np.zeros((shape[0], 2)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_arrays_are_borrowed(rng, form):
    a, b = scipy.sparse.coo_array(np.ones((300, 400))).asformat(form), values(rng, 400)
    assert peak_allocation(lambda: matmul(a, b)) < a.data.nbytes / 20


def test_arrays_that_cannot_be_borrowed(rng):
    dense, b = mostly_zeros(rng, (7, 11)), values(rng, 11)
    a = scipy.sparse.csr_array(dense)
    a.data = np.repeat(a.data, 2)[::2]
    a.indptr = a.indptr.astype(np.int64)
    assert_same(matmul(a, b), dense @ b)


@pytest.mark.parametrize(
    ("attribute", "content", "message"),
    [
        ("indices", [0, 5], "5"),
        ("indices", [0, -1], "-1"),
        ("indptr", [0, 3, 2], "3"),
        ("indptr", [0, 1, 3], "not a valid CSR matrix"),
        ("indptr", [0, 2], "not a valid CSR matrix"),
        ("data", [1], "not a valid CSR matrix"),
    ],
)
def test_a_damaged_matrix_is_refused_before_out_is_written(attribute, content, message):
    a, out = scipy.sparse.csr_array(np.eye(2)), np.full(2, 7.0)
    setattr(a, attribute, np.array(content, np.int32))
    with pytest.raises(ValueError, match=message):
        matmul(a, np.ones(2), out)
    assert out.tolist() == [7, 7]


def test_refusals():
    a = scipy.sparse.csr_array(np.eye(2))
    with pytest.raises(TypeError, match="sparse times sparse"):
        matmul(a, a)
    with pytest.raises(TypeError, match="out must be a dense array, not a csr_array"):
        matmul(np.eye(2), np.eye(2), out=a)
    with pytest.raises(ValueError, match="B is sparse, so it must have 2 axes"):
        matmul(np.eye(2), scipy.sparse.coo_array(np.ones(2)))
    with pytest.raises(ValueError, match="A has 2 columns but B has 3 rows"):
        matmul(a, np.ones(3))


def test_explain():
    a, b = scipy.sparse.csr_array(np.eye(3)), np.ones((3, 3))
    assert "  CSR with 3 entries" in matloom.explain(a, b)
    assert "transposed CSR with 3 entries" in matloom.explain(a.tocsc(), b)
    assert "transposed COO with 3 entries" in matloom.explain(b, a.tocoo())
