"""Settings for the whole suite."""

import os

import hypothesis
import numpy as np
import pytest

import matloom
from matloom._accelerate import report
from matloom._cli import run
from matloom._core import hooks

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU
pytest.register_assert_rewrite("support")

hypothesis.settings.register_profile(
    "quick",
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), max_examples=10_000, derandomize=False
)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _keep_thread_count():
    count = matloom.get_num_threads()
    yield
    matloom.set_num_threads(count)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder. Gives its report or, if it `fails`, its one line."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, fails=False):
        status = run([str(x) for x in arguments])
        out, error = capsys.readouterr()
        assert (status, error.count("\n")) == ((1, 1) if fails else (0, 0)), error
        return error if fails else out

    return command


@pytest.fixture
def accelerated():
    """Gives a function that calls another with every product claimed, and lists those we ran."""

    def call(function, *arguments, **keywords):
        report.start()
        hooks.claim_all(True)
        try:
            with matloom.accelerate():
                result = function(*arguments, **keywords)
        finally:
            hooks.claim_all(False)
            report.stop()
        return result, [x.call for x in report.products() if x.by_matloom]

    return call
