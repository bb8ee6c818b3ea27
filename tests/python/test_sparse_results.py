"""Sparse times sparse, sampled products and `with_values`, with SciPy and pydata/sparse."""

import pickle
import time

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import matloom
from matloom import SparseMatrix, matmul, sampled_matmul
from sparse_cases import shuffled
from support import assert_same, values

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR")

FORMS = ["csr", "csc", "coo", "bsr", "dia", "lil"]


def thinned(rng, shape, dtype="d"):
    return values(rng, shape, dtype) * (rng.random(shape) < 0.3)


@pytest.mark.parametrize("dtype", "?bhiqfdFD")
def test_sparse_times_sparse(rng, dtype):
    a, b = thinned(rng, (9, 14), dtype), thinned(rng, (14, 11), dtype)
    for left, right in zip(FORMS[:3] * 2, ["csr", "csc", "coo", "coo", "lil", "bsr"], strict=True):
        c = matmul(sp.coo_array(a).asformat(left), sp.coo_array(b).asformat(right))
        assert type(c) is sp.csr_array
        c.check_format()
        assert sp.csr_array((c.data, c.indices, c.indptr)).has_canonical_format
        assert_same(c.toarray(), a @ b)


def test_the_result_follows_the_operands(rng):
    a, b = sp.csr_matrix([[1.0, 1]]), sp.csr_matrix([[1.0], [-1]])
    assert type(c := matmul(a, b)) is sp.csr_matrix
    assert (c.nnz, c.data[0]) == (1, 0)
    for c in (
        SparseMatrix(a) @ abs(b),
        matmul(a, SparseMatrix(abs(b))),
        SparseMatrix(a) @ SparseMatrix(a).T,
    ):
        assert_same(pickle.loads(pickle.dumps(c)).values, np.array([2.0]))
    assert_same(matmul(a, abs(b), alpha=-2, dtype="f").data, np.float32([-4]))
    assert "CSR with 2 entries times" in matloom.explain(a, b)
    wide = sp.coo_array(([3.0], ([1], [2**40])), shape=(2, 2**41))
    assert matmul(a, wide).indices.tolist() == [2**40]


def test_a_dense_out(rng):
    a, b, old = thinned(rng, (9, 14)), thinned(rng, (14, 11)), values(rng, (9, 11), "d")
    for out in old.copy(), np.asfortranarray(old), old.astype("D"):
        assert matmul(sp.csr_array(a), sp.csc_array(b), out, alpha=2, beta=-1) is out
        assert np.array_equal(out, 2 * a @ b - old)


