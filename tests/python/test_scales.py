"""fp8, `scale_a` and `scale_b`."""

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import matloom
from support import assert_same, needs_gpu, values

FP8 = ["float8_e4m3fn", "float8_e5m2"]


def powers_of_two(rng, shape):
    return np.asarray(2.0 ** rng.integers(-2, 3, shape), np.float32)


def scaled(x, scale):
    for axis in (-2, -1) if np.ndim(scale) else ():
        if scale.shape[axis] not in (1, x.shape[axis]):
            scale = np.repeat(scale, 128, axis).take(range(x.shape[axis]), axis)
    return x.astype(np.float32) * scale


@pytest.mark.parametrize("name", FP8)
def test_every_fp8_number(name):
    every = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))[:, None]
    one = np.ones((1, 1), every.dtype)
    for result in matloom.matmul(every, one), matloom.matmul(one, every.T).T:
        np.testing.assert_array_equal(result, every.astype(np.float32), strict=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, np.int8, np.float32])
@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [((), ()), ((130, 1), (1, 140)), ((130, 3), (3, 2)), ((2, 3), (300, 1)), ((2, 1, 1), (1, 1))],
    ids=str,
)
def test_scales_by_tensor_row_and_block(rng, dtype, of_a, of_b):
    a, b = values(rng, (2, 130, 300)).astype(dtype), values(rng, (140, 300)).astype(dtype).T
    scale_a, scale_b = powers_of_two(rng, of_a), powers_of_two(rng, of_b)
    actual = matloom.matmul(a, b, scale_a=scale_a, scale_b=scale_b)
    assert_same(actual, scaled(a, scale_a) @ scaled(b, scale_b))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, np.int8])
def test_batch_invariant(rng, dtype):
    x, w = (values(rng, shape).astype(dtype) for shape in ((600, 256), (64, 256)))
    by_row, by_column = (rng.random(shape, np.float32) for shape in ((600, 1), (1, 64)))
    some, whole = (
        matloom.matmul(x[:m], w.T, scale_a=by_row[:m], scale_b=by_column, batch_invariant=True)
        for m in (2, 600)
    )
    assert_same(some, whole[:2])


def test_numbers_as_scales_in_a_layer(rng):
    a, b, bias = (values(rng, x, np.int8) for x in ((4, 5), (5, 6), (6,)))
    actual = matloom.matmul(a, b, scale_b=0.25, bias=bias, activation="relu", out_dtype=np.float16)
    assert_same(actual, np.maximum(a @ b / 4 + bias, 0).astype(np.float16))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", FP8)
def test_pytorchs_fp8(rng, device, name):
    torch = pytest.importorskip("torch")
    a, b, scale = (
        torch.tensor(x, dtype=torch.float32, device=device)
        for x in (values(rng, (7, 33)), values(rng, (33, 9)), powers_of_two(rng, (7, 1)))
    )
    narrow = (x.to(getattr(torch, name)) for x in (a, b))
    actual = matloom.matmul(*narrow, scale_a=scale, scale_b=torch.tensor(2.0))
    torch.testing.assert_close(actual, 2 * scale * a @ b, rtol=0, atol=0)


@needs_gpu
@pytest.mark.parametrize("name", FP8)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("by_blocks", [False, True])
def test_fp8_in_several_waves_of_tiles(rng, name, dtype, by_blocks):
    torch = pytest.importorskip("torch")
    x, bias = rng.integers(-2, 3, (4104, 384)), rng.integers(-9, 9, 4104)
    rows = powers_of_two(rng, (4104, 3 if by_blocks else 1))
    cols = powers_of_two(rng, (3, 33) if by_blocks else (1, 4104))
    x, bias, rows, cols = (
        torch.tensor(y, dtype=torch.float32, device="cuda") for y in (x, bias, rows, cols)
    )
    a, dtype = x.to(getattr(torch, name)), getattr(torch, dtype)
    actual = matloom.matmul(a, a.T, scale_a=rows, scale_b=cols, bias=bias, out_dtype=dtype)
    if by_blocks:
        rows = rows.repeat_interleave(128, 1)
        cols = cols.repeat_interleave(128, 0).repeat_interleave(128, 1)[:, :4104]
    assert torch.equal(actual, ((x * rows) @ (x.T * cols) + bias).to(dtype))
    assert torch.equal(matloom.matmul(a, a.T), x @ x.T)


@pytest.mark.parametrize("name", FP8)
def test_jaxs_fp8(rng, name):
    jnp, x = pytest.importorskip("jax.numpy"), values(rng, (4, 4), np.float32)
    assert_same(np.asarray(matloom.matmul(jnp.asarray(x, name), jnp.asarray(x))), x @ x)


def test_refusals():
    a, out = np.ones((4, 4), np.float32), np.full((4, 4), 7, np.float32)
    for kind, words, left, options in [
        (ValueError, "scale_a", a, {"scale_a": np.ones(4)}),
        (ValueError, "scale_b", a, {"scale_b": np.ones((2, 4))}),
        (ValueError, "scale_a", a, {"scale_a": np.ones((3, 1, 1))}),
        (ValueError, "scale_a", a, {"scale_a": out}),
        (TypeError, "real", a, {"scale_a": 1j}),
        (ValueError, "sparse", scipy.sparse.csr_array(a), {"scale_a": a}),
        (TypeError, "float8|fp8", a, {"out_dtype": ml_dtypes.float8_e5m2}),
    ]:
        with pytest.raises(kind, match=words):
            matloom.matmul(left, a, out, **options)
    assert (out == 7).all()
    with pytest.raises(TypeError, match="scale"):
        matloom.matmul(a.astype(int), a.astype(int), scale_a=2)
