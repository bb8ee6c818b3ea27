"""The tables of docs/performance.md. Each function gives the paragraphs of one part."""

import re
import statistics
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from bench import scaling, score
from bench.families import LOSS
from bench.markdown import marked, table
from bench.report import digest
from bench.report.digest import Line
from bench.report.machines import Machine, Place, Record
from bench.score import Row
from bench.timing import OURS
from bench.whole import tables
from bench.whole.catalogue import BARE_TWIN, CONTENDERS, PASSED_ON, PROGRAMS, RUN, SETTING, TWIN

WIDTH = 120  # of the manual's prose
CENSUS_CHART = "census.svg"


def _name(place: Place) -> str:
    return f"{place.hardware}, {score.place(place.threads)}" if place.threads else place.hardware


def _headings(places: list[Place]) -> dict[Place, str]:
    """A thread count is named only where it tells two columns apart."""
    counts = Counter(place.hardware for place in places)
    return {x: _name(x) if counts[x.hardware] > 1 else x.hardware for x in places}


def _columns(machines: list[Machine], rows: Iterable[Iterable[Place]]) -> dict[Place, str]:
    return _headings(digest.places(machines, (place for row in rows for place in row)))


def _prose(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)


def _dates(dates: Iterable[str]) -> str:
    first, *later = sorted(set(dates))
    return f"Measured from {first} to {later[-1]}" if later else f"Measured on {first}"


def _cell(line: Line, place: Place) -> str:
    if place not in line.figures:
        return ""
    if not (figure := line.figures[place]):
        return "**no figure**"
    text = f"{marked(figure.mean, loss=True)} ({marked(figure.worst.value, loss=True)})"
    if len(figure.ratios) < figure.expected_cases:
        text += f", {figure.verdict}"
    return text + " †" * (place in line.missed)


def _worst_place(line: Line) -> Place:
    return min(line.measured, key=lambda place: line.measured[place].worst.value)


def _family_table(machines: list[Machine], lines: list[Line]) -> str:
    columns = _columns(machines, (line.figures for line in lines))
    rows = (
        [
            *(line.name, line.title, line.against),
            *(_cell(line, place) for place in columns),
            f"`{line.measured[_worst_place(line)].worst.case}`" if line.measured else "",
        ]
        for line in lines
    )
    return table(["Family", "What", "Against", *columns.values(), "Worst case"], rows)


def _program_cell(row: Row | None, contender: str) -> str:
    if not row:
        return ""
    share = f" ({row['share']:.0%})" if contender == RUN and "share" in row else ""
    return tables.figure_cell(row, contender, bold=True) + share


def programs(machines: list[Machine]) -> list[str]:
    found = {x: rows for x, rows in digest.program_rows(machines).items() if x.group == PROGRAMS}
    if not found:
        return []
    places = _columns(machines, found.values())
    columns = [(place, contender) for contender in (RUN, TWIN) for place in places]
    header = [places[place] + ", twin" * (contender == TWIN) for place, contender in columns]
    rows = (
        [f"`{case.name}`", case.library, *(_program_cell(at.get(x), who) for x, who in columns)]
        for case, at in found.items()
    )
    dates = _dates(row["date"] for at in found.values() for row in at.values())
    return [table(["Program", "On a CPU, in", *header], rows), f"{dates}."]


def calls(machines: list[Machine]) -> list[str]:
    lines = digest.program_lines(machines)
    added: dict[str, list[float]] = {}
    for case, rows in digest.program_rows(machines).items():
        if case.group == PASSED_ON:
            for seconds in map(tables.added_seconds, rows.values()):
                if seconds is not None:
                    added.setdefault(case.library, []).append(seconds)
    most = " and ".join(f"{max(x) * 1e6:.2f} µs for {library}" for library, x in added.items())
    passed_on = f"To a call that it leaves to its library, `matloom run` adds at most {most}."
    return [_family_table(machines, lines)] * bool(lines) + [_prose(passed_on)] * bool(added)


def setting(machines: list[Machine]) -> list[str]:
    found = {
        case: {place: row for place, row in rows.items() if place.threads}
        for case, rows in digest.program_rows(machines).items()
        if SETTING in case.contenders and case.library != "PyTorch"
    }
    if not (places := _columns(machines, found.values())):
        return []
    columns = [(place, contender) for contender in (SETTING, BARE_TWIN) for place in places]
    header = [f"{places[place]}, {CONTENDERS[who].lower()}" for place, who in columns]
    rows = (
        [
            f"`{tables.title(next(iter(at.values())))}`",
            *(_program_cell(at.get(place), who) for place, who in columns),
        ]
        for at in found.values()
        if at
    )
    return [table(["Case", *header], rows)]


