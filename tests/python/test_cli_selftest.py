"""`matloom selftest`. tests/selftest/ shows that it finds broken kernels."""

import re
import signal
import subprocess
import sys

import pytest

from matloom import _cli, _core
from support import run_python


def test_every_instruction_set_of_the_cpu_passes():
    done = run_python("-m", "matloom", "selftest", "--device", "cpu")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for isa in re.search(r"^cpu: +(.+)", done.stdout, re.MULTILINE)[1].split():
        sparse = [] if isa == "avx512_bf16" else ["sparse", "SparseMatrix"]  # it only adds dense
        for route in ["packed", "dots", "small", *sparse]:
            assert re.search(rf"\n  {isa} {route} +ok, \d+ products", done.stdout)
    assert re.search(r"\n  f32 1024x1024x1024 +[\d.]+ ms, ", done.stdout)
    assert re.search(r"\ncpu passed: all \d+ products are right\n$", done.stdout)


@pytest.mark.parametrize("device", ["cuda:99", "sycl:99", "hip:99"])
def test_an_absent_device_is_named(cli, device):
    assert f"cannot test {device}: " in cli("selftest", "--device", device, fails=True)


def test_every_device_is_tested_and_any_failure_counts(monkeypatch, capsys):
    def selftest(device, full, write):
        write(f"{device} {full}\n")
        if device == "cuda:1":
            raise RuntimeError("it fell off the bus")
        return device != "cuda:0"

    monkeypatch.setattr(_core, "device_count", {"cuda": 2, "sycl": 0, "hip": 1}.get)
    monkeypatch.setattr(_core, "selftest", selftest)
    assert _cli.run(["selftest"]) == 1
    out, err = capsys.readouterr()
    assert re.findall(r"(\S+) False", out) == ["cpu", "cuda:0", "cuda:1", "hip:0"]
    assert "cuda:1 FAILED: it fell off the bus" in out
    assert err == "matloom: the self-test failed on cuda:0, cuda:1\n"
    assert _cli.run(["selftest", "--device", "hip", "--full"]) == 0
    assert capsys.readouterr() == ("hip:0 True\n", "")


def test_ctrl_c_ends_it():
    command = [sys.executable, "-m", "matloom", "selftest", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"Testing cpu\n"
        child.send_signal(signal.SIGINT)
        out, err = child.communicate(timeout=10)
    assert (child.returncode, err) == (-signal.SIGINT, b"")
    assert b"passed" not in out
