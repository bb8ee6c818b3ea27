"""Says where a figure's losses come from, by what their cases and our plans have in common."""

import math
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from bench.families import DTYPES, LOSS, Case, Family
from bench.score import Figure, Ratio, Row
from bench.timing import FORCED, OURS

Trait = tuple[str, str]  # a kind of cause, and the case's value of it

SHOWN = 5
EXAMPLES = 2
SHORT_K = 64  # one stage of a GPU's kernel, and two steps of AMX
FILLED = 0.75  # the share of its tiles or waves under which a case is said to waste them
# The sizes in bytes that a stored line may not be a multiple of: a vector, a sector, a cache line.
GRAINS = (16, 32, 64)
PAGE_BYTES = 4096


def route_of(row: Row) -> str:
    """The line of our plan that names the kernel."""
    found = re.search(r"route: +(.*)", row["times"][OURS].get("kernel", ""))
    return found[1] if found else ""


def _route_traits(route: str) -> Iterator[Trait]:
    """The kernel, alone and with each of the plan's other choices. Their sizes are left out."""
    clauses = [re.sub(r"\b\d+(x\d+)*\b", "n", each) for each in re.split(r"[,;] ", route)]
    kernel = clauses[0].replace(" tiles n", " tiles").replace(" dots n", " dots")
    yield "route", kernel
    for clause in clauses[1:]:
        if not re.fullmatch(r"n (threads?|stages|tiles)|blocks n", clause):
            yield "route", f"{kernel}, {clause}"


def _tile_traits(case: Case, row: Row, route: str) -> Iterator[Trait]:
    if case.a[-1] < SHORT_K:
        yield "tile", f"K under {SHORT_K}"
    if not (tile := re.search(r"(?:tiles |dots )(\d+)x(\d+)|(\d+)x(\d+) [\w -]*tiles", route)):
        return
    rows, columns = (int(side) for side in tile.groups() if side)
    yield "tile", f"{rows}x{columns}"
    m, n = case.c[-2:]
    if "of the transpose" in route:
        m, n = n, m
    tiles = math.ceil(m / rows) * math.ceil(n / columns)
    if m * n < FILLED * tiles * rows * columns:
        yield "tile", f"less than {FILLED:.0%} full"
    if "multiprocessors" in row:
        parts = int(cut[1]) if (cut := re.search(r"K in (\d+) parts", route)) else 1
        waves = tiles * parts * math.prod(case.c[:-2]) / row["multiprocessors"]
        if waves < FILLED * math.ceil(waves):
            yield "wave", "too few tiles for one" if waves < 1 else "the last is mostly idle"


def _alignment_traits(case: Case) -> Iterator[Trait]:
    operands = zip("ABC", (case.a, case.b, case.c), case.layout, case.types, strict=True)
    for name, shape, order, kind in operands:
        line = shape[-2 if order == "c" else -1] * DTYPES[kind].itemsize
        whose = "C" if name == "C" else "A or B"
        if grain := next((each for each in GRAINS if line % each), None):
            yield "alignment", f"lines of {whose} are no multiple of {grain} bytes"
        if line % PAGE_BYTES == 0:
            yield "alignment", f"lines of {whose} are a multiple of {PAGE_BYTES} bytes"


def traits(case: Case, row: Row) -> set[Trait]:
    route, batch = route_of(row), "a batch" if len(case.c) > 2 else "one matrix"
    found = {*_route_traits(route), *_tile_traits(case, row, route), *_alignment_traits(case)}
    found |= {("layout", x) for x in (case.layout, batch, f"{case.layout}, {batch}")}
    if used := re.search(r"(\d+) threads?", route):
        threads = {1: "one", row["threads"]: "all"}.get(int(used[1]), "some")
        found.add(("threads", f"{threads}, {batch}"))
    return found


@dataclass(frozen=True)
class Group:
    trait: Trait
    losses: list[Ratio]  # worst first
    among: int  # the cases with this trait that no earlier group has taken

    def __str__(self) -> str:
        mean = statistics.geometric_mean(each.value for each in self.losses)
        examples = "; ".join(f"{x.value:.2f} {x.case}" for x in self.losses[:EXAMPLES])
        kind, value = self.trait
        return (
            f"{len(self.losses)} of {self.among} lost, at {mean:.2f}: {kind}: {value} ({examples})"
        )


def group_losses(ratios: list[Ratio], traits_of: dict[str, set[Trait]]) -> list[Group]:
    """Puts each loss in one group, and returns the largest first.

    A trait scores its losses times the square of their share of its cases. The best takes its
    cases, and so on with the rest. A trait that nearly all cases have thus explains little.
    """
    left, groups = sorted(ratios, key=lambda each: each.value), []
    while left and left[0].value < LOSS:
        having: dict[Trait, list[Ratio]] = {}
        for each in left:
            for trait in sorted(traits_of[each.case]):
                having.setdefault(trait, []).append(each)
        candidates = (
            Group(trait, [each for each in cases if each.value < LOSS], len(cases))
            for trait, cases in having.items()
        )
        groups.append(max(candidates, key=lambda x: len(x.losses) ** 3 / x.among**2))
        left = [each for each in left if groups[-1].trait not in traits_of[each.case]]
    return sorted(groups, key=lambda group: -len(group.losses))


def _choices(figure: Figure, rows: dict[str, Row], most: int | None) -> list[str]:
    """How far the planner's choices are from the best, and the farthest of them."""
    worse = sorted((x for x in figure.ratios if x.value < 1), key=lambda each: each.value)
    lines = [
        f"the chosen plan takes {1 / figure.mean:.3f} times the best one's time on average, "
        f"and {1 / figure.worst.value:.2f} at worst"
    ]
    for each in worse[:most]:
        best = each.peer.removeprefix(f"{FORCED} (").removesuffix(")")
        lines.append(
            f"{1 / each.value:.2f} {each.case}: [{route_of(rows[each.case])}] for [{best}]"
        )
    return lines


def explain(family: Family, figure: Figure, rows: list[Row], most: int | None = SHOWN) -> list[str]:
    """Lines on a census's losses or on the planner's choices. Other families have none."""
    here = {row["case"]: row for row in rows if row["threads"] == figure.threads}
    if FORCED in figure.comparison.against:
        return _choices(figure, here, most)
    if not family.drawn:
        return []
    cases = {case.name: case for case in family.cases}
    traits_of = {x.case: traits(cases[x.case], here[x.case]) for x in figure.ratios}
    return [str(group) for group in group_losses(figure.ratios, traits_of)[:most]]
