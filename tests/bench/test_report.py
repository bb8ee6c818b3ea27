"""`python -m bench report`: the manual's tables and chart, and the printing of every case."""

import subprocess
import sys
from pathlib import Path

import pytest
from bench import score
from bench.families import load_families
from bench.report import cases, page, summary
from bench.report.machines import Place, load_machines
from bench.results import Results
from bench.whole.catalogue import CASES

ROOT = Path(__file__).parents[2]
FAMILIES = load_families()
SETUP = {
    "date": "2026-01-01",
    "peers": {"matloom": "matloom 1.2.3; cpu: avx2", "MKL": "4.5.6"},
    "absent": {"BLIS": "none"},
    "limits": {"1": {"memory": 2e10}},
}
EMPTY_PAGE = "".join(
    f"before {name}\n{page.BEGIN.format(name)}\nstale\n{page.END}\n" for name in summary.PARTS
)


@pytest.fixture(scope="module")
def published():
    return load_machines(ROOT / "bench/results")


def measure(folder, family, *, machine="box", threads=1, faults=(), **peers):
    """matloom takes 1 s. A peer's times, which repeat over the cases, are thus the figures."""
    results = Results(folder / f"{machine}.json", f"a {machine}")
    for index, case in enumerate(FAMILIES[family].cases):
        seconds = {"matloom": 1} | {name: each[index % len(each)] for name, each in peers.items()}
        row = {
            "case": case.name,
            "threads": threads,
            "operations": case.operations,
            "floor_seconds": 0.5,
            "times": {x: {"peer": x, "seconds": y, "error": 1} for x, y in seconds.items()},
            "faults": {"matloom": "wrong"} if index in faults else {},
        }
        results.add(FAMILIES[family], SETUP, row)
    results.save()


def measure_program(folder, name, *, threads=8, share=0.5, faults=(), **seconds):
    case = next(case for case in CASES if case.name == name)
    row = {
        "case": name,
        "group": case.group,
        "threads": threads,
        "date": "2026-01-01",
        "times": {x: {"seconds": y} for x, y in seconds.items()},
        "faults": dict.fromkeys(faults, "wrong"),
        "share": share,
    }
    Results(folder / "box.json", "a box").add_program(row)


def part(folder, name):
    return "\n\n".join(summary.PARTS[name](load_machines(folder)))


def rows(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]


def test_a_family_has_one_row_with_its_mean_and_worst_case_on_each_machine(tmp_path):
    (tmp_path / "names.toml").write_text('zen = { cpu = "Zen" }\nabsent = { cpu = "None" }')
    measure(tmp_path, "cpu-large", MKL=[2])
    measure(tmp_path, "cpu-large", machine="zen", MKL=[2, 8])
    measure(tmp_path, "cpu-large", machine="zen", threads=4, MKL=[8] + [1] * 6 + [0.125])
    text = part(tmp_path, "cpu")
    header, _, row = rows(text)
    assert header[3:] == ["Zen, 1 thread", "Zen, 4 threads", "box", "Worst case"]
    assert row[3:] == ["4.00 (2.00)", "1.00 (**0.12**) †", "2.00 (2.00)", "`c128 1024x1024x1024`"]
    assert text.endswith("Measured on 2026-01-01, with matloom 1.2.3.")
    assert part(tmp_path, "gpu") == ""


def test_comparisons_with_the_same_peers_share_the_row(tmp_path):
    measure(tmp_path, "gpu-cliffs", threads=0, cuBLAS=[8, 8, 2, 32, 8])
    assert rows(part(tmp_path, "gpu"))[2][2:4] == ["cuBLAS", "8.00 (2.00)"]


def test_the_row_is_against_a_peer_and_not_a_limit(tmp_path):
    measure(tmp_path, "gpu-batch", threads=0, cuBLAS=[3])
    assert rows(part(tmp_path, "gpu"))[2][2:4] == ["cuBLAS", "3.00 (3.00) †"]


def test_a_loss_to_a_second_peer_is_named(tmp_path):
    measure(tmp_path, "cpu-batch", libxsmm=[2], NumPy=[7], MKL=[0.5])
    text = part(tmp_path, "cpu")
    assert "cpu-batch against MKL, **0.50** (**0.50**) on the box, 1 thread." in text
    assert "NumPy" not in text


@pytest.mark.parametrize(
    ("faults", "cell"), [([0], "2.00 (2.00), only 7 of 8 cases"), (range(8), "**no figure**")]
)
def test_wrong_results_do_not_vanish_into_a_mean(tmp_path, faults, cell):
    measure(tmp_path, "cpu-large", MKL=[2], faults=faults)
    assert rows(part(tmp_path, "cpu"))[2][3] == cell


def test_a_program_has_one_row_for_all_devices(tmp_path):
    measure_program(tmp_path, "kmeans", ordinary=2, run=1, twin=4, setting=2)
    measure_program(tmp_path, "kmeans", threads=0, share=1, ordinary=3, run=1, faults=["twin"])
    header, _, row = rows(part(tmp_path, "programs"))
    assert header[2:] == ["box", "box GPU", "box, twin", "box GPU, twin"]
    assert row == ["`kmeans`", "NumPy", "2.00 (50%)", "3.00 (100%)", "**0.50**", "failed"]
    assert rows(part(tmp_path, "setting"))[2] == ["`kmeans`", "1.00", ""]
    assert rows(part(tmp_path, "calls"))[2][3] == "2.00 (2.00), only 1 of 14 cases"


