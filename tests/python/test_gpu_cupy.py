"""CuPy arrays. They are filled and checked by copies, so that CuPy need compile no kernel."""

import numpy as np
import pytest

from matloom import matmul
from support import TYPES, assert_same, needs_gpu, values

pytestmark = needs_gpu


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_reversed_views_and_batches(cupy, rng, dtype):
    a, b = values(rng, (3, 20, 34), dtype), values(rng, (25, 17), dtype)
    result = matmul(cupy.asarray(a)[:, ::-1, ::2], cupy.asarray(b).T)
    assert isinstance(result, cupy.ndarray)
    assert_same(result.get(), a[:, ::-1, ::2].copy() @ b.T)


def test_empty_operands(cupy):
    assert_same(matmul(cupy.empty((2, 0)), cupy.empty((0, 3))).get(), np.zeros((2, 3)))
    assert matmul(cupy.empty((0, 2)), cupy.empty((2, 3))).shape == (0, 3)


def test_out_with_scalars_on_the_device(cupy, rng):
    a, b, c = values(rng, (5, 7)), values(rng, (7, 3)), values(rng, (5, 3))
    out, scalars = cupy.asarray(c), cupy.asarray(np.array([2.0, -1.0]))
    assert matmul(cupy.asarray(a), cupy.asarray(b), out, alpha=scalars[0], beta=scalars[1]) is out
    assert_same(out.get(), 2 * a @ b - c)


def test_the_current_stream_is_captured(cupy):
    a, out = cupy.asarray(np.ones((64, 64))), cupy.asarray(np.zeros((64, 64)))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        matmul(a, a, out, beta=1)
        graph = stream.end_capture()
        for _ in range(2):
            graph.launch(stream)
        stream.synchronize()
    assert_same(out.get(), np.full((64, 64), 128.0))


def test_refusals(cupy):
    a = cupy.asarray(np.eye(2))
    with pytest.raises(ValueError, match="A on cuda:0, B on cpu"):
        matmul(a, np.eye(2))


def test_cupy_does_not_mix_with_pytorch(cupy):
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match="A from CuPy, B from PyTorch"):
        matmul(cupy.asarray(np.eye(2)), torch.eye(2, device="cuda"))
