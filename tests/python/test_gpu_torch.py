"""PyTorch tensors on a GPU."""

import numpy as np
import pytest

import matloom
from gpu_libraries import DELAY, gpu_torch
from matloom import matmul
from support import TYPES, assert_same, needs_gpu, values, workspace

pytestmark = needs_gpu
float_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture
def torch():
    return gpu_torch()


@float_types
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((70, 130), (130, 45)),
        ((1000, 3, 4), (1000, 4, 5)),
        ((2, 1, 33, 20), (3, 20, 17)),
        ((9,), (9,)),
        ((5, 0), (0, 4)),
        ((0, 3), (3, 4)),
    ],
)
def test_shapes(torch, rng, dtype, first, second):
    a, b = values(rng, first, dtype), values(rng, second, dtype)
    result = matmul(torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda())
    assert result.is_cuda
    assert_same(result.cpu().numpy(), np.asarray(a @ b))


@pytest.mark.parametrize("first", TYPES, ids=str)
def test_every_pair_of_types_promotes_as_numpy_does(torch, rng, first):
    for second in TYPES:
        a, b = values(rng, (70, 48), first), values(rng, (48, 80), second)
        result = matmul(torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda())
        assert_same(result.cpu().numpy(), a @ b)


def test_bfloat16_is_summed_in_float32(torch):
    a = torch.ones(2, 1024, dtype=torch.bfloat16, device="cuda")
    result = matmul(a, a.clone().T)
    assert result.dtype is torch.bfloat16
    assert (result == 1024).all()
    assert matmul(a, a.T.half()).dtype is torch.float32


@pytest.mark.parametrize(
    ("narrow", "value", "wide"),
    [
        ("int8", 100, "int32"),
        ("uint8", 200, "float32"),
        ("float16", 300, "float32"),
        ("bfloat16", 255, "float32"),
    ],
)
def test_out_dtype_returns_the_wide_sum(torch, narrow, value, wide):
    a = torch.full((130, 130), value, dtype=getattr(torch, narrow), device="cuda")
    result = matmul(a, a, out_dtype=getattr(torch, wide))
    assert_same(result.cpu().numpy(), np.full((130, 130), 130 * value**2, wide))


def test_neither_out_nor_dtype_widens_the_sum(torch):
    a = torch.tensor([100, 100], dtype=torch.int8, device="cuda")
    assert matmul(a, a, torch.empty((), dtype=torch.int32, device="cuda")).item() == 32
    assert matmul(a.long(), a.long(), dtype=torch.int8).item() == 32


def test_a_lazy_conjugate_gives_a_hermitian_product(torch):
    a = torch.randn(150, 90, dtype=torch.complex64, device="cuda")
    result = matmul(a, a.mH)
    assert torch.equal(result, result.mH)
    torch.testing.assert_close(result, a @ a.mH, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("full", 0, 2e-6), ("split", 0, 2e-6), ("tf32", 1e-5, 2e-3)]
)
def test_precision(torch, precision, least, most):
    a, b = (torch.randn(1536, 1536, device="cuda") for _ in range(2))
    if "does not apply" in matloom.explain(a, b, precision=precision):
        assert torch.cuda.get_device_capability() != (9, 0)
        pytest.skip(f"this GPU has no {precision}")
    exact = a.double() @ b.double()
    assert least < (matmul(a, b, precision=precision) - exact).norm() / exact.norm() < most


def test_a_precision_that_does_not_apply_is_reported(torch):
    a = torch.ones(300, 300, dtype=torch.float64, device="cuda")
    assert "tf32 does not apply" in matloom.explain(a, a, precision="tf32")
    assert (matmul(a, a, precision="tf32") == 300).all()


def test_batch_invariant_rows(torch):
    a, b = (torch.randn(n, 4096, dtype=torch.bfloat16, device="cuda") for n in (300, 256))
    whole = matmul(a, b.T, batch_invariant=True)
    for rows in 7, slice(1), slice(5, 21), slice(None, None, 3):
        assert torch.equal(matmul(a[rows], b.T, batch_invariant=True), whole[rows])


