"""`matloom.SparseMatrix`, made from SciPy's matrices."""

import copy
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import matloom
from matloom import SparseMatrix, matmul
from sparse_cases import every_duplicate, shuffled
from support import TYPES, assert_same, mostly_zeros, run_script, values


def elements(s):
    return s @ np.eye(s.shape[1])


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_format_on_either_side(rng, form, kind):
    dense = mostly_zeros(rng, (7, 11))
    s = SparseMatrix(getattr(scipy.sparse, f"{form}_{kind}")(dense))
    for matrix, whole in (s, dense), (s.T, dense.T), (s.T.T, dense):
        m, k = whole.shape
        assert (matrix.shape, matrix.dtype) == ((m, k), np.float64)
        for shape in (k, 5), (k,), (2, 3, k, 5), (k, 0):
            b = values(rng, shape)
            assert_same(matrix @ b, whole @ b)
            assert_same(matmul(matrix, b), whole @ b)
        for shape in (5, m), (m,), (2, 3, 5, m), (0, m):
            a = values(rng, shape)
            assert_same(a @ matrix, a @ whole)
            assert_same(matmul(a, matrix), a @ whole)


@pytest.mark.parametrize("first", [x for x in TYPES if x != np.float16], ids=str)
def test_types_promote_as_for_dense_operands(rng, first):
    dense = mostly_zeros(rng, (7, 11), first)
    s = SparseMatrix(scipy.sparse.csr_array(dense))
    for second in TYPES:
        b = values(rng, (11, 5), second)
        assert_same(s @ b, dense @ b)


def test_lists_options_and_explain(rng):
    dense = mostly_zeros(rng, (2, 3))
    s, out = SparseMatrix(scipy.sparse.csc_array(dense)), np.ones(2, np.float32)
    assert_same([1, 2] @ s, [1, 2] @ dense)
    expected = np.float32(2 * dense @ [1, 2, 3] - 1)
    assert_same(matmul(s, [1, 2, 3], out, alpha=2, beta=-1), expected)
    assert f"{s.nnz} entries" in matloom.explain(s, np.ones(3))
    assert f"{s.nnz} entries" in matloom.explain(np.ones(2), s)


def test_repr_and_nnz(rng):
    s = SparseMatrix(shuffled(rng, "coo")).T
    assert repr(s) == "<matloom.SparseMatrix: 11 x 7 float64 with 40 entries>"
    assert s.device == "cpu"


@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0)])
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_no_entries(form, shape):
    s = pickle.loads(pickle.dumps(SparseMatrix(scipy.sparse.coo_array(shape).asformat(form))))
    s.set_values([])
    assert_same(s @ np.full((shape[1], 2), np.nan), np.zeros((shape[0], 2)))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_the_source_may_change_or_go(rng, form):
    source = shuffled(rng, form)
    dense, flipped = source.toarray(), SparseMatrix(source).T
    for array in (
        source.data,
        *(source.coords if form == "coo" else (source.indices, source.indptr)),
    ):
        array[:] = -1
    del source
    gc.collect()
    assert_same(elements(flipped), dense.T)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@every_duplicate
def test_a_duplicate_is_independent_and_takes_values_in_the_same_order(rng, form, duplicate):
    source = shuffled(rng, form)
    s = SparseMatrix(source)
    source.data = values(rng, 40)
    s.set_values(source.data)
    before, other = source.toarray(), duplicate(s.T)
    assert (type(other), other.dtype) == (SparseMatrix, s.dtype)
    assert_same(elements(other), before.T)
    source.data = values(rng, 40)
    other.set_values(source.data)
    assert_same(elements(other), source.toarray().T)
    assert_same(elements(s), before)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_new_values_reach_transposes_and_shallow_copies(rng, form):
    source = shuffled(rng, form)
    s = SparseMatrix(source)
    flipped, alias = s.T, copy.copy(s)
    fresh = values(rng, 40)
    vectors = fresh[::-1], fresh.tolist(), -fresh.astype(np.int8), fresh.astype(">f8")
    for matrix, vector in zip((s, flipped, alias, s), vectors, strict=True):
        matrix.set_values(vector)
        source.data = np.array(vector, np.float64)
        assert_same(elements(alias), source.toarray())
        assert_same(elements(flipped), source.toarray().T)


