"""The arrays of dpnp and dpctl. Few tests run a kernel of theirs, since each must be compiled."""

import copy
import itertools
import pickle
import types

import numpy as np
import pytest
import scipy.sparse

import matloom
from sparse_cases import shuffled
from support import TYPES, assert_same, import_dpnp, values

dpnp = import_dpnp()
dpctl = pytest.importorskip("dpctl")

DEVICE = f"sycl:{dpctl.get_devices().index(dpctl.SyclDevice())}"
USM_TYPES = ["device", "shared", "host"]


def put(*arrays, **where):
    return [dpnp.asarray(x, **where) for x in arrays]


def assert_dpnp(actual, expected):
    assert type(actual) is dpnp.ndarray
    assert_same(actual.asnumpy(), np.asarray(expected))


def other_context():
    return dpctl.SyclQueue(dpctl.SyclContext([dpctl.SyclDevice()]), dpctl.SyclDevice())


class Foreign:
    def __init__(self, array, **changes):
        self.array, self.changes = array, changes

    @property
    def __sycl_usm_array_interface__(self):
        return self.array.__sycl_usm_array_interface__ | self.changes


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_types_and_shapes(rng, dtype):
    for shapes in [
        ((2, 1, 3, 4), (5, 4, 2)),
        ((4,), (4,)),
        ((4,), (4, 3)),
        ((0, 4), (4, 1)),
        ((3, 0), (0, 2)),
    ]:
        a, b = (values(rng, shape, dtype) for shape in shapes)
        assert_dpnp(matloom.matmul(*put(a, b)), a @ b)


def test_a_bias_and_an_activation(rng):
    a, b, bias = values(rng, (3, 4)), values(rng, (4, 2)), values(rng, (2,))
    x, y, z = put(a, b, bias)
    assert_dpnp(matloom.matmul(x, y, bias=z, activation="relu"), np.maximum(a @ b + bias, 0))
    s = matloom.SparseMatrix(scipy.sparse.csr_array(b), device=x.device)
    gated = matloom.matmul(x, s, bias=z, activation="swiglu")  # which takes two steps
    np.testing.assert_allclose(
        gated.asnumpy(), matloom.matmul(a, b, bias=bias, activation="swiglu")
    )
    with pytest.raises(ValueError, match="bias on cpu"):
        matloom.matmul(x, y, bias=bias)


def test_mixed_types(rng):
    for left, right in itertools.product(["?", "i1", "u2", "i8", "f2", "f4", "c8"], repeat=2):
        a, b = values(rng, (3, 4), left), values(rng, (4, 2), right)
        assert_dpnp(matloom.matmul(*put(a, b)), a @ b)
    (x,) = put(np.int8([100, 100]))
    assert_dpnp(matloom.matmul(x, x, out_dtype=dpnp.int32), np.int32(20000))
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    assert_dpnp(matloom.matmul(x, x, dtype=bfloat16, out_dtype="f4"), np.float32(20000))
    with pytest.raises(TypeError, match="bfloat16, which dpnp and dpctl lack"):
        matloom.matmul(x, x, dtype=bfloat16)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[0],
        lambda x: x.mT,
        lambda x: x[::-1, ::-1, ::-1],
        lambda x: x[1:, 1::2, 5:1:-1],
        lambda x: x[1, 2],
        lambda x: x[:, 3:3],
        lambda x: (np if isinstance(x, np.ndarray) else dpnp).broadcast_to(x[1, :1], (2, 3, 6)),
    ],
)
@pytest.mark.parametrize("wrap", [lambda x: x, Foreign])
def test_views(rng, view, wrap):
    whole = values(rng, (3, 6, 6))
    a = view(whole)
    b = values(rng, (a.shape[-1], 2))
    x, y = put(whole, b)
    assert_dpnp(matloom.matmul(wrap(view(x)), y), a @ b)


def test_operands_are_used_where_they_lie():
    (x,) = put(np.ones((300, 200)))
    report = matloom.explain(x, x.T)
    assert "symmetric" in report
    assert DEVICE in report


