"""`PackedMatrix`. tests/conformance has the routes and layouts."""

import copy
import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import matloom
from matloom import PackedMatrix
from support import TYPES, assert_same, libraries, values

SAVED = Path(__file__).with_name("data") / "packed_matrices_format_1.pickle"
QUANTISED = ["int8", "int4"]


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


@pytest.mark.parametrize("dtype", [*TYPES, np.dtype(ml_dtypes.bfloat16)], ids=str)
def test_it_holds_any_type_exactly(rng, dtype):
    x, w = values(rng, (5, 9), np.float64).astype(dtype), values(rng, (9, 21)).astype(dtype)
    packed = PackedMatrix(w)
    assert (packed.shape, packed.dtype, packed.quantize, packed.group) == (
        w.shape,
        dtype,
        None,
        None,
    )
    assert_same(packed.dequantize(), w)
    assert_same(x @ packed, matloom.matmul(x, w))


@pytest.mark.parametrize("quantize", [None, *QUANTISED])
@pytest.mark.parametrize("shape", [(70,), (1, 70), (2, 3, 70), (200, 70), (0, 70)], ids=str)
def test_one_copy_serves_every_shape(rng, quantize, shape):
    x, packed = normal(rng, *shape), PackedMatrix(normal(rng, 38, 70).T, quantize, 32)
    expected = x.astype(float) @ packed.dequantize()
    assert (x @ packed).dtype == np.float32
    np.testing.assert_allclose(x @ packed, expected, atol=3e-5)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 5, 3)], ids=str)
@pytest.mark.parametrize("quantize", [None, "int4"])
def test_without_elements(shape, quantize):
    w, x = np.ones(shape, np.float32), np.ones((2, shape[-2]), np.float32)
    assert_same(x @ pickle.loads(pickle.dumps(PackedMatrix(w, quantize))), x @ w)


def test_it_is_a_copy(rng):
    w = values(rng, (8, 8), np.float32)
    packed, before = PackedMatrix(w), w.copy()
    w[:] = 7
    packed.dequantize()[:] = 7
    assert_same(copy.deepcopy(packed).dequantize(), before)


@pytest.mark.parametrize("quantize", QUANTISED)
@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
def test_no_weight_moves_by_more_than_half_a_step(rng, quantize, size):
    w = (normal(rng, 2, 96, 19) + 3 * normal(rng, 19)) * np.float32(size)
    groups = w.reshape(2, 3, 32, 19).astype(float)
    step = np.ptp(groups, axis=2, keepdims=True) / (255 if quantize == "int8" else 15)
    moved = PackedMatrix(w, quantize, 32).dequantize().reshape(groups.shape) - groups
    assert (abs(moved) <= step / 2 + 2**-8 * abs(groups).max(2, keepdims=True)).all()


