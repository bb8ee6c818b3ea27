"""Operands, comparisons and child processes for the tests."""

import os
import re
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
import pytest

from matloom import _core

TYPES = [np.dtype(code) for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905

needs_gpu = pytest.mark.skipif(_core.device_count("cuda") == 0, reason="matloom finds no CUDA GPU")


def import_dpnp():
    """Skips the module that calls it, unless dpnp and matloom both find a SYCL device."""
    if _core.device_count("sycl") == 0 and os.environ.get("MATLOOM_TEST_ALL") != "1":
        pytest.skip("matloom finds no SYCL device", allow_module_level=True)
    return pytest.importorskip("dpnp")


def libraries():
    """Each parameter is a function that gives two more: to a library's array, and back to NumPy."""

    def torch_on(device):
        torch = pytest.importorskip("torch")
        return lambda x: torch.from_numpy(x).to(device), lambda x: x.cpu().numpy()

    yield pytest.param(lambda: (np.asarray, np.asarray), id="numpy")
    yield pytest.param(lambda: torch_on("cpu"), id="torch")
    yield pytest.param(lambda: torch_on("cuda"), id="torch-cuda", marks=needs_gpu)
    yield pytest.param(lambda: (pytest.importorskip("jax.numpy").asarray, np.asarray), id="jax")
    yield pytest.param(lambda: (import_dpnp().asarray, lambda x: x.asnumpy()), id="dpnp")


def values(rng, shape, dtype=np.float64):
    """Whole numbers so small that every floating-point sum of their products is exact."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.3)
    whole = rng.integers(0 if dtype.kind == "u" else -3, 4, shape)
    if dtype.kind == "c":
        whole = whole + 1j * rng.integers(-3, 4, shape)
    return np.asarray(whole).astype(dtype)


def mostly_zeros(rng, shape, dtype=np.float64):
    return values(rng, shape, dtype) * (rng.random(shape) < 0.3)


def assert_same(actual, expected):
    """Equal in class, element type, shape and values. A NaN equals nothing."""
    assert type(actual) is type(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert (actual == expected).all(), f"{actual!r} is not {expected!r}"


def workspace(explanation):
    return int(re.search(r"workspace: *(\d+) bytes", explanation)[1])


def peak_allocation(call):
    """The most bytes that Python and NumPy held for `call` at one time."""
    call()  # lazy imports and caches
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(*arguments, **environment):
    """A new interpreter, with no MATLOOM_ variable but those given."""
    inherited = {name: x for name, x in os.environ.items() if not name.startswith("MATLOOM_")}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=inherited | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def run_script(script, **environment):
    """Runs `script` after importing NumPy and matloom, and insists that it succeeds."""
    done = run_python(
        "-c", "import numpy as np, matloom\n" + textwrap.dedent(script), **environment
    )
    assert done.returncode == 0, done.stderr
    return done
