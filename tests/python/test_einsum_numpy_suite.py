"""NumPy's own tests of `einsum`, with `matloom.einsum` in its place."""

import functools
import types

import numpy as np
import pytest

import matloom

theirs = pytest.importorskip("numpy._core.tests.test_einsum")

INAPPLICABLE = {
    "test_einsum_sums_longdouble": "matloom has no long double",
    "test_einsum_sums_clongdouble": "matloom has no long double",
    "test_einsum_sums_object": "matloom multiplies no objects",
    "test_einsum_object_errors": "matloom multiplies no objects",
    "test_object_loop": "matloom multiplies no objects",
    "test_einsum_views": "a result is a new array, never a view",
    "test_output_order": "there is no `order`",
    "test_einsum_specific_errors": "there is no `order` or `casting`",
    "test_einsum_0d_out": "a floating-point result is not cast to an integer `out`",
}
NAMES = [x for x in dir(theirs.TestEinsum) if x.startswith("test_")]


def einsum(*arguments, casting="safe", **options):
    """There is no `casting`, so what only an unsafe cast could do is done around the call."""
    if not np.can_cast(float, int, casting):
        return matloom.einsum(*arguments, **options)
    dtype, out = options.get("dtype"), options.pop("out", None)
    cast = (x.astype(dtype) if dtype and isinstance(x, np.ndarray) else x for x in arguments)
    result = matloom.einsum(*cast, **options)
    if out is None:
        return result
    np.copyto(out, result, "unsafe")
    return out


def parameters(function):
    """Every combination of the values that its `parametrize` marks give."""
    combinations = [{}]
    for mark in getattr(function, "pytestmark", ()):
        if mark.name == "parametrize":
            name, given = mark.args
            combinations = [x | {name: value} for x in combinations for value in given]
    return combinations


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("name", NAMES)
def test_one_of_numpys(name, monkeypatch):
    if name in INAPPLICABLE:
        pytest.skip(INAPPLICABLE[name])
    stand_in = types.ModuleType("numpy")
    stand_in.__getattr__, stand_in.einsum = functools.partial(getattr, np), einsum
    monkeypatch.setattr(theirs, "np", stand_in)
    test = getattr(theirs.TestEinsum(), name)
    for given in parameters(test):
        if given.get("einsum_fn") is np.einsum:
            given["einsum_fn"] = einsum
        if np.dtype(given.get("dtype")).char not in "gGO":
            test(**given)
