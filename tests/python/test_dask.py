"""matloom.dask on the schedulers that run in this process."""

import threading

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import matloom
from support import TYPES, assert_same, run_script, values

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
matmul = matloom.dask.matmul


def read_only(block):
    block = block.view()
    block.flags.writeable = False
    return block


def chunked(x, chunks):
    return da.from_array(x, chunks).map_blocks(read_only, dtype=x.dtype)


def assert_product(lazy, expected):
    """Also that each block is what the array's description says."""
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    da.assert_eq(lazy, expected, rtol=0, atol=0, equal_nan=False)


@st.composite
def chunks_of(draw, shape):
    """Empty blocks included."""
    cuts = (sorted(draw(st.lists(st.integers(0, n), max_size=3))) for n in shape)
    return tuple(tuple(np.diff([0, *x, n]).tolist()) for x, n in zip(cuts, shape, strict=True))


@settings(max_examples=80)
@given(
    mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, min_side=0, max_side=6
    ),
    st.data(),
)
def test_any_shapes_and_chunks(shapes, data):
    rng = np.random.default_rng(0)
    a, b = (values(rng, shape) for shape in shapes.input_shapes)
    lazy = matmul(*(chunked(x, data.draw(chunks_of(x.shape))) for x in (a, b)))
    assert_product(lazy, np.asarray(a @ b))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_through_a_deep_tree(rng, dtype):
    a, b = values(rng, (2, 1, 5, 90), dtype), values(rng, (3, 90, 7), dtype)
    assert_product(matmul(chunked(a, (1, 1, 5, 4)), chunked(b, (2, 7, 7))), a @ b)


@pytest.mark.parametrize("chunks", [1, 4], ids=["added", "accumulated"])
@pytest.mark.parametrize(("dtype", "big"), [(np.float16, 2048), (ml_dtypes.bfloat16, 256)])
def test_narrow_floats_are_rounded_once(dtype, big, chunks):
    """Each block of K sums to big + 1, which the type cannot hold."""
    a = chunked(np.tile(np.array([big, 1, -big, 0], dtype), (chunks, 5)), (1, 2))
    b = chunked(np.ones((20, chunks), dtype), (2, 1))
    assert_same(matmul(a, b).compute(), np.full((chunks, chunks), 5, dtype))


def test_wide_and_narrow_results():
    x = chunked(np.int8([100, 100]), 1)
    assert_product(matmul(x, x), np.array(32, np.int8))
    assert_product(matmul(x, x, out_dtype=np.int32), np.array(20000, np.int32))
    y = chunked(np.array([2.0**30 + 1, -(2.0**30)]), 1)
    assert_product(matmul(y, [1, 1], out_dtype=np.float32), np.array(1, np.float32))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.complex64])
def test_integers_are_summed_widely_for_a_floating_result(dtype):
    a, b = np.int32([[2**24 + 1, 0, -(2**24), 0]]), np.ones((4, 1), np.int32)
    lazy = matmul(chunked(a, 2), chunked(b, 2), out_dtype=dtype)
    assert_same(lazy.compute(), np.ones((1, 1), dtype))


def test_sums_of_bytes_are_rounded_once(rng):
    a = rng.integers(0, 256, (5, 40000), np.uint8)
    exact = a.astype(np.int64) @ a.T
    x = chunked(a, (5, 3000))
    assert_product(matmul(x, x.T, out_dtype=np.float32), exact.astype(np.float32))


@pytest.mark.filterwarnings("error")
def test_overflow_gives_no_warning():
    x = chunked(np.float16([300, 300]), 1)
    assert matmul(x, x).compute() == np.inf
    assert np.isnan(matmul(x, chunked(np.array([np.inf, -np.inf]), 1)).compute())


@pytest.mark.parametrize("kind", ["csr_array", "csc_array", "coo_array", "coo_matrix", "bsr_array"])
def test_sparse_blocks_on_either_side(rng, kind):
    a = values(rng, (11, 17)) * (rng.random((11, 17)) < 0.3)
    sparse = da.from_array(a, (4, 6)).map_blocks(getattr(scipy.sparse, kind))
    for shape, chunks in ((17, 5), (6, 2)), ((17,), 4), ((3, 17, 5), (2, 9, 5)):
        b = values(rng, shape)
        assert_product(matmul(sparse, chunked(b, chunks)), a @ b)
    b = values(rng, (2, 5, 11))
    assert_product(matmul(chunked(b, (1, 2, 3)), sparse), b @ a)


