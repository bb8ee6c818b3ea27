"""SciPy's sparse arrays and matrices, on either side."""

import sys

import numpy as np
import pytest
import scipy.sparse

import matloom
from matloom import SparseMatrix, matmul
from sparse_cases import every_damage
from support import TYPES, assert_same, mostly_zeros, peak_allocation, values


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


@pytest.mark.parametrize(
    ("attribute", "change"),
    [
        ("data", lambda x: np.repeat(x, 2)[::2]),
        ("data", lambda x: x.astype(">f8")),
        ("indptr", np.int64),
        ("indices", np.uint32),
        ("indices", lambda x: x.astype(">i4")),
        ("indices", lambda x: np.frombuffer(b"x" + x.tobytes(), x.dtype, offset=1)),
    ],
)
def test_arrays_that_cannot_be_borrowed(rng, attribute, change):
    dense, b = mostly_zeros(rng, (7, 11)), values(rng, 11)
    a = scipy.sparse.csr_array(dense)
    setattr(a, attribute, change(getattr(a, attribute)))
    assert_same(matmul(a, b), dense @ b)
    assert_same(SparseMatrix(a) @ b, dense @ b)


@every_damage
def test_a_damaged_matrix_is_refused_before_out_is_written(form, attribute, content, message):
    a, out = scipy.sparse.csr_array(np.eye(2)).asformat(form), np.full(2, 7.0)
    setattr(a, attribute, np.array(content, np.int32))
    with pytest.raises(ValueError, match=message):
        matmul(a, np.ones(2), out)
    with pytest.raises(ValueError, match=message):
        matmul(np.ones(2), a, out)
    with pytest.raises(ValueError, match=message):
        SparseMatrix(a)
    assert out.tolist() == [7, 7]


def test_fractional_indices_are_not_rounded():
    a = scipy.sparse.csr_array(np.eye(2))
    a.indices = np.array([0.5, 1])
    with pytest.raises(TypeError, match="indices of the type float64"):
        matmul(a, np.ones(2))


def test_room_after_the_last_row_is_not_read():
    a = scipy.sparse.csr_array(np.eye(2))
    a.indices, a.data = np.int32([0, 1, 99]), np.array([1, 2, np.nan])
    for matrix in a, a, SparseMatrix(a):
        assert matmul(matrix, np.ones(2)).tolist() == [1, 2]


@pytest.mark.parametrize("take", [lambda x: x, SparseMatrix], ids=["view", "prepared"])
@pytest.mark.parametrize("form", ["dia", "bsr", "csr", "csc", "coo", "lil"])
def test_a_stored_zero_times_nan_is_nan(form, take):
    a = scipy.sparse.csr_array(([0.0, 2.0], [0, 1], [0, 1, 2]))
    a = scipy.sparse.dia_array(([[0.0, 2.0]], [0]), (2, 2)) if form == "dia" else a.asformat(form)
    x = np.array([np.nan, 1])
    for result in matmul(take(a), x), matmul(x, take(a)):
        np.testing.assert_array_equal(result, [np.nan, 2])


def test_diagonals_longer_or_shorter_than_the_matrix(rng):
    for width in 3, 7, 12:
        a = scipy.sparse.dia_array((values(rng, (4, width)), [9, -2, 0, 3]), (5, 7))
        assert_same(matmul(a, np.eye(7)), a.toarray())


def test_a_product_leaks_no_reference():
    a, b = scipy.sparse.csr_array(np.eye(2)), np.ones(2)
    s, counts = SparseMatrix(a), set()
    for _ in range(3):
        matmul(a, b)
        matmul(b, s)
        counts.add(tuple(map(sys.getrefcount, (a, s, b, a.data, a.indices, a.indptr, a.shape))))
    assert len(counts) == 1


def test_refusals():
    a = scipy.sparse.csr_array(np.eye(2))
    with pytest.raises(TypeError, match="out must be a dense array, not a csr_array"):
        matmul(np.eye(2), np.eye(2), out=a)
    with pytest.raises(ValueError, match="A has 2 columns but B has 3 rows"):
        matmul(a, np.ones(3))


def test_explain():
    a, b = scipy.sparse.csr_array(np.eye(3)), np.ones((3, 3))
    assert "  CSR with 3 entries" in matloom.explain(a, b)
    assert "transposed CSR with 3 entries" in matloom.explain(a.tocsc(), b)
    assert "transposed COO with 3 entries" in matloom.explain(b, a.tocoo())
    assert "with 3 entries" in matloom.explain(b, scipy.sparse.coo_array(np.ones(3)))
