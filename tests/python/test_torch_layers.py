"""`matloom.torch.linear` and `matloom.torch.grouped_matmul`."""

import pytest

import matloom
from support import needs_gpu

torch = pytest.importorskip("torch")
functional, close = torch.nn.functional, torch.testing.assert_close

ACTIVATIONS = {
    None: lambda y: y,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda y: functional.gelu(y, approximate="tanh"),
    "silu": functional.silu,
    "swiglu": lambda y: functional.silu(y.chunk(2, -1)[0]) * y.chunk(2, -1)[1],
}
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def leaves(*shapes, dtype=torch.float64, device="cpu"):
    torch.manual_seed(0)
    return [torch.randn(x, dtype=dtype, device=device, requires_grad=True) for x in shapes]


def with_gradients(y, inputs):
    return y, torch.autograd.grad(y.square().sum(), inputs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(5,), (2, 3, 5), (0, 5)], ids=str)
def test_linear(device, activation, shape):
    inputs = leaves(shape, (6, 5), (6,), device=device)
    expected = with_gradients(ACTIVATIONS[activation](functional.linear(*inputs)), inputs)
    close(with_gradients(matloom.torch.linear(*inputs, activation), inputs), expected)
    with torch.no_grad():
        close(matloom.torch.linear(*inputs, activation), expected[0])


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize("bias", [(2,), (3, 1, 2), (6, 2)], ids=str)
def test_first_and_second_derivatives(dtype, bias):
    def grouped(x, w, bias):
        return matloom.torch.grouped_matmul(x, w, [2, 2, 5], bias=bias)

    for function, shapes in (
        (grouped, ((6, 3), (3, 3, 2), bias)),
        (matloom.torch.linear, ((6, 3), (2, 3), bias)),
    ):
        if function is grouped or len(bias) < 3:
            inputs = leaves(*shapes, dtype=dtype)
            assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
            assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_forward_mode_and_vmap():
    x, w, bias = (each.detach() for each in leaves((4, 5), (6, 5), (6,)))
    for transform in torch.func.jacfwd, torch.func.jacrev, torch.vmap:
        actual = transform(lambda y: matloom.torch.linear(y, w, bias, "silu"))(x)
        close(actual, transform(lambda y: functional.silu(functional.linear(y, w, bias)))(x))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("quantize", [None, "int4"])
def test_gradients_pass_through_packed_weights(device, quantize):
    x, w, bias = leaves((3, 40), (6, 40), (6,), dtype=torch.float32, device=device)
    packed = matloom.PackedMatrix(w.T, quantize)
    expected = with_gradients(functional.gelu(x @ packed.dequantize() + bias), (x, bias))
    actual = with_gradients(matloom.torch.linear(x, packed, bias, "gelu"), (x, bias))
    close(actual, expected, rtol=1e-4, atol=1e-4)
    with pytest.raises(TypeError, match=r"matloom\.torch\.linear"):
        matloom.torch.matmul(x, packed)


def test_autocast():
    x, w, bias = leaves((3, 5), (6, 5), (6,), dtype=torch.float32)
    with torch.autocast("cpu"):
        expected = functional.linear(x, w, bias)
        for weight in w, matloom.PackedMatrix(w.T):
            close(matloom.torch.linear(x, weight, bias), expected, rtol=0.02, atol=0.05)


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_in_one_graph(device):
    inputs = leaves((9, 5), (8, 5), (8,), (2, 4, 3), device=device)
    offsets = torch.tensor([4, 8], device=device)

    def block(x, first, bias, experts):
        hidden = matloom.torch.linear(x, first, bias, "swiglu")
        return matloom.torch.grouped_matmul(hidden, experts, offsets, activation="relu")

    compiled = torch.compile(block, fullgraph=True, backend="aot_eager", dynamic=True)
    close(with_gradients(compiled(*inputs), inputs), with_gradients(block(*inputs), inputs))
    with torch.no_grad():
        close(compiled(*inputs), block(*inputs))


def test_refusals():
    x, w = leaves((3, 5), (7, 5))
    for kind, words, arguments in [
        (ValueError, "activation", (x, w, None, "tanh")),
        (ValueError, "even", (x, w, None, "swiglu")),
        (ValueError, "two axes", (x, w[0])),
        (ValueError, "bias", (x, w, x[0])),
        (TypeError, "tensor", (x, w.detach().numpy())),
        (TypeError, "tensor", (x, matloom.PackedMatrix(w.detach().numpy().T))),
    ]:
        with pytest.raises(kind, match=words):
            matloom.torch.linear(*arguments)
