"""SciPy's sparse arrays and matrices, on either side."""

import functools
import sys

import numpy as np
import pytest
import scipy.sparse

import matloom
from matloom import SparseMatrix, _general, matmul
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
    matmul(a, b)  # the extension now knows the class
    setattr(a, attribute, change(getattr(a, attribute)))
    assert_same(matmul(a, b), dense @ b)
    assert_same(SparseMatrix(a) @ b, dense @ b)


@pytest.mark.parametrize("multiply", [matmul, _general.matmul], ids=["short", "general"])
@every_damage
def test_a_damaged_matrix_is_refused_before_out_is_written(
    multiply, form, attribute, content, message
):
    a, out = scipy.sparse.csr_array(np.eye(2)).asformat(form), np.full(2, 7.0)
    matmul(a, out)  # the extension now knows the class
    setattr(a, attribute, np.array(content, np.int32))
    with pytest.raises(ValueError, match=message):
        multiply(a, np.ones(2), out)
    with pytest.raises(ValueError, match=message):
        multiply(np.ones(2), a, out)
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


def runs_our_python(call):
    files = []
    sys.setprofile(lambda frame, event, argument: files.append(frame.f_code.co_filename))
    try:
        call()
    finally:
        sys.setprofile(None)
    return _general.__file__ in files


@pytest.mark.parametrize("take", [lambda x: x, SparseMatrix], ids=["view", "prepared"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_the_short_path_gives_the_bits_of_the_general_one(rng, form, kind, index_type, take):
    dense = rng.standard_normal((7, 11), np.float32) * (rng.random((7, 11)) < 0.6)
    source = getattr(scipy.sparse, f"{form}_{kind}")(dense)
    if form == "coo":
        source.coords = tuple(x.astype(index_type) for x in source.coords)
    else:
        source.indptr, source.indices = map(index_type, (source.indptr, source.indices))
    s, x = take(source), rng.standard_normal((2, 11, 7))
    for a, b in (s, x), (s, x[0, ::-1, 0]), (x[:, ::2], s), (x[0, 0].astype("c8"), s):
        for options in {}, {"alpha": 0.3, "batch_invariant": True}, {"dtype": "c16"}:
            expected = _general.matmul(a, b, **options)
            assert_same(matmul(a, b, **options), expected)
            out = expected.copy()
            assert not runs_our_python(functools.partial(matmul, a, b, out, beta=2, **options))
            assert runs_our_python(functools.partial(matmul, a, b, (expected,), beta=2, **options))
            assert_same(out, expected)


def test_the_short_path_leaks_no_reference():
    a, b = scipy.sparse.csr_array(np.eye(2)), np.ones(2)
    s, counts = SparseMatrix(a), set()
    for _ in range(3):
        matmul(a, b)
        matmul(b, s)
        counts.add(tuple(map(sys.getrefcount, (a, s, b, a.data, a.indices, a.indptr, a.shape))))
    assert len(counts) == 1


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