@pytest.mark.parametrize(("left", "right"), list(itertools.product(USM_TYPES, repeat=2)))
def test_the_result_has_the_queue_and_the_usm_type_that_dpnp_would_give(rng, left, right):
    a, queue = values(rng, (3, 3)), dpctl.SyclQueue()
    x, y = (dpnp.asarray(a, usm_type=kind, sycl_queue=queue) for kind in (left, right))
    c = matloom.matmul(x, y)
    assert (c.usm_type, c.sycl_queue) == (dpctl.utils.get_coerced_usm_type([left, right]), queue)
    assert_dpnp(c, a @ a)


@pytest.mark.parametrize("make", [other_context, lambda: dpctl.SyclQueue(property="in_order")])
def test_other_queues(rng, make):
    a = values(rng, (3, 3))
    (x,) = put(a, sycl_queue=make())
    assert_dpnp(matloom.matmul(matloom.matmul(x, x), x), a @ a @ a)


def test_the_result_is_dpnp_s_if_an_operand_is(rng):
    a = values(rng, (3, 3))
    (x,) = put(a)
    plain = x.get_array()
    for operands in (plain, plain), (Foreign(x), plain):
        c = matloom.matmul(*operands)
        assert type(c) is type(plain)
        assert_same(dpnp.asnumpy(c), a @ a)
    assert_dpnp(matloom.matmul(plain, x), a @ a)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (2, 3)])
def test_out(rng, dtype, alpha, beta):
    a, b, c = values(rng, (3, 4)), values(rng, (4, 2)), values(rng, (3, 4), dtype)
    x, y, memory = put(a, b, c)
    out = memory[::-1, ::2]
    assert matloom.matmul(x, y, out, alpha=alpha, beta=beta) is out
    c[::-1, ::2] = alpha * a @ b + beta * c[::-1, ::2]
    assert_dpnp(memory, c)


def test_out_may_overlap_the_inputs(rng):
    a = values(rng, (40, 40))
    (x,) = put(a)
    matloom.matmul(x, x, out=x.T, beta=1)
    assert_dpnp(x, (a @ a).T + a)


def test_scalars_on_the_device(rng):
    a, c = values(rng, (3, 3)), values(rng, (3, 3))
    x, out, v = put(a, c, np.array([1.0, 2.0]))
    matloom.matmul(x, x, out, alpha=matloom.matmul(v, v), beta=v[1])
    assert_dpnp(out, 5 * a @ a + 2 * c)
    with pytest.raises(ValueError, match="alpha and the operands are on different SYCL queues"):
        matloom.matmul(x, x, alpha=dpnp.asarray(2.0, sycl_queue=dpctl.SyclQueue()))
    with pytest.raises(ValueError, match=f"alpha on {DEVICE}, the operands on cpu"):
        matloom.matmul(a, a, alpha=v[1])


