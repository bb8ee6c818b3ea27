"""The whole programs at toy sizes: their checks, their twins, and the command that times them."""

import importlib
import json
import operator
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from bench.results import Results, merge_results
from bench.whole import tables, twins
from bench.whole.catalogue import CASES, PROGRAMS
from bench.whole.process import ROOT
from bench.whole.race import Race
from bench.whole.worker import FOLDER
from threadpoolctl import threadpool_limits

import matloom

FORMS = [
    pytest.param(case, torch, id=f"{case.group} {case.name}{' in PyTorch' * torch}")
    for case in CASES
    for torch in {case.library == "PyTorch", case.library == "PyTorch" or "cuda" in case.devices}
    if "twin" in case.contenders
]


@pytest.fixture(scope="module")
def import_twin():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        twins.edit_imports(FOLDER)
        yield importlib.import_module
    del sys.path_importer_cache[str(FOLDER)]
    for script in FOLDER.glob("*.py"):
        sys.modules.pop(script.stem, None)


@pytest.fixture
def one_cpu():
    """Child processes inherit it, so that their threads do not spin against other tests."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    yield
    os.sched_setaffinity(0, cpus)


@pytest.mark.filterwarnings("ignore:Sparse", "ignore:Exited")
@pytest.mark.parametrize(("case", "torch"), FORMS)
def test_a_twin_passes_its_check_unless_its_products_are_wrong(import_twin, case, torch):
    if torch:
        pytest.importorskip("torch")
    options = import_twin("_script").Options(torch=torch, small=True)
    kind = getattr(import_twin(case.module), case.kind)
    with threadpool_limits(1):
        twins.explicit.matmul = operator.matmul
        twins.explicit.einsum = sys.modules["torch" if torch else "numpy"].einsum
        host = kind(options, *case.arguments)
        expected = host.expected()
        assert host.error(host.run(), expected) <= host.tolerance

        twin, _ = twins.set_up(lambda: kind(options, *case.arguments))
        assert twin.error(twin.run(), expected) <= twin.tolerance

        ours, factor = twins.explicit.matmul, 1 + max(10 * twin.tolerance, 0.01)
        twins.explicit.matmul = lambda a, b: ours(a, b) * factor
        twins.explicit.einsum = lambda *x, **options: matloom.einsum(*x, **options) * factor
        assert twin.error(twin.run(), expected) > twin.tolerance


@pytest.mark.parametrize("case", [x for x in CASES if x.conversion], ids=lambda case: case.name)
def test_a_converted_program_passes_its_check(import_twin, monkeypatch, case):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(twins.explicit, "linear", torch.nn.Linear)
    monkeypatch.setattr(twins.explicit, "matmul", operator.matmul, raising=False)
    program = getattr(import_twin(case.module), case.kind)(
        import_twin("_script").Options(small=True)
    )
    expected = program.expected()
    importlib.import_module("bench.whole.conversions").CONVERSIONS[case.conversion](program)
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        assert program.error(program.run(), expected) <= program.tolerance
    counts = counter.get_flop_counts()["Global"]
    assert torch.ops.aten.addmm not in counts
    assert counts.get(torch.ops.aten.mm, 0) < 10**5  # the experts' router


def test_every_script_is_a_case_and_none_mentions_matloom():
    scripts = {path.stem: path.read_text() for path in FOLDER.glob("*.py")}
    programs = {case.module for case in CASES if case.group == PROGRAMS}
    assert {name for name in scripts if not name.startswith("_")} == programs
    assert [name for name, text in scripts.items() if "matloom" in text.lower()] == []


@pytest.mark.usefixtures("one_cpu")
def test_a_script_runs_alone():
    command = [sys.executable, FOLDER / "kmeans.py", "--small"]
    assert "error" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.usefixtures("one_cpu")
def test_the_command_times_every_contender(tmp_path):
    options = ["--small", "--rounds=2", "--match=pagerank", "-o", tmp_path]
    subprocess.run([sys.executable, "-m", "bench", "programs", *options], check=True, cwd=ROOT)
    data = json.loads((tmp_path / "programs.json").read_text())
    (row,) = data["programs"]
    assert data["machine"].endswith("--small")
    assert list(row["times"]) == ["ordinary", "run", "twin", "bare-twin", "setting"]
    assert all(len(each["samples"]) == 2 for each in row["times"].values())
    assert row["preparation"] > 0
    assert row["products"][0]["count"] > 1


@pytest.mark.usefixtures("one_cpu")
def test_a_crash_or_a_wrong_result_ends_only_its_case(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(
        "import os, kmeans\n"
        "class Crash(kmeans.Main):\n    def run(self): os._exit(7)\n"
        "class Wrong(kmeans.Main):\n    def reference(self): return 2 * super().reference()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    good = next(case for case in CASES if case.name == "kmeans")
    bad = [replace(good, name=x, module="faulty", kind=x) for x in ("Crash", "Wrong")]
    results = Results(None, "a CPU")
    race = Race({"device": "cpu", "torch": False, "small": True}, ["ordinary"], 1, 60)
    assert not race.all([*bad, good], results)
    crash, wrong, right = results.data["programs"]
    assert crash["faults"] == {"ordinary": "its process ended with code 7"}
    assert "the error is 5.0e-01" in wrong["faults"]["ordinary"]
    assert (wrong["times"], right["faults"], list(right["times"])) == ({}, {}, ["ordinary"])


def row(case, threads=16, share=0.5, **seconds):
    product = {"call": "a product", "count": 3, "seconds": 1, "by_matloom": False, "reason": "tiny"}
    return {
        "case": case.name,
        "group": case.group,
        "threads": threads,
        "date": "2026-01-01",
        "versions": {"numpy": "2.0"},
        "times": {name: {"seconds": value} for name, value in seconds.items()},
        "preparation": 0,
        "faults": {},
        "share": share,
        "product_seconds": 4,
        "products": [product],
    }


def verdicts(rows):
    return [each[-1] for each in tables.verdicts(rows)]


def test_each_device_has_its_own_cases_and_targets():
    programs = [case for case in CASES if case.group == PROGRAMS]
    cpu = [row(case, ordinary=1.1, run=1, twin=1.4) for case in programs]
    gpu = [row(case, 0, ordinary=1.1, run=1, twin=1) for case in programs if case.name != "lobpcg"]
    assert verdicts(cpu + gpu) == ["missed", "under floor", "met", "met"]
    assert verdicts(cpu[1:]) == ["only 13 of 14 cases"] * 2


@pytest.mark.parametrize(
    ("share", "run", "verdict"),
    [(0, 1.2e-6, "met"), (0, 1.4e-6, "missed"), (1, 1e-6, "not passed on")],
)
def test_only_a_call_that_went_to_the_host_counts_as_passed_on(share, run, verdict):
    case = next(case for case in CASES if (case.group, case.library) == ("passed-on", "NumPy"))
    assert verdicts([row(case, share=share, ordinary=1e-6, run=run)]) == [verdict]


def test_merged_results_reach_the_report(tmp_path, printed):
    known = Results(tmp_path / "results/known.json", "a CPU")
    for case in CASES[:2]:
        known.add_program(row(case, ordinary=1, run=4))
    for name in ("a CPU", "Other(R) CPU"):
        Results(tmp_path / name, name).add_program(row(CASES[0], ordinary=1, run=2))
        merge_results(tmp_path / name, known.path.parent)
    files = sorted(known.path.parent.iterdir())
    assert [file.name for file in files] == ["known.json", "other-cpu.json"]
    text = printed(known.path.parent)
    assert text.count("| `gpt2_prompt` | 16 threads | 1000 ms | **0.50** | | | | | 50% |") == 2
    assert text.count("| `gpt2_tokens` | 16 threads | 1000 ms | **0.25** |") == 1
    assert "| `a product` | 3 | 25% | host: tiny |" in text