def test_a_graph_holds_the_workspace(torch):
    a = torch.zeros(301, 301, dtype=torch.half, device="cuda")
    b = torch.full_like(a, 2, dtype=torch.int8)
    assert workspace(matloom.explain(a, b)) > 0
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = matmul(a, b)
    for value in 1, 3:
        a.fill_(value)
        graph.replay()
        assert (result == 602 * value).all()


@float_types
def test_views_are_used_in_place(torch, rng, dtype):
    a, b, c = (values(rng, shape, dtype) for shape in [(40, 60), (50, 30), (100, 40)])
    x, y, z = (torch.from_numpy(array).cuda() for array in (a, b, c))
    views = x[:, 1::2], y.T, z[::2].T
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    matmul(*views, alpha=2, beta=-1)
    assert torch.cuda.max_memory_allocated() == before
    c[::2] = 2 * (a[:, 1::2] @ b.T).T - c[::2]
    assert_same(z.cpu().numpy(), c)


def test_the_result_may_be_an_input(torch, rng):
    a = values(rng, (100, 100))
    x = torch.from_numpy(a).cuda()
    assert_same(matmul(x, x, out=x).cpu().numpy(), a @ a)


def test_out_of_another_type(torch):
    a = torch.ones(3, 3, device="cuda")
    out = torch.empty_like(a, dtype=torch.float64)
    assert (matmul(a, a, out) == 3).all()
    assert (matmul(a, a, out, alpha=2, beta=1) == 9).all()


def test_full_precision_is_the_default(torch):
    eye = torch.eye(64, device="cuda")
    assert torch.equal(matmul(eye * (1 + 2**-20), eye), eye * (1 + 2**-20))


def test_the_lazy_sign_flag(torch):
    negated, one = torch.tensor([1 + 2j], device="cuda").conj().imag, torch.ones(1, device="cuda")
    assert matmul(negated, one).item() == -2
    assert matmul(negated, one, alpha=torch.tensor(3.0, device="cuda")).item() == -6


def test_the_current_stream_orders_the_product(torch):
    a = torch.zeros(64, 64, device="cuda")
    matmul(a, a)  # loading the kernel may wait for every stream
    a.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        a.fill_(1)
        assert (matmul(a, a) == 64).all()


def test_a_graph_replays_with_new_operands_and_scalars(torch):
    a, total = torch.zeros(64, 64, device="cuda"), torch.zeros(64, 64, device="cuda")
    alpha, beta = torch.ones((), device="cuda"), torch.ones((), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        square = matmul(a, a)
        matmul(a, a, total, alpha=alpha, beta=beta)
    for value, expected in (1, 64), (2, 2 * 256 + 2 * 64):
        for tensor in a, alpha, beta:
            tensor.fill_(value)
        graph.replay()
        assert (square == 64 * value**2).all()
        assert (total == expected).all()


def test_explain(torch):
    a = torch.ones(300, 300, device="cuda")
    assert "on cuda:0" in matloom.explain(a, a)


def test_refusals(torch):
    on_gpu, on_cpu = torch.eye(2, device="cuda"), torch.eye(2)
    for arguments in (on_gpu, on_cpu), (np.eye(2), on_gpu), (on_gpu, on_gpu, on_cpu):
        with pytest.raises(ValueError, match="different devices"):
            matmul(*arguments)
    with pytest.raises(ValueError, match="alpha on cuda:0"):
        matmul(on_cpu, on_cpu, alpha=on_gpu[0, 0])
    with pytest.raises(TypeError, match="alpha points to f64"):
        matmul(on_gpu, on_gpu, alpha=on_gpu[0, 0].double())
    with pytest.raises(TypeError, match="cannot cast"):
        matmul(on_gpu, on_gpu, dtype=np.int32)


@pytest.mark.parametrize(("scale", "offset"), [(1 / 64, 600), (600, 0)])
def test_quantised_weights_near_the_end_of_f16s_range(torch, scale, offset):
    q = torch.full((96, 64), 127, dtype=torch.int8, device="cuda")
    q[0, 0] = -1
    factors = (torch.full((3, 64), x, dtype=torch.float16, device="cuda") for x in (scale, offset))
    p = matloom.PackedMatrix.from_quantized(q, *factors, bits=8, group=32)
    x = torch.full((4, 96), 2.0**-10, dtype=torch.float16, device="cuda")
    torch.testing.assert_close(x @ p, (x.float() @ p.dequantize()).half())