def test_refusals():
    s, out = sp.csr_array(np.eye(3)), np.full((3, 3), 7.0)
    bad = s.copy()
    bad.indices[1] = 9
    for error, words, call in [
        (ValueError, "B: sparse entry 1 has column index 9", lambda: matmul(s, bad, out)),
        (ValueError, "A: sparse entry 1", lambda: matmul(bad, s)),
        (ValueError, "the pattern: sparse entry 1", lambda: sampled_matmul(out, out, bad)),
        (ValueError, "no bias", lambda: matmul(s, s, bias=np.ones(3))),
        (ValueError, "no bias", lambda: matmul(s, s, out, activation="relu")),
        (ValueError, "beta", lambda: matmul(s, s, beta=1)),
        (ValueError, r"pattern has the shape \(3, 3\)", lambda: sampled_matmul(out[:2], out, s)),
        (ValueError, "must be matrices", lambda: sampled_matmul(out[0], out, s)),
        (TypeError, "both dense or both sparse", lambda: sampled_matmul(s, out, s)),
        (TypeError, "pattern must be a sparse", lambda: sampled_matmul(out, out, out)),
        (TypeError, "no sparse float16", lambda: matmul(s, s, dtype="e")),
        (ValueError, "3 entries", lambda: SparseMatrix(s).with_values(np.ones(2))),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert (out == 7).all()


def test_a_result_too_large_is_refused_before_it_is_counted():
    column, start = sp.csr_array(np.ones((10**6, 1))), time.process_time()
    with pytest.raises(MemoryError, match="at least 1000000000000 entries"):
        matmul(column, column.T)
    assert time.process_time() - start < 60  # counting would take hours


@pytest.mark.parametrize("form", FORMS)
def test_sampled_products_keep_the_pattern(rng, form):
    a, b = thinned(rng, (8, 5), "F"), thinned(rng, (5, 6), "f")
    pattern = sp.coo_array(rng.random((8, 6)) < 0.4).asformat(form)
    stored = matloom._formats.to_csr(pattern)
    mask = sp.csr_array((np.ones(stored.nnz, "f"), stored.indices, stored.indptr), (8, 6))
    for x, y in (a, b), (sp.csr_array(a), sp.coo_array(b)):
        c = sampled_matmul(x, y, pattern)
        assert type(c) is type(pattern)
        assert np.array_equal(c.toarray(), a @ b * mask.toarray())


def test_sampled_values_come_in_the_patterns_order(rng):
    a, b = values(rng, (8, 5), "d"), values(rng, (5, 8), "d")
    pattern = shuffled(rng, "coo", (8, 8), dtype="f")
    expected = (a @ b)[pattern.row, pattern.col]
    c = sampled_matmul(a, b, pattern)
    assert_same(c.data, expected)
    assert not np.shares_memory(c.row, pattern.row)
    assert_same(sampled_matmul(a, b, SparseMatrix(pattern)).values, expected)
    assert_same(sampled_matmul(b.T, a.T, SparseMatrix(pattern).T).values, expected)


def test_counting_triangles():
    edges = sp.csr_array(1 - np.eye(30, dtype=np.int8))
    assert sampled_matmul(edges, edges, edges, out_dtype="q").sum() == 30 * 29 * 28


def test_with_values_leaves_the_matrix_alone(rng):
    source, x = sp.csc_array(thinned(rng, (9, 7))), values(rng, (9, 3), "d")
    s = SparseMatrix(source)
    t = s.T.with_values((2j * s.values).astype("F"))
    s.values[:] = 0
    assert (t.dtype, t.shape) == (np.complex64, (7, 9))
    assert_same(s.T @ x, source.T @ x)
    s.set_values(0 * source.data)
    del s
    assert np.array_equal(t @ x, 2j * (source.T @ x))


SHAPES = [
    ((5,), (5,)), ((5,), (5, 3)), ((4, 5), (5,)), ((5,), (2, 5, 3)), ((2, 4, 5), (5,)),
    ((2, 4, 5), (5, 3)), ((4, 5), (2, 5, 3)), ((2, 4, 5), (2, 5, 3)), ((3, 1, 4, 5), (2, 5, 3)),
    ((2, 4, 5), (3, 2, 5, 1)),
]  # fmt: skip


@pytest.mark.parametrize("library", ["scipy", "pydata", "torch"])
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_vectors_and_batches(rng, library, shapes):
    a, b = (thinned(rng, shape) for shape in shapes)
    dense, thin, expected = np.array, sp.coo_array, a @ b
    if library == "pydata":
        thin = pytest.importorskip("sparse").GCXS.from_numpy
    if library == "torch":
        dense = pytest.importorskip("torch").tensor
        thin = lambda x: dense(x).to_sparse()  # noqa: E731
    for x, y in (thin(a), dense(b)), (dense(a), thin(b)), (thin(a), thin(b)):
        c, both = (
            matmul(x, y),
            type(x) is type(y) and getattr(x, "is_sparse", 1) == getattr(y, "is_sparse", 1),
        )
        if both and expected.ndim:
            assert type(c).__module__.split(".")[0] == type(x).__module__.split(".")[0]
            c = c.to_dense() if library == "torch" else c.todense()
        assert np.array_equal(c, expected)
        assert np.asarray(c).flags.c_contiguous
        out = dense(np.ones(expected.shape[::-1]))
        out = matloom.transpose(out)
        assert "route:" in matloom.explain(x, y)
        assert "route:" in matloom.explain(x, y, out=out, beta=2)
        assert matmul(x, y, out=out, beta=2) is out
        assert np.array_equal(out, expected + 2)
        if not both:
            bias = values(rng, expected.shape[-1:], "d")
            assert np.array_equal(matmul(x, y, bias=dense(bias)), expected + bias)


def test_a_bad_index_in_a_batch_reaches_no_other_item():
    batch = sp.coo_array(np.ones((2, 2, 2)))
    batch.coords[2][1] = 2
    with pytest.raises(ValueError, match="A: sparse entry 1 has the index 2 along axis 2"):
        matmul(batch, np.ones((2, 2, 2)))


def test_pydata_sparse(rng):
    sparse, a = pytest.importorskip("sparse"), thinned(rng, (6, 6))
    for x in sparse.COO(a), sparse.GCXS(a, compressed_axes=(1,)), sparse.DOK(a):
        assert_same(matmul(x, a), a @ a)
        assert_same(SparseMatrix(x) @ a, a @ a)
        assert_same(matmul(x, x).todense(), a @ a)
        assert type(c := sampled_matmul(a, a, x)) is type(x)
        assert np.array_equal(c.todense(), a @ a * (a != 0))
    with pytest.raises(ValueError, match="fill value must be 0"):
        matmul(sparse.COO(a) + 1, a)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_matrix, sp.coo_array])
@pytest.mark.parametrize("types", ["dd", "fD", "bB", "??"])
def test_accelerate_follows_scipys_rules(accelerated, rng, kind, types):
    a, b = kind(thinned(rng, (9, 14), types[0])), sp.csr_array(thinned(rng, (14, 11), types[1]))
    (c, ours), expected = accelerated(lambda: a @ b), a @ b
    assert ours
    assert (type(c), c.nnz, c.indices.dtype) == (
        type(expected),
        expected.nnz,
        expected.indices.dtype,
    )
    assert_same(c.toarray(), expected.toarray())


@pytest.mark.parametrize("name", ["c.mtx", "c.npz"])
@pytest.mark.parametrize("dtype", "dDq")
def test_the_command_line_writes_a_sparse_file(rng, cli, name, dtype):
    a, words = thinned(rng, (9, 14), dtype), ["multiply", "a.npz", "a.npz", "--transpose-b"]
    sp.save_npz("a.npz", sp.csr_array(a))
    cli(*words, "-o", name)
    c = sp.load_npz(name) if name == "c.npz" else scipy.io.mmread(name, spmatrix=False)
    assert np.array_equal(c.toarray(), a @ a.T)
    assert f"entries:   {c.nnz}" in cli(*words)
    assert "the result is sparse" in cli(*words, "-o", "c.npy", fails=True)


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_hashed_features_take_no_memory_for_each_column(form):
    k = 2**40
    x = scipy.sparse.csr_array(([1.0, 2, 3], [5, k - 1, k - 1], [0, 2, 3]), (2, k)).asformat(form)
    assert matloom.matmul(x, x.T).toarray().tolist() == [[5, 6], [6, 9]]
    assert matloom.matmul(x, matloom.SparseMatrix(x).T, np.empty((2, 2))).tolist() == [
        [5, 6],
        [6, 9],
    ]
