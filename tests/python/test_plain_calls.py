"""What a plain call costs, and its types."""

import itertools
import sys

import numpy as np
import pytest

from matloom import matmul
from support import TYPES, assert_same, peak_allocation, values


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        ("f8", "f8", {}),
        ("f4", "f8", {}),
        ("i4", "f8", {"dtype": None, "out_dtype": None}),
        ("i1", "u1", {"out_dtype": np.int32}),
        ("bfloat16", "bfloat16", {}),
        ("f8", "f8", {"dtype": "f4"}),
        ("f2", "f2", {"dtype": np.dtype("f4"), "out_dtype": float}),
        ("f4", "f4", {"alpha": 0.5, "beta": 0, "batch_invariant": True}),
        ("c8", "f4", {"alpha": 2j}),
        ("u8", "u8", {"alpha": 2**64 - 1}),
    ],
    ids=str,
)
def test_plain_calls_run_no_python_code(rng, first, second, options):
    if first == "bfloat16":
        pytest.importorskip("ml_dtypes")
    a, b = values(rng, (2, 3), first), values(rng, (3, 4), second)
    out = matmul(a, b, **options)
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        matmul(a, b, **options)
        matmul(a, b, out, **options)
        matmul(a, b, out=out, **options | {"beta": 2})
    finally:
        sys.setprofile(None)
    assert "c_call" in events
    assert "call" not in events


def test_only_the_result_is_allocated():
    a, b, out = np.ones((2, 3), np.float32), np.ones((3, 4)), np.ones((2, 4))
    assert peak_allocation(lambda: matmul(a, b, out=out, alpha=2)) == 0
    assert peak_allocation(lambda: matmul(a, b)) <= peak_allocation(lambda: np.empty_like(out))


@pytest.mark.parametrize("keyword", ["dtype", "out_dtype"])
def test_every_mix_of_types_follows_numpys_rules(rng, keyword):
    for first, second, third in itertools.product(TYPES, TYPES, TYPES):
        a, b = values(rng, (2, 3), first), values(rng, (3, 4), second)
        sources = (first, second) if keyword == "dtype" else (np.promote_types(first, second),)
        if all(np.can_cast(x, third, "same_kind") for x in sources):
            assert_same(matmul(a, b, **{keyword: third}), a.astype(third) @ b.astype(third))
        else:
            with pytest.raises(TypeError, match="same_kind"):
                matmul(a, b, **{keyword: third})


@pytest.mark.parametrize(("first", "second"), list(itertools.product("lqLQiI", repeat=2)))
def test_long_and_longlong_give_numpys_scalar(first, second):
    a, b = np.ones(2, first), np.ones(2, second)
    assert type(matmul(a, b)) is type(a @ b)
    for dtype in np.long, np.longlong, np.dtype("q"):
        assert type(matmul(a, b, dtype=dtype)) is np.dtype(dtype).type


def test_equal_objects_that_name_different_types_are_not_confused():
    a = np.ones((2, 2))
    for example in np.float32(1), np.float64(1):
        assert matmul(a, a, dtype=example).dtype == example.dtype


def test_remembering_types_leaks_no_reference():
    a, dtype = np.ones((2, 2)), np.dtype("f4", metadata={"fresh": True})
    counts = []
    for _ in range(3):
        matmul(a, a, dtype=dtype)
        matmul(a, a)
        counts.append(sys.getrefcount(dtype))
    assert len(set(counts)) == 1