def _other_losses(lines: list[Line]) -> list[str]:
    losses = []
    for line in (line for line in lines if line.measured):
        place = _worst_place(line)
        if round(line.measured[place].worst.value, 2) < 1:
            cell = _cell(replace(line, missed=set()), place)
            losses.append(f"{line.name} against {line.against}, {cell} on the {_name(place)}")
    return [f"Losses in other comparisons: {'; '.join(losses)}."] if losses else []


def _provenance(records: list[Record]) -> str:
    ours = " ".join(record["peers"].get(OURS, "") for record in records)
    releases = " and ".join(sorted(set(re.findall(r"\d+\.\d+\.\d+", ours))))
    dates = _dates(record["date"] for record in records)
    return f"{dates}, with matloom {releases}." if releases else f"{dates}."


def _preparation(machines: list[Machine], names: set[str], columns: dict[Place, str]) -> list[str]:
    costs: dict[Place, list[float]] = {}
    for machine in machines:
        records = (record for family, record in machine.families if family.name in names)
        for row in (row for record in records for row in record["rows"]):
            if OURS in (cost := score.preparations(row)):
                costs.setdefault(machine.place(row["threads"]), []).append(cost[OURS])
    parts = [
        f"{statistics.median(costs[place]):.0f} ({max(costs[place]):.0f}) on the {heading}"
        for place, heading in columns.items()
        if place in costs
    ]
    lead = "Preparing a `SparseMatrix` takes as long as this many products, in the median (at most)"
    return [f"{lead}: {'; '.join(parts)}."] if parts else []


def kernels(machines: list[Machine], *, device: str) -> list[str]:
    def on_this_device(lines: Iterable[Line]) -> list[Line]:
        return [x for x in lines if x.name.startswith(f"{device}-")]

    if not (lines := on_this_device(digest.kernel_lines(machines))):
        return []
    names = {line.name for line in lines}
    records = [record for x in machines for family, record in x.families if family.name in names]
    notes = (
        *_other_losses(on_this_device(digest.other_races(machines))),
        *_preparation(machines, names, _columns(machines, (line.figures for line in lines))),
        _provenance(records),
    )
    return [_family_table(machines, lines), *map(_prose, notes)]


def census(machines: list[Machine]) -> list[str]:
    rows = [
        [
            *(each.family.name, figure.comparison.label, _name(each.place)),
            *(str(each.family.seed), str(len(figure.ratios))),
            marked(figure.mean, loss=True) + " †" * (figure.verdict in digest.MISSES),
            f"{figure.lost:.0%}",
            f"{marked(figure.worst.value, loss=True)} `{figure.worst.case}`",
        ]
        for each in digest.censuses(machines)
        for figure in each.figures
    ]
    header = ["Family", "Against", "On", "Seed", "Cases", "Mean", f"Under {LOSS}", "Worst case"]
    chart = f"![Each case's figure against its size]({CENSUS_CHART})"
    return [table(header, rows), chart] if rows else []


def _growth(series: scaling.Series | None) -> str:
    if not series:
        return ""
    ours, peer = (scaling.growth(series, key) for key in ("seconds", "peer_seconds"))
    return f"{ours:.1f}" + (f" ({peer:.1f})" if peer else "")


def growth(machines: list[Machine]) -> list[str]:
    found: dict[tuple[str, str], dict[Place, scaling.Series]] = {}
    for machine in machines:
        for each in machine.scaling:
            at = found.setdefault((each["matrix"], each["form"]), {})
            at[machine.place(each["threads"])] = each
    if not (places := _columns(machines, found.values())):
        return []
    rows = (
        [f"`{matrix}`", scaling.FORMS[form], *(_growth(found[matrix, form].get(x)) for x in places)]
        for matrix, form in scaling.SERIES
        if (matrix, form) in found
    )
    return [table(["Case", "Grows in", *places.values()], rows)]


PARTS: dict[str, Callable[[list[Machine]], list[str]]] = {
    "programs": programs,
    "calls": calls,
    "setting": setting,
    **{device: partial(kernels, device=device) for device in ("cpu", "gpu", "sycl")},
    "census": census,
    "scaling": growth,
}
