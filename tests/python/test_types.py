"""Where types go beyond NumPy's: wide results and bfloat16."""

import numpy as np
import pytest

from matloom import matmul
from support import TYPES, assert_same, values


@pytest.fixture
def bfloat16():
    return np.dtype(pytest.importorskip("ml_dtypes").bfloat16)


def test_out_dtype_keeps_the_wide_sum():
    narrow, halves = np.array([100, 100], np.int8), np.array([300, 300], np.float16)
    assert_same(matmul(narrow, narrow, out_dtype=np.int32), np.int32(20000))
    assert_same(matmul(narrow, narrow, out_dtype=np.float32), np.float32(20000))
    assert_same(matmul(halves, halves, out_dtype=np.float32), np.float32(180000))


def test_out_alone_does_not_widen():
    narrow, out = np.array([100, 100], np.int8), np.array(1000, np.int32)
    assert matmul(narrow, narrow, out=out, alpha=10, beta=2) == 2320
    assert matmul(narrow, narrow, out=out) == 32
    assert matmul(narrow, narrow, out=out, out_dtype=np.int32) == 20000


def test_dtype_rounds_the_inputs():
    assert_same(matmul([2049.0, -2048.0], [1, 1], dtype=np.float16), np.float16(0))
    assert matmul([257], [1], dtype=np.int8, out_dtype=np.int32) == 1


@pytest.mark.parametrize("first", [np.int8, np.uint8])
@pytest.mark.parametrize("second", [np.int8, np.uint8])
def test_every_pair_of_bytes_sums_exactly(rng, first, second):
    a, b = rng.integers(0, 256, (33, 130)).astype(first), rng.integers(0, 256, (130, 47))
    b = b.astype(second)
    assert_same(matmul(a, b, out_dtype=np.int32), a.astype(np.int32) @ b.astype(np.int32))


@pytest.mark.parametrize(("value", "expected"), [(127, 516128), (-128, 524288)])
def test_byte_products_do_not_saturate(value, expected):
    a = np.full((32, 32), value, np.int8)
    assert_same(matmul(a, a, out_dtype=np.int32), np.full((32, 32), expected, np.int32))


def test_int64_wraps():
    assert matmul([2**62, 2**62], [2, 1]) == -(2**62)


def test_bool_is_an_or_of_ands_however_long():
    many = np.ones(512, bool)
    assert_same(matmul(many, many), np.True_)
    assert matmul(many, many, out_dtype=np.int32) == 512


def test_bfloat16_is_summed_in_float32(bfloat16):
    a, b = np.ones((2, 1024), bfloat16), np.ones((1024, 2), bfloat16)
    assert_same(matmul(a, b), np.full((2, 2), 1024, bfloat16))
    assert_same(matmul(a[0, :257], b[:257, 0], out_dtype=np.float32), np.float32(257))


@pytest.mark.parametrize("other", TYPES, ids=str)
def test_bfloat16_promotes_as_float16_does(rng, bfloat16, other):
    expected = np.promote_types(np.float16, other)
    if expected == np.float16:
        expected = np.float32 if other == np.float16 else bfloat16
    a, b = values(rng, (5, 7)), values(rng, (7, 3), other)
    assert_same(matmul(a.astype(bfloat16), b), (a @ b).astype(expected))
    assert_same(matmul(b.T, a.astype(bfloat16).T), (a @ b).T.astype(expected))


def test_bfloat16_as_dtype_and_out(bfloat16):
    assert_same(matmul([257.0, -256.0], [1, 1], dtype=bfloat16), bfloat16.type(0))
    assert matmul([3.0], [5.0], out=np.ones((), bfloat16), beta=2) == 17
    with pytest.raises(TypeError, match="from bfloat16 to int32"):
        matmul(np.ones(1, bfloat16), [True], out=np.empty((), np.int32))
