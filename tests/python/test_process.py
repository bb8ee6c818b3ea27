"""What matloom does to the process around it: imports, threads, fork and the environment."""

import concurrent.futures
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import matloom
from support import assert_same, run_python, run_script, values

THREADS = """
import os
def threads(): return len(os.listdir("/proc/self/task"))
ones = np.ones((512, 512))
def multiply(): assert (matloom.matmul(ones, ones) == 512).all()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


def test_only_numpy_is_imported():
    run_script("""
        import sys
        matloom.matmul([[1]], [[2.0]], alpha=np.float32(2))
        assert not {"scipy", "torch", "cupy", "ml_dtypes"} & set(sys.modules)
    """)


@on_linux
def test_threads_start_only_for_a_large_product():
    script = """
assert threads() == 1
matloom.matmul(ones[:8, :8], ones[:8, :8])
assert threads() == 1
multiply()
assert 1 < threads() <= 3
"""
    run_script(THREADS + script, MATLOOM_NUM_THREADS="3")


@on_linux
def test_threads_that_cannot_start():
    # A default stack larger than the address space fails every thread, even for root.
    script = """
import ctypes, threading
libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
libc.pthread_attr_init(attributes)
libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(2**60))
assert libc.pthread_setattr_default_np(attributes) == 0
multiply()
multiply()
assert threads() == 1
"""
    run_script(THREADS + script, MATLOOM_NUM_THREADS="4")


@pytest.mark.parametrize("while_multiplying", [False, True])
def test_fork(while_multiplying):
    script = f"""
import signal, threading
multiply()
done = threading.Event()
def keep_multiplying():
    while {while_multiplying} and not done.is_set(): multiply()
other = threading.Thread(target=keep_multiplying, daemon=True)
other.start()
for _ in range(5):
    if os.fork() == 0:
        signal.alarm(60)
        multiply()
        os._exit(0)
    multiply()
    assert os.wait()[1] == 0
done.set()
other.join()
"""
    run_script(THREADS + script, MATLOOM_NUM_THREADS="3")


@pytest.mark.parametrize("options", ["", "alpha=2"])
def test_exit_while_a_daemon_thread_multiplies(options):
    script = f"""
import threading, time
started = threading.Event()
def keep_multiplying():
    while True:
        matloom.matmul(ones[:200], ones[:, :200], {options})
        started.set()
threading.Thread(target=keep_multiplying, daemon=True).start()
started.wait()
class SlowExit:
    def __del__(self, sleep=time.sleep): sleep(0.05)
slow = SlowExit()
"""
    assert run_script(THREADS + script, MATLOOM_NUM_THREADS="3").stderr == ""


@pytest.mark.parametrize("path", [{}, {"backend": "native"}], ids=["short", "general"])
def test_the_gil_is_released(path):
    a, out = np.ones((300, 300)), np.empty((300, 300))
    matloom.matmul(a, a, out, **path)
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the other thread now runs only if this one lets go
    try:
        other.start()
        go.set()
        for _ in range(1000):
            if not ran.is_set():
                matloom.matmul(a, a, out, **path)
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_python_threads_multiply_at_once(rng):
    a, b = values(rng, (16, 150, 200)), values(rng, (16, 200, 170))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_same(np.stack(list(pool.map(matloom.matmul, a, b))), a @ b)


def test_the_thread_count():
    matloom.set_num_threads(5)
    assert matloom.get_num_threads() == 5
    for count in 0, -1:
        with pytest.raises(ValueError, match=str(count)):
            matloom.set_num_threads(count)
    assert run_script("print(matloom.get_num_threads())", MATLOOM_NUM_THREADS="7").stdout == "7\n"


def test_matloom_isa_caps_the_kernels():
    script = """
        a = np.arange(7000.0).reshape(100, 70)
        assert (matloom.matmul(a, a.T.copy()) == a @ a.T).all()
        print(matloom.explain(a, a.T.copy()))
    """
    assert "portable" in run_script(script, MATLOOM_ISA="portable").stdout


@pytest.mark.parametrize("variable", ["MATLOOM_ISA", "MATLOOM_NUM_THREADS"])
def test_a_bad_variable_is_named(variable):
    done = run_python("-m", "matloom", "info", **{variable: "plenty"})
    assert done.returncode == 1
    assert re.fullmatch(rf"matloom: .*{variable}.*plenty.*\n", done.stderr)


@pytest.mark.parametrize(("setting", "lines"), [("1", 2), ("0", 0)])
def test_matloom_verbose_logs_each_product(setting, lines):
    script = """
        a, b = np.ones((2, 3)), np.ones((3, 4))
        matloom.matmul(a, b), matloom.matmul(a, b, alpha=2), matloom.explain(a, b)
    """
    log = run_script(script, MATLOOM_VERBOSE=setting).stderr
    assert re.fullmatch(rf"(matloom: f64 @ f64 -> f64, M=2 N=4 K=3.* ms\n){{{lines}}}", log)


def test_the_example():
    done = run_python(Path(__file__).parents[2] / "examples" / "quickstart.py")
    assert "sum of squares: 65025000" in done.stdout, done.stderr
    assert "updated: [[3.5, 7.0], [7.0, 26.0]]" in done.stdout
    assert done.returncode == 0