@pytest.mark.parametrize(("quantize", "bits"), [("int8", 8), ("int4", 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("k", [41, 128, 770, 1920])
def test_memory(rng, quantize, bits, dtype, k):
    for n in *range(1, 130), 1001, 3072:
        needed = k * n * bits / 8 + 2 * dtype().itemsize * -(-k // 128) * n
        taken = PackedMatrix(normal(rng, k, n).astype(dtype), quantize).nbytes
        assert needed <= taken <= 1.15 * needed + (64 if needed < 4096 else 0), n


@pytest.mark.parametrize("quantize", QUANTISED)
@pytest.mark.parametrize("n", [1, 3, 17, 33, 65, 97])
def test_a_narrow_matrix_has_the_columns_of_a_wide_one(rng, quantize, n):
    w = normal(rng, 2, 300, 128).astype(np.float16)
    wide, narrow = PackedMatrix(w, quantize, 32), PackedMatrix(w[..., :n], quantize, 32)
    narrow = pickle.loads(pickle.dumps(narrow))
    assert_same(narrow.dequantize(), wide.dequantize()[..., :n].copy())
    for x in normal(rng, 1, 300), normal(rng, 70, 300):
        for precision in "full", "int8":
            got, whole = (matloom.matmul(x, p, precision=precision) for p in (narrow, wide))
            np.testing.assert_allclose(got, whole[..., :n], atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_quantised_weights_take_the_type_of_x(rng, dtype):
    x, packed = normal(rng, 3, 64).astype(dtype), PackedMatrix(normal(rng, 64, 20), "int8")
    result, eps = x @ packed, float(ml_dtypes.finfo(dtype).eps)
    assert result.dtype == dtype
    exact, weights = x.astype(float), packed.dequantize()
    assert (
        abs(result.astype(float) - exact @ weights) <= 4 * eps * abs(exact) @ abs(weights)
    ).all()


def test_a_whole_layer_and_a_queue(rng):
    x, bias, packed = normal(rng, 3, 64), normal(rng, 20), PackedMatrix(normal(rng, 64, 20), "int4")
    layer = {"alpha": 0.5, "bias": bias, "activation": "swiglu"}
    expected, out = matloom.matmul(x, packed.dequantize(), **layer), np.empty((3, 10), np.float32)
    queue = matloom.Queue()
    queue.matmul(x, packed, out=out, **layer)
    queue.wait()
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("kind", "bits"), [("Q4_0", 4), ("Q4_1", 4), ("Q8_0", 8)])
def test_weights_from_gguf(rng, kind, bits):
    gguf = pytest.importorskip("gguf")
    (n, k), code = (101, 160), gguf.GGMLQuantizationType[kind]
    stored = gguf.quantize(normal(rng, n, k), code)
    blocks, factors = stored.reshape(n, k // 32, -1), 2 if kind == "Q4_1" else 1
    scales, *offsets = blocks[..., : 2 * factors].copy().view(np.float16).T
    q = blocks[..., 2 * factors :]
    if bits == 4:
        q = np.concatenate((q & 15, q >> 4), axis=-1)
    if not offsets:
        q = q.view(np.int8) - (8 if bits == 4 else 0)
    packed = PackedMatrix.from_quantized(q.reshape(n, k).T, scales, *offsets, bits=bits, group=32)
    expected, x = gguf.dequantize(stored, code).T, normal(rng, 5, k)
    np.testing.assert_allclose(packed.dequantize(), expected, rtol=0, atol=3e-7 * len(offsets))
    np.testing.assert_allclose(x @ packed, x.astype(float) @ expected, atol=5e-5)
    assert packed.nbytes <= 1.15 * stored.nbytes


def test_refusals(rng):
    w, q, scales = normal(rng, 64, 4), np.zeros((64, 4), np.int8), np.ones((2, 4), np.float32)
    packed, out = PackedMatrix(w, "int8"), np.full((2, 4), 7, np.float32)
    given = PackedMatrix.from_quantized
    for kind, words, call in [
        (ValueError, "quantize", lambda: PackedMatrix(w, "int3")),
        (ValueError, "32", lambda: PackedMatrix(w, "int4", 48)),
        (ValueError, "32", lambda: PackedMatrix(w, "int4", 0)),
        (ValueError, "finite", lambda: PackedMatrix(np.where(w > 1, np.inf, w), "int4")),
        (ValueError, "finite", lambda: PackedMatrix(np.full((32, 1), 1e300), "int8")),
        (ValueError, "shape", lambda: PackedMatrix(w[0])),
        (TypeError, "real", lambda: PackedMatrix(w * 1j, "int8")),
        (TypeError, "dense", lambda: PackedMatrix(scipy.sparse.csr_array(w))),
        (ValueError, "bits", lambda: given(q, scales, bits=3, group=32)),
        (ValueError, "scales", lambda: given(q, scales, bits=4, group=64)),
        (ValueError, "offsets", lambda: given(q, scales, scales.T, bits=4, group=32)),
        (ValueError, "4 bits", lambda: given(q + 16, scales, bits=4, group=32)),
        (ValueError, "finite", lambda: given(q, scales * np.nan, bits=4, group=32)),
        (TypeError, "integers", lambda: given(w, scales, bits=4, group=32)),
        (TypeError, "right-hand", lambda: matloom.matmul(packed, w.T)),
        (TypeError, "right-hand", lambda: matloom.matmul(scipy.sparse.csr_array(w.T), packed)),
        (TypeError, "dequantize", lambda: np.asarray(packed)),
        (ValueError, "63", lambda: matloom.matmul(normal(rng, 2, 63), packed, out)),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert (out == 7).all()


@pytest.mark.parametrize("library", list(libraries()))
def test_other_libraries(rng, library):
    bring, back = library()
    x, w = normal(rng, 3, 70), normal(rng, 70, 20)
    for quantize in None, "int4":
        on_host = PackedMatrix(w, quantize)
        packed = pickle.loads(pickle.dumps(PackedMatrix(bring(w), quantize)))
        assert type(packed.dequantize()) is type(bring(w))
        assert_same(back(packed.dequantize()), on_host.dequantize())
        result = matloom.matmul(bring(x), packed)
        assert type(result) is type(bring(x))
        np.testing.assert_allclose(back(result), x @ on_host, atol=3e-5)


def saved_examples():
    """What the saved pickle was made from. Each comes with the weights that it must give."""
    whole = (np.arange(2 * 35 * 3).reshape(2, 35, 3) * 7) % 16
    scales = np.float16([[[0.5, 1, 2], [4, 8, 0.25]]] * 2)
    steps, given = np.repeat(scales, 32, axis=1)[:, :35].astype("f4"), PackedMatrix.from_quantized
    for dtype in np.float32, ml_dtypes.bfloat16, np.complex128:
        yield PackedMatrix(whole.astype(dtype)), whole.astype(dtype)
    for bits, q in (4, np.int8(whole - 8)), (4, np.uint8(whole)), (8, np.int8(-8 * whole)):
        yield given(q, scales, bits=bits, group=32), steps * q
        yield given(q[0], scales[0], -scales[0], bits=bits, group=32), steps[0] * q[0] - steps[0]


def test_saved_pickles_load():
    saved = pickle.loads(SAVED.read_bytes())
    for old, (new, weights) in zip(saved, saved_examples(), strict=True):
        assert repr(old) == repr(new)
        assert_same(old.dequantize(), weights)
        assert_same(pickle.loads(pickle.dumps(new)).dequantize(), weights)


def test_a_damaged_pickle_is_refused(rng):
    state = PackedMatrix(normal(rng, 40, 3), "int4", 32).__getstate__()
    flipped = bytes([state["values"][0] ^ 1]) + state["values"][1:]
    changes = [{"values": flipped}, {"scales": b""}, {"shape": (3, 40)}, {"group": 64}, {"bits": 8}]
    damaged = [state | change for change in (*changes, {"version": 2}, {"dtype": "f8"})]
    for each in *damaged, *({x: state[x] for x in state if x != lost} for lost in state):
        with pytest.raises(ValueError, match="pickle of a PackedMatrix"):
            PackedMatrix.__new__(PackedMatrix).__setstate__(each)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_scale_whose_weights_overflow_is_refused(bits):
    q, largest = np.ones((32, 2), np.uint8), np.finfo(np.float32).max / 2 ** (bits - 2)
    scales = np.array([[1, largest]], np.float32)
    packed = matloom.PackedMatrix.from_quantized(q, scales, bits=bits, group=32)
    assert packed.dequantize()[0, 1] == largest
    with pytest.raises(ValueError, match=r"scale at \(0, 1\) makes most weights overflow"):
        matloom.PackedMatrix.from_quantized(q, 2 * scales, bits=bits, group=32)


def rounded_to_bytes(x, run):
    runs = np.pad(x, ((0, 0), (0, -x.shape[1] % run))).reshape(len(x), -1, run)
    greatest = np.abs(runs).max(axis=2, keepdims=True)
    steps = np.rint(runs / greatest * np.float32(127)) * (greatest.astype(float) / 127)
    return steps.reshape(len(x), -1)[:, : x.shape[1]]


def rounds(x, packed):
    return "rounded to bytes" in matloom.explain(x, packed, precision="int8")


@pytest.fixture
def byte_kernels():
    if not rounds(np.ones((1, 32), np.float32), PackedMatrix(np.ones((32, 8), np.float32), "int8")):
        assert "avx" not in matloom.explain(np.ones((64, 64)), np.ones((64, 64)))
        pytest.skip("this CPU has no kernels that round activations")


@pytest.mark.usefixtures("byte_kernels")
@pytest.mark.parametrize("quantize", QUANTISED)
@pytest.mark.parametrize(("group", "run"), [(32, 32), (96, 32), (192, 64), (128, 128), (512, 128)])
@pytest.mark.parametrize(("m", "k"), [(1, 1), (1, 4500), (3, 77), (30, 2301)])
def test_activations_are_rounded_on_request(rng, quantize, group, run, m, k):
    x, packed = normal(rng, m, k), PackedMatrix(normal(rng, k, 45), quantize, group)
    weights = packed.dequantize()
    result = matloom.matmul(x, packed, precision="int8")
    np.testing.assert_allclose(result, rounded_to_bytes(x, run) @ weights, atol=3e-4)
    np.testing.assert_allclose(x @ packed, x.astype(float) @ weights, atol=3e-4)


@pytest.mark.usefixtures("byte_kernels")
@pytest.mark.parametrize("bits", [4, 8])
def test_the_greatest_integers_do_not_saturate(bits):
    q, scales = np.full((256, 16), 2**bits - 1, np.uint8), np.ones((2, 16), np.float32)
    packed = PackedMatrix.from_quantized(q, scales, bits=bits, group=128)
    x = np.repeat(np.float32([[127], [-127]]), 256, axis=1)
    assert_same(matloom.matmul(x, packed, precision="int8"), x @ packed.dequantize())


@pytest.mark.usefixtures("byte_kernels")
def test_rounded_rows_keep_their_magnitude_or_become_nan(rng):
    packed = PackedMatrix(normal(rng, 200, 20), "int4")
    sizes = np.float32([[1], [2.0**-110], [2.0**115], [0], [1], [1]])
    x = normal(rng, 1, 200) * sizes
    x[4, 199], x[5, 3] = np.nan, np.inf
    result = matloom.matmul(x, packed, precision="int8")
    np.testing.assert_allclose(result[:4], result[0] * sizes[:4], rtol=1e-5)
    assert np.isnan(result[4:]).all()


@pytest.mark.parametrize(("quantize", "dtype"), [(None, np.float32), ("int8", np.float64)])
def test_where_rounding_does_not_apply_the_full_path_runs(rng, quantize, dtype):
    x, packed = normal(rng, 3, 70).astype(dtype), PackedMatrix(normal(rng, 70, 20), quantize)
    assert not rounds(x, packed)
    assert_same(matloom.matmul(x, packed, precision="int8"), x @ packed)


@pytest.mark.parametrize("n", [768, 2048, 4096])
def test_threads_get_whole_tiles_of_a_single_row(n):
    """Part of a tile takes these kernels as long as all of it."""
    x, packed = np.ones((1, 4096), np.float32), PackedMatrix(np.ones((4096, n), np.float32), "int8")
    before = matloom.get_num_threads()
    matloom.set_num_threads(64)
    try:
        plan = str(matloom.explain(x, packed))
    finally:
        matloom.set_num_threads(before)
    tile, block = map(int, re.search(r"tiles 1x(\d+).*blocks 1x(\d+)", plan).groups())
    assert block % tile == 0, plan