def test_refused_values_leave_the_old_ones():
    s = SparseMatrix(scipy.sparse.csr_array(np.eye(2)))
    for vector, error, message in [
        (np.ones(3), ValueError, "the matrix has 2 entries"),
        (np.ones((1, 2)), ValueError, "shape"),
        (5.0, ValueError, "no axes"),
        ([1j, 1j], TypeError, "cannot cast the values from complex128 to float64"),
    ]:
        with pytest.raises(error, match=message):
            s.set_values(vector)
    assert_same(elements(s), np.eye(2))


def test_a_converted_format_has_no_order_for_new_values():
    s = SparseMatrix(scipy.sparse.bsr_array(np.ones((4, 4)), blocksize=(2, 2)))
    for matrix in s, s.T, copy.deepcopy(s), SparseMatrix(s):
        with pytest.raises(TypeError, match=r"format BSR.*tocsr"):
            matrix.set_values(np.ones(16))


def test_refusals():
    source = scipy.sparse.csr_array(np.eye(2))
    s = SparseMatrix(source)
    with pytest.raises(TypeError, match="not a dense ndarray"):
        SparseMatrix(np.eye(2))
    with pytest.raises(TypeError, match="out must be a dense array, not a SparseMatrix"):
        matmul(np.eye(2), np.eye(2), out=s)
    with pytest.raises(ValueError, match="A has 2 columns but B has 3 rows"):
        s @ np.ones(3)
    source.indices[1] = 5
    with pytest.raises(ValueError, match=r"entry 1 .* 5"):
        SparseMatrix(source)


def test_a_product_that_has_its_operands_keeps_the_old_values(rng):
    source = shuffled(rng, "coo")
    s, before = SparseMatrix(source), source.toarray()

    class Meddler:
        """Read after the matrix, as if another thread had run in between."""

        def __array__(self, dtype=None, copy=None):
            source.data = values(rng, 40)
            s.T.set_values(source.data)
            return np.eye(11)

    assert_same(s @ Meddler(), before)
    assert_same(elements(s), source.toarray())


def test_threads_see_one_set_of_values_or_the_other():
    s, b = SparseMatrix(scipy.sparse.csr_array(np.ones((300, 300)))), np.ones((300, 16))
    done = threading.Event()

    def multiply(matrix):
        seen = set()
        while not done.is_set() or not seen:
            result = matrix @ b
            assert result.min() == result.max()
            seen.add(result[0, 0])
        return seen

    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(multiply, x) for x in (s, s.T, s, s.T)]
        try:
            for i in range(40):
                s.set_values(np.full(s.nnz, 1.0 + i % 2))
        finally:
            done.set()
    assert set().union(*(x.result() for x in results)) <= {300, 600}
    assert_same(s.T @ b, np.full_like(b, 600))


FORMAT_1 = (
    b"\x80\x04\x95<\x01\0\0\0\0\0\0\x8c\x07matloom\x94\x8c\x0cSparseMatrix\x94\x93\x94)\x81\x94}"
    b"\x94(\x8c\x07version\x94K\x01\x8c\x05shape\x94K\x02K\x03\x86\x94\x8c\ncompressed\x94\x88"
    b"\x8c\ttranspose\x94\x88\x8c\x07entries\x94K\x03\x8c\x0bindex_dtype\x94\x8c\x05int32\x94"
    b"\x8c\x05dtype\x94\x8c\x05numpy\x94\x8c\x05dtype\x94\x93\x94\x8c\x02f8\x94\x89\x88\x87\x94R"
    b"\x94(K\x03\x8c\x01<\x94NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0t\x94b\x8c\x04rows\x94C\x10"
    b"\0\0\0\0\x01\0\0\0\x02\0\0\0\x03\0\0\0\x94\x8c\x04cols\x94C\x0c\x01\0\0\0\0\0\0\0\x01\0\0\0"
    b"\x94\x8c\x06values\x94C\x18\0\0\0\0\0\0\x08@\0\0\0\0\0\0\0@\0\0\0\0\0\0\x10@\x94\x8c\x06"
    b"device\x94J\xff\xff\xff\xff\x8c\x0econverted_from\x94N\x8c\nattributes\x94}\x94ub."
)


