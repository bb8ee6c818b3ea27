"""`bias` and `activation`. tests/conformance has the routes, layouts and accuracy."""

import numpy as np
import pytest

import matloom
from support import TYPES, assert_same, mostly_zeros, needs_gpu, values


def silu(x):
    return x / (1 + np.exp(-x))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (6,), (4, 1), (3, 1, 6), (3, 4, 6)], ids=str)
def test_a_bias_broadcasts(rng, dtype, shape):
    a, b, bias = (values(rng, x, dtype) for x in ((3, 4, 5), (5, 6), shape))
    assert_same(matloom.matmul(a, b, bias=bias), a @ b + bias)


def test_a_bias_keeps_the_results_type(rng):
    a, b = values(rng, (4, 5), np.float32), values(rng, (5, 2), np.float32)
    for bias in ([0.5, 2], 3, np.int8([-1, 1])):
        assert_same(matloom.matmul(a, b, bias=bias), a @ b + np.float32(bias))


@pytest.mark.parametrize("backend", ["native", "vendor"])
def test_the_order_of_the_steps(rng, backend):
    a, b, bias, out = (values(rng, x) for x in ((4, 5), (5, 6), (6,), (4, 6)))
    expected = np.maximum(2 * a @ b - out + bias, 0)
    try:
        matloom.matmul(a, b, out, alpha=2, beta=-1, bias=bias, activation="relu", backend=backend)
    except RuntimeError as error:
        if backend == "native":
            raise
        pytest.skip(str(error))
    assert_same(out, expected)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu", "swiglu"])
def test_against_pytorch(rng, device, dtype, activation):
    torch = pytest.importorskip("torch")
    functional, dtype = torch.nn.functional, getattr(torch, dtype)
    x, w, bias = (
        torch.from_numpy(values(rng, shape) / 4).to(device, dtype)
        for shape in ((2, 37, 50), (70, 50), (70,))
    )
    function = {
        "gelu_tanh": lambda y: functional.gelu(y, approximate="tanh"),
        "swiglu": lambda y: functional.silu(y[..., :35]) * y[..., 35:],
    }.get(activation) or getattr(functional, activation)
    expected = function(functional.linear(x.double(), w.double(), bias.double())).to(dtype)
    actual = matloom.matmul(x, w.T, bias=bias, activation=activation)
    eps = torch.finfo(dtype).eps
    torch.testing.assert_close(actual, expected, rtol=4 * eps, atol=4 * eps)


