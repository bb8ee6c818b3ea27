"""Sparse matrices of PyTorch and CuPy on a GPU, borrowed and prepared."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import matloom
from gpu_libraries import CuPy, PyTorch
from matloom import SparseMatrix, matmul
from sparse_cases import every_damage, every_duplicate, shuffled
from support import TYPES, assert_same, mostly_zeros, needs_gpu, run_script, values, workspace

pytestmark = [needs_gpu, pytest.mark.filterwarnings("ignore:Sparse")]

every_form = pytest.mark.parametrize("form", ["csr", "csc", "coo"])
both_ways = pytest.mark.parametrize("take", [lambda x: x, SparseMatrix], ids=["view", "prepared"])


@pytest.fixture(params=[PyTorch, CuPy])
def gpu(request):
    return request.param()


def elements(gpu, s):
    return gpu.host(matmul(s, gpu.dense(np.eye(s.shape[1]))))


@every_form
def test_a_matrix_from_the_cpu(gpu, rng, form):
    source = shuffled(rng, form)
    for device in "cuda", gpu.dense(np.ones(1)).device:
        s = SparseMatrix(source, device=device)
        assert s.device == "cuda:0"
        assert_same(elements(gpu, s), source.toarray())


@both_ways
@every_form
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_duplicates_on_either_side(gpu, rng, form, index_type, take):
    source = shuffled(rng, form, (70, 110), 900)
    if form == "coo":
        source.coords = tuple(map(index_type, source.coords))
    else:
        source.indptr, source.indices = map(index_type, (source.indptr, source.indices))
    s, dense = take(gpu.sparse(source)), source.toarray()
    for shape in (110, 37), (110,), (2, 3, 110, 5), (110, 0):
        b = values(rng, shape)
        assert_same(gpu.host(matmul(s, gpu.dense(b))), dense @ b)
    for shape in (37, 70), (70,), (2, 3, 5, 70), (0, 70):
        a = values(rng, shape)
        assert_same(gpu.host(matmul(gpu.dense(a), s)), a @ dense)


@both_ways
@pytest.mark.parametrize("first", [x for x in TYPES if x != np.float16], ids=str)
def test_types_promote_as_for_dense_operands(rng, first, take):
    gpu, dense = PyTorch(), mostly_zeros(rng, (7, 11), first)
    s = take(gpu.sparse(scipy.sparse.csr_array(dense)))
    for second in TYPES:
        b = values(rng, (11, 5), second)
        assert_same(gpu.host(matmul(s, gpu.dense(b))), dense @ b)


@both_ways
@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr", "sparse_csc"])
@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "complex64"])
def test_what_pytorch_makes(rng, name, layout, take):
    gpu, kind = PyTorch(), np.complex64 if name == "complex64" else np.float32
    dense, b = mostly_zeros(rng, (7, 11), kind), values(rng, (7, 8), kind)
    x, y, expected = (
        gpu.dense(each).to(getattr(gpu.torch, name)) for each in (dense, b, dense.T.conj() @ b)
    )
    sparse = x.to_sparse(layout=getattr(gpu.torch, layout))
    assert_same(matmul(take(sparse.mH), y), expected)
    assert_same(matmul(y.mH, take(sparse)), expected.mH)


@both_ways
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia"])
def test_what_cupy_makes(rng, form, take):
    gpu, dense = CuPy(), mostly_zeros(rng, (7, 11))
    source = getattr(scipy.sparse, f"{form}_matrix")(dense)
    arguments = (gpu.dense(source.data), gpu.dense(source.offsets)) if form == "dia" else source
    sparse = getattr(gpu.formats, f"{form}_matrix")(arguments, shape=dense.shape)
    assert_same(elements(gpu, take(sparse)), dense)
    if form == "dia":
        with pytest.raises(TypeError, match=r"format DIA.*tocsr"):
            SparseMatrix(sparse).set_values(sparse.data)
    else:
        assert_same(elements(gpu, take(sparse.T)), dense.T)


@both_ways
def test_out_and_scalars_on_the_device(gpu, rng, take):
    source, b, c = shuffled(rng, "csc"), values(rng, (5, 22)), values(rng, (5, 7))
    out, scalars = gpu.dense(c).T, gpu.dense([2.0, -1.0])
    s, view = take(gpu.sparse(source)), gpu.dense(b)[:, ::2].T
    assert matmul(s, view, out, alpha=scalars[0], beta=scalars[1]) is out
    assert_same(gpu.host(out), 2 * source.toarray() @ b[:, ::2].T - c.T)


@both_ways
def test_the_result_may_be_the_dense_operand(gpu, rng, take):
    source, b = shuffled(rng, "csr", (50, 50), 400), values(rng, (50, 8))
    x = gpu.dense(b)
    assert_same(gpu.host(matmul(take(gpu.sparse(source)), x, out=x)), source @ b)


@every_form
@pytest.mark.parametrize("shape", [(3, 4), (0, 4), (3, 0)])
def test_no_entries(gpu, form, shape):
    view = gpu.sparse(scipy.sparse.coo_array(shape).asformat(form))
    prepared = pickle.loads(pickle.dumps(SparseMatrix(view)))
    prepared.set_values(gpu.dense(np.zeros(0)))
    b = gpu.dense(np.full((shape[1], 2), np.nan))
    for s in view, prepared:
        assert_same(gpu.host(matmul(s, b)), np.zeros((shape[0], 2)))


@every_form
def test_arrays_are_borrowed_and_stay_as_they_are(gpu, rng, form):
    x = gpu.sparse(shuffled(rng, form))
    before = [gpu.host(array) for array in gpu.arrays(x)]
    queue = matloom.Queue("cuda")
    turn = queue._jobs.take_turn([])
    _, event = queue.matmul(x, gpu.dense(np.ones(x.shape[1])))  # a copy would make it wait here
    turn.leave()
    event.wait()
    elements(gpu, x)
    for array, old in zip(gpu.arrays(x), before, strict=True):
        assert_same(gpu.host(array), old)


@both_ways
def test_cupy_arrays_that_cannot_be_borrowed(rng, take):
    gpu, source = CuPy(), shuffled(rng, "csr")
    x = gpu.sparse(source)
    x.data = gpu.dense(np.repeat(source.data, 2))[::2]
    x.indptr, x.indices = gpu.dense(np.int64(source.indptr)), gpu.dense(np.int32(source.indices))
    assert_same(elements(gpu, take(x)), source.toarray())
    x.data = source.data
    with pytest.raises(TypeError, match=r"one of its arrays is a numpy\.ndarray"):
        elements(gpu, take(x))


@every_damage
def test_a_damaged_matrix_is_refused_before_out_is_written(gpu, form, attribute, content, message):
    source = scipy.sparse.csr_array(np.eye(2)).asformat(form)
    setattr(source, attribute, np.array(content, np.int32))
    lengths_differ = form == "coo" and len(content) != 2
    if isinstance(gpu, PyTorch) and (lengths_differ or source.data.ndim > 1):
        pytest.skip("no PyTorch tensor has this fault")
    a = gpu.sparse(source)
    ones, out = gpu.dense(np.ones(2)), gpu.dense(np.full(2, 7.0))
    for call in lambda: matmul(a, ones, out), lambda: matmul(ones, a, out), lambda: SparseMatrix(a):
        with pytest.raises(ValueError, match=message):
            call()
    assert gpu.host(out).tolist() == [7, 7]


@both_ways
def test_refusals(gpu, take):
    on_cpu, x = scipy.sparse.csr_array(np.eye(2)), gpu.dense(np.eye(2))
    s = take(gpu.sparse(on_cpu))
    for arguments, message in [
        ((s, np.eye(2)), "A on cuda:0, B on cpu"),
        (([1, 2], s), "A on cpu, B on cuda:0"),
        ((take(on_cpu), x), "A on cpu, B on cuda:0"),
        ((s, x, np.eye(2)), "out on cpu"),
        ((s, gpu.dense(np.ones(3))), "A has 2 columns but B has 3 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            matmul(*arguments)
    with pytest.raises(ValueError, match="different devices"):
        matmul(s, on_cpu)
    with pytest.raises(TypeError, match=r"out .*must be a dense"):
        matmul(x, x, out=s)


def test_only_a_prepared_matrix_serves_both_libraries(rng):
    source, libraries = shuffled(rng, "coo"), (PyTorch(), CuPy())
    for own, other in libraries, libraries[::-1]:
        with pytest.raises(TypeError, match="each have a current stream"):
            elements(other, own.sparse(source))
        assert_same(elements(other, SparseMatrix(own.sparse(source))), source.toarray())


@both_ways
def test_explain(gpu, rng, take):
    text = matloom.explain(gpu.dense(np.ones(7)), take(gpu.sparse(shuffled(rng, "coo"))))
    assert "transposed COO with 40 entries" in text
    assert "on cuda:0" in text


@both_ways
@every_form
def test_the_bits_repeat(gpu, rng, form, take):
    source = shuffled(rng, form, (1000, 1000), 250_000, np.float32)
    source.data = rng.standard_normal(source.nnz, np.float32)
    b = rng.standard_normal((1000, 24), np.float32)
    x, y = gpu.sparse(source), gpu.dense(b)
    first = gpu.host(matmul(take(x), y))
    np.testing.assert_allclose(first, source @ np.float64(b), atol=1e-3)
    for _ in range(5):
        assert gpu.host(matmul(take(x), y)).tobytes() == first.tobytes()


@both_ways
def test_a_large_batch_and_a_full_matrix(gpu, take):
    two = take(gpu.sparse(scipy.sparse.coo_array([[2.0]])))
    assert (gpu.host(matmul(two, gpu.dense(np.ones((65537, 1, 1))))) == 2).all()
    full = take(gpu.sparse(scipy.sparse.coo_array(np.ones((1000, 1000), np.float32))))
    b = gpu.dense(np.ones((1000, 4096), np.float32))
    assert (gpu.host(matmul(full, b)) == 1000).all()
    assert workspace(matloom.explain(full, b)) < 10**6 * 4096 // 8


@both_ways
def test_the_current_stream_orders_the_check_and_the_product(gpu, rng, take):
    source = shuffled(rng, "csr")
    x, eye = gpu.sparse(source), gpu.dense(np.eye(11))
    elements(gpu, take(x))  # loading a kernel may wait for every stream
    with gpu.side_stream():
        indices, valid = gpu.arrays(x)[1], gpu.dense(source.indices)
        gpu.copy_late(indices, gpu.dense(source.indices + 11))
        gpu.host(indices)
        gpu.copy_late(indices, valid)
        assert_same(gpu.host(matmul(take(x), eye)), source.toarray())


@both_ways
def test_operands_may_go_before_the_product_has_run(gpu, rng, take):
    source, b = shuffled(rng, "coo"), values(rng, (11, 5))
    with gpu.side_stream():
        s, x, late = take(gpu.sparse(source)), gpu.dense(0 * b), gpu.dense(b)
        matmul(s, x)
        gpu.copy_late(x, late)
        result = matmul(s, x)
        del s, x
        gc.collect()
        take(gpu.sparse(shuffled(rng, "coo")))  # which may get the same memory
        assert_same(gpu.host(result), source @ b)


def test_a_borrowed_matrix_cannot_be_captured(gpu, rng):
    source, eye = shuffled(rng, "csr"), gpu.dense(np.eye(11))
    x, out = gpu.sparse(source), gpu.dense(np.zeros((11, 11)))

    def work():
        with pytest.raises(ValueError, match="SparseMatrix"):
            matmul(x, eye, out[:7])
        matmul(eye, eye, out)

    gpu.capture(work)()
    assert_same(gpu.host(out), np.eye(11))


@every_form
def test_a_matrix_and_its_operators(gpu, rng, form):
    source, b = shuffled(rng, form), values(rng, (11, 11))
    view, dense, x = gpu.sparse(source), source.toarray(), gpu.dense(b)
    s = SparseMatrix(view)
    for array in gpu.arrays(view):
        array[...] = gpu.dense(-np.ones_like(gpu.host(array)))
    assert (s.device, s.dtype, s.nnz, s.T.shape) == ("cuda:0", view.dtype, 40, (11, 7))
    assert repr(s) == "<matloom.SparseMatrix: 7 x 11 float64 with 40 entries on cuda:0>"
    assert_same(gpu.host(s @ x), dense @ b)
    assert_same(gpu.host(x @ s.T), b @ dense.T)


@every_form
def test_new_values_reach_transposes_and_shallow_copies(gpu, rng, form):
    source, fresh = shuffled(rng, form), values(rng, 80)
    s = SparseMatrix(gpu.sparse(source))
    flipped, alias = s.T, copy.copy(s)
    vectors = gpu.dense(fresh[:40]), gpu.dense(fresh)[::2], gpu.dense(np.int8(fresh[40:]))
    for matrix, vector in zip((s, flipped, alias), vectors, strict=True):
        matrix.set_values(vector)
        source.data = np.float64(gpu.host(vector))
        assert_same(elements(gpu, alias), source.toarray())
        assert_same(elements(gpu, flipped), source.toarray().T)


def test_refused_values_leave_the_old_ones(gpu):
    on_cpu = scipy.sparse.csr_array(np.eye(2))
    s = SparseMatrix(gpu.sparse(on_cpu))
    for vector, error, message in [
        (gpu.dense(np.ones(3)), ValueError, "the matrix has 2 entries"),
        (gpu.dense([1j, 1j]), TypeError, "cannot cast the values from complex128 to float64"),
        ([5, 5], ValueError, "values are on cpu but the matrix is on cuda:0"),
    ]:
        with pytest.raises(error, match=message):
            s.set_values(vector)
    assert_same(elements(gpu, s), np.eye(2))
    with pytest.raises(ValueError, match="values are on cuda:0 but the matrix is on cpu"):
        SparseMatrix(on_cpu).set_values(gpu.dense(np.ones(2)))


@every_form
@every_duplicate
def test_a_duplicate_follows_the_stream_and_is_independent(gpu, rng, form, duplicate):
    source = shuffled(rng, form)
    s, vector = SparseMatrix(gpu.sparse(source)), gpu.dense(source.data)
    source.data = values(rng, 40)
    fresh = gpu.dense(source.data)
    with gpu.side_stream():
        gpu.copy_late(vector, fresh)
        s.set_values(vector)
        before, other = source.toarray(), duplicate(s.T)
        assert (type(other), other.dtype, other.device) == (SparseMatrix, s.dtype, "cuda:0")
        assert_same(elements(gpu, other), before.T)
        source.data = values(rng, 40)
        other.set_values(gpu.dense(source.data))
        assert_same(elements(gpu, other), source.toarray().T)
        assert_same(elements(gpu, s), before)


def test_a_pickle_needs_a_gpu_but_no_gpu_library(rng, tmp_path):
    path = tmp_path / "s"
    path.write_bytes(pickle.dumps(SparseMatrix(CuPy().sparse(shuffled(rng, "csc")))))
    load = f"import pickle, sys\nload = lambda: pickle.load(open({str(path)!r}, 'rb'))\n"
    run_script(load + "assert load().device == 'cuda:0' and 'cupy' not in sys.modules")
    refused = "try: load()\nexcept RuntimeError as error: print(error)"
    assert "cannot use cuda:0" in run_script(load + refused, CUDA_VISIBLE_DEVICES="").stdout


def test_a_graph_replays_first_products_and_new_values(gpu, rng):
    source, b = shuffled(rng, "coo", (9, 9)), values(rng, (9, 4))
    s, vector, x = SparseMatrix(gpu.sparse(source)), gpu.dense(source.data), gpu.dense(b)
    middle, out = gpu.dense(0 * b), gpu.dense(0 * b)

    def work():
        s.set_values(vector)
        matmul(s.T, matmul(s, x, middle), out)

    replay = gpu.capture(work)
    for _ in range(2):
        source.data = values(rng, 40)
        vector[...] = gpu.dense(source.data)
        replay()
        assert_same(gpu.host(out), source.T @ (source @ b))


def test_threads_on_their_own_streams_share_a_matrix(gpu, rng):
    source = shuffled(rng, "coo", (300, 300), 9000)
    s, dense = SparseMatrix(gpu.sparse(source)), source.toarray()

    def on_a_stream(matrix):
        with gpu.side_stream():
            return elements(gpu, matrix)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(on_a_stream, [s, s.T] * 4))
    for result, expected in zip(results, [dense, dense.T] * 4, strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_new_values_are_refused_once_cupy_has_sorted_the_source(rng, form):
    gpu = CuPy()
    source = scipy.sparse.csr_array(([4.0, 1.0], [1, 0], [0, 2]))
    x = gpu.sparse(source.tocoo() if form == "coo" else source)
    s = SparseMatrix(x)
    s.set_values(x.data / 4)
    assert elements(gpu, s).tolist() == [[0.25, 1]]
    x.has_canonical_format = x.has_sorted_indices = False
    x.sum_duplicates()
    with pytest.raises(ValueError, match="sorted in place"):
        s.set_values(x.data)


def test_cupys_diagonals_keep_their_zeros():
    gpu = CuPy()
    x = gpu.formats.dia_matrix((gpu.dense([[0.0, 2.0]]), gpu.dense([0])), shape=(2, 2))
    np.testing.assert_array_equal(gpu.host(matmul(x, gpu.dense([np.nan, 1]))), [np.nan, 2])
