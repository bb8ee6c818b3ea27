"""Views, aliasing and reproducibility, as they reach the library through NumPy."""

import numpy as np
import pytest

import matloom
from matloom import matmul
from support import TYPES, assert_same, values, workspace


def test_a_reversed_result_stays_inside_its_view():
    memory = np.zeros(8)
    matmul(np.arange(1.0, 7).reshape(3, 2), np.ones(2), out=memory[2::-1])
    assert memory.tolist() == [11, 7, 3, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("shape", [(2, 2), (2, 299, 299)])
@pytest.mark.parametrize("dtype", [None, np.float32])
def test_the_result_may_be_an_input(rng, shape, dtype):
    a = values(rng, shape)
    expected = a @ a
    assert_same(matmul(a, a, out=a, dtype=dtype), expected)


def test_an_empty_sum_still_scales_out():
    a, b = np.ones((2, 3, 0)), np.ones((2, 0, 4))
    assert_same(matmul(a, b, np.full((2, 3, 4), 5.0), beta=2), np.full((2, 3, 4), 10.0))
    assert_same(matmul(a, b, np.full((2, 3, 4), np.nan)), np.zeros((2, 3, 4)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_zero_alpha_ignores_the_inputs(dtype):
    a, out = np.full((3, 3), np.nan), np.ones((3, 3), dtype)
    assert_same(matmul(a, a, out, alpha=0, beta=2), np.full((3, 3), 2, dtype))


def test_the_product_is_mirrored_and_not_out():
    a, out = np.array([[1.0], [2.0]]), np.array([[0.0, 10], [0, 0]])
    assert matmul(a, a.T, out, beta=1).tolist() == [[1, 12], [2, 4]]


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_times_its_transpose_is_recognised(rng, dtype):
    a = values(rng, (2, 45, 70), dtype)
    assert ", symmetric" in matloom.explain(a, a.mT)
    assert ", symmetric" not in matloom.explain(a, a.mT.copy())
    assert_same(matmul(a, a.mT), a @ a.mT.copy())


def test_a_broadcast_is_not_copied(rng):
    a, b = values(rng, (64, 32, 1, 100)), values(rng, (32, 100, 100))
    assert_same(matmul(a, b), a @ b)
    huge = np.broadcast_to(a, (1000, *a.shape))
    matloom.set_num_threads(1)
    assert workspace(matloom.explain(huge, b)) < 16 * 2**20


def test_the_most_axes_that_numpy_allows():
    a = np.arange(4.0).reshape((1,) * 62 + (2, 2))
    assert_same(matmul(a, a), a @ a)
    assert_same(matmul(a, a, dtype=np.float32), (a @ a).astype(np.float32))


def long_sums(rng, rows):
    return (rng.standard_normal(shape, np.float32) for shape in [(rows, 20000), (20000, 64)])


def test_threads_do_not_change_bits(rng):
    a, b = long_sums(rng, 64)
    first = matmul(a, b)
    for threads in 1, 2, 3, 8:
        matloom.set_num_threads(threads)
        assert_same(matmul(a, b), first)


def test_batch_invariant_rows_keep_their_bits(rng):
    a, b = long_sums(rng, 300)
    row = matmul(a, b, batch_invariant=True)[0]
    for rows in 1, 2, 16:
        assert_same(matmul(a[:rows], b, batch_invariant=True)[0], row)
