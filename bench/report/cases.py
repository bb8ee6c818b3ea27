"""`python -m bench report`: turns results files into the tables and the chart of a manual page."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench import scaling, score
from bench.chart import Panel, draw_chart, overview
from bench.families import Comparison, Family, load_families
from bench.markdown import marked, table
from bench.matrices import Matrix
from bench.timing import OURS
from bench.whole import tables

BEGIN = "<!-- Written by `python -m bench report`, down to the next comment. -->"
PROGRAMS_BEGIN = BEGIN.replace("Written", "The programs' tables, written")
END = "<!-- End of the written part. -->"
LIMIT_NAMES = {
    "memory": "Memory, GB/s",
    "fma256": "f32 on AVX2",
    "fma512": "f32 on AVX-512",
    "amx-bf16": "bf16 on AMX",
    "amx-i8": "i8 on AMX",
}


def _against(row: score.Row, best: score.Ratio) -> str:
    return f"{marked(best.value, loss=True)}, {best.peer} {score.peer_figure(row, best)}"


def _summary(panel: Panel) -> str:
    rows = []
    for name, figure in panel.figures:
        loss, worst = score.LIMIT not in figure.comparison.against, figure.worst
        cells = [name, figure.comparison.label, figure.where, marked(figure.mean, loss=loss)]
        cells += [f"{marked(worst.value, loss=loss)} `{worst.case}`"]
        rows.append([*cells, figure.target, figure.verdict])
    return table(["Family", "Against", "On", "Figure", "Worst case", "Target", "Verdict"], rows)


def _limits(records: Iterable[dict[str, Any]]) -> str:
    limits = {int(n): rates for each in records for n, rates in each["limits"].items()}
    names = [name for name in LIMIT_NAMES if any(name in rates for rates in limits.values())]
    return table(
        ["Limits, threads", *(LIMIT_NAMES[name] for name in names)],
        (
            [str(threads or "GPU"), *(f"{rates[x] / 1e9:.0f}" if x in rates else "" for x in names)]
            for threads, rates in sorted(limits.items())
        ),
    )


def _dense_table(family: Family, results: list[score.Row]) -> str:
    # Comparisons that differ only in their cases and targets share a column.
    columns: dict[tuple[str, ...], list[Comparison]] = {}
    for each in family.comparisons:
        if score.LIMIT not in each.against:
            columns.setdefault((each.of, *each.against), []).append(each)
    rows = []
    for row in results:
        cells = [f"`{row['case']}`", str(row["threads"] or "GPU")]
        if score.failure(row):
            rows.append([*cells, "**failed**", *[""] * (2 + len(columns))])
            continue
        seconds, share = row["times"][OURS]["seconds"], score.share_of_limit(row)
        cells += [
            score.duration(seconds),
            score.rate(row, seconds),
            f"{share:.0%}" if share else "",
        ]
        for column in columns.values():
            best = next(filter(None, (score.ratio(row, each) for each in column)), None)
            cells.append(_against(row, best) if best else "")
        rows.append(cells)
    header = ["Case", "Threads", "Time", "Gop/s", "Of limit"]
    for first, *others in columns.values():
        header.append(f"Against {', '.join(first.against) if others else first.label}")
    return table(header, rows)


def _sparse_cell(family: Family, row: score.Row) -> str:
    if score.failure(row):
        return "**failed**"
    seconds, on_gpu = row["times"][OURS]["seconds"], not row["threads"]
    speed = score.duration(seconds) if on_gpu else score.rate(row, seconds)
    ours = f"({speed}, {score.share_of_limit(row):.0%})"
    best = next(filter(None, (score.ratio(row, each) for each in family.comparisons)), None)
    if not best:
        return ours
    peer, _, variant = best.peer.removesuffix(")").partition(" (")
    return f"{marked(best.value, loss=True)} {variant if on_gpu else peer} {ours}"


def _sparse_table(family: Family, results: list[score.Row]) -> str:
    """A row for each matrix and type, a column for each N, and a line for each thread count."""
    grid: dict[str, dict[int, dict[str, score.Row]]] = {}
    for row in results:
        matrix, _, width = row["case"].rpartition(" ")
        grid.setdefault(matrix, {}).setdefault(row["threads"], {})[width] = row
    widths = list(dict.fromkeys(case.name.rpartition(" ")[2] for case in family.cases))
    preparers = sorted(
        {peer for row in results for peer in score.preparations(row)}, key=OURS.__ne__
    )

    def line(threads: int, by_width: dict[str, score.Row]) -> list[str]:
        found = [by_width.get(width) for width in widths]
        costs = [score.preparations(row) if row else {} for row in found]
        return [
            str(threads or "GPU"),
            *(_sparse_cell(family, row) if row else "-" for row in found),
            *(
                "/".join(f"{x[peer]:.0f}" if peer in x else "-" for x in costs)
                for peer in preparers
            ),
        ]

    rows = []
    for matrix, by_threads in grid.items():
        lines = [line(*each) for each in sorted(by_threads.items())]
        rows.append([f"`{matrix}`", *map("<br>".join, zip(*lines, strict=True))])
    rival, speed = ("algorithm", "time") if family.interface == "cuda" else ("peer", "Gop/s")
    key = (
        f"A cell holds the figure and the fastest {rival}, then our {speed} and share of the limit."
    )
    if preparers:
        key += " Preparation is counted in the library's own products, for each N in turn."
    header = ["Matrix", "Threads", *widths, *(f"Preparing, {peer}" for peer in preparers)]
    return "\n\n".join((" ".join((key, *score.preparation_summary(results))), table(header, rows)))


def _details(family: Family, record: dict[str, Any]) -> str:
    faults = [
        f"- {label} on `{row['case']}`: {text}"
        for row in record["rows"]
        for label, text in row["faults"].items()
    ]
    peers = "; ".join(f"{name} {text}" for name, text in record["peers"].items() if name != OURS)
    absent = ", ".join(name for name in record["absent"] if name not in record["peers"])
    paragraphs = (
        f"<details><summary>{family.name}</summary>",
        f"{family.title}. Measured on {record['date']}."
        + (f" Peers: {peers}." if peers else "")
        + (f" Absent: {absent}." if absent else ""),
        (_sparse_table if family.sparse else _dense_table)(family, record["rows"]),
        *(("Left out as wrong:", "\n".join(dict.fromkeys(faults))) if faults else ()),
        "</details>",
    )
    return "\n\n".join(paragraphs)


def _scaling(every_series: list[scaling.Series]) -> str:
    paragraphs = (
        "<details><summary>Products at ten times the size</summary>",
        f"In f32, sparse ones at N = {scaling.WIDTH}. Memory is what is taken beyond the operands.",
        table(scaling.HEADER, map(scaling.cells, every_series)),
        "</details>",
    )
    return "\n\n".join(paragraphs)


def _as_measured(name: str, record: dict[str, Any]) -> Family:
    return load_families([Matrix(*each) for each in record.get("matrices", {}).items()])[name]


def _rewrite(page: Path, begin: str, parts: list[str]) -> None:
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} lacks the lines {begin} and {END}")
    page.write_text("\n\n".join((before + begin, *parts, END + after)))


def write_report(files: list[Path], page: Path) -> None:
    """Rewrites the marked parts of `page`, and the charts beside it."""
    if not files:
        raise SystemExit("there are no results to report; `python -m bench run -o` writes them")
    machines = [json.loads(file.read_text()) for file in files]
    if programs := [data for data in machines if data.get("programs")]:
        parts = [x for data in programs for x in tables.section(data["machine"], data["programs"])]
        _rewrite(page, PROGRAMS_BEGIN, parts)
    if kernels := [data for data in machines if data["families"] or "scaling" in data]:
        _write_kernels(kernels, page)


def _write_kernels(machines: list[dict[str, Any]], page: Path) -> None:
    chart = page.with_suffix(".svg")
    parts = [f"![The ratio of every case, by family and machine]({chart.name})"]
    panels = []
    for data in machines:
        records = data["families"]
        families = [
            _as_measured(name, records[name]) for name in load_families() if name in records
        ]
        figures = [
            (family.name, figure)
            for family in families
            for figure in score.figures(family, records[family.name]["rows"])
        ]
        panels.append(Panel(data["machine"], figures))
        parts += [f"### {data['machine']}", _summary(panels[-1]), _limits(records.values())]
        parts += [_details(family, records[family.name]) for family in families]
        if "scaling" in data:
            parts.append(_scaling(data["scaling"]))
    _rewrite(page, BEGIN, parts)
    draw_chart(panels, chart)
    draw_chart([overview(panels)], page.with_name("overview.svg"))
