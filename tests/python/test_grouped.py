"""`grouped_matmul`."""

import numpy as np
import pytest

import matloom
from support import TYPES, assert_same, import_dpnp, needs_gpu, values

ENDS = [3, 3, 20, 21]  # of 25 rows


def by_loop(x, w, ends, finish=lambda y, group: y):
    out = np.zeros((len(x), w.shape[-1]), np.result_type(x, w))
    for group, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        out[start:end] = finish(x[start:end] @ w[group], group)
    return out


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_each_type(rng, dtype):
    x, w = values(rng, (25, 7), dtype), values(rng, (4, 9, 7), dtype).swapaxes(1, 2)
    assert_same(matloom.grouped_matmul(x, w, ENDS), by_loop(x, w, ENDS))


@pytest.mark.parametrize("quantize", [None, "int8", "int4"])
def test_packed_experts_with_a_bias_each(rng, quantize):
    x, w, bias = (values(rng, shape, np.float32) for shape in ((25, 40), (4, 40, 18), (4, 1, 18)))
    packed, out = matloom.PackedMatrix(w, quantize), np.full((25, 18), np.nan, np.float32)
    given = matloom.grouped_matmul(x, packed, np.int32(ENDS), out, bias=bias, activation="relu")
    assert given is out
    expected = by_loop(x, packed.dequantize(), ENDS, lambda y, g: np.maximum(y + bias[g], 0))
    np.testing.assert_allclose(out, expected, atol=1e-4)


def test_no_groups_and_no_rows():
    none = np.zeros(0, np.int64)
    assert_same(matloom.grouped_matmul(np.ones((2, 3)), np.ones((0, 3, 4)), none), np.zeros((2, 4)))
    assert matloom.grouped_matmul(np.ones((0, 3)), np.ones((2, 3, 4)), [0, 0]).shape == (0, 4)


def test_dpnp(rng):
    dpnp = import_dpnp()
    x, w = values(rng, (25, 7), np.float32), values(rng, (4, 7, 9), np.float32)
    result = matloom.grouped_matmul(*map(dpnp.asarray, (x, w, ENDS)))
    assert_same(result.asnumpy(), by_loop(x, w, ENDS))


@needs_gpu
def test_a_graph_reads_the_offsets_when_it_runs(rng):
    torch = pytest.importorskip("torch")
    x, w = values(rng, (25, 7), np.float32), values(rng, (4, 7, 9), np.float32)
    operands = [torch.tensor(each, device="cuda") for each in (x, w, [0, 0, 0, 0])]
    matloom.grouped_matmul(*operands)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = matloom.grouped_matmul(*operands)
    operands[2].copy_(torch.tensor(ENDS))
    graph.replay()
    assert_same(result.cpu().numpy(), by_loop(x, w, ENDS))
    operands[2][1] = 26
    graph.replay()
    assert result.isnan().all()


def test_refusals():
    x, w, out = np.ones((5, 3)), np.ones((2, 3, 4)), np.full((5, 4), 7.0)
    for kind, words, operands, options in [
        (ValueError, "offsets", (x, w, [3, 2]), {}),
        (ValueError, "offsets", (x, w, [-1, 2]), {}),
        (ValueError, "offsets", (x, w, [3, 6]), {}),
        (ValueError, "offsets", (x, w, [1, 2, 3]), {}),
        (ValueError, "offsets", (x, w, [[1, 2]]), {}),
        (TypeError, "offsets", (x, w, [1.0, 2.0]), {}),
        (ValueError, "needs an x", (x, w[0], [1, 2]), {}),
        (ValueError, "needs an x", (x[:, :2], w, [1, 2]), {}),
        (ValueError, "bias", (x, w, [1, 2]), {"bias": np.ones((2, 4))}),
        ((TypeError, ValueError), "beta", (x, w, [1, 2]), {"beta": 1}),
    ]:
        with pytest.raises(kind, match=words):
            matloom.grouped_matmul(*operands, out, **options)
    assert (out == 7).all()


@pytest.mark.parametrize(("rows", "cols"), [(0, 3), (5, 0)])
def test_offsets_are_checked_even_if_the_result_is_empty(rows, cols):
    x, w = np.ones((rows, 4)), np.ones((2, 4, cols))
    assert matloom.grouped_matmul(x, w, [0, rows]).shape == (rows, cols)
    with pytest.raises(ValueError, match=r"offsets\[1\] is 6"):
        matloom.grouped_matmul(x, w, [0, 6])
