"""NumPy's and SciPy's products under `accelerate()`, against the same calls without it."""

import inspect
import operator
import pickle
import tracemalloc
import warnings
import weakref

import numpy as np
import pytest
import scipy.sparse
from threadpoolctl import threadpool_limits

import matloom
from matloom._accelerate import report
from sparse_cases import shuffled
from support import TYPES, assert_same, values

LAYOUTS = [lambda x: x, np.asfortranarray, lambda x: np.repeat(x, 2, -1)[..., ::-2]]


def assert_alike(actual, expected):
    assert_same(actual, expected)
    assert np.asarray(actual).strides == np.asarray(expected).strides


@pytest.mark.parametrize("dtype", [*TYPES, np.dtype("q")], ids=lambda x: x.char)
@pytest.mark.parametrize(
    "shapes", [((5, 7), (7, 3)), ((7,), (7, 3)), ((5, 7), (7,)), ((2, 4, 5, 7), (7, 3))], ids=str
)
@pytest.mark.parametrize("name", ["matmul", "dot"])
def test_results_are_numpys(accelerated, rng, name, shapes, dtype):
    for layout in LAYOUTS:
        a, b = (layout(values(rng, shape, dtype)) for shape in shapes)
        result, ours = accelerated(lambda: getattr(np, name)(a, b))  # noqa: B023
        assert_alike(result, getattr(np, name)(a, b))
        assert [call.split()[0] for call in ours] == [f"numpy.{name}"]


@pytest.mark.parametrize("types", ["dD", "fF", "Fd", "Df", "FD"])
@pytest.mark.parametrize("name", ["matmul", "dot"])
def test_a_matrix_beside_a_wider_complex_type_is_not_converted(accelerated, rng, name, types):
    for layout in LAYOUTS:
        for shapes in ((5, 7), (7, 3)), ((7,), (7, 3)), ((5, 7), (7,)):
            a, b = (layout(values(rng, *each)) for each in zip(shapes, types, strict=True))
            result, ours = accelerated(lambda: getattr(np, name)(a, b))  # noqa: B023
            assert_alike(result, getattr(np, name)(a, b))
            assert len(ours) == 1


def test_a_real_matrix_meets_an_infinity_as_in_numpy(accelerated):
    a, x = np.ones((2, 2)), np.array([complex(np.inf, 1), 1])
    with np.errstate(invalid="ignore"):
        assert np.isnan(accelerated(np.matmul, a, x)[0].imag).all()
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="in matmul"):
        accelerated(np.matmul, 1e200 * a, np.full(2, 1e200j))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_out_subclasses_and_empty_operands(accelerated, rng):
    a, b = values(rng, (4, 4)), values(rng, (4, 4), "f4")
    for call in (
        lambda: np.matrix(a) @ b,
        lambda: np.dot(np.matrix(a), a),
        lambda: np.dot(a, a, out=np.empty((4, 4))),
        lambda: np.dot(a, 2),
        lambda: np.dot(a[None], a[None]),
        lambda: np.dot(a[:, :0], a[:0]),
        lambda: a[:, :0] @ a[:0],
        lambda: a[:0] @ a,
        lambda: operator.imatmul(a.copy(), a),
        lambda: np.matmul(a, b, axes=[(1, 0), (0, 1), (1, 0)], order="F"),
        lambda: np.tensordot(a[None], a[..., None], ([1, 0], [0, 2])),
    ):
        assert_alike(accelerated(call)[0], call())


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("subscripts", "is_product"),
    [
        ("ij,jk", True),
        ("ij,kj->ki", True),
        ("bij,bjk->kbi", True),
        ("abcd,cxda->xb", True),
        ("ib,jbk->bkji", True),
        ("ii,ij->j", False),
        ("ij,jk->i", False),
        ("...j,jk", False),
    ],
)
def test_einsum(accelerated, rng, subscripts, is_product, optimize):
    labels = subscripts.replace("...", "yz").partition("->")[0].split(",")
    for layout in LAYOUTS:
        a, b = (layout(values(rng, [2 + ord(x) % 4 for x in each])) for each in labels)
        result, ours = accelerated(np.einsum, subscripts, a, b, optimize=optimize)
        assert_alike(result, np.einsum(subscripts, a, b, optimize=optimize))
        assert optimize or bool(ours) == is_product


def test_tensordot_is_spared_its_copy(rng):
    a, b = values(rng, (64, 48, 64), "d"), values(rng, (48, 8), "d")
    original, expected = np.tensordot, np.tensordot(a, b, (1, 0))
    with matloom.accelerate():
        tracemalloc.start()
        result = np.tensordot(a, b, axes=(1, 0))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert np.tensordot == original
        assert pickle.loads(pickle.dumps(original)) is np.tensordot
        with pytest.raises(ValueError, match="shape-mismatch"):
            np.tensordot(a, b, (0, 0))
        assert_alike(np.tensordot(a, b, iter([1, 0])), expected)
        assert np.tensordot(a, b.T[:, :, None], zip(*[(1, 1)], strict=True)).shape[:2] == (64, 64)
    assert_alike(result, expected)
    assert peak < a.nbytes / 2
    assert np.tensordot is original


