"""From a seed to cases, from their times to verdicts and causes, and from those to the report."""

import itertools
import json
import math
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from bench import causes, score, timing, workload
from bench.families import draw, expand, load_families
from bench.report import summary
from bench.report.command import report
from bench.report.machines import load_machines
from bench.results import Results, merge_results
from bench.run import Choice

FAMILIES = load_families(seed=7)
SETUP = {"date": "2026-01-01", "peers": {}, "absent": {}, "limits": {}}
HOPPER = "route:     cuda hopper kernel, 128x256 tiles in pairs, 4 stages"


def row(case, figure, peer="cuBLAS", plan=HOPPER):
    times = {
        "matloom": {"peer": "matloom", "seconds": 1, "kernel": f"problem:   any\n{plan}\n"},
        peer: {"peer": peer.partition(" (")[0], "seconds": figure},
    }
    measured = {"operations": case.operations, "floor_seconds": None, "multiprocessors": 132}
    return {"case": case.name, "threads": 0, "times": times, "faults": {}, **measured}


def test_a_seed_keeps_its_cases_which_published_results_rely_on():
    names = [case.name for case in FAMILIES["cpu-census"].cases]
    assert names[:2] + names[-1:] == [
        "f32 223x13x2926 rcr",
        "f32 128x1536x64 rrr",
        "bf16 1600x64x64 rrr batch 12",
    ]
    assert len(set(names) & {x.name for x in load_families(seed=8)["cpu-census"].cases}) < 30


def test_the_cases_cover_the_distribution_and_keep_to_its_bounds():
    cases = list(draw({"types": ["f64"], "count": 400, "longest": 4000}, seed=1))
    sides = np.array([(*case.c[-2:], case.a[-1]) for case in cases])
    assert sides.min() == 8
    assert 3800 < sides.max() <= 4000
    assert (sides % 64 == 0).all(axis=1).sum() == 200
    assert min(case.operations for case in cases) >= 2e6
    assert 2**30 < max(case.traffic for case in cases) <= 2**31
    kinds = Counter((case.layout, math.prod(case.c[:-2])) for case in cases)
    assert set(kinds) == {(x + y + "r", n) for x in "rc" for y in "rc" for n in (1, 12, 96)}


def test_related_families_share_their_shapes():
    def shapes(name):
        return [(x.a, x.b, x.layout) for x in FAMILIES[name].cases if x.types[0] == "bf16"]

    assert shapes("gpu-census") == shapes("gpu-census-eager")
    assert shapes("gpu-census")[:50] == shapes("gpu-routes")
    assert shapes("cpu-census") == shapes("cpu-census-avx512")


def test_options_choose_the_first_cases_of_some_types():
    family, choice = FAMILIES["cpu-census"], Choice(re.compile(""), ["f32", "bf16"], 3)
    assert choice.of(family) == family.cases[:3] + family.cases[400:403]
    assert len(choice.of(FAMILIES["gpu-layers"])) == len(FAMILIES["gpu-layers"].cases)


@pytest.mark.parametrize("kind", ["f32", "bf16"])
def test_a_batch_has_its_order_in_each_matrix_and_a_nan_anywhere_is_found(monkeypatch, kind):
    monkeypatch.setattr(workload, "_pools", {})
    case = min(
        (x for x in FAMILIES["cpu-census"].cases if re.match(f"{kind} .* crr batch", x.name)),
        key=lambda x: x.operations,
    )
    workload.reserve([case])
    work = workload.Workload(case, side=2)
    assert work.a[0].flags.f_contiguous
    assert work.b[0].flags.c_contiguous
    right = work.a.astype(float) @ work.b.astype(float)
    for nan in (np.nan, -np.nan):
        work.c[...] = right
        assert work.fault(whole=True) is None
        work.c[1, 1, 1] = nan
        assert work.fault(whole=True) == "1 elements are NaN or were not written"


@pytest.mark.parametrize(
    ("first", "later", "samples"), [(0.02, 1e-5, 5), (0.05, 0.05, 2), (0.2, 0.2, 2)]
)
def test_long_calls_get_few_rounds_and_a_slow_start_is_no_sample(first, later, samples):
    class Right:
        poison = poison_sample = fault = lambda *_, **__: None

    def contender(name):
        times, counts[name] = iter([first]), []
        return timing.Contender(
            name, Right(), lambda count: counts[name].append(count) or next(times, later * count)
        )

    counts = {}
    both = [contender("matloom"), contender("PyTorch")]
    pace = replace(timing.CENSUS, enough=math.inf, threaded=False)
    timing.race(both, [["PyTorch"]], 5, print, pace)
    assert [each.samples for each in both] == [pytest.approx([later] * samples)] * 2
    assert (counts["PyTorch"][2:3] == [1] and max(counts["PyTorch"][:10]) > 1) == (later < 1e-3)


@pytest.mark.parametrize(
    ("ours", "samples"), [((1, 1.05), 5), ((2, 3), 5), ((1, 1, 2), 15), ((1, 2, 2), 15)]
)
def test_a_race_goes_on_while_samples_lie_on_both_sides_of_a_loss(monkeypatch, ours, samples):
    times = {"matloom": itertools.cycle(ours), "PyTorch": itertools.repeat(1)}
    monkeypatch.setattr(
        timing, "_take_sample", lambda x, _: x.samples.append(next(times[x.peer]) / 1e3)
    )
    both = [timing.Contender(name, None, None) for name in times]
    timing.race(both, [["PyTorch"]], 5, print, replace(timing.CENSUS, enough=math.inf))
    assert [len(each.samples) for each in both] == [samples] * 2


