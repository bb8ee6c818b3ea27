"""Queues and the process around them: the GIL, signals, fork and exit."""

import textwrap

import pytest

from support import run_python, run_script

# The product of `event` stays pending until `turn` is left.
STALLED = """
import os, signal, sys, threading
import numpy as np, matloom
a = np.ones((2, 2))
queue = matloom.Queue()
turn = queue._jobs.take_turn([])
c, event = queue.matmul(a, a)
"""
BAD = """
import numpy as np, matloom, scipy.sparse
bad = scipy.sparse.csr_array(np.eye(2))
bad.indices[1] = 77
print("kept")
"""


def run_stalled(script):
    done = run_script(STALLED + textwrap.dedent(script))
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize("wait", ["event.wait()", "queue.wait()", "queue.matmul([[1]], [[1]])"])
def test_waiting_releases_the_gil_and_heeds_ctrl_c(wait):
    output = run_stalled(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        sys.setswitchinterval(1000)  # the other thread now runs only if this one lets go
        go = threading.Event()
        threading.Thread(target=lambda: (go.wait(), os.kill(os.getpid(), signal.SIGINT))).start()
        try:
            go.set()
            {wait}
        except KeyboardInterrupt:
            print(event.done())
        turn.leave()
        queue.wait()
        print(c.sum())
    """)
    assert output == "False\n8.0\n"


def test_the_thread_starts_with_the_first_product_and_ends_with_the_queue():
    run_script("""
        import os, time
        def threads(): return len(os.listdir("/proc/self/task"))
        queue = matloom.Queue()
        queue.wait()
        assert threads() == 1
        queue.matmul(np.ones(2), np.ones(2))[1].wait()
        assert threads() == 2
        del queue
        while threads() > 1: time.sleep(0.001)
    """)


def test_fork():
    run_stalled("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # for a fork with threads
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        if os.fork() == 0:
            try:
                event.wait()
            except RuntimeError as error:
                d, later = queue.matmul(a, a)
                later.wait()
                sys.exit("forked" not in str(error) or int(d.sum()) != 8)
            sys.exit(1)
        assert os.wait()[1] == 0
        turn.leave()
        event.wait()
        assert c.sum() == 8
    """)


def test_exit_finishes_pending_work(tmp_path):
    path = tmp_path / "total"
    run_stalled(f"""
        import atexit
        total, ones = np.memmap({str(path)!r}, "u1", "w+", shape=()), np.ones(10**6 + 1, "u1")
        for _ in range(200):
            queue.matmul(ones, ones, total, beta=1)
        atexit.register(turn.leave)
    """)
    assert path.read_bytes() == bytes([200 * (10**6 + 1) % 256])


def test_exit_while_a_daemon_thread_submits():
    run_stalled("""
        import time
        turn.leave()
        started = threading.Event()
        def keep_submitting():
            while True:
                queue.matmul(a, a), queue.matmul([[1]], [[1]]), started.set()
        threading.Thread(target=keep_submitting, daemon=True).start()
        started.wait()
        class SlowExit:
            def __del__(self, sleep=time.sleep): sleep(0.05)
        slow = SlowExit()
    """)


@pytest.mark.parametrize(
    "script",
    [
        "matloom.Queue().matmul(bad, np.ones(2))",
        "queue = matloom.Queue(); c, event = queue.matmul(bad, np.ones(2))",
        "c, e = matloom.Queue().matmul(bad, np.ones(2)); matloom.Queue().matmul(c, c, depends=[e])",
    ],
)
def test_an_error_that_nothing_waits_for_fails_the_process(script):
    done = run_python("-c", BAD + script)
    assert (done.returncode, done.stdout) == (1, "kept\n")
    (line,) = done.stderr.splitlines()
    assert "nothing waited" in line
    assert "77" in line


def test_a_multiprocessing_child_that_waits_gets_its_result_and_its_error():
    script = """
import multiprocessing
def work():
    queue = matloom.Queue()
    c, _ = queue.matmul(np.ones((2, 3)), np.ones(3))
    queue.wait()
    print(c.tolist())
    queue.matmul(bad, c)
    queue.wait()
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
print(child.exitcode)
"""
    done = run_python("-c", BAD + script)
    assert done.stdout == "kept\n[3.0, 3.0]\n1\n"
    assert "77" in done.stderr.splitlines()[-1]


def test_an_error_that_was_raised_does_not():
    script = """
c, event = matloom.Queue().matmul(bad, np.ones(2))
try:
    matloom.Queue().matmul(c, c, depends=[event])[1].wait()
except ValueError:
    print("caught")
"""
    done = run_script(BAD + script)
    assert (done.stdout, done.stderr) == ("kept\ncaught\n", "")


@pytest.mark.parametrize("fails", [False, True])
def test_a_forked_worker_finishes_its_products_before_it_leaves(fails):
    done = run_script(f"""
        import mmap, multiprocessing, scipy.sparse, threading
        out = np.frombuffer(mmap.mmap(-1, 32)).reshape(2, 2)
        a = scipy.sparse.csr_array(np.ones((2, 2)))
        a.indices[0] = {5 if fails else 0}

        def work():
            queue = matloom.Queue()
            late = threading.Timer(0.2, queue._jobs.take_turn([]).leave)
            late.daemon = True
            late.start()
            queue.matmul(a, np.ones((2, 2)), out)

        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
        print(child.exitcode, out.sum())
    """)
    assert done.stdout == ("1 0.0\n" if fails else "0 8.0\n")
    assert ("nothing waited for it" in done.stderr) == fails
