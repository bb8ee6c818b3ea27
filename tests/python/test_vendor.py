"""backend="vendor": the system's CBLAS."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

import matloom
from support import assert_same, run_script, values

ONES = np.ones((2, 2))


def vendor(*operands, **options):
    return matloom.matmul(*operands, backend="vendor", **options)


@pytest.fixture
def cblas():
    try:
        vendor(ONES, ONES)
    except RuntimeError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_every_order_padded_and_with_extents_0_and_1(cblas, rng, dtype):
    for orders in itertools.product("CF", repeat=3):
        for m, n, k in itertools.product([0, 1, 3], [0, 1, 5], [0, 1, 7]):
            pools = [np.array(values(rng, (9, 10), dtype), order=order) for order in orders]
            a, b, c = pools[0][:m, :k], pools[1][:k, :n], pools[2][:m, :n]
            expected = pools[2].copy()
            expected[:m, :n] = 2 * (a.copy() @ b.copy()) - c
            vendor(a, b, c, alpha=2, beta=-1)
            assert_same(pools[2], expected)


def test_broadcast_sliced_and_mixed_operands(cblas, rng):
    a, b = values(rng, (2, 1, 3, 14), "f4")[..., ::-2], values(rng, (4, 7, 5), "c16")
    assert_same(vendor(a, b), a.copy() @ b)
    assert_same(vendor(a, a.mT), a.copy() @ a.copy().mT)
    assert_same(vendor(b[0, 0], b[1, 1]), b[0, 0] @ b[1, 1])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_out_of_another_type(cblas, rng, dtype):
    a, b, c = values(rng, (3, 7)), values(rng, (7, 5)), values(rng, (3, 5), dtype)
    expected = (a @ b + 2 * c).astype(dtype)
    assert_same(vendor(a, b, c, beta=2), expected)


def test_explain_names_the_library_and_what_is_packed(cblas):
    words = matloom.explain(np.ones((3, 14))[:, ::2], np.ones((7, 5)), backend="vendor")
    assert "vendor f64 gemm" in words
    assert ".so" in words
    assert "A packed, B in place" in words
    assert "vendor" not in matloom.explain(ONES, ONES)


def test_what_it_lacks_is_refused(cblas):
    for dtype, name in ("i4", "i32"), ("f2", "f16"), ("?", "bool"):
        with pytest.raises(TypeError, match=f"A is {name}, but the vendor back end has only"):
            vendor(ONES.astype(dtype), ONES.astype(dtype))
    with pytest.raises(ValueError, match="no sparse products"):
        vendor(scipy.sparse.csr_array(ONES), ONES)
    with pytest.raises(ValueError, match="batch_invariant"):
        vendor(ONES, ONES, batch_invariant=True)


def test_the_library_is_loaded_only_on_request():
    script = """
        import pytest
        assert matloom.matmul([2.0], [3.0]) == 6
        with pytest.raises(RuntimeError, match="MATLOOM_CBLAS=libabsent.so"):
            matloom.matmul([2.0], [3.0], backend="vendor")
    """
    run_script(script, MATLOOM_CBLAS="libabsent.so")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_fp8_is_widened_for_the_library(cblas, rng, dtype):
    a, b = values(rng, (4, 5), np.float32), values(rng, (5, 3), dtype)
    narrow = a.astype(ml_dtypes.float8_e4m3fn)
    assert_same(vendor(narrow, b), a @ b)
    assert_same(vendor(narrow, narrow.T), a @ a.T)