def test_refusals_leave_out_untouched():
    ones = np.ones((2, 2))
    x, out = put(ones, ones)
    (apart,) = put(ones, sycl_queue=dpctl.SyclQueue())
    frozen = out[...]
    frozen.flags.writable = False
    pointer = out.__sycl_usm_array_interface__["data"][0]
    for arguments, message in [
        ((x, apart, out), "A and B are on different SYCL queues"),
        ((apart, apart, out), "A and out are on different SYCL queues"),
        ((x, ones, out), f"A on {DEVICE}, B on cpu"),
        ((ones, ones, out), f"B on cpu, out on {DEVICE}"),
        ((x, x, ones), "out on cpu"),
        ((scipy.sparse.csr_array(ones), x, out), "A on cpu"),
        ((x, x, frozen), "out is read-only"),
        ((x, x, Foreign(out, data=(pointer, True))), "out is read-only"),
        ((x, x, out[:1]), "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            matloom.matmul(*arguments)
    assert_dpnp(out, ones)


@pytest.mark.parametrize("extent", [2**24, 2**31, 2**40])
def test_a_result_that_is_too_large(extent):
    column = dpnp.broadcast_to(*put(np.ones(1, "f4")), (extent, 1))
    with pytest.raises(MemoryError, match=f"float32 result of shape .* on {DEVICE}"):
        matloom.matmul(column, column.T)


def test_pytorch_s_tensors_do_not_mix_with_them():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match=f"A on cpu, B on {DEVICE}"):
        matloom.matmul(torch.ones(2), *put(np.ones(2)))


def test_the_vendor_back_end(rng):
    a = values(rng, (5, 4), "f4")
    (x,) = put(a)
    try:
        report = matloom.explain(x.T, x[:, 1:], backend="vendor")
    except RuntimeError as error:
        pytest.skip(str(error))
    assert "mkl" in report.lower()
    assert_dpnp(matloom.matmul(x.T, x[:, 1:], backend="vendor"), a.T @ a[:, 1:])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil"])
def test_a_sparse_matrix(rng, form):
    source = shuffled(rng, "csr").asformat(form)
    dense, b = source.toarray(), values(rng, (source.shape[1], 3))
    (x,) = put(b)
    for device in DEVICE, x.device, x.sycl_queue:
        s = matloom.SparseMatrix(source, device=device)
        assert s.device == DEVICE
        assert_dpnp(s.T @ (s @ x), dense.T @ dense @ b)
    assert_dpnp(matloom.matmul(x.T, s.T), b.T @ dense.T)


@pytest.mark.parametrize("make", [dpctl.SyclQueue, other_context])
def test_new_values_copies_and_pickles(rng, make):
    source, queue = shuffled(rng, "coo"), make()
    dense, b = source.toarray(), values(rng, source.shape[1])
    x, doubled = put(b, 2 * source.data.astype("f4"), sycl_queue=queue)
    s = matloom.SparseMatrix(matloom.SparseMatrix(source).T, device=queue).T
    before = s @ x
    s.set_values(doubled)
    assert_dpnp(before, dense @ b)
    for matrix in s, matloom.SparseMatrix(s, device=DEVICE):
        assert_dpnp(matrix @ x, 2 * dense @ b)
    for matrix in copy.deepcopy(s), pickle.loads(pickle.dumps(s)):
        assert matrix.device == DEVICE
        assert_dpnp(matrix @ dpnp.asarray(b), 2 * dense @ b)


@pytest.mark.parametrize("make", [lambda: DEVICE, dpctl.SyclQueue, other_context])
def test_sparse_results_and_values(rng, make):
    source, place = scipy.sparse.csr_array(np.triu(values(rng, (6, 6)))), make()
    dense, s = source.toarray(), matloom.SparseMatrix(source, device=place)
    (x,) = put(dense, **{} if place == DEVICE else {"sycl_queue": place})
    (assert_same if place == DEVICE else assert_dpnp)(s.values, source.data)
    assert_same((s @ s).to_scipy().toarray(), dense @ dense)
    for operand in s, x:
        sampled = matloom.sampled_matmul(operand, operand, s)
        assert_dpnp(
            s.with_values(dpnp.asarray(sampled.values)) @ x, dense @ dense * (dense != 0) @ dense
        )


def test_contractions_and_layers(rng):
    a, b, w = values(rng, (3, 4, 5)), values(rng, (5, 4, 2)), values(rng, (2, 5, 6))
    x, y, weights, ends = put(a, b, w, np.array([1, 4]))
    assert_dpnp(matloom.einsum("ikl,lkj->ji", x, y), np.einsum("ikl,lkj->ji", a, b))
    assert_dpnp(matloom.einsum("ikl,lkj,mkl->jm", x, y, x), np.einsum("ikl,lkj,mkl->jm", a, b, a))
    assert_dpnp(matloom.einsum("ikl->li", x), a.sum(1).T)
    assert_dpnp(matloom.tensordot(x, y, 1), np.tensordot(a, b, 1))
    grouped = np.concatenate([a[0, :1] @ w[0], a[0, 1:] @ w[1]])
    for right in weights, matloom.PackedMatrix(weights):
        assert_dpnp(matloom.grouped_matmul(x[0], right, ends), grouped)


def test_a_dpctl_device_names_a_device():
    x = dpnp.ones(2)
    s = matloom.SparseMatrix(scipy.sparse.csr_array(3 * np.eye(2)), device=x.sycl_device)
    assert_dpnp(s @ x, np.full(2, 3.0))
    assert matloom.Queue(x.sycl_device).device == s.device


def test_what_a_sparse_matrix_refuses():
    source = scipy.sparse.csr_array(np.eye(2))
    s = matloom.SparseMatrix(source, device=DEVICE)
    with pytest.raises(ValueError, match="values are on cpu"):
        s.set_values(source.data)
    with pytest.raises(ValueError, match="only one on the CPU can"):
        matloom.SparseMatrix(s, device="cpu")
    with pytest.raises(TypeError, match="not a dense"):
        matloom.SparseMatrix(np.eye(2), device=DEVICE)
    source.indices[0] = 2
    with pytest.raises(ValueError, match="column"):
        matloom.SparseMatrix(source, device=DEVICE)
    empty = matloom.SparseMatrix(scipy.sparse.csr_array((2, 3)), device=DEVICE)
    assert_dpnp(empty @ dpnp.asarray(np.ones(3)), np.zeros(2))


@pytest.mark.parametrize("borrows", [False, True])
def test_a_queue(rng, borrows):
    a, source = values(rng, (7, 7)), shuffled(rng, "csr")
    x, narrow = put(a, a.astype("f4"))
    queue = matloom.Queue(x.sycl_queue if borrows else DEVICE)
    assert queue.device == DEVICE
    square, _ = queue.matmul(x, x)
    cube, _ = queue.matmul(square, x)
    sparse, event = queue.matmul(matloom.SparseMatrix(source, device=DEVICE).T, cube)
    event.wait()
    assert_dpnp(sparse, source.T @ a @ a @ a)
    assert queue.matmul(square, x, narrow)[1].done()  # a cast, which takes a turn
    assert_dpnp(narrow, (a @ a @ a).astype("f4"))


def test_events_pass_between_the_cpu_and_sycl(rng):
    a = values(rng, (5, 5))
    first, second = put(np.zeros((5, 5)), np.zeros((5, 5)), usm_type="shared")
    on_host = [np.ndarray((5, 5), float, x.get_array().usm_data) for x in (first, second)]
    cpu, sycl = matloom.Queue(), matloom.Queue(DEVICE)
    turn = cpu._jobs.take_turn([])
    _, event = cpu.matmul(a, a, on_host[0])
    _, event = sycl.matmul(first, first, second, depends=[event])
    result, event = cpu.matmul(on_host[1], a, depends=[event])
    assert not event.done()
    turn.leave()
    event.wait()
    assert_same(result, np.linalg.matrix_power(a, 5))


def test_what_a_queue_refuses():
    (x,) = put(np.eye(2))
    with pytest.raises(ValueError, match=f"operands are on {DEVICE} but the queue is on cpu"):
        matloom.Queue().matmul(x, x)
    for stream in 1, types.SimpleNamespace(ptr=1):
        with pytest.raises(TypeError, match=r"must be a dpctl\.SyclQueue"):
            matloom.Queue(DEVICE, stream)
    with pytest.raises(ValueError, match="stream is one of sycl, but the queue is on cuda:0"):
        matloom.Queue("cuda", x.sycl_queue)
    (apart,) = put(np.eye(2), sycl_queue=other_context())
    with pytest.raises(ValueError, match="context"):
        matloom.Queue(DEVICE).matmul(apart, apart)[1].wait()


def test_the_command_line(cli, rng):
    a, source = values(rng, (11, 4)), shuffled(rng, "csr")
    np.save("a.npy", a)
    scipy.sparse.save_npz("s.npz", source)
    assert f"on {DEVICE}" in cli("multiply", "s.npz", "a.npy", "--device", DEVICE, "-o", "c.npy")
    assert_same(np.load("c.npy"), source @ a)
    cli("multiply", "a.npy", "a.npy", "--transpose-a", "--device", DEVICE, "-o", "c.npy")
    assert_same(np.load("c.npy"), a.T @ a)
