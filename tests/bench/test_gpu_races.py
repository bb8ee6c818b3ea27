"""The GPU's dense races, with the CPU standing in for the GPU and for its streams and graphs."""

import contextlib
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from bench import gpu, gpu_routes, gpu_workload, score
from bench.families import expand, load_families
from bench.native import Libraries
from bench.peers.ours import ForcedPlan
from bench.worker import Worker

torch = pytest.importorskip("torch")
matloom = pytest.importorskip("matloom")
BUILD = Path(matloom.__file__).parents[2]
TABLE = {"types": ["bf16", "f32"], "operands": [{"a": [12, 70, 40], "b": [12, 40, 67]}]}


class Event(SimpleNamespace):
    def record(self):
        self.at = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return (end.at - self.at) * 1e3


def capture(self, peer, c, launch):
    launch()
    return gpu.Entrant(peer, c, launch, SimpleNamespace(replay=launch))


@pytest.fixture
def measure(monkeypatch):
    """Gives a family's record for each of two batches, of which some items are compared."""
    if not (BUILD / "bench/bench_matloom.so").exists():
        pytest.skip("the build lacks -DMATLOOM_BENCH=ON")
    stand_ins = {
        "is_available": lambda: True,
        "Stream": lambda: SimpleNamespace(cuda_stream=None),
        "stream": contextlib.nullcontext,
        "Event": Event,
        "get_device_name": lambda: "a CPU",
        "get_device_properties": lambda _: SimpleNamespace(multi_processor_count=2),
        **dict.fromkeys(("set_stream", "default_stream", "synchronize"), lambda *_: None),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(gpu.Gpu, "device", "cpu")
    monkeypatch.setattr(gpu.Gpu, "capture", capture)
    monkeypatch.setattr(gpu, "FLUSH_BYTES", 2**20)
    monkeypatch.setattr(gpu_workload, "SAMPLED_ELEMENTS", 2**15)
    monkeypatch.setattr(gpu_routes, "worth_trying", lambda *_: True)
    worker = Worker(Libraries(BUILD), lambda _: None)

    def run(name, table=TABLE):
        family = load_families(seed=0)[name]
        cases = list(expand({"layouts": ["crr"], "forms": [family.cases[0].form]} | table))
        assert worker.load(replace(family, cases=cases), set())["copy_bandwidth"] > 0
        return [worker.measure(case, 0, 2) | {"case": case.name} for case in cases]

    run.worker = worker
    return run


@pytest.mark.parametrize(
    ("name", "peer", "samples"), [("gpu-census", "cuBLAS", 4), ("gpu-census-eager", "PyTorch", 2)]
)
def test_both_sides_are_timed_and_pass(measure, name, peer, samples):
    for record in measure(name):
        assert not record["faults"]
        counts = {label: len(entry["samples"]) for label, entry in record["times"].items()}
        assert counts == {"matloom": samples, peer: samples}
        assert "route:" in record["times"]["matloom"]["kernel"]


def test_an_eager_call_that_is_wrong_or_raises_is_a_failure(measure, monkeypatch):
    def refuse(a, b):
        raise RuntimeError("no room")

    for call, fault in ((lambda a, b: -(a @ b), "elements are wrong"), (refuse, "raised no room")):
        monkeypatch.setattr("matloom.matmul", call)
        assert all(fault in score.failure(record) for record in measure("gpu-census-eager"))


@pytest.mark.parametrize(
    ("name", "forms", "b"),
    [
        ("gpu-epilogue", ["bias", "gelu", "swiglu"], [256, 128]),
        ("gpu-int4", ["int4", "int8"], [256, 128]),
        ("gpu-fp8", ["fp8", "fp8-rows", "fp8-blocks"], [256, 128]),
        ("gpu-grouped", ["grouped"], [3, 256, 128]),
    ],
)
def test_a_layer_passes_only_if_it_is_right(measure, monkeypatch, name, forms, b):
    operands = [{"a": [20, 256], "b": b}]
    table = {"types": ["bf16"], "operands": operands, "forms": forms, "layouts": ["rcr"]}
    for record in measure(name, table):
        assert all(x.startswith("raised") for x in record["faults"].values())  # as PyTorch may
        assert "matloom" in record["times"]
    for function in ("matmul", "grouped_matmul"):
        right = getattr(matloom, function)
        monkeypatch.setattr(matloom, function, lambda *x, right=right, **y: right(*x, **y) * 1.1)
    assert all("elements are wrong" in score.failure(x) for x in measure(name, table))


def test_a_contraction_passes_only_if_it_is_right(measure, monkeypatch):
    table = {"types": ["f64", "bf16"], "largest_mib": 0.1, "contractions": ["abj-bka-kj"]}
    for record in measure("gpu-einsum", table):
        assert set(record["times"]) == {"matloom", "PyTorch", "matloom product"}
    monkeypatch.setattr(matloom, "einsum", lambda *x: torch.einsum(*x) * 1.2)
    assert all("elements are wrong" in score.failure(x) for x in measure("gpu-einsum", table))


def test_every_other_plan_is_tried_and_the_best_race_again(measure):
    for record in measure("gpu-routes"):
        assert not record["faults"]
        ours = record["times"].pop("matloom")
        plans = [label.removeprefix("matloom forced (")[:-1] for label in record["times"]]
        assert any("K in" in plan for plan in plans)
        assert not any(f" {plan}\n" in ours["kernel"] for plan in plans)
        counts = sorted((len(entry["samples"]) for entry in record["times"].values()), reverse=True)
        assert counts == ([4] * gpu_routes.FINALISTS + [2] * len(plans))[: len(plans)]


def test_only_plans_that_cannot_win_are_left_out():
    general, parts = ForcedPlan(1, 0, "cuda general kernel"), ForcedPlan(2, 1000, "cuda mma kernel")
    assert [gpu_routes.worth_trying(general, x, 1) for x in (2**30, 2**40)] == [True, False]
    assert [gpu_routes.worth_trying(parts, 2**40, x) for x in (1000, 999)] == [True, False]


def test_a_large_batch_is_compared_at_its_ends_and_must_be_written_everywhere(monkeypatch):
    monkeypatch.setattr(gpu_workload, "SAMPLED_ELEMENTS", 1)
    work = gpu_workload.GpuWorkload(torch, list(expand(TABLE))[1], "cpu", sampled=True)
    assert work.fault(work.a @ work.b) is None
    for item, value, fault in ((0, 99, "1 of"), (11, 99, "1 of"), (5, torch.nan, "1 elements")):
        c = work.a @ work.b
        c[item, 3, 3] = value
        assert work.fault(c).startswith(fault)