def test_operands_in_memory(rng):
    a, b = values(rng, (5, 9)), values(rng, (9, 4))
    for whole in a, a.tolist(), scipy.sparse.coo_array(a), scipy.sparse.csr_matrix(a):
        assert_product(matmul(whole, chunked(b, 2)), a @ b)


def test_rows_of_unknown_number(rng):
    a, b = values(rng, (9, 4)), values(rng, (4, 3))
    x = chunked(a, (2, 3))
    x = x[x[:, 0] > 0]
    assert_same(matmul(x, b).compute(), a[a[:, 0] > 0] @ b)
    assert_product(matmul(x.T, x), a[a[:, 0] > 0].T @ a[a[:, 0] > 0])


def forget(x, axes):
    """The same blocks, whose lengths along these axes Dask does not know."""
    chunks = [(np.nan,) * len(x) if i in axes else x for i, x in enumerate(x.chunks)]
    return da.Array(x.dask, x.name, tuple(chunks), meta=x._meta)


@settings(max_examples=150)
@given(
    mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, min_side=0, max_side=4
    ),
    st.data(),
)
def test_unknown_chunks_along_any_axes(shapes, data):
    rng = np.random.default_rng(0)
    a, b = (values(rng, shape) for shape in shapes.input_shapes)
    known = [chunked(x, data.draw(chunks_of(x.shape))) for x in (a, b)]
    x, y = (forget(x, data.draw(st.sets(st.integers(0, x.ndim - 1)))) for x in known)
    batch = zip(range(x.ndim - 3, -1, -1), range(y.ndim - 3, -1, -1), strict=False)
    mispaired = any(
        np.isnan([x.shape[i], y.shape[j]]).all()
        and x.numblocks[i] == y.numblocks[j] > 1
        and known[0].chunks[i] != known[1].chunks[j]
        for i, j in [(-1, max(y.ndim - 2, 0)), *batch]
    )
    lazy = matmul(x, y)
    if mispaired:
        with pytest.raises(ValueError, match=r"unknown size .* differ.* compute_chunk_sizes"):
            dask.get(lazy.dask, lazy.__dask_keys__())
    else:
        assert all(np.isnan(m) or m == n for m, n in zip(lazy.shape, (a @ b).shape, strict=True))
        assert_same(np.asarray(lazy.compute()), np.asarray(a @ b))


def test_an_unknown_k_that_differs():
    x = forget(da.ones((2, 4), chunks=2), [1])
    for rows in 1, 5:
        with pytest.raises(ValueError, match=r"\(2, 4\)"):
            matmul(x, np.ones((rows, 3))).compute()


def test_sparse_blocks_with_an_unknown_k(rng):
    a = values(rng, (6, 6))
    sparse = forget(da.from_array(a, 2).map_blocks(scipy.sparse.coo_array), [0, 1])
    for dense in a, forget(chunked(a, 2), [0, 1]):
        assert_same(matmul(sparse, dense).compute(), a @ a)
        assert_same(matmul(dense, sparse).compute(), a @ a)


def pydata(form, **options):
    def convert(block):
        return pytest.importorskip("sparse").COO.from_numpy(block, **options).asformat(form)

    return convert


CLASSES = {
    "matrix": np.asmatrix,
    "recarray": lambda x: x.view(np.recarray),
    "tensor": lambda x: pytest.importorskip("torch").tensor(x),
    "dia": scipy.sparse.dia_matrix,
    "lil": scipy.sparse.lil_array,
    "dok": scipy.sparse.dok_array,
    "pydata coo": pydata("coo"),
    "pydata gcxs": pydata("gcxs"),
    "pydata with a fill value": pydata("coo", fill_value=1.0),
}


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("kind", CLASSES)
def test_blocks_of_other_classes(rng, kind):
    a = np.arange(16.0).reshape(4, 4)
    for meta in CLASSES[kind](a), a:
        x = da.from_array(a, 2).map_blocks(CLASSES[kind], meta=a if kind == "tensor" else meta)
        assert_same(matmul(x, np.ones(4)).compute(), np.array([6.0, 22, 38, 54]))
        for shape in (4,), (4, 4), (3, 4, 4):
            b = values(rng, shape)
            assert_same(matmul(x, chunked(b, 3)).compute(), a @ b)
            assert_same(matmul(chunked(b, 3), x).compute(), b @ a)


