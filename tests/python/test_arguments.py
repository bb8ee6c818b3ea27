"""The forms that arguments take, and the ones that are refused."""

import collections
import fractions
import inspect
import pickle
import sys

import numpy as np
import pytest

import matloom
from matloom import matmul
from support import assert_same, peak_allocation, values

A = np.arange(6.0).reshape(2, 3)
B = np.arange(12.0).reshape(3, 4)
PRODUCT = np.array([[20.0, 23, 26, 29], [56, 68, 80, 92]])


def test_matmul_and_explain_have_one_signature():
    def parameters(function):
        return [
            (x.name, x.kind, x.default) for x in inspect.signature(function).parameters.values()
        ]

    assert parameters(matmul) == parameters(matloom.explain)
    assert pickle.loads(pickle.dumps(matmul)) is matmul


@pytest.mark.parametrize(
    ("args", "keywords"),
    [
        ((), {}),
        ((A,), {}),
        ((A, B, None, None), {}),
        ((A,), {"b": B}),
        ((A, B), {"order": "F"}),
        ((A, B, None), {"out": None}),
    ],
)
def test_calls_that_do_not_fit_the_signature(args, keywords):
    with pytest.raises(TypeError, match=r"^matmul\(\)"):
        matmul(*args, **keywords)


def test_lists():
    assert_same(matmul([[1, 2], [3, 4]], (1, 1)), np.array([3, 7]))
    assert_same(matmul(A.tolist(), B), PRODUCT)


def test_two_vectors_give_a_scalar():
    assert_same(matmul(A[1], A[1]), np.float64(50))
    out = np.empty(())
    assert matmul(A[1], A[1], out=out) is out
    assert out == 50
    assert_same(matmul(A[1], A[1], out=...), np.array(50.0))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses_wrap_the_result():
    class Tagged(np.ndarray):
        pass

    tagged = A.view(Tagged)
    for a, b in [(tagged, B), (tagged, np.matrix(B)), (A, B.view(Tagged)), (tagged[0], A[0])]:
        assert_same(matmul(a, b), np.matmul(a, b))
    for out in np.empty((2, 4)), np.empty((2, 4)).view(Tagged):
        assert matmul(tagged, B, out=out) is out
        assert_same(np.asarray(out), PRODUCT)


def test_a_type_with_its_own_matmul_is_not_stripped_of_it():
    class Metres(np.ndarray):
        def __array_ufunc__(self, *args, **keywords):
            return NotImplemented

    with pytest.raises(TypeError, match="B is a Metres"):
        matmul(A, B.view(Metres))


@pytest.mark.parametrize(
    ("a", "shape"), [(A, (2, 4)), (A, (5, 1, 2, 4)), (A[None, None], (2, 4)), (A[:1], (4,))]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_out_may_add_batch_axes_or_leave_out_leading_ones(a, shape, dtype):
    out = np.full(shape, np.nan, dtype)
    assert matmul(a, B, out) is out
    assert_same(out, np.matmul(a, B, out=np.empty(shape, dtype)))


def test_out_in_a_tuple():
    out = np.empty((2, 4))
    assert matmul(A, B, out=(out,)) is out
    assert_same(out, PRODUCT)
    assert_same(matmul(A, B, out=(None,)), PRODUCT)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((4, 2)), ValueError, r"shape \(4, 2\)"),
        (np.zeros((2, 1), np.float32), ValueError, r"shape \(2, 1\)"),
        (np.zeros(4), ValueError, r"shape \(4"),
        (np.zeros((2, 4), int), TypeError, "from float64 to int64"),
        (np.zeros((2, 4), object), TypeError, "out has the type object"),
        (np.frombuffer(bytes(64)).reshape(2, 4), ValueError, "out is read-only"),
        (
            np.lib.stride_tricks.as_strided(np.zeros(5), (2, 4), (8, 8)),
            ValueError,
            "overlaps itself",
        ),
        ([[0] * 4] * 2, TypeError, "out must be a dense array, not a list"),
        ((), ValueError, "exactly one array"),
    ],
)
def test_a_refused_out_is_untouched(out, error, message):
    with pytest.raises(error, match=message):
        matmul(A, B, out=out)
    assert not np.any(out)


@pytest.mark.parametrize(
    ("b", "keywords", "error", "message"),
    [
        (A, {}, ValueError, "A has 3 columns but B has 2 rows"),
        (2.0, {}, ValueError, "B has no axes"),
        (None, {}, ValueError, "B has no axes"),
        (B.astype(object), {}, TypeError, "B has the type object"),
        (B.astype(np.longdouble), {}, TypeError, "B has the type longdouble"),
        (B.astype(str), {}, TypeError, "B has the type <U"),
        (B, {"dtype": np.clongdouble}, TypeError, "dtype has the type clongdouble"),
        (B, {"dtype": np.dtype("f4").newbyteorder()}, TypeError, "byte order"),
        (B, {"out_dtype": np.int64}, TypeError, "from float64 to int64"),
        (B, {"alpha": 1j}, TypeError, "alpha is the complex number"),
        (B, {"alpha": "2"}, TypeError, "alpha must be a number"),
        (B, {"alpha": np.ones(2)}, TypeError, "alpha must be one number"),
        (B, {"alpha": 10**400}, OverflowError, "too large"),
        (B, {"beta": 1}, ValueError, "must be 0 without out"),
        (B, {"precision": "fast"}, ValueError, "not 'fast'"),
        (B, {"backend": "mine"}, ValueError, "not 'mine'"),
    ],
)
@pytest.mark.parametrize("function", [matmul, matloom.explain])
def test_refusals_name_the_cause(function, b, keywords, error, message):
    with pytest.raises(error, match=message):
        function(A, b, **keywords)


