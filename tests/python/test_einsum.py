"""`einsum`, `tensordot` and `transpose`. tests/conformance has the routes."""

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import matloom
from einsum_cases import expression
from matloom import einsum, tensordot, transpose
from support import TYPES, assert_same, libraries, peak_allocation, values, workspace


def banded(rng, contents):
    """A view with these contents, among other values, with its axes in any order and direction."""
    order = rng.permutation(contents.ndim)
    steps = rng.choice([1, 1, -1, 2], contents.ndim)
    whole = np.full([abs(steps[x]) * contents.shape[x] + 2 for x in order], 77, contents.dtype)
    view = whole[(*(slice(1, -1) for _ in order), ...)].transpose(np.argsort(order))
    view = view[(*(slice(None, None, x) for x in steps), ...)]
    view[...] = contents
    return view, whole


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_random_expressions(dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    for _ in range(60):
        subscripts, shapes = expression(rng)
        operands = [banded(rng, values(rng, x, dtype))[0] for x in shapes]
        wide = [x.astype(float) if dtype == np.float16 else x for x in operands]
        with np.errstate(over="ignore"):
            expected = np.einsum(subscripts, *wide, optimize=False).astype(dtype)
        result = einsum(subscripts, *operands)
        assert_same(result, expected)
        assert result.flags.c_contiguous
        assert not any(np.may_share_memory(result, x) for x in operands)

        out, whole = banded(rng, np.zeros(expected.shape, dtype))
        assert einsum(subscripts, *operands, out=out) is out
        assert_same(out, np.asarray(expected))
        out[...] = 77
        assert (whole == np.array(77).astype(dtype)).all()


def test_mixed_types_promote_as_in_numpy(rng):
    for _ in range(100):
        types = [TYPES[x] for x in rng.integers(len(TYPES), size=2)]
        a, b = (values(rng, (3, 3), x) for x in types)
        assert_same(einsum("ij,jk,kk->i", a, b, a), np.einsum("ij,jk,kk->i", a, b, a))


def test_intermediates_neither_wrap_nor_overflow():
    big, small = np.full((2, 2), 300, np.float16), np.full(2, 2.0**-10, np.float16)
    path = [(0, 1), (0, 1)]
    assert_same(einsum("ij,jk,k", big, big, small, optimize=path), np.full(2, 360_000 / 1024, "f2"))
    hundred = np.full((2, 2), 100, np.int8)
    assert einsum("ij,jk,kl->", *[hundred] * 3, out_dtype=np.int32) == 16 * 100**3
    ones = np.ones(600, ml_dtypes.bfloat16)
    assert einsum("i,j->", ones[:257], ones[:257], out_dtype=np.float32) == 257**2


def test_a_wider_out_widens_the_sums():
    x = np.full((3, 100), 100, np.int8)
    for subscripts, operands in ("ij->i", [x]), ("ij,ij->i", [x, x]), ("ij,ij,ij->i", [x, x, x]):
        ours, theirs = (
            f(subscripts, *operands, out=np.zeros(3, "i4")) for f in (einsum, np.einsum)
        )
        assert_same(ours, theirs)


def test_a_sum_without_terms_is_zero():
    assert_same(einsum("i,j->j", np.ones(0), [np.inf]), np.zeros(1))


def test_long_sums_stay_accurate():
    tenths, ones = np.full((4000, 2, 1), 0.1, "f4"), np.broadcast_to(np.float32(1), (2, 2 * 10**6))
    np.testing.assert_allclose(einsum("ijk,jk->i", tenths, ones), 400_000, rtol=1e-4)


def test_dtype_rounds_every_operand():
    x = np.full(1, 1 + 2.0**-20)
    for operands in (x,), (x, x), (x, x, x):
        subscripts = ",".join("i" * len(operands)) + "->"
        assert einsum(subscripts, *operands, dtype=np.float16, out_dtype=np.float64) == 1


def test_options_apply_to_the_last_step(rng):
    a, b, c, out, bias = (values(rng, x) for x in ((4, 5), (5, 6), (6, 3), (3, 4), (4,)))
    expected = np.maximum(2 * (a @ b @ c).T - out + bias, 0)
    einsum("ij,jk,kl->li", a, b, c, out=out, alpha=2, beta=-1, bias=bias, activation="relu")
    assert_same(out, expected)
    narrow = np.ones((6, 4), np.float32)
    einsum("ij,jk->ki", a, b, out=narrow, alpha=2, beta=1)
    assert_same(narrow, np.float32(2 * (a @ b).T + 1))


def test_batch_invariant(rng):
    a, b = (rng.standard_normal(x, np.float32) for x in ((50, 30, 20), (20, 7, 30)))
    whole = einsum("ijk,klj->il", a, b, batch_invariant=True)
    assert_same(einsum("ijk,klj->il", a[3:5].copy("F"), b, batch_invariant=True), whole[3:5])
    x, w = a.reshape(1000, 30), rng.standard_normal((30, 30), np.float32)
    some, whole = (einsum("bi,ij,jk,kl", y, w, w, w, batch_invariant=True) for y in (x[:2], x))
    assert_same(some, whole[:2])


def test_lists_scalars_and_bytes():
    assert_same(einsum([[1, 2], [3, 4]], [0, 30], [1, 1], [30, ...], [..., 0]), np.array([3, 7]))
    assert_same(einsum(b",i->i", 2.0, [1, 2]), np.array([2.0, 4.0]))
    assert_same(einsum(" i , i ", [1, 2], [3, 4]), np.int64(11))
    assert_same(einsum("", 3), np.int64(3))


def test_no_operand_is_copied():
    a, b = np.ones((100, 90, 24, 40)), np.ones((8, 24))
    assert peak_allocation(lambda: einsum("cbka,jk->cjab", a, b)) < 1.01 * a.nbytes / 3
    matloom.set_num_threads(1)
    explanation = matloom.explain("cbka,jk->cjab", a, b)
    assert "boxes" in explanation
    assert workspace(explanation) <= 16 << 20


def test_a_product_in_disguise_takes_its_route():
    a, b = np.ones((20, 30, 40, 5)), np.ones((40, 5, 60))
    plain = matloom.explain(a.reshape(600, 200), b.reshape(200, 60))
    assert matloom.explain("abkl,klc->abc", a, b) == plain


def test_the_order_is_a_good_one():
    matrix, vector = np.ones((100, 100)), np.ones(100)
    steps = matloom.explain("ij,jk,kl,l", matrix, matrix, matrix, vector)
    assert steps.count("10,000 multiply-adds") == 3
    assert "10,000 multiply-adds" in matloom.explain("ij,kl->ik", matrix, matrix)


def test_an_intermediate_that_cannot_fit():
    x = np.broadcast_to(1.0, 10**7)
    with pytest.raises(MemoryError, match="800,000,080,000,000 bytes"):
        einsum("i,j,i,j->", x, x, x, x, optimize=["einsum_path", (0, 1), (0, 2), (0, 1)])
    assert einsum("i,j,i,j->", x, x, x, x) == 10**14


@pytest.mark.parametrize(
    ("subscripts", "shapes", "words"),
    [
        ("ij,jk", [(2, 3), (4, 2)], "'j' has the extent 3 in operand 0, but 4 in operand 1"),
        ("i,i,i", [(1,), (3,), (2,)], "'i' has the extent 3 in operand 1, but 2 in operand 2"),
        ("...,...", [(2, 3), (3, 3)], "axis -2 of '...' has the extent 2 in operand 0, but 3"),
        ("ii", [(1, 3)], "'i' has the extents 1 and 3 in operand 0"),
        ("ij,j", [(2,), (2,)], r"operand 0 has the shape \(2,\)"),
        ("i", [(2, 2)], r"operand 0 has the shape \(2, 2\)"),
        ("i,i", [(2,)], "2 operands, not 1"),
        ("i->j", [(2,)], "'j' of the result is in no operand"),
        ("i,i->ii", [(2,), (2,)], "'i' is in the result twice"),
        ("i...,i->i", [(2, 2), (2,)], "needs a"),
        ("i,i1", [(2,), (2, 2)], "for operand 1, may hold only"),
        ("i,é", [(2,), (2,)], "for operand 1, may hold only"),
        ("i..", [(2,)], "for operand 0"),
        ("i->i->i", [(2,)], "for the result"),
    ],
)
def test_malformed_expressions(subscripts, shapes, words):
    out = np.full(2, 7.0)
    with pytest.raises(ValueError, match=words):
        einsum(subscripts, *map(np.ones, shapes), out=out)
    assert (out == 7).all()


def test_other_refusals():
    x = np.ones((2, 2))
    for kind, words, call in [
        (TypeError, "operand 1", lambda: einsum("ij,jk", x, scipy.sparse.csr_array(x))),
        (TypeError, "operand 2", lambda: einsum("ij,jk,kl", x, x, matloom.PackedMatrix(x))),
        (TypeError, "order", lambda: einsum("ij,jk", x, x, order="F")),
        (ValueError, "shape", lambda: einsum("ij,jk", x, x, out=np.ones(2))),
        (ValueError, "52", lambda: einsum(x, [0, 52])),
        (
            RuntimeError,
            "path",
            lambda: einsum("ij,ij,ij", x, x, x, optimize=["einsum_path", (0, 1)]),
        ),
        (ValueError, "auto", lambda: einsum("ij,ij,ij", x, x, x, optimize="auto")),
        (TypeError, "subscripts first", lambda: einsum(x, x, "ij,jk")),
        (TypeError, "holds integers", lambda: einsum(x, x)),
        (ValueError, "path alone", lambda: einsum("ij->", x, x, x, optimize=([(0, 1)], "report"))),
        (TypeError, "tensordot.*dims", lambda: tensordot(x, x, dims=1)),
        (ValueError, "do not match", lambda: tensordot(x, np.ones((1, 2)), 1)),
        (ValueError, "distinct", lambda: tensordot(x, x, ([0, -2], [0, 1]))),
        (ValueError, "distinct", lambda: tensordot(x, x, 3)),
    ]:
        with pytest.raises(kind, match=words):
            call()


@pytest.mark.parametrize(
    "axes", [0, 1, 2, (0, -1), ([2, 0], [1, 2]), ((), ()), ((0, 1, 2), (2, 0, 1))]
)
def test_tensordot(rng, axes):
    a, b = values(rng, (2, 3, 3)), values(rng, (3, 3, 2))
    assert_same(tensordot(a, b, axes), np.tensordot(a, b, axes))


@pytest.mark.parametrize("library", list(libraries()))
def test_each_library_and_opt_einsum(rng, library):
    opt_einsum, (bring, back) = pytest.importorskip("opt_einsum"), library()
    plain = [values(rng, x, np.float32) for x in ((4, 5, 6), (6, 5, 3), (3, 4, 2, 7))]
    arrays, subscripts = list(map(bring, plain)), "abc,cbd,daef->ea"
    for result in (
        einsum(subscripts, *arrays),
        opt_einsum.contract(subscripts, *arrays, backend="matloom"),
    ):
        assert type(result) is type(arrays[0])
        assert_same(back(result), np.einsum(subscripts, *plain))
    assert_same(back(einsum("abc->ca", arrays[0])), plain[0].sum(1).T)
    assert_same(back(transpose(arrays[0], (1, -1, 0))), plain[0].transpose(1, 2, 0))


def test_transpose_gives_a_view():
    x = np.ones((2, 3, 4))
    assert transpose(x).base is x
    assert transpose(x).shape == (4, 3, 2)


def test_remembered_steps_follow_shapes_and_types(rng):
    for dtype in "fdFie":
        for n in 0, 2, 3:
            for subscripts, rank in ("ij,jk,kl", 2), ("i,i,j,j", 1), ("ij,kj,kl->", 2):
                operands = [values(rng, (n,) * rank, dtype) for _ in subscripts.split(",")]
                expected = matloom.einsum(subscripts, *operands, optimize=True)
                for _ in range(2):
                    assert_same(matloom.einsum(subscripts, *operands), expected)