def test_pydata_vectors_and_batches(rng):
    b = values(rng, (4, 3))
    for a in values(rng, (4,)), values(rng, (2, 3, 4)):
        assert_product(matmul(da.from_array(pydata("coo")(a), 2), b), a @ b)


def test_stored_zeros_count():
    a = scipy.sparse.dia_array(([[0.0, 2]], [0]), (2, 2))
    np.testing.assert_equal(matmul(a, chunked(np.array([np.nan, 1]), 1)).compute(), [np.nan, 2])


def test_hidden_values_never_count():
    masked, ones = np.ma.masked_equal([[1, 99], [3, 4]], 99), np.ones((2, 2))
    for x in masked, da.ma.masked_equal(chunked(masked.data, 1), 99):
        with pytest.raises(TypeError, match="B has masked blocks"):
            matmul(ones, x)
    unannounced = chunked(masked.data, 1).map_blocks(np.ma.masked_equal, 99, meta=ones)
    for x in unannounced, forget(unannounced, [1]):
        with pytest.raises(TypeError, match="A has masked blocks"):
            matmul(x, ones).compute()


def test_frames_are_refused():
    frame = pytest.importorskip("pandas").DataFrame(np.ones((4, 2)))
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    for x in frame, frame[0], frame.index, lazy, lazy[0]:
        with pytest.raises(TypeError, match=f"A is a {type(x).__name__}, whose labels"):
            matmul(x, np.ones(2))
    x = lazy.to_dask_array()
    assert_product(matmul(x.T, x), np.full((2, 2), 4.0))


def test_query_planning():
    script = """
    import pickle, dask, dask.array as da, scipy.sparse
    from matloom.dask import matmul
    assert da.array_expr_enabled()
    a = np.arange(48.0).reshape(8, 6)
    x = da.from_array(a, (3, 2))
    gram, rows = matmul(x.T, x), a[:, 0] > 10
    unknown = (np.nan,) * 3, x.chunks[1]
    some = x.map_blocks(lambda y: y[y[:, 0] > 10], chunks=unknown, meta=a)
    for lazy, expected in [
        (gram, a.T @ a),
        (gram.persist(), a.T @ a),
        (pickle.loads(pickle.dumps(gram)), a.T @ a),
        (matmul((x + 1).rechunk(5)[1:], gram)[2:] + 1, ((a + 1)[1:] @ a.T @ a)[2:] + 1),
        (matmul(x + x, x.sum(0)), 2 * a @ a.sum(0)),
        (matmul(x[0], a[1]), a[0] @ a[1]),
        (matmul(da.stack([x, x]), a.T), np.stack([a @ a.T] * 2)),
        (matmul(scipy.sparse.csr_array(a), x.T), a @ a.T),
        (matmul(x.map_blocks(np.asmatrix), a[0]), a @ a[0]),
        (matmul(some.T, some), a[rows].T @ a[rows]),
        (matmul(some.T, a[rows]), a[rows].T @ a[rows]),
    ]:
        assert isinstance(lazy, da.Array)
        np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
        np.testing.assert_array_equal(dask.compute(lazy)[0], expected, strict=True)
    assert matmul(x.T, x).name == gram.name != matmul(x.T, x, out_dtype=np.float32).name
    """
    run_script(script, DASK_ARRAY__QUERY_PLANNING="True")


def test_only_the_blocks_asked_for_are_computed():
    made = []

    def ones(block_id):
        made.append(block_id)
        return np.ones((2, 2))

    a = da.map_blocks(ones, chunks=((2, 2, 2), (2, 2)), meta=np.empty((0, 0)))
    lazy = matmul(a, np.ones((4, 3)))
    assert made == []
    assert_same(lazy[4:].compute(), np.full((2, 3), 4.0))
    assert sorted(made) == [(2, 0), (2, 1)]


