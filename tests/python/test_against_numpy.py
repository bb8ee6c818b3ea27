"""`matloom.matmul` against `numpy.matmul`, over shapes, strides and types.

NumPy gets contiguous copies and never a strided `out`, which some of its releases write outside of.
"""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import matloom
from support import TYPES, assert_same, values

types = st.sampled_from(TYPES)
generators = st.integers(0, 2**32).map(np.random.default_rng)
extents = st.sampled_from([2, 3, 1, 5, 7, 16, 17, 33, 70, 0])


@st.composite
def shapes(draw):
    m, n, k = draw(st.tuples(extents, extents, extents))
    batches = hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3)
    a, b = draw(batches).input_shapes
    vectors = draw(st.sampled_from(["", "", "", "a", "b", "ab"]))
    return (k,) if "a" in vectors else (*a, m, k), (k,) if "b" in vectors else (*b, k, n)


@st.composite
def views(draw, shape, dtype, broadcast=True):
    """A view with random values, and the bytes around it, which read as NaN or -1."""
    rank = len(shape)
    order = draw(st.permutations(range(rank)))
    steps = draw(st.lists(st.sampled_from([1, 1, 1, -1, 2, -3]), min_size=rank, max_size=rank))
    oddity = draw(st.sampled_from([None] * 7 + ["swapped", "misaligned", "odd strides"]))
    pitch = dtype.itemsize + (oddity == "odd strides") * max(dtype.itemsize // 2, 1)
    strides, start = [0] * rank, 64 + (oddity == "misaligned")
    for axis in order:
        strides[axis] = pitch * steps[axis]
        start -= min(strides[axis], 0) * max(shape[axis] - 1, 0)
        pitch = abs(strides[axis]) * (shape[axis] + draw(st.sampled_from([0, 0, 1])))
    if broadcast and draw(st.integers(0, 5)) == 5:
        strides[draw(st.integers(0, rank - 1))] = 0
    memory = np.full(start + pitch + 64, 0xFF, np.uint8)
    stored = dtype.newbyteorder() if oddity == "swapped" else dtype
    view = np.ndarray(shape, stored, memory, start, strides)
    view[...] = values(draw(generators), shape, dtype)
    return view, memory


def plain(array):
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def operands(data, first, second):
    a, b = data.draw(shapes())
    return data.draw(views(a, first))[0], data.draw(views(b, second))[0]


@given(st.data(), types)
def test_one_type(data, dtype):
    a, b = operands(data, dtype, dtype)
    assert_same(matloom.matmul(a, b), np.matmul(plain(a), plain(b)))


@given(st.data(), types, types, st.none() | types)
def test_mixed_types(data, first, second, dtype):
    a, b = operands(data, first, second)
    if dtype is not None and not all(np.can_cast(x, dtype, "same_kind") for x in (first, second)):
        dtype = None
    assert_same(matloom.matmul(a, b, dtype=dtype), np.matmul(plain(a), plain(b), dtype=dtype))


@given(st.data(), types, st.sampled_from([(1, 0), (1, 0), (2, 0), (1, 1), (2, 3), (0, 2)]))
def test_out(data, dtype, scalars):
    a, b = operands(data, dtype, dtype)
    product = np.asarray(np.matmul(plain(a), plain(b)))
    castable = [x for x in TYPES if np.can_cast(dtype, x, "same_kind")]
    out_type = data.draw(st.just(dtype) | st.sampled_from(castable))
    shape = data.draw(st.sampled_from([(), (), (), (2,)])) + product.shape
    out, memory = data.draw(views(shape, out_type, broadcast=False))
    alpha, beta = (np.asarray(x).astype(out_type) for x in scalars)
    with np.errstate(over="ignore"):
        expected = np.asarray(alpha * product.astype(out_type) + beta * plain(out))
    out_before = out.copy()
    memory_before = memory.copy()
    if beta == 0 and out_type.kind in "fc":
        out[...] = np.nan

    assert matloom.matmul(a, b, out=out, alpha=alpha, beta=beta) is out
    assert_same(plain(out), expected)
    out[...] = out_before
    assert_same(memory, memory_before)


@given(hnp.array_shapes(min_dims=0, min_side=0, max_side=2), st.data())
def test_shapes_are_refused_as_numpy_refuses_them(first, data):
    second = data.draw(hnp.array_shapes(min_dims=0, min_side=0, max_side=2))
    a, b = np.ones(first), np.ones(second)
    try:
        expected = np.matmul(a, b)
    except ValueError:
        with pytest.raises(ValueError, match=r"cannot multiply A \(|has no axes"):
            matloom.matmul(a, b)
    else:
        assert_same(matloom.matmul(a, b), expected)


@pytest.mark.parametrize("keyword", ["dtype", "out"])
def test_every_mix_of_types_is_promoted_or_refused_as_in_numpy(rng, keyword):
    for first, second, third in itertools.product(TYPES, TYPES, [None, *TYPES]):
        a, b = values(rng, (2, 3), first), values(rng, (3, 4), second)

        def call(matmul, a=a, b=b, third=third):
            wanted = third if third is None or keyword == "dtype" else np.zeros((2, 4), third)
            return matmul(a, b, **{keyword: wanted})

        try:
            with np.errstate(over="ignore"):
                expected = call(np.matmul)
        except TypeError:
            with pytest.raises(TypeError, match=rf"from \w+ to {third} with .*same_kind"):
                call(matloom.matmul)
        else:
            assert_same(call(matloom.matmul), expected)


@pytest.mark.parametrize("dtype", [x for x in TYPES if x.kind in "iu"], ids=str)
def test_integers_of_the_full_range_wrap(rng, dtype):
    limits = np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max, x, dtype, True) for x in [(37, 70), (70, 19)])
    assert_same(matloom.matmul(a, b), a @ b)


@pytest.mark.parametrize("dtype", [x for x in TYPES if x.kind in "fc"], ids=str)
def test_fractions_are_as_close_as_the_type_allows(rng, dtype):
    a, b = (rng.standard_normal((*shape, 2)) @ [1, 1j] for shape in [(150, 300), (300, 130)])
    a, b = ((x if dtype.kind == "c" else x.real).astype(dtype) for x in (a, b))
    exact = a.astype(complex) @ b.astype(complex)
    error = np.linalg.norm(matloom.matmul(a, b) - exact) / np.linalg.norm(exact)
    assert error < (1 if dtype == np.float16 else 10) * np.finfo(dtype).eps
