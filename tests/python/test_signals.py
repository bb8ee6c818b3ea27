"""Signals in the middle of a product, and the command line's progress."""

import os
import pty
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from support import run_script

# `endless` makes operands whose product would take hours.
START = """
import os, signal, scipy.sparse
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
def endless(m, n, dtype=np.float32):
    return np.broadcast_to(dtype(1), (m, 2**42)), np.broadcast_to(dtype(1), (2**42, n))
def soon(handler, again=0):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1, again)
"""
PRODUCTS = {
    "short path": "matloom.matmul(*endless(100, 100))",
    "general path": "matloom.matmul(*endless(1, 1, np.int64), precision='tf32')",
    "sparse": "matloom.matmul(row, np.broadcast_to(1.0, (10**6, 1, 64)))",
    "converted": "matloom.matmul(lone, np.broadcast_to(column, (10**7, 10**6, 1)))",
    "prepared": "matloom.SparseMatrix(row) @ np.broadcast_to(1.0, (10**6, 1, 64))",
}


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("product", PRODUCTS.values(), ids=PRODUCTS)
def test_ctrl_c_stops_a_product(product, threads):
    script = f"""
row = scipy.sparse.coo_array((np.ones(10**6), np.zeros((2, 10**6), int)))
lone, column = scipy.sparse.eye_array(1, 10**6), np.ones((10**6, 1), np.float32)
soon(lambda *_: os.kill(os.getpid(), signal.SIGINT))
try:
    {product}
except KeyboardInterrupt:
    print(matloom.matmul(np.ones((200, 300)), np.ones((300, 200))).sum())
"""
    assert run_script(START + script, MATLOOM_NUM_THREADS=threads).stdout == "12000000.0\n"


def test_a_handler_that_returns_lets_the_product_go_on():
    script = """
rng = np.random.default_rng(1)
a, b = rng.integers(-9, 9, (2, 300, 300), np.int8)
square, depth, seen = matloom.matmul(a, b, out_dtype=np.int32), 2**12, []
def multiply_too(*_):
    seen.append((matloom.matmul(a, b, out_dtype=np.int32) == square).all())
while len(seen) < 3:
    depth *= 2
    seen.clear()
    soon(multiply_too, 0.1)
    x, y = np.broadcast_to(a[:, :1], (300, depth)), np.broadcast_to(b[:1], (depth, 300))
    c = matloom.matmul(x, y, out_dtype=np.int32)
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert (c == a[:, :1].astype(np.int32) * b[:1] * depth).all() and all(seen)
"""
    run_script(START + script, MATLOOM_NUM_THREADS="3")


@pytest.mark.parametrize(
    ("ending", "shown"), [("return", "forked"), ("raise KeyError", "KeyError")]
)
def test_a_child_that_a_handler_forks_does_not_hang(ending, shown):
    script = f"""
def fork(*_):
    if os.fork() == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        {ending}
    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
soon(fork)
try:
    matloom.matmul(*endless(100, 100))
except Exception as error:
    print(repr(error))
"""
    assert shown in run_script(START + script, MATLOOM_NUM_THREADS="3").stdout


def test_the_command_needs_no_standard_error(cli, monkeypatch):
    np.save("a.npy", np.eye(2))
    monkeypatch.setattr(sys, "stderr", None)
    assert "wrote" in cli("multiply", "a.npy", "a.npy", "-o", "c.npy")


def test_a_terminal_is_shown_progress_until_ctrl_c(tmp_path):
    entries = 4 * 10**6
    row = scipy.sparse.coo_array((np.ones(entries), np.zeros((2, entries), np.int32)))
    scipy.sparse.save_npz(tmp_path / "a.npz", row)
    np.save(tmp_path / "b.npy", np.ones((10**5, 1, 16)))
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "matloom", "multiply", "a.npz", "b.npy", "-o", "c.npy"],
        cwd=tmp_path,
        env=os.environ | {"MATLOOM_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: (signal.signal(signal.SIGINT, signal.SIG_DFL), signal.alarm(120)),
    ) as command:
        os.close(terminal)
        shown = b""
        while not re.search(rb"\rmultiplying, \d+%, \d+ s", shown):
            shown += os.read(screen, 100)
        command.send_signal(signal.SIGINT)
        while not re.search(rb"\r +\r$", shown):
            shown += os.read(screen, 100)
        assert command.communicate()[0] == b""
    os.close(screen)
    assert command.returncode == 128 + signal.SIGINT
    assert not (tmp_path / "c.npy").exists()