def test_a_saved_pickle_loads_and_a_later_format_is_refused():
    assert elements(pickle.loads(FORMAT_1)).tolist() == [[0, 2, 0], [3, 0, 4]]
    with pytest.raises(ValueError, match="format 2, by a later matloom"):
        pickle.loads(FORMAT_1.replace(b"version\x94K\x01", b"version\x94K\x02"))


def test_a_pickle_loads_without_scipy(rng, tmp_path):
    source = shuffled(rng, "csc")
    (tmp_path / "s").write_bytes(pickle.dumps(SparseMatrix(source)))
    run_script(f"""
        import pickle, pathlib, sys
        s = pickle.loads(pathlib.Path({str(tmp_path / "s")!r}).read_bytes())
        assert (s @ np.eye(11)).tolist() == {source.toarray().tolist()}
        assert "scipy" not in sys.modules
    """)


def test_a_child_forked_during_the_first_product_can_multiply():
    run_script("""
        import os, signal, threading, time, scipy.sparse
        source = scipy.sparse.random_array((200_000, 200_000), density=5e-5, format="csr", rng=0)
        s, x = matloom.SparseMatrix(source).T, np.ones(200_000)
        expected = source.T @ x
        first = threading.Thread(target=matloom.matmul, args=(s, x))
        first.start()
        time.sleep(0.005)  # the other thread is now making the transpose's layout
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(0 if np.allclose(s @ x, expected) else 1)
        assert os.wait()[1] == 0, "the child hung, or was wrong"
        first.join()
    """)


BOTH_FORMS = pytest.mark.parametrize("form", [lambda x: x, SparseMatrix])


@BOTH_FORMS
@pytest.mark.parametrize("length", [257, 9000])
def test_an_infinity_survives_a_complex_row_that_is_summed_in_pieces(form, length):
    b = np.ones(length, complex)
    b[0] = np.inf
    c = matloom.matmul(form(scipy.sparse.csr_array(np.full((1, length), 2 + 3j))), b)
    assert c[0] == complex(np.inf, np.inf)


@pytest.mark.parametrize("n", [1, 5, 40])
def test_batch_invariant_bits_are_the_same_borrowed_and_prepared(n):
    rng = np.random.default_rng(n)
    a = scipy.sparse.csr_array(np.triu(rng.standard_normal((700, 700))))
    b = rng.standard_normal((700, n))
    borrowed, prepared = (matloom.matmul(x, b, batch_invariant=True) for x in (a, SparseMatrix(a)))
    assert borrowed.tobytes() == prepared.tobytes()


@BOTH_FORMS
def test_bits_do_not_depend_on_whether_the_result_overlaps_a_strided_vector(form):
    rng = np.random.default_rng(0)
    a, x = (
        form(scipy.sparse.csr_array(rng.standard_normal((50, 50)))),
        rng.standard_normal(100)[::2],
    )
    apart = matloom.matmul(a, x)
    assert matloom.matmul(a, x, out=x).tobytes() == apart.tobytes()


@BOTH_FORMS
@pytest.mark.parametrize("n", [1, 8])
def test_a_broadcast_dense_operand_is_not_copied_out(form, n):
    k = 10**9
    a = form(scipy.sparse.csr_array(([2.0], ([1], [k - 1])), shape=(2, k)))
    b = np.broadcast_to(np.float32(3), (k, n))
    assert int(matloom.explain(a, b).split("workspace:")[1].split()[0]) < 2**20
    assert matloom.matmul(a, b).tolist() == [[0] * n, [6] * n]
