"""From the cases' rows to the lines of a run and the tables of the report."""

from collections.abc import Iterator

from bench import score
from bench.markdown import aligned, marked
from bench.score import Row
from bench.whole.catalogue import (
    CASES,
    CONTENDERS,
    FAMILIES,
    MOST_ADDED_SECONDS,
    ORDINARY,
    PROGRAMS,
    RUN,
    Case,
    Family,
)

RIVALS = [name for name in CONTENDERS if name != ORDINARY]
HEADING = f"{'case':<42}{ORDINARY:>9}{''.join(f'{x:>10}' for x in RIVALS)}  on matloom  took"


def ratio(row: Row, contender: str) -> float | None:
    times = row["times"]
    if ORDINARY not in times or contender not in times:
        return None
    return float(times[ORDINARY]["seconds"] / times[contender]["seconds"])


def under_floor(row: Row) -> list[str]:
    """The contenders whose figure in this case is under their family's floor."""
    return [
        family.contender
        for family in FAMILIES
        if family.group == row["group"] and (value := ratio(row, family.contender))
        for target in family.targets.get("cpu" if row["threads"] else "cuda", ())
        if target.covers(row["case"]) and value < (target.floor or 0)
    ]


def figure_cell(row: Row, contender: str, *, bold: bool) -> str:
    if value := ratio(row, contender):
        return marked(value, loss=bold)
    return "failed" * (contender in row["faults"])


def _cells(row: Row, *, bold: bool) -> list[str]:
    """The ordinary time, each rival's figure, and the share of product time on matloom."""
    ordinary = row["times"].get(ORDINARY)
    cells = [score.duration(ordinary["seconds"]) if ordinary else "failed"]
    cells += [figure_cell(row, name, bold=bold) for name in RIVALS]
    return [*cells, f"{row['share']:.0%}" if "share" in row else ""]


def title(row: Row) -> str:
    return str(row["case"] if row["group"] == PROGRAMS else f"{row['group']} {row['case']}")


def case_line(row: Row, seconds: float) -> str:
    ordinary, *figures, share = _cells(row, bold=False)
    line = f"{title(row):<42}{ordinary:>9}{''.join(f'{x:>10}' for x in figures)}"
    faults = (f"\n    FAILED: {name}: {text}" for name, text in row["faults"].items())
    return f"{line}{share:>12}{seconds:4.0f} s{''.join(faults)}"


def added_seconds(row: Row) -> float | None:
    """What `matloom run` adds to a call, if it passed that call on."""
    if not ratio(row, RUN) or row.get("share", 1):
        return None
    return float(row["times"][RUN]["seconds"] - row["times"][ORDINARY]["seconds"])


def _added(family: Family, case: Case, row: Row) -> list[str]:
    added, most = added_seconds(row), MOST_ADDED_SECONDS[case.library]
    verdict = "not passed on" if added is None else "met" if added < most else "missed"
    name, where = f"{family.name}, {case.name}", score.place(row["threads"])
    amount = "" if added is None else f"{added * 1e6:+.2f} µs"
    return [name, where, amount, "", f"under {most * 1e6:g} µs", verdict]


def _timed(family: Family, rows: list[Row]) -> Iterator[tuple[Case, Row, float]]:
    """The family's rows in which its contender has a figure."""
    cases = {case.name: case for case in CASES if case.group == family.group}
    for row in rows:
        value = ratio(row, family.contender)
        if value and row["group"] == family.group and row["case"] in cases:
            yield cases[row["case"]], row, value


def figures(family: Family, rows: list[Row]) -> Iterator[score.Figure]:
    """One for each of the family's targets at each thread count."""
    for threads in sorted({row["threads"] for row in rows}, reverse=True):
        device = "cpu" if threads else "cuda"
        names = [x.name for x in CASES if x.group == family.group and device in x.devices]
        ratios = [
            score.Ratio(case.name, ORDINARY, "seconds", 0, value)
            for case, row, value in _timed(family, rows)
            if row["threads"] == threads and case.name in names
        ]
        for target in family.targets.get(device, ()):
            if covered := [each for each in ratios if target.covers(each.case)]:
                yield score.Figure(target, threads, covered, sum(map(target.covers, names)))


def verdicts(rows: list[Row]) -> Iterator[list[str]]:
    for threads in sorted({row["threads"] for row in rows}, reverse=True):
        own = [row for row in rows if row["threads"] == threads]
        for family in FAMILIES:
            if not family.targets:
                yield from (_added(family, case, row) for case, row, _ in _timed(family, own))
            for each in figures(family, own):
                name = ", ".join(filter(None, (family.name, each.comparison.label)))
                worst = f"{each.worst.value:.2f} `{each.worst.case}`"
                yield [name, each.where, f"{each.mean:.2f}", worst, each.target, each.verdict]


def _products(rows: list[Row]) -> Iterator[list[str]]:
    for row in rows:
        for each in row.get("products", ()):
            who = ": ".join(
                filter(None, ("matloom" if each["by_matloom"] else "host", each["reason"]))
            )
            share = f"{each['seconds'] / row['product_seconds']:.0%}"
            yield [f"`{row['case']}`", f"`{each['call']}`", str(each["count"]), share, who]


def section(rows: list[Row]) -> list[str]:
    """The paragraphs for one group of cases on one machine."""
    dates = ", ".join(sorted({row["date"] for row in rows}))
    versions = dict.fromkeys(" ".join(x) for row in rows for x in row["versions"].items())
    times = ([f"`{title(x)}`", score.place(x["threads"]), *_cells(x, bold=True)] for x in rows)
    programs = [row for row in rows if row["group"] == PROGRAMS]
    preparations = ", ".join(
        f"`{x['case']}` ({score.place(x['threads'])}) {score.duration(x['preparation'])}"
        for x in programs
        if x["preparation"]
    )
    header = ["Program", "Product", "Count", "Of product time", "Run by"]
    products = aligned(header, _products(programs))
    return [
        f"Measured on {dates}, with {', '.join(versions)}.",
        aligned(["Family", "On", "Figure", "Worst case", "Target", "Verdict"], verdicts(rows)),
        aligned(["Case", "On", *CONTENDERS.values(), "On matloom"], times),
        *([f"Preparing the twins' sparse matrices took: {preparations}."] if preparations else ()),
        *(
            f"- Failed: {name} on `{title(row)}`: {text}"
            for row in rows
            for name, text in row["faults"].items()
        ),
        *(("The costliest products under `matloom run`:", products) if programs else ()),
    ]
