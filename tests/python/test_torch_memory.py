"""Tensors whose memory is missing, misaligned or another tensor's, and products under a tracer."""

import unittest.mock
import weakref

import numpy as np
import pytest

import matloom
from matloom import matmul
from support import assert_same

torch = pytest.importorskip("torch")
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

ONES = torch.ones(2, 2)


@pytest.mark.parametrize("left_bytes", [0, 16, 28])
@pytest.mark.parametrize("place", ["A", "B", "out", "alpha"])
def test_a_view_past_the_end_of_its_storage(place, left_bytes):
    whole = torch.ones(4, 2)
    x = {"A": ONES, "B": ONES, "out": torch.zeros(2, 2), "alpha": 1}
    x[place] = whole[3, 1] if place == "alpha" else whole[2:]
    whole.untyped_storage().resize_(left_bytes)
    for multiply in matmul, matloom.explain, matloom.Queue().matmul:
        with pytest.raises(ValueError, match=f"{place} .* past the end of its storage"):
            multiply(x["A"], x["B"], x["out"], alpha=x["alpha"])


@pytest.mark.filterwarnings("ignore:Sparse")
def test_freed_values_of_a_sparse_matrix():
    sparse, values = torch.eye(2).to_sparse(), torch.ones(2)
    prepared = matloom.SparseMatrix(sparse)
    values.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="past the end of its storage"):
        prepared.set_values(values)
    sparse._values().untyped_storage().resize_(0)
    with pytest.raises((ValueError, RuntimeError), match="storage"):
        matmul(sparse, ONES)


@pytest.mark.filterwarnings("ignore:The PyTorch API of")
def test_wrappers_are_refused_and_a_tensor_of_zeros_is_read():
    from torch._subclasses import FakeTensorMode
    from torch.testing._internal.two_tensor import TwoTensor

    fake = FakeTensorMode().from_tensor(ONES)
    for x in TwoTensor(ONES, 2 * ONES), fake, torch.masked.masked_tensor(ONES, ONES > 0):
        for operands in (x, ONES), (ONES, ONES, x):
            with pytest.raises(TypeError, match=f"{type(x).__name__} that stands for other"):
                matmul(*operands)
    with pytest.raises(TypeError, match="stands for other"):
        matmul(torch._to_functional_tensor(ONES), ONES)
    assert_same(matmul(torch._efficientzerotensor(2, 2), ONES), torch.zeros(2, 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex128, torch.int64])
def test_tensors_at_an_odd_address(dtype):
    def misaligned(x):
        memory = bytearray(b"\0" + x.view(torch.uint8).numpy().tobytes())
        return torch.frombuffer(memory, dtype=dtype, offset=1).view(x.shape)

    a = torch.arange(6).reshape(2, 3).to(dtype)
    expected = torch.tensor([[5, 14], [14, 50]]).to(dtype)
    odd, out = misaligned(a), misaligned(expected)
    assert odd.data_ptr() % 2 == 1
    assert_same(matmul(odd, a.T), expected)
    assert_same(matloom.torch.matmul(a, odd.T), expected)
    assert_same(matmul(odd.expand(5, 2, 3), odd.T), expected.expand(5, 2, 2))
    assert matmul(a, odd.T, out, beta=1) is out
    assert_same(out, 2 * expected)


def test_a_proxy_is_refused():
    for x in ONES, matloom.SparseMatrix(ONES.to_sparse()):
        for proxy in weakref.proxy(x), unittest.mock.Mock(spec=type(x)):
            with pytest.raises(TypeError, match=f"only stands for a {type(x).__name__}"):
                matmul(proxy, ONES)


def test_a_lazy_clone_is_not_written_through():
    source = torch.zeros(2, 2)
    matmul(ONES, ONES, out=source._lazy_clone())
    assert not source.any()


def traced(kind, function, x):
    if kind == "export":
        module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})
        return torch.export.export(module(), (x,), strict=False).module()
    if kind == "jit":
        if not hasattr(torch.jit, "trace"):
            pytest.skip("this PyTorch has no torch.jit.trace")
        return torch.jit.trace(function, x)
    if kind == "pre_dispatch":
        return make_fx(function, pre_dispatch=True)(x)
    return make_fx(function, tracing_mode=kind)(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", ["real", "fake", "symbolic", "pre_dispatch", "export", "jit"])
def test_a_tracer_records_the_product_or_is_refused(kind):
    graph = traced(kind, lambda x: matmul(x, torch.ones(2, 2), out_dtype="f8"), ONES.clone())
    assert_same(graph(5 * ONES), torch.full((2, 2), 10, dtype=torch.float64))
    for function in (
        lambda x: matmul(x, x, alpha=2),
        lambda x: matmul(x, x, torch.empty(2, 2)),
        lambda x: matmul(x, np.ones((2, 2), "f4")),
        lambda x: matloom.Queue().matmul(x, x, alpha=2)[0],
    ):
        with pytest.raises(RuntimeError, match="PyTorch is tracing a graph"):
            traced(kind, function, ONES.clone())


def test_a_mode_sees_a_plain_product_and_lets_others_run():
    a, b = torch.ones(3, 4), torch.ones(4, 5)
    with FlopCounterMode(display=False) as counter:
        plain, scaled = matmul(a, b), matmul(a, b, alpha=2)
    assert counter.get_total_flops() == 2 * 3 * 4 * 5
    assert (plain.unique().tolist(), scaled.unique().tolist()) == ([4], [8])


@pytest.mark.filterwarnings("ignore:Dynamo does not know", "ignore:Sparse")
def test_the_compiler_breaks_its_graph_for_every_argument():
    sparse = torch.eye(2).to_sparse()
    prepared = matloom.SparseMatrix(sparse)

    def function(x):
        out = x + 1
        matmul(x, x.double(), out, alpha=torch.tensor(2), beta=1, dtype=torch.float64)
        y = matmul(sparse, out, out_dtype=torch.float64, batch_invariant=True, precision="tf32")
        return (prepared @ matmul(y.cfloat().conj(), np.ones((2, 2), "f4"))).real + 1

    compiled = torch.compile(function, backend="aot_eager")
    for x in ONES, 5 * ONES:
        assert_same(compiled(x), function(x))
