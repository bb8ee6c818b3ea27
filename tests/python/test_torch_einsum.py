"""`matloom.torch.einsum`."""

import numpy as np
import pytest

import matloom
from einsum_cases import expression
from support import needs_gpu

torch = pytest.importorskip("torch")
close = torch.testing.assert_close


def leaves(shapes, dtype=torch.float64, device="cpu"):
    torch.manual_seed(0)
    return [torch.randn(x, dtype=dtype, device=device, requires_grad=True) for x in shapes]


def with_gradients(y, inputs):
    return y, torch.autograd.grad(y.abs().square().sum(), inputs)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_random_expressions(device, dtype):
    rng = np.random.default_rng(0)
    for _ in range(100):
        subscripts, shapes = expression(rng)
        inputs = leaves(shapes, dtype, device)
        expected = with_gradients(torch.einsum(subscripts, *inputs), inputs)
        close(with_gradients(matloom.torch.einsum(subscripts, *inputs), inputs), expected)


def test_second_derivatives_of_real_times_complex():
    inputs = *leaves([(2, 3, 2)]), *leaves([(3, 4)], torch.complex128)
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert check(lambda *x: matloom.torch.einsum("aba,bc->a", x), inputs, fast_mode=True)


def test_tensordot_takes_both_names_for_its_axes():
    inputs = leaves([(3, 4, 5), (5, 4)])
    expected = with_gradients(torch.tensordot(*inputs, dims=1), inputs)
    for name in "axes", "dims":
        close(with_gradients(matloom.torch.tensordot(*inputs, **{name: 1}), inputs), expected)


def test_as_a_back_end_of_opt_einsum():
    opt_einsum, inputs = pytest.importorskip("opt_einsum"), leaves([(3, 4), (4, 5, 2), (2, 6)])
    ours = opt_einsum.contract("ab,bcd,de->eac", *inputs, backend="matloom.torch")
    theirs = torch.einsum("ab,bcd,de->eac", *inputs)
    close(with_gradients(ours, inputs), with_gradients(theirs, inputs))


def test_compiled_in_one_graph():
    inputs = leaves([(3, 4), (4, 5, 2), (2, 3)])

    def network(*x):
        return matloom.torch.einsum("ab,bcd,da->c", *x).relu()

    compiled = torch.compile(network, fullgraph=True, backend="aot_eager")
    close(with_gradients(compiled(*inputs), inputs), with_gradients(network(*inputs), inputs))


def test_autocast_and_transforms():
    a, b = leaves([(3, 4), (4, 5)], torch.float32)
    with torch.autocast("cpu"):
        close(matloom.torch.einsum("ij,jk", a, b), a @ b)
    close(torch.vmap(lambda x: matloom.torch.einsum(x, [0], b, [0, 1]))(a), a @ b)


def test_the_plain_function_reads_lazy_flags_and_refuses_gradients():
    (a,) = leaves([(3, 3)], torch.complex128)
    with pytest.raises(RuntimeError, match="requires grad"):
        matloom.einsum("ij,ji", a, a)
    with torch.no_grad():
        for x in a.conj(), a.conj().imag:
            close(matloom.einsum("ij,kj,k", x, a, x[0]), (x + 0j) @ a.T @ (x[0] + 0j))
