"""The extension and the BLAS drop-in share one pool, which threadpoolctl sees and limits."""

import importlib.util
from pathlib import Path

import pytest

import matloom
from support import run_python, run_script

needs_threadpoolctl = pytest.mark.skipif(
    importlib.util.find_spec("threadpoolctl") is None, reason="threadpoolctl is not installed"
)
PACKAGE = Path(matloom._core.__file__).parent
# An installed package holds its libraries. In a CMake build folder they are two levels up.
LIBRARIES = PACKAGE / "lib" if (PACKAGE / "lib").exists() else PACKAGE.parents[1]
DROP_IN = LIBRARIES / "libmatloom_blas.so"

BY_THE_DROP_IN = """
import ctypes
def square(x):
    c, n = np.empty_like(x), len(x)
    a, one, zero = ctypes.c_void_p(x.ctypes.data), ctypes.c_double(1), ctypes.c_double(0)
    out = ctypes.c_void_p(c.ctypes.data)
    library.cblas_dgemm(101, 111, 111, n, n, n, one, a, n, a, n, zero, out, n)
    return c
"""

LIMITS = """
import os
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

def threads(): return len(os.listdir("/proc/self/task"))
def ours(key): return [x[key] for x in threadpool_info() if x["internal_api"] == "matloom"]

ones = np.ones((512, 512))
assert ours("version") == [matloom.__version__]
assert ours("num_threads") == [3]
for limits in [(1,), (1, "blas")]:
    with threadpool_limits(*limits):
        assert ours("num_threads") == [1]
        assert (square(ones) == 512).all()
    assert ours("num_threads") == [3]
for limits in [(1, "openmp"), (0,), (-1,)]:
    with threadpool_limits(*limits):
        assert ours("num_threads") == [3]
assert threads() == 1
square(ones)
assert threads() == 3
"""


@needs_threadpoolctl
@pytest.mark.parametrize(
    "imports",
    [
        "import matloom, threadpoolctl",
        "import threadpoolctl, matloom",
        "import matloom, importlib.util; importlib.util.find_spec('threadpoolctl')",
        "import numpy, threadpoolctl; threadpoolctl.threadpool_limits(1); import matloom",
        "import matloom, scipy.optimize",
    ],
)
def test_limits(imports):
    script = f"{imports}\nsquare = lambda x: matloom.matmul(x, x)\n{LIMITS}"
    done = run_python("-c", script, MATLOOM_NUM_THREADS="3")
    assert done.returncode == 0, done.stderr


@needs_threadpoolctl
def test_limits_of_a_preloaded_drop_in():
    script = f"{BY_THE_DROP_IN}\nlibrary = ctypes.CDLL(None)\n{LIMITS}"
    run_script(script, MATLOOM_NUM_THREADS="3", LD_PRELOAD=str(DROP_IN))


@pytest.mark.parametrize("preload", ["", str(DROP_IN)], ids=["loaded later", "preloaded"])
def test_the_extension_and_the_drop_in_have_one_pool(preload):
    script = f"""{BY_THE_DROP_IN}
import os
library = ctypes.CDLL({str(DROP_IN)!r})
ones = np.ones((512, 512))
for count, product in [(2, square), (3, lambda x: matloom.matmul(x, x)), (4, square)]:
    matloom.set_num_threads(count)
    assert (product(ones) == 512).all()
    assert len(os.listdir("/proc/self/task")) == count
"""
    run_script(script, LD_PRELOAD=preload)


@pytest.mark.parametrize("before", ["del os.environ[name]", "os.putenv(name, 'FALSE')", ""])
def test_importing_leaves_the_environment_alone(before):
    script = f"""
import ctypes, itertools, os
name = "KMP_DUPLICATE_LIB_OK"
os.environ[name] = "no"
{before}
def environment():
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    return dict(os.environ), list(itertools.takewhile(bool, entries))
old = environment()
import matloom
assert matloom.matmul([1, 2], [3, 4]) == 11
assert environment() == old
"""
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr


@needs_threadpoolctl
def test_threadpoolctl_is_imported_as_it_would_be_without_us():
    script = """
import importlib.machinery, os
os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
import matloom, threadpoolctl
assert "KMP_DUPLICATE_LIB_OK" in os.environ
for loader in threadpoolctl.__loader__, threadpoolctl.__spec__.loader:
    assert type(loader) is importlib.machinery.SourceFileLoader
"""
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr


def test_it_is_optional():
    script = """
import sys
sys.modules["threadpoolctl"] = None
import matloom
assert matloom.matmul([1, 2], [3, 4]) == 11
"""
    done = run_python("-c", script)
    assert done.returncode == 0, done.stderr


@needs_threadpoolctl
def test_the_example():
    done = run_python(Path(__file__).parents[2] / "examples" / "limit_threads.py")
    assert "'matloom': 1" in done.stdout, done.stderr
    assert done.stdout.endswith("after: 4\n")
