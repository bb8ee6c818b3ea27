"""From the cases' rows to the lines of a run and the tables of the manual."""

from collections.abc import Iterator

from bench import score
from bench.markdown import marked, table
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


def _cells(row: Row, *, bold: bool) -> list[str]:
    """The ordinary time, each rival's figure, and the share of product time on matloom."""
    ordinary = row["times"].get(ORDINARY)
    cells = [score.duration(ordinary["seconds"]) if ordinary else "failed"]
    for name in RIVALS:
        value = ratio(row, name)
        cells.append(marked(value, loss=bold) if value else "failed" * (name in row["faults"]))
    return [*cells, f"{row['share']:.0%}" if "share" in row else ""]


def _title(row: Row) -> str:
    return str(row["case"] if row["group"] == PROGRAMS else f"{row['group']} {row['case']}")


def case_line(row: Row, seconds: float) -> str:
    ordinary, *figures, share = _cells(row, bold=False)
    line = f"{_title(row):<42}{ordinary:>9}{''.join(f'{x:>10}' for x in figures)}"
    faults = (f"\n    FAILED: {name}: {text}" for name, text in row["faults"].items())
    return f"{line}{share:>12}{seconds:4.0f} s{''.join(faults)}"


def _added(family: Family, case: Case, row: Row) -> list[str]:
    added = row["times"][RUN]["seconds"] - row["times"][ORDINARY]["seconds"]
    most = MOST_ADDED_SECONDS[case.library]
    verdict = "not passed on" if row.get("share", 1) else "met" if added < most else "missed"
    name, where = f"{family.name}, {case.name}", score.place(row["threads"])
    return [name, where, f"{added * 1e6:+.2f} µs", "", f"under {most * 1e6:g} µs", verdict]


def _verdicts(family: Family, threads: int, rows: list[Row]) -> Iterator[list[str]]:
    device = "cpu" if threads else "cuda"
    cases = {x.name: x for x in CASES if x.group == family.group and device in x.devices}
    ratios = []
    for row in rows:
        if row["case"] in cases and (value := ratio(row, family.contender)):
            ratios.append(score.Ratio(row["case"], ORDINARY, "seconds", 0, value))
            if not family.targets:
                yield _added(family, cases[row["case"]], row)
    for target in family.targets.get(device, ()):
        if covered := [each for each in ratios if target.covers(each.case)]:
            figure = score.Figure(target, threads, covered, sum(map(target.covers, cases)))
            name = ", ".join(filter(None, (family.name, target.label)))
            worst = f"{figure.worst.value:.2f} `{figure.worst.case}`"
            yield [name, figure.where, f"{figure.mean:.2f}", worst, figure.target, figure.verdict]


def verdicts(rows: list[Row]) -> Iterator[list[str]]:
    for threads in sorted({row["threads"] for row in rows}, reverse=True):
        for family in FAMILIES:
            own = [x for x in rows if (x["group"], x["threads"]) == (family.group, threads)]
            yield from _verdicts(family, threads, own)


def _products(rows: list[Row]) -> Iterator[list[str]]:
    for row in rows:
        for each in row.get("products", ()):
            who = ": ".join(
                filter(None, ("matloom" if each["by_matloom"] else "host", each["reason"]))
            )
            share = f"{each['seconds'] / row['product_seconds']:.0%}"
            yield [f"`{row['case']}`", f"`{each['call']}`", str(each["count"]), share, who]


def section(machine: str, rows: list[Row]) -> list[str]:
    """One machine's paragraphs."""
    order = {(case.group, case.name): place for place, case in enumerate(CASES)}
    rows = [row for row in rows if (row["group"], row["case"]) in order]
    rows.sort(key=lambda x: (x["group"] != PROGRAMS, -x["threads"], order[x["group"], x["case"]]))
    dates = ", ".join(sorted({row["date"] for row in rows}))
    versions = dict.fromkeys(" ".join(x) for row in rows for x in row["versions"].items())
    times = ([f"`{_title(x)}`", score.place(x["threads"]), *_cells(x, bold=True)] for x in rows)
    programs = [row for row in rows if row["group"] == PROGRAMS]
    preparations = ", ".join(
        f"`{x['case']}` ({score.place(x['threads'])}) {score.duration(x['preparation'])}"
        for x in programs
        if x["preparation"]
    )
    return [
        f"### Programs on {machine}",
        f"Measured on {dates}, with {', '.join(versions)}.",
        table(["Family", "On", "Figure", "Worst case", "Target", "Verdict"], verdicts(rows)),
        table(["Case", "On", *CONTENDERS.values(), "On matloom"], times),
        *([f"Preparing the twins' sparse matrices took: {preparations}."] if preparations else ()),
        *(
            f"- Failed: {name} on `{_title(row)}`: {text}"
            for row in rows
            for name, text in row["faults"].items()
        ),
        "<details><summary>The costliest products under <code>matloom run</code></summary>",
        table(["Program", "Product", "Count", "Of product time", "Run by"], _products(programs)),
        "</details>",
    ]