def test_names_tell_products_apart(rng):
    x = chunked(values(rng, (4, 4), np.int8), 2)
    assert matmul(x, x).name == matmul(x, x).name
    others = matmul(x, x.T), matmul(x.T, x), matmul(x, x, out_dtype=np.int32), x @ x
    assert len({each.name for each in (matmul(x, x), *others)}) == 5


def test_every_task_can_run_twice(rng):
    a, b = values(rng, (4, 40)), values(rng, (40, 6))
    lazy = matmul(da.from_array(a, 2), da.from_array(b, 3))

    def twice(task, inputs):
        return [task(inputs), task(inputs)][1]

    graph, done = lazy.__dask_graph__(), {}
    done.update({key: x for key, x in graph.items() if isinstance(x, np.ndarray)})
    while ready := [k for k, x in graph.items() if k not in done and x.dependencies <= set(done)]:
        done.update({key: twice(graph[key], done) for key in ready})
    assert_same(np.block([[done[key] for key in row] for row in lazy.__dask_keys__()]), a @ b)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(150, 2400), (3, 60000)], ids=str)
def test_bits_do_not_depend_on_scheduler_layout_or_shared_memory(rng, shape, dtype):
    """A block that comes from another worker is a copy, perhaps with other strides."""
    numbers = rng.standard_normal((*shape, 2), np.float32).view(dtype)[..., 0]
    x = da.from_array(numbers, (100, shape[1] // 3))
    sparse = x.map_blocks(lambda block: scipy.sparse.csr_array(block * (block.real > 1)))
    for a, b in (x, x.T), (x, x[0]), (sparse, x.T), (sparse, x[0]):
        expected = matmul(a, b).compute(scheduler="synchronous")
        assert_same(matmul(a, b).compute(scheduler="threads", num_workers=3), expected)
        for copy in np.ascontiguousarray, np.asfortranarray:
            moved = (each if each is sparse else each.map_blocks(copy) for each in (a, b))
            assert_same(matmul(*moved).compute(), expected)


def test_tasks_share_the_thread_cap():
    caps, together = [], threading.Barrier(3, timeout=60)

    class Watched(np.ndarray):
        def __array_wrap__(self, result, context, as_scalar):
            together.wait()
            caps.append(matloom.get_num_threads())
            together.wait()
            return result

    matloom.set_num_threads(4)
    a = da.ones((3, 2), chunks=(1, 2)).map_blocks(lambda x: x.view(Watched), meta=np.empty((0, 0)))
    matmul(a, np.ones((2, 2))).compute(scheduler="threads", num_workers=3)
    assert sorted(caps) == [2, 3, 4]
    assert matloom.get_num_threads() == 4


def test_a_cap_that_is_set_during_a_task_stays():
    class Watched(np.ndarray):
        def __array_wrap__(self, result, context, as_scalar):
            other = threading.Thread(target=lambda: matloom.set_num_threads(3))
            other.start()
            other.join()
            return result

    matloom.set_num_threads(1)
    a = da.ones((2, 2)).map_blocks(lambda x: x.view(Watched), meta=np.empty((0, 0)))
    matmul(a, np.ones((2, 2))).compute(scheduler="synchronous")
    assert matloom.get_num_threads() == 3


def test_refusals():
    x = da.ones((4, 6), chunks=2)
    sparse = x.map_blocks(scipy.sparse.csr_array)
    with pytest.raises(ValueError, match=r"\(4, 6\)"):
        matmul(x, x)
    with pytest.raises(ValueError, match="broadcast"):
        matmul(da.ones((2, 3, 3)), da.ones((4, 3, 3)))
    with pytest.raises(ValueError, match="B has no axes"):
        matmul(x, 2)
    with pytest.raises(TypeError, match="A has the type object"):
        matmul(x.astype(object), x.T)
    with pytest.raises(TypeError, match="cannot cast the product from float64 to int32"):
        matmul(x, x.T, out_dtype=np.int32)
    with pytest.raises(TypeError, match="both sparse"):
        matmul(sparse, sparse.T)
    with pytest.raises(TypeError, match=r"A is a matloom\.SparseMatrix: pass the SciPy matrix"):
        matmul(matloom.SparseMatrix(scipy.sparse.csr_array(np.eye(4))), x)
