"""Every case of the results, as Markdown whose columns line up in a terminal."""

from collections.abc import Iterator

from bench import causes, scaling, score
from bench.families import LOSS, Comparison, Family, load_families
from bench.markdown import aligned, marked
from bench.report.machines import Machine, Record
from bench.timing import OURS
from bench.whole import catalogue, tables

SCALING = "scaling"  # stands among the families' names for `python -m bench scaling`
LIMIT_NAMES = {
    "memory": "Memory, GB/s",
    "fma256": "f32 on AVX2",
    "fma512": "f32 on AVX-512",
    "pairs-bf16": "bf16 on AVX512-BF16",
    "amx-bf16": "bf16 on AMX",
    "amx-i8": "i8 on AMX",
}


def _against(row: score.Row, best: score.Ratio) -> str:
    return f"{marked(best.value, loss=True)}, {best.peer} {score.peer_figure(row, best)}"


def _verdicts(family: Family, record: Record) -> str:
    rows = []
    for figure in score.figures(family, record["rows"]):
        loss, worst = score.LIMIT not in figure.comparison.against, figure.worst
        cells = [figure.comparison.label, figure.where, marked(figure.mean, loss=loss)]
        if figure.comparison.lost is not None:
            cells[-1] += f", {figure.lost:.0%} under {LOSS}"
        cells += [f"{marked(worst.value, loss=loss)} `{worst.case}`"]
        rows.append([*cells, figure.target, figure.verdict])
    return aligned(["Against", "On", "Figure", "Worst case", "Target", "Verdict"], rows)


def _explanations(family: Family, record: Record) -> Iterator[str]:
    for figure in score.figures(family, record["rows"]):
        if lines := causes.explain(family, figure, record["rows"], most=None):
            yield f"Against {figure.comparison.label}, on {figure.where}:"
            yield "\n".join(f"- {line}" for line in lines)


def _limits(record: Record) -> str:
    limits = {int(threads): rates for threads, rates in record["limits"].items()}
    names = [name for name in LIMIT_NAMES if any(name in rates for rates in limits.values())]
    return aligned(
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
    return aligned(header, rows)


def _sparse_cell(family: Family, row: score.Row) -> str:
    if score.failure(row):
        return "**failed**"
    seconds, on_gpu = row["times"][OURS]["seconds"], not row["threads"]
    speed = score.duration(seconds) if on_gpu else score.rate(row, seconds)
    share = score.share_of_limit(row)
    ours = f"({speed})" if share is None else f"({speed}, {share:.0%})"
    best = next(filter(None, (score.ratio(row, each) for each in family.comparisons)), None)
    if not best:
        return ours
    peer, _, variant = best.peer.removesuffix(")").partition(" (")
    return f"{marked(best.value, loss=True)} {variant if on_gpu else peer} {ours}"


def _sparse_table(family: Family, results: list[score.Row]) -> str:
    """A row for each matrix, type and thread count, and a column for each N."""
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

    rows = [
        [f"`{matrix}`", *line(*each)]
        for matrix, by_threads in grid.items()
        for each in sorted(by_threads.items())
    ]
    rival, speed = ("algorithm", "time") if family.interface == "cuda" else ("peer", "Gop/s")
    key = (
        f"A cell holds the figure and the fastest {rival}, then our {speed} and share of the limit."
    )
    if preparers:
        key += " Preparation is counted in the library's own products, for each N in turn."
    header = ["Matrix", "Threads", *widths, *(f"Preparing, {peer}" for peer in preparers)]
    return "\n\n".join((key, *score.preparation_summary(results), aligned(header, rows)))


def _family(family: Family, record: Record) -> list[str]:
    faults = [
        f"- {label} on `{row['case']}`: {text}"
        for row in record["rows"]
        for label, text in row["faults"].items()
    ]
    peers = "; ".join(f"{name} {text}" for name, text in record["peers"].items() if name != OURS)
    absent = ", ".join(name for name in record["absent"] if name not in record["peers"])
    return [
        f"## {family.name}",
        f"{family.title}. Measured on {record['date']}."
        + (f" Seed: {family.seed}." if family.drawn else "")
        + (f" Peers: {peers}." if peers else "")
        + (f" Absent: {absent}." if absent else ""),
        _verdicts(family, record),
        *_explanations(family, record),
        (_sparse_table if family.sparse else _dense_table)(family, record["rows"]),
        *(("Left out as wrong:", "\n".join(dict.fromkeys(faults))) if faults else ()),
        *([_limits(record)] if record["limits"] else ()),
    ]


def _scaling(every_series: list[scaling.Series]) -> list[str]:
    return [
        f"## {SCALING}",
        f"In f32, sparse ones at N = {scaling.WIDTH}. Memory is what is taken beyond the operands.",
        aligned(scaling.HEADER, map(scaling.cells, every_series)),
    ]


def family_names() -> list[str]:
    whole = (family.name for family in catalogue.FAMILIES)
    return list(dict.fromkeys((*whole, *load_families(), SCALING)))


def _sections(machine: Machine, names: set[str]) -> Iterator[str]:
    for group in dict.fromkeys(x.group for x in catalogue.FAMILIES if x.name in names):
        if rows := [row for row in machine.programs if row["group"] == group]:
            yield from (f"## {group}", *tables.section(rows))
    for family, record in machine.families:
        if family.name in names:
            yield from _family(family, record)
    if SCALING in names and machine.scaling:
        yield from _scaling(machine.scaling)


def every_case(machines: list[Machine], names: set[str]) -> str:
    """Of the families so named. It is empty if no machine has measured any of them."""
    paragraphs = []
    for machine in machines:
        if sections := list(_sections(machine, names)):
            paragraphs += [f"# {machine.name}: {machine.description}", *sections]
    return "\n\n".join(paragraphs)