def test_a_result_too_large_for_memory():
    column = np.broadcast_to(1.0, (2**28, 1))
    with pytest.raises(MemoryError):
        matmul(column, column.T)


@pytest.mark.parametrize(
    "alpha", [2, 2.0, 2 + 0j, np.float32(2), np.uint8(2), np.array(2), fractions.Fraction(2)]
)
def test_any_kind_of_number_scales(alpha):
    assert_same(matmul(A, B, alpha=alpha), 2 * PRODUCT)


@pytest.mark.parametrize("dtype", ["f4", np.float32, np.dtype("f4"), np.dtypes.Float32DType])
def test_any_spelling_of_a_type(dtype):
    assert_same(matmul(A, B, dtype=dtype), PRODUCT.astype(np.float32))


def test_integer_scalars_are_exact():
    one = np.ones(1, np.int64)
    for alpha in 2**62 + 1, -(2**63), fractions.Fraction(2**62 + 1):
        assert int(matmul(one, one, alpha=alpha)) == alpha
    assert matmul(one.view(np.uint64), one.view(np.uint64), alpha=2**64 - 1) == 2**64 - 1
    for alpha in 2**70, -(2**63) - 1:
        assert matmul(one, one, alpha=alpha, dtype=float) == float(alpha)
        assert matmul(one, one, np.empty(()), alpha=alpha) == float(alpha)


@pytest.mark.parametrize("name", ["alpha", "beta"])
@pytest.mark.parametrize("value", [0.5, 2**64, -(2**63) - 1, fractions.Fraction(-(2**63) - 1)])
@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_an_integer_result_refuses_other_scalars(name, value, dtype):
    one, out = np.ones(1, np.int64), np.array(7, dtype)
    with pytest.raises(TypeError, match=rf"{name} .* 64-bit whole number"):
        matmul(one, one, out, **{name: value})
    assert out == 7


@pytest.mark.parametrize("batch", [(1,) * 62, (3, *(1,) * 60, 2), (0,) * 62], ids=sum)
def test_an_out_of_another_type_may_have_every_axis_that_numpy_allows(rng, batch):
    a, out = values(rng, (*batch, 2, 3)), np.ones((*batch, 2, 4), np.float32)
    expected = 2 * a.reshape(-1, 3) @ B + 3
    assert matmul(a, B, out, alpha=2, beta=3) is out
    assert_same(out.reshape(-1, 4), expected.astype(np.float32))


@pytest.mark.parametrize("precision", ["tf32", "split"])
def test_the_cpu_keeps_full_precision(precision):
    a = np.eye(64, dtype=np.float32) * np.float32(1 + 2**-20)
    assert_same(matmul(a, np.eye(64, dtype=np.float32), precision=precision), a)


def test_no_reference_is_leaked():
    a, out = A.copy(), np.empty((2, 4))
    before = [sys.getrefcount(x) for x in (a, out)]
    result = matmul(a, B)
    matmul(a, B, out=out)
    with pytest.raises(ValueError, match="cannot multiply"):
        matmul(a, A, out=out)
    assert [sys.getrefcount(x) for x in (a, out)] == before
    fresh = np.empty((2, 4))
    assert sys.getrefcount(result) == sys.getrefcount(fresh)


@pytest.mark.parametrize("oddity", ["swapped", "misaligned"])
def test_a_copied_operand_stays_broadcast(rng, oddity):
    row = values(rng, 1000)
    odd = np.ndarray(1000, "f8", np.empty(8001, np.uint8), 1)
    odd = odd if oddity == "misaligned" else np.empty(1000, row.dtype.newbyteorder())
    odd[...] = row
    a = np.broadcast_to(odd[::-1], (20, 30, 1000))
    assert_same(matmul(a, row), np.full((20, 30), row[::-1] @ row))
    assert peak_allocation(lambda: matmul(a, row)) < 5 * row.nbytes


def test_operands_are_not_copied_to_change_their_type_or_strides(rng):
    a, b = values(rng, (2000, 2000), np.int8)[::-2, ::2], values(rng, 1000, np.float32)
    assert peak_allocation(lambda: matmul(a, b, dtype=np.float64)) < a.nbytes / 10


def test_explain_computes_and_allocates_nothing():
    column = np.broadcast_to(np.float32(1), (2**26, 1))
    assert "f32 @ f32 -> f32, M=67108864 N=67108864 K=1" in matloom.explain(column, column.T)
    for dtype in np.float64, np.float32:
        out = np.zeros((2, 4), dtype)
        assert ("cast to float32" in matloom.explain(A, B, out)) == (dtype is np.float32)
        assert not out.any()


def test_a_masked_value_never_counts():
    class Stored:
        def __array__(self, dtype=None, copy=None):
            return masked

    masked, ones = np.ma.array([[1, 99], [3, 4]], mask=[[0, 1], [0, 0]]), np.ones((2, 2))
    for x in (
        masked,
        collections.deque(masked),
        [Stored()],
        list(masked),
        [[1, np.ma.masked], [3, 4]],
        Stored(),
    ):
        for operands in (x, ones), (ones, x):
            with pytest.raises(TypeError, match="has masked values"):
                matmul(*operands)
    with pytest.raises(TypeError, match="out has masked values"):
        matmul(ones, ones, masked.astype(float), beta=1)
    with pytest.raises(TypeError, match="alpha has masked values"):
        matmul(ones, ones, alpha=np.ma.masked)
    assert matmul(np.ma.array(ones), ones).tolist() == [[2, 2], [2, 2]]
