"""PyTorch tensors on the CPU."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import matloom
from matloom import matmul
from support import TYPES, assert_same, values

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_in_strided_batches(rng, dtype):
    a, b = values(rng, (3, 1, 5, 14), dtype), values(rng, (2, 4, 7), dtype)
    result = matmul(torch.from_numpy(a)[..., 1::2], torch.from_numpy(b).mT)
    assert_same(result.numpy(), a[..., 1::2] @ b.mT)


def test_bfloat16():
    a, b = torch.ones(2, 1025, dtype=torch.bfloat16), torch.ones(1025, 2, dtype=torch.bfloat16)
    assert_same(matmul(a, b), torch.full((2, 2), 1024, dtype=torch.bfloat16))
    assert_same(matmul(a, b, out_dtype=torch.float32), torch.full((2, 2), 1025.0))
    assert_same(matmul(a, b.half()), torch.full((2, 2), 1025.0))


def test_two_vectors_give_a_tensor_without_axes():
    assert_same(matmul(torch.ones(3), torch.ones(3), alpha=torch.tensor(2)), torch.tensor(6.0))


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="no huge pages"
)
def test_a_large_result_asks_for_huge_pages():
    c = matmul(torch.ones(4096, 1), torch.full((1, 2048), 3.0))
    assert (c == 3).all()
    middle, maps = c[2048].data_ptr(), Path("/proc/self/smaps").read_text(errors="replace")
    areas = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", maps, re.MULTILINE | re.DOTALL)
    [flags] = [x for first, end, x in areas if int(first, 16) <= middle < int(end, 16)]
    assert "hg" in flags.split()


def test_lazy_flags_on_inputs():
    z, one = torch.tensor([1 + 2j]), torch.ones(1)
    negated = z.conj().imag
    assert negated.is_neg()
    assert matmul(negated, one) == matmul(one, negated) == -2
    assert matmul(negated, negated) == 4
    assert matmul(negated, one, out=torch.ones((), dtype=torch.float64), alpha=3, beta=1) == -5
    assert matmul(one, one, alpha=negated[0]) == -2
    assert matmul(z.conj(), one) == 1 - 2j
    assert matmul(z, z.conj()) == 5


def test_lazy_flags_on_out():
    memory = torch.tensor([1 + 2j])
    matmul(torch.tensor([[3j]]), torch.ones(1), out=memory.conj(), beta=1)
    assert memory.conj() == 1 + 1j
    matmul(torch.tensor([[3.0]]), torch.ones(1), out=memory.conj().imag, beta=1)
    assert memory.conj() == 1 + 4j


def test_a_times_its_conjugate_transpose_is_hermitian():
    a = torch.randn(40, 30, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    assert "Hermitian" in matloom.explain(a, a.mH)
    result = matmul(a, a.mH)
    assert torch.equal(result, result.mH)
    torch.testing.assert_close(result, a @ a.mH, rtol=1e-4, atol=1e-4)


def test_tensors_mix_with_numpy_and_scipy():
    b = torch.arange(2.0, dtype=torch.float64)
    for a in np.eye(2), scipy.sparse.eye_array(2, format="csr"), [[1, 0], [0, 1]]:
        assert_same(matmul(a, b), b)
    assert_same(matmul(torch.eye(2), b, out=np.empty(2, np.float32)), np.float32([0, 1]))


@pytest.mark.parametrize("name", ["A", "B", "out", "alpha"])
def test_gradients_are_not_dropped_silently(name):
    x = {key: torch.ones(() if key == "alpha" else (2, 2)) for key in ("A", "B", "out", "alpha")}
    x[name].requires_grad_()
    with pytest.raises(RuntimeError, match=f"{name} requires grad"):
        matmul(x["A"], x["B"], x["out"], alpha=x["alpha"])
    with torch.no_grad():
        assert matmul(x["A"], x["B"], x["out"], alpha=x["alpha"]).tolist() == [[2, 2], [2, 2]]


def test_autograd_notices_a_write_to_out():
    saved = torch.ones(2, 2)
    loss = (torch.ones(2, 2, requires_grad=True) * saved).sum()
    matmul(torch.eye(2), torch.eye(2), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode():
    with torch.inference_mode():
        assert_same(matmul(torch.eye(2), torch.eye(2), out=torch.empty(2, 2)), torch.eye(2))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_refusals():
    eye = torch.eye(2)
    with pytest.raises(TypeError, match="out is a PyTorch sparse_coo tensor"):
        matmul(eye, eye, out=eye.to_sparse())
    with pytest.raises(TypeError, match="B has the type float8_e5m2fnuz"):
        matmul(eye, eye.to(torch.float8_e5m2fnuz))
    with pytest.raises(ValueError, match="B is on the device meta"):
        matmul(eye, eye.to("meta"))
    with pytest.raises(ValueError, match="overlaps itself"):
        matmul(eye, eye, out=torch.zeros(2).expand(2, 2))