@pytest.mark.parametrize(
    ("usual", "lost", "verdict"),
    [(1.2, 10, "met"), (1.2, 11, "missed"), (1.05, 0, "missed"), (2, 1, "met"), (2, 0, "goal met")],
)
def test_a_must_bounds_the_mean_and_the_share_of_losses(usual, lost, verdict):
    family = FAMILIES["gpu-census"]
    rows = [row(x, 0.89 if i < lost else usual) for i, x in enumerate(family.cases[:200])]
    (figure,) = score.figures(family, rows)
    assert (figure.verdict, figure.lost) == (verdict, lost / 200)
    assert figure.target == "must 1.1 with 5% under 0.9, goal 1.3 with 0% under 0.9"


def test_traits_come_from_the_case_and_the_plan():
    case = next(expand({"types": ["bf16"], "sizes": ["130x1000x33"], "layouts": ["rcr"]}))
    assert causes.traits(case, row(case, 1, plan=f"{HOPPER}; A is repacked")) >= {
        ("route", "cuda hopper kernel, A is repacked"),
        ("tile", "128x256"),
        ("tile", "less than 75% full"),
        ("tile", "K under 64"),
        ("wave", "too few tiles for one"),
        ("alignment", "lines of A or B are no multiple of 16 bytes"),
        ("alignment", "lines of C are no multiple of 32 bytes"),
        ("layout", "rcr"),
    }
    plan = "route: amx bf16 tiles 32x32, A packed, blocks 64x128x33, 5 threads"
    assert causes.traits(case, row(case, 1, plan=plan) | {"threads": 16}) >= {
        ("route", "amx bf16 tiles, A packed"),
        ("tile", "32x32"),
        ("threads", "some, one matrix"),
    }


def test_planted_causes_are_found_largest_first():
    family = FAMILIES["gpu-census"]
    cases = family.cases[:200]
    repacked = [x for x in cases if x.layout != "crr"][:20]
    turned = [x for x in cases if x.layout == "crr"]
    rows = [
        row(x, 0.5, plan=f"{HOPPER}; B is repacked")
        if x in repacked
        else row(x, 0.8 if x in turned else 1.2)
        for x in cases
    ]
    first, second = causes.explain(family, score.figures(family, rows)[0], rows)
    assert first.startswith(f"{len(turned)} of {len(turned)} lost, at 0.80: layout: crr (")
    assert second.startswith("20 of 20 lost, at 0.50: route: cuda hopper kernel, B is repacked (")


def test_a_choice_is_judged_by_the_best_plan_which_may_be_itself():
    family = FAMILIES["gpu-routes"]
    first, second = family.cases[:2]
    rows = [row(first, 3, "matloom forced (slow)"), row(second, 0.25, "matloom forced (fast)")]
    mean, worst = causes.explain(family, score.figures(family, rows)[0], rows)
    assert mean.endswith("2.000 times the best one's time on average, and 4.00 at worst")
    assert worst.startswith(f"4.00 {second.name}: [cuda hopper kernel, ")
    assert worst.endswith(" for [fast]")


def measure(path, seed, kind):
    family, results = load_families(seed=seed)["gpu-census"], Results(path, "a box")
    for index, case in enumerate(Choice(re.compile(""), [kind], 4).of(family)):
        results.add(family, SETUP | {"seed": seed}, row(case, 2 if index else 0.125))
    results.save()
    return json.loads(path.read_text())["families"]["gpu-census"]["rows"]


def test_a_new_seed_replaces_a_census_and_the_same_one_adds_to_it(tmp_path):
    runs = [(1, "bf16"), (1, "f32"), (2, "f32")]
    assert [len(measure(tmp_path / "box.json", *each)) for each in runs] == [4, 8, 4]


def test_a_census_from_elsewhere_is_merged_with_its_seed(tmp_path):
    measure(tmp_path / "results/box.json", 1, "bf16")
    rows = measure(tmp_path / "new.json", 2, "f32")
    merged = json.loads(merge_results(tmp_path / "new.json", tmp_path / "results").read_text())
    assert merged["families"] == {"gpu-census": SETUP | {"seed": 2, "rows": rows}}


def test_the_report_draws_the_cases_again_from_the_stored_seed(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    worst = measure(tmp_path / "box.json", 5, "bf16")[0]["case"]
    table = summary.census(load_machines(tmp_path))[0]
    assert f"| cuBLAS in bf16 | box GPU | 5 | 4 | 1.00 | 25% | **0.12** `{worst}` |" in table
    report(tmp_path / "box.json", None, ["*"], None, tmp_path / "plot.svg")
    text = capsys.readouterr().out
    assert "Seed: 5." in text
    assert re.search(rf"- 1 of \d lost, at 0.1[23]: .*{worst}", text)
    assert "cuBLAS in bf16: 1.00, 25% under 0.9" in (tmp_path / "plot.svg").read_text()