def test_an_optimised_einsum_is_spared_its_copy_and_still_reports_overflow(rng):
    arguments = "cbka,jk->cjab", values(rng, (30, 30, 8, 30)), values(rng, (4, 8))
    expected = np.einsum(*arguments, optimize=True)
    report.start()
    with matloom.accelerate():
        assert_alike(np.einsum(*arguments, optimize=True), expected)
        report.stop()
        arguments[1][-1] = np.finfo(float).max
        # OpenBLAS loses the flags of its other threads.
        with pytest.warns(RuntimeWarning, match="overflow|invalid"), threadpool_limits(1):
            np.einsum(*arguments, optimize=True)
    taken = [x.call.split()[0] for x in report.products() if x.by_matloom]
    assert ("numpy.einsum" in taken) == hasattr(np._core.einsumfunc, "bmm_einsum")


def test_errors_are_numpys(accelerated):
    a = np.ones((2, 3))
    for call in lambda: a @ a, lambda: np.dot(a, a), lambda: np.einsum("ij,jk", a, a), np.dot:
        with pytest.raises((TypeError, ValueError)) as expected:
            call()
        with pytest.raises(expected.type) as actual:
            accelerated(call)
        assert str(actual.value) == str(expected.value)


@pytest.mark.parametrize("dtype", "efdFD")
@pytest.mark.parametrize("size", [3, 37, 301])
def test_errstate(accelerated, dtype, size):
    def raised(a, b, **state):
        with warnings.catch_warnings(record=True) as seen, np.errstate(**state):
            warnings.simplefilter("always")
            ours = accelerated(np.matmul, a, b)[1]
        return {str(x.message).split()[0] for x in seen}, bool(ours)

    matloom.set_num_threads(4)
    ones, huge = np.ones((size, size), dtype), np.ones((size, size), dtype)
    huge[-1] = np.finfo(dtype).max
    assert "overflow" in raised(huge, ones)[0]  # in the last thread's rows
    huge[-1, 0] = np.inf
    assert "invalid" in raised(huge, 0 * ones)[0]
    if dtype in "fd":
        ones[0, 0] = np.inf  # times a padding of zeros, it would be invalid
        assert raised(ones, np.ones_like(ones)) == raised(np.ones_like(ones), ones) == (set(), True)
    assert raised(np.ones_like(ones), np.ones_like(ones), under="warn") == (set(), False)


def test_dot_is_still_numpys_function_to_other_libraries():
    class Mine:
        def __array_function__(self, function, types, arguments, keywords):
            return function is np.dot, table[function], types

    original = np.dot
    table = {original: "found"}
    with matloom.accelerate():
        assert np.dot is not original
        assert np.dot(np.ones(2), Mine()) == (True, "found", (np.ndarray, Mine))
        assert inspect.isroutine(np.dot)
        bound = np.dot
        with pytest.raises(TypeError):
            weakref.ref(np.dot)  # or Numba would list it apart from the original
        assert (np.dot.__name__, np.dot.__doc__) == ("dot", original.__doc__)
        assert inspect.unwrap(np.dot) is inspect.unwrap(original)
        for function in np.dot, original, np.sum:
            assert pickle.loads(pickle.dumps(function)) == function
    assert np.dot is original
    report.start()
    bound(np.ones((2, 2)), np.ones(2))
    report.stop()
    assert not report.products()
    with matloom.accelerate():
        assert np.dot is bound


def test_einsum_copies_no_sliding_windows(accelerated, rng):
    windows = np.lib.stride_tricks.sliding_window_view(values(rng, (80, 80)), (9, 9))
    arguments = "ijkl,okl->ijo", windows, values(rng, (8, 9, 9))
    result, ours = accelerated(np.einsum, *arguments)
    assert_alike(result, np.einsum(*arguments))
    assert ours[0].startswith("numpy.einsum")
    assert "boxes" in matloom.explain(*arguments)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("types", ["dd", "fd", "bf", "ii", "??", "FF", "dD", "Df", "FD"])
def test_sparse_products_are_scipys(accelerated, rng, form, kind, types):
    s = getattr(scipy.sparse, f"{form}_{kind}")(shuffled(rng, form, dtype=types[0]))
    for shape in (11,), (11, 1), (11, 5):
        x = values(rng, shape, types[1])
        for call in lambda: s @ x, lambda: s.dot(np.asfortranarray(x)), lambda: x.T @ s.T:  # noqa: B023
            result, ours = accelerated(call)
            assert_alike(result, call())
            assert ours


def test_a_matrix_that_changes_in_place_between_products(accelerated):
    def products():
        s, dense, x = scipy.sparse.eye_array(3, format="csr"), np.eye(3), np.arange(3.0)
        before = [*(s @ x), *(dense @ x)]
        s.indices[:], s.data[:], dense[:] = [2, 1, 0], 2, 1
        return [*before, *(s @ x), *(dense @ x)]

    assert accelerated(products)[0] == [0, 1, 2, 0, 1, 2, 4, 2, 0, 3, 3, 3]


def test_scipys_own_routines_still_add(accelerated):
    s, y = scipy.sparse.eye_array(2, format="csr"), np.ones(2)
    tools = scipy.sparse._sparsetools
    accelerated(lambda: tools.csr_matvec(2, 2, s.indptr, s.indices, s.data, np.ones(2), y))
    assert y.tolist() == [2, 2]


def test_calls_nest_and_the_last_undo_restores_everything():
    def is_accelerated():
        report.start()
        np.ones((2, 2)) @ np.ones(2), scipy.sparse.eye_array(2, format="csr") @ np.ones(2)
        report.stop()
        return {0: False, 2: True}[len(report.products())]

    outer = matloom.accelerate()
    with matloom.accelerate() as inner:
        assert is_accelerated()
    inner.undo()
    assert is_accelerated()
    later = matloom.accelerate()
    outer.undo()
    assert is_accelerated()
    later.undo()
    assert not is_accelerated()
