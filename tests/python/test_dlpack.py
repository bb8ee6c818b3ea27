"""Arrays that offer nothing but DLPack. NumPy and PyTorch make the capsules."""

import sys

import numpy as np
import pytest

import matloom
from support import TYPES, assert_same, peak_allocation, run_script, values


class Foreign:
    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Copying(Foreign):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options, copy=True)


@pytest.mark.parametrize("kind", [Foreign, Unversioned, Copying])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_types_and_strides(rng, kind, dtype):
    a, b = values(rng, (2, 6, 4), dtype)[:, ::-2], values(rng, (5, 4), dtype).T
    assert_same(matloom.matmul(kind(a), kind(b)), a @ b)
    assert_same(matloom.matmul(kind(a[:, :0]), b), a[:, :0] @ b)
    assert_same(matloom.matmul(kind(a[0, 0]), b[:, 0]), a[0, 0] @ b[:, 0])


def test_bfloat16():
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    x = Foreign(torch.tensor([[1.5, 2.0]], dtype=torch.bfloat16))
    ones = np.ones((2, 1), ml_dtypes.bfloat16)
    assert_same(matloom.matmul(x, ones), np.array([[3.5]], ml_dtypes.bfloat16))
    with pytest.raises(TypeError, match=r"A has a type .* 8 bits"):
        matloom.matmul(Foreign(x.array.to(torch.float8_e5m2fnuz)), ones)
    run_script("""
        import sys, pytest, torch
        sys.modules["ml_dtypes"] = None
        x = torch.ones(1, dtype=torch.bfloat16)
        methods = {name: getattr(x, name) for name in ("__dlpack__", "__dlpack_device__")}
        with pytest.raises(TypeError, match="pip install ml_dtypes"):
            matloom.matmul(type("Foreign", (), methods)(), [1])
    """)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("beta", [0, 2])
def test_out(rng, dtype, beta):
    a, b, memory = values(rng, (3, 4)), values(rng, (4, 2)), np.ones((3, 4), dtype)
    out, expected = Foreign(memory[:, ::2]), memory.copy()
    expected[:, ::2] = a @ b + beta
    assert matloom.matmul(a, b, out, beta=beta) is out
    assert_same(memory, expected)


def test_nothing_is_copied_or_kept():
    a, out = np.ones((1000, 1000)), np.empty((1000, 1000))
    counts = sys.getrefcount(a), sys.getrefcount(out)
    assert peak_allocation(lambda: matloom.matmul(Foreign(a), a[0])) < a.nbytes / 10
    assert peak_allocation(lambda: matloom.matmul(a[:, :1], a[:1], Foreign(out))) < a.nbytes / 10
    assert (sys.getrefcount(a), sys.getrefcount(out)) == counts


def test_an_out_that_is_not_known_to_be_writable_is_refused():
    memory = np.zeros((1, 1))
    frozen = np.broadcast_to(memory, (1, 1))
    for out in Foreign(frozen), Unversioned(memory), Copying(memory):
        with pytest.raises(ValueError, match="out is read-only"):
            matloom.matmul([[1.0]], [[1.0]], out)
    assert not matloom.matmul(Foreign(frozen), [[1.0]]).any()


@pytest.mark.parametrize(
    ("device", "words"),
    [(2, "a CUDA GPU"), (10, "a ROCm GPU"), (14, "a SYCL device"), (8, "DLPack's device type 8")],
)
def test_other_devices_are_refused(device, words):
    with pytest.raises(ValueError, match=f"B is on {words}.*Foreign.*CPU only"):
        matloom.matmul([[1.0]], Foreign(None, (device, 0)))


def test_a_queue_uses_them_in_place(rng):
    queue, source, x, out = matloom.Queue(), values(rng, (2, 2)), np.zeros((2, 2)), np.zeros((2, 2))
    turn = queue._jobs.take_turn([])
    queue.matmul(source, source, Foreign(x))
    queue.matmul(Foreign(x), source, Foreign(out))
    turn.leave()
    queue.wait()
    assert_same(out, source @ source @ source)
