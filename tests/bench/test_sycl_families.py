"""The SYCL families give every contender the same elements, and time whole products."""

import os
from pathlib import Path

import pytest
from bench.families import expand, load_families
from bench.native import Libraries
from bench.timing import OURS
from bench.worker import Worker

import matloom
from matloom import _core


@pytest.mark.parametrize("name", ["large", "batch", "views"])
def test_they_have_the_cases_of_the_cpu(name):
    families = load_families()
    assert families[f"sycl-{name}"].cases == families[f"cpu-{name}"].cases


def test_every_contender_is_right_on_a_reversed_and_sliced_view():
    if _core.device_count("sycl") == 0 and os.environ.get("MATLOOM_TEST_ALL") != "1":
        pytest.skip("matloom finds no SYCL device")
    pytest.importorskip("dpnp")
    worker = Worker(Libraries(Path(matloom.__file__).parents[2]), lambda name: None)
    setup = worker.load(load_families()["sycl-views"], set())
    if "no CPU device" in setup.get("skipped", ""):
        pytest.skip(setup["skipped"])
    (case,) = expand({"types": ["f32"], "operands": [{"a": [9, 8], "b": [8], "steps": [-1, 2]}]})
    record = worker.measure(case, matloom.get_num_threads(), rounds=1)
    assert record["faults"] == {}
    assert set(record["times"]) == {OURS, "matloom cpu", "dpnp"}
    assert "sycl" in record["times"][OURS]["kernel"]
