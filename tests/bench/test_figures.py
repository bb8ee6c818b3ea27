"""From families and times to figures, results files and the printed cases."""

import json

import pytest
from bench import score
from bench.families import Comparison, Family, expand, load_families
from bench.machine import floor_seconds
from bench.matrices import Matrix
from bench.results import Results

FAMILIES = load_families([Matrix("real", False), Matrix("complex", True)], seed=1)
TWO_CASES = list(expand({"types": ["f32", "f64"], "sizes": ["4"]}))
SETUP = {"date": "2026-01-01", "peers": {"MKL": "1.0"}, "absent": {"BLIS": "none"}, "limits": {}}


def one_case(types, size, **table):
    return next(expand({"types": [types], "sizes": [size], **table}))


def row(case, threads=1, faults=None, **seconds):
    return {
        "case": case.name,
        "threads": threads,
        "operations": case.operations,
        "floor_seconds": 1.0,
        "times": {name: {"peer": name, "seconds": value} for name, value in seconds.items()},
        "faults": faults or {},
    }


def figure(rows, against=("MKL", "BLIS"), **targets):
    family = Family("f", "", TWO_CASES, [Comparison("c", list(against), **targets)])
    return score.figures(family, rows)[0]


ROWS = [
    row(TWO_CASES[0], matloom=2, MKL=16, BLIS=20, NumPy=1),
    row(TWO_CASES[1], matloom=2, MKL=3, BLIS=1),
]


def test_a_figure_is_the_geometric_mean_against_the_fastest_named_peer():
    result = figure(ROWS)
    assert [(each.peer, each.value) for each in result.ratios] == [("MKL", 8), ("BLIS", 0.5)]
    assert result.mean == pytest.approx(2)
    assert figure(ROWS, against=["limit"]).mean == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("targets", "verdict"),
    [
        ({}, ""),
        ({"must": 2.1}, "missed"),
        ({"must": 1.9, "goal": 3}, "met"),
        ({"must": 1, "goal": 1.9}, "goal met"),
        ({"must": 1, "goal": 1.9, "floor": 0.6}, "under floor"),
        ({"must": 7, "match": "f32"}, "met"),
    ],
)
def test_verdicts(targets, verdict):
    assert figure(ROWS, **targets).verdict == verdict


def test_a_failed_or_unopposed_case_meets_no_target():
    for bad in (
        row(TWO_CASES[1], faults={"matloom": "wrong"}, MKL=1),
        row(TWO_CASES[1], matloom=1),
    ):
        assert figure([ROWS[0], bad], must=1).verdict == "only 1 of 2 cases"


def test_operations_and_traffic():
    case = one_case("c64", "2x3x5")
    assert (case.a, case.b, case.c) == ((2, 5), (5, 3), (2, 3))
    assert (case.operations, case.traffic) == (240, 248)
    assert one_case("f32*c128>c128", "2x3x5").operations == 120
    assert one_case("i8>i32", "2x3x5").traffic == 49
    assert one_case("f32", "4", footprints=["3KiB"]).c == (16, 4, 4)


def test_the_floor_is_the_slower_of_arithmetic_and_memory():
    limits = {"memory": 2.0**30, "fma256": 2.0**36, "fma512": 2.0**37}
    assert floor_seconds(one_case("f64", "1024"), limits, None) == 2**-5
    assert floor_seconds(one_case("f64", "1024"), limits, "avx2") == 2**-4
    assert floor_seconds(one_case("f64", "1024", forms=["triangle"]), limits, None) == 2**-6
    batch = one_case("f32", "4", footprints=["192MiB"])
    assert floor_seconds(batch, limits, None) == 192 / 1024
    assert floor_seconds(one_case("i64", "256"), limits, None) is None


@pytest.mark.parametrize("family", FAMILIES.values(), ids=lambda family: family.name)
def test_every_case_is_unique_and_compared(family):
    assert len({case.name for case in family.cases}) == len(family.cases)
    assert all(family.groups(case) for case in family.cases)
    assert all(any(each.covers(case.name) for case in family.cases) for each in family.comparisons)


def test_a_rerun_replaces_only_what_it_measures(tmp_path):
    path = tmp_path / "machine.json"
    first, second = (Family(name, "", TWO_CASES, []) for name in ("first", "second"))
    results = Results(path, "a CPU")
    for family in (first, second):
        for each in ROWS:
            results.add(family, SETUP, each)
    results.save()
    again = row(TWO_CASES[0], matloom=7)
    results = Results(path, "a CPU")
    results.add(first, SETUP, again)
    results.save()
    with pytest.raises(ValueError, match="a CPU, not of another"):
        Results(path, "another")
    saved = json.loads(path.read_text())["families"]
    assert (saved["first"]["rows"], saved["second"]["rows"]) == ([again, ROWS[1]], ROWS)


@pytest.mark.parametrize(("error", "verdict"), [(1e-6, "met"), (3e-6, "under floor")])
def test_a_split_product_may_not_be_less_accurate_than_sgemm(tmp_path, printed, error, verdict):
    family = FAMILIES["gpu-split"]
    results = Results(tmp_path / "machine.json", "a GPU")
    for case in family.cases:
        each = row(case, threads=0, matloom=1, cuBLAS=2.5 + case.a[0] / 8192)
        each["times"]["matloom"]["error"] = error if case.inputs == "positive" else 1e-7
        each["times"]["cuBLAS"]["error"] = 2e-6
        results.add(family, SETUP, each)
    results.save()
    figures = score.figures(family, results.data["families"][family.name]["rows"])
    assert [each.verdict for each in figures] == ["met", "", verdict]
    assert f"cuBLAS 2.0e-06, ours {error:.1e} |" in printed(tmp_path)
