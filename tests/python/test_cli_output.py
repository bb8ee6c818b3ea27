"""The command's output: a failure at any point is reported, and leaves the old file whole."""

import contextlib
import errno
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from matloom._cli import run
from support import run_python

SQUARE = "multiply", "a.npy", "a.npy", "-o"


@pytest.fixture(autouse=True)
def _files(cli):
    np.save("a.npy", np.full((40, 40), 1 / 3))
    for name in "c.npy", "c.mtx":
        Path(name).write_text("precious")


@pytest.fixture(params=["one name", "two names"])
def _names(request, _files):
    if request.param == "two names":
        os.link("c.npy", "other.npy")
        os.link("c.mtx", "other.mtx")


def folder():
    return {path.name: path.is_file() and path.read_bytes() for path in Path().iterdir()}


@contextlib.contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.usefixtures("_names")
@pytest.mark.parametrize("output", ["c.npy", "c.mtx"])
def test_a_write_that_is_cut_anywhere(cli, output):
    cli(*SQUARE, "whole" + output)
    size, before = Path("whole" + output).stat().st_size, folder()
    for limit in 0, 100, size // 2, size - 4096, size - 100, size - 1:
        with file_size_limit(limit):
            message = cli(*SQUARE, output, fails=True)
        assert message == f"matloom: {output}: File too large\n"
        assert folder() == before


@pytest.mark.parametrize("failing", [1, 2, 3], ids=["draft", "backup", "copy"])
def test_a_disk_that_reports_late(cli, monkeypatch, failing):
    os.link("c.npy", "other.npy")
    before, calls = folder(), []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", fsync)
    assert cli(*SQUARE, "c.npy", fails=True) == "matloom: c.npy: No space left\n"
    assert folder() == before


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", -15), ("SIGHUP", -1), ("SIGINT", 130)])
def test_a_signal_leaves_no_draft(name, status):
    before = folder()
    script = f"""
import os, signal, sys, matloom._cli
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
os.fsync = lambda _: signal.raise_signal(signal.{name})
sys.exit(matloom._cli.main())
"""
    done = run_python("-c", script, *SQUARE, "c.npy")
    assert (done.returncode, done.stdout, done.stderr) == (status, "", "")
    assert folder() == before


def run_into(stdout, *arguments):
    command = [sys.executable, "-m", "matloom", *arguments]
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=buffered)


@pytest.mark.parametrize("arguments", [["--version"], [*SQUARE, "c.npy"], [*SQUARE, "c.mtx"]])
def test_a_full_standard_output(arguments):
    os.link("c.mtx", "other.mtx")
    before = folder()
    with open("/dev/full", "w") as full:
        done = run_into(full, *arguments)
    assert done.stderr == "matloom: standard output: No space left on device\n"
    assert (done.returncode, folder()) == (1, before)


def test_a_closed_standard_output(capsys):
    with contextlib.redirect_stdout(None):
        assert run(["info"]) == 1
    assert capsys.readouterr().err == "matloom: standard output: it is closed\n"


def test_a_reader_that_has_left_does_not_lose_the_result():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = run_into(pipe, *SQUARE, "c.npy")
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, "")
    assert np.load("c.npy").shape == (40, 40)
    assert sorted(folder()) == ["a.npy", "c.mtx", "c.npy"]


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_output_may_be_an_input_behind_a_link(cli, link):
    np.save("a.npy", [[1, 2], [3, 4]])
    Path("a.npy").chmod(0o640)
    np.save("v.npy", [1, 1])
    link("a.npy", "link.npy")
    cli("multiply", "a.npy", "v.npy", "-o", "link.npy")
    assert np.load("a.npy").tolist() == [3, 7]
    assert Path("a.npy").stat().st_size == Path("v.npy").stat().st_size
    assert Path("a.npy").stat().st_mode & 0o777 == 0o640
    assert Path("a.npy").samefile("link.npy")
    assert sorted(folder()) == ["a.npy", "c.mtx", "c.npy", "link.npy", "v.npy"]


def refusing(code):
    def call(*_):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("may_chown", [True, False])
def test_the_owner_is_kept(cli, monkeypatch, may_chown):
    os.chown("c.npy", 1234, 5678)
    Path("c.npy").chmod(0o660)
    if not may_chown:
        monkeypatch.setattr(os, "chown", refusing(errno.EPERM))
    cli(*SQUARE, "c.npy")
    now = Path("c.npy").stat()
    assert (now.st_uid, now.st_gid, now.st_mode & 0o7777) == (1234, 5678, 0o660)
    assert np.load("c.npy").shape == (40, 40)


def test_the_time_of_change_is_new(cli):
    os.utime("c.npy", (0, 0))
    cli(*SQUARE, "c.npy")
    assert Path("c.npy").stat().st_mtime >= Path("a.npy").stat().st_mtime


def test_a_mount_point_is_written_in_place(cli, monkeypatch):
    monkeypatch.setattr(Path, "replace", refusing(errno.EBUSY))
    cli(*SQUARE, "c.npy")
    assert np.load("c.npy").shape == (40, 40)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
@pytest.mark.parametrize("output", ["special.npy", "link.npy"])
def test_a_special_file_is_not_replaced(cli, make, output):
    make("special.npy")
    os.symlink("special.npy", "link.npy")
    before = folder()
    assert "not a writable file" in cli(*SQUARE, output, fails=True)
    assert folder() == before