def test_only_calls_that_were_passed_on_count_for_the_added_time(tmp_path):
    measure_program(tmp_path, "NumPy f64 4x4 matmul", share=0, ordinary=1e-6, run=1.2e-6)
    measure_program(tmp_path, "NumPy f64 4x4 dot", share=1, ordinary=1e-6, run=9e-6)
    assert part(tmp_path, "calls").endswith("adds at most 0.20 µs for NumPy.")


def test_without_options_the_page_is_rewritten_and_its_prose_kept(tmp_path, printed):
    pytest.importorskip("matplotlib")
    measure(tmp_path, "cpu-large", MKL=[0.5])
    measure(tmp_path, "cpu-invariant", **{"matloom default": [0.5]})
    (tmp_path / "page.md").write_text(EMPTY_PAGE)
    assert "**0.50**, MKL" in printed(tmp_path, None)
    text, chart = ((tmp_path / name).read_text() for name in ("page.md", "page.svg"))
    assert "stale" not in text
    assert all(f"before {name}\n" in text for name in summary.PARTS)
    assert [row[0] for row in rows(text)[2:]] == ["cpu-large", "cpu-invariant"]
    assert ">cpu-large / best BLAS</text>" in chart
    assert "cpu-invariant" not in chart
    printed(tmp_path, None)
    assert [(tmp_path / name).read_text() for name in ("page.md", "page.svg")] == [text, chart]


def test_the_chart_shows_all_threads(tmp_path):
    pytest.importorskip("matplotlib")
    from bench.report.chart import family_marks

    measure(tmp_path, "cpu-large", threads=16, MKL=[2, 8])
    measure(tmp_path, "cpu-large", threads=1, MKL=[1])
    (marks,) = family_marks(load_machines(tmp_path)).values()
    assert marks == {Place("box", 16): pytest.approx((4, 2))}


def test_a_lost_end_mark_does_not_swallow_prose():
    with pytest.raises(ValueError, match="report: programs"):
        page.rewritten(EMPTY_PAGE.replace(page.END, "", 1), [])


def test_options_choose_families_and_machines_and_leave_the_page_alone(tmp_path, printed):
    for machine in ("box", "zen"):
        measure(tmp_path, "cpu-large", machine=machine, MKL=[2])
        measure(tmp_path, "cpu-skinny", machine=machine, MKL=[2])

    def headings(*globs):
        return [line for line in printed(tmp_path, *globs).splitlines() if line.startswith("#")]

    assert headings(["*-large"]) == ["# box: a box", "## cpu-large", "# zen: a zen", "## cpu-large"]
    assert headings(None, ["z*"]) == ["# zen: a zen", "## cpu-large", "## cpu-skinny"]
    assert "Peers: MKL 4.5.6. Absent: BLIS." in printed(tmp_path)
    assert not list(tmp_path.glob("page.*"))


@pytest.mark.parametrize(
    ("families", "machines", "message"),
    [
        (["cpu-huge"], None, "no family is named cpu-huge; there are programs, "),
        (None, ["zen"], "no machine is named zen; there are box"),
        (["gpu-*"], None, "no results of these families on box"),
    ],
)
def test_a_choice_of_nothing_is_an_error(tmp_path, printed, families, machines, message):
    measure(tmp_path, "cpu-large", MKL=[2])
    with pytest.raises(SystemExit, match=message):
        printed(tmp_path, families, machines)


def test_the_manual_holds_the_published_results(published):
    text = (ROOT / "docs/performance.md").read_text()
    assert page.rewritten(text, published) == text, "run `python -m bench report`"


def test_every_published_case_is_printed(published):
    for machine in published:
        for family, record in machine.families:
            table = rows(cases.every_case([machine], {family.name}))
            lines = {(row[0].strip(" `"), row[1].strip()): " ".join(row) for row in table}
            for row in record["rows"]:
                # A sparse matrix has one line for all its widths.
                name = row["case"].partition(" N=")[0] if family.sparse else row["case"]
                line = lines[name, str(row["threads"] or "GPU")]
                seconds = row["times"]["matloom"]["seconds"]
                assert score.duration(seconds) in line or f"({score.rate(row, seconds)}," in line
        text = cases.every_case([machine], set(cases.family_names()))
        assert all(f"{row['case']}`" in text for row in machine.programs)


def test_the_command_prints_a_family():
    command = [sys.executable, "-m", "bench", "report", "--family=gpu-wide", "--machine=xeon-*"]
    text = subprocess.run(command, check=True, cwd=ROOT, capture_output=True, text=True).stdout
    assert [line for line in text.splitlines() if line.startswith("##")] == ["## gpu-wide"]
    assert all(f"| `{case.name}`" in text for case in FAMILIES["gpu-wide"].cases)