def test_a_tensors_lazy_flags_and_gradient():
    torch = pytest.importorskip("torch")
    z = torch.tensor([[1 + 2j, 3 - 1j], [2j, 1]])
    assert torch.equal(matloom.matmul(z, z, bias=z[0].conj()), z @ z + z[0].conj())
    x = z.conj().imag  # which has the lazy sign
    assert torch.equal(
        matloom.matmul(x, z.real, bias=x, activation="relu"), (x @ z.real + x).relu()
    )
    with pytest.raises(RuntimeError, match="bias"):
        matloom.matmul(x, x, bias=torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("options", [{"bias": 1}, {"activation": "relu"}], ids=str)
def test_a_traced_graph_does_not_lose_them(options):
    torch = pytest.importorskip("torch")
    from torch.fx.experimental.proxy_tensor import make_fx

    with pytest.raises(RuntimeError, match="bias, activation"):
        make_fx(lambda x: matloom.matmul(x, x, **options))(torch.ones(2, 2))


@pytest.mark.parametrize("prepared", [False, True])
def test_a_sparse_operand(rng, prepared):
    sparse = pytest.importorskip("scipy.sparse")
    a, x, bias = mostly_zeros(rng, (8, 8)), values(rng, (8, 8)), values(rng, (8,))
    s = matloom.SparseMatrix(sparse.csr_array(a)) if prepared else sparse.csr_array(a)
    for operands, y in (((s, x), a @ x + bias), ((x, s), x @ a + bias)):
        assert_same(matloom.matmul(*operands, bias=bias, activation="relu"), np.maximum(y, 0))
        gated = matloom.matmul(*operands, bias=bias, activation="swiglu")
        np.testing.assert_allclose(gated, silu(y[:, :4]) * y[:, 4:], rtol=1e-14)


def test_an_out_of_another_type(rng):
    a, b, bias = (values(rng, x, np.float32) for x in ((4, 5), (5, 6), (6,)))
    options = {"alpha": 2, "bias": bias, "activation": "swiglu"}
    out = matloom.matmul(a, b, np.empty((4, 3)), **options)
    assert_same(out, matloom.matmul(a, b, **options).astype(np.float64))
    assert "bias, swiglu" in matloom.explain(a, b, out, **options)
    assert "K=0" in matloom.explain(a, b, out, **options | {"alpha": 0})


def test_a_queue_holds_the_bias_and_waits_for_it(rng):
    a, queue = values(rng, (300, 300)), matloom.Queue()
    first, _ = queue.matmul(a, a, bias=a[0] + 1)
    second, event = queue.matmul(a, a, bias=first, activation="relu")
    del first
    np.full_like(a, np.nan)  # which would take the memory of a bias that was dropped
    event.wait()
    assert_same(second, np.maximum(2 * a @ a + a[0] + 1, 0))


@pytest.mark.parametrize(
    ("dtype", "n", "options", "error", "words"),
    [
        (float, 6, {"bias": np.ones(4)}, ValueError, r"bias has shape \(4,?\).*\(4, 6\)"),
        (float, 6, {"bias": np.ones((2, 4, 6))}, ValueError, "does not broadcast"),
        (float, 6, {"bias": np.ones(6, complex)}, TypeError, "cannot cast the bias"),
        (int, 6, {"bias": np.ones(6)}, TypeError, "cannot cast the bias"),
        (float, 6, {"activation": "tanh"}, ValueError, "activation must be"),
        (int, 6, {"activation": "relu"}, TypeError, "relu needs a real floating-point result"),
        (complex, 6, {"activation": "gelu"}, TypeError, "gelu needs a real floating-point"),
        (float, 6, {"activation": "swiglu"}, ValueError, r"swiglu of .* has shape \(4, 3\)"),
        (float, 3, {"activation": "swiglu", "beta": 1}, ValueError, "beta of 0"),
        (float, 3, {"activation": "swiglu", "bias": np.ones(3)}, ValueError, "not broadcast"),
        (float, 6, {"bias": 1, "beta": 1, "dtype": np.float32}, TypeError, "out_dtype=float64"),
    ],
)
def test_a_refusal_leaves_out_alone(dtype, n, options, error, words):
    out = np.full((4, n), 7, dtype)
    with pytest.raises(error, match=words):
        matloom.matmul(np.ones((4, 5), dtype), np.ones((5, 6), dtype), out, **options)
    assert (out == 7).all()


@pytest.mark.parametrize("shape", [(5,), (5, 3)], ids=str)
def test_a_gate_needs_an_even_width(shape):
    with pytest.raises(ValueError, match="even number of columns"):
        matloom.matmul(np.ones((4, 5)), np.ones(shape), activation="swiglu")


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("bias_shape", [(90,), (3, 90), (2, 20, 1, 1), (20, 3, 90)])
def test_a_sliced_batch_that_shares_its_weights(rng, step, bias_shape):
    x = rng.integers(-3, 4, (2, 21, 8, 110)).astype("f")[:, 1:, :3][:, ::step, ::step]
    w, bias, old = (
        rng.integers(-3, 4, s).astype("f") for s in ((110, 90), bias_shape, (2, 20, 3, 90))
    )
    assert "M=20 " in matloom.explain(x, w)
    for out in old.copy(), old.copy()[:, ::-1, ::-1], old.swapaxes(2, 3).copy().swapaxes(2, 3):
        expected = x @ w + bias + 2 * out
        assert (matloom.matmul(x, w, out, beta=2, bias=bias) == expected).all()
