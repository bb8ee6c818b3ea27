"""The arithmetic from recorded times to figures: ratios, geometric means and verdicts."""

import statistics
from dataclasses import dataclass
from typing import Any

from bench.families import LOSS, Comparison, Family
from bench.timing import OURS

Row = dict[str, Any]  # one case at one thread count, as the results file holds it
LIMIT = "limit"  # stands among a comparison's peers for the time that the machine's limits allow


@dataclass(frozen=True)
class Ratio:
    case: str
    peer: str
    of: str  # the key in a contender's entry
    peer_amount: float
    value: float  # above 1, matloom is faster or more accurate


def failure(row: Row) -> str | None:
    """The fault of matloom itself, in any of its settings."""
    return next((text for label, text in row["faults"].items() if label.startswith(OURS)), None)


def share_of_limit(row: Row) -> float | None:
    floor = row["floor_seconds"]
    return floor / row["times"][OURS]["seconds"] if floor else None


def ratio(row: Row, comparison: Comparison) -> Ratio | None:
    if failure(row) or not comparison.covers(row["case"]):
        return None
    times = row["times"] | {LIMIT: {"peer": LIMIT, "seconds": row["floor_seconds"]}}
    rivals = [
        (entry[comparison.of], label)
        for label, entry in times.items()
        if entry["peer"] in comparison.against
    ]
    if not rivals:
        return None
    amount, label = min(rivals)
    return Ratio(row["case"], label, comparison.of, amount, amount / times[OURS][comparison.of])


@dataclass(frozen=True)
class Figure:
    """One comparison at one thread count; 0 threads means the GPU."""

    comparison: Comparison
    threads: int
    ratios: list[Ratio]
    expected_cases: int

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(each.value for each in self.ratios)

    @property
    def worst(self) -> Ratio:
        return min(self.ratios, key=lambda each: each.value)

    @property
    def under_floor(self) -> list[Ratio]:
        return [x for x in self.ratios if x.value < (self.comparison.floor_of(x.case) or 0)]

    @property
    def lost(self) -> float:
        """The share of the cases under LOSS."""
        return sum(each.value < LOSS for each in self.ratios) / len(self.ratios)

    @property
    def where(self) -> str:
        return place(self.threads)

    @property
    def target(self) -> str:
        bounds = ((name, getattr(self.comparison, name)) for name in ("must", "floor", "goal"))
        notes = {
            "floor": "".join(f" ({x:g} at {word})" for word, x in self.comparison.floors.items())
        }
        if (lost := self.comparison.lost) is not None:
            notes["must"] = f" with {lost:.0%} under {LOSS}" * (lost < 1)
            notes["goal"] = f" with 0% under {LOSS}"
        return ", ".join(f"{name} {x:g}{notes.get(name, '')}" for name, x in bounds if x)

    @property
    def verdict(self) -> str:
        must, floor, goal = self.comparison.must, self.comparison.floor, self.comparison.goal
        if len(self.ratios) < self.expected_cases:
            return f"only {len(self.ratios)} of {self.expected_cases} cases"
        lost = self.comparison.lost
        if (must and self.mean < must) or (lost is not None and self.lost > lost):
            return "missed"
        if self.under_floor:
            return "under floor"
        if goal and self.mean >= goal and (lost is None or not self.lost):
            return "goal met"
        return "met" if must or floor else ""


def figures(family: Family, rows: list[Row]) -> list[Figure]:
    found = []
    for comparison in family.comparisons:
        expected = sum(comparison.covers(case.name) for case in family.cases)
        for threads in sorted({row["threads"] for row in rows}):
            ratios = (ratio(row, comparison) for row in rows if row["threads"] == threads)
            if measured := [each for each in ratios if each]:
                found.append(Figure(comparison, threads, measured, expected))
    return found


def preparations(row: Row) -> dict[str, float]:
    """For each library that prepares, the products that this costs its fastest contender."""
    slowest_first = sorted(row["times"].values(), key=lambda entry: -entry["seconds"])
    return {
        entry["peer"]: max(entry["first_seconds"] / entry["seconds"] - 1, 0)
        for entry in slowest_first
        if "first_seconds" in entry
    }


def preparation_summary(rows: list[Row]) -> list[str]:
    """A line for each thread count, or none where nobody prepares."""
    costs: dict[int, dict[str, list[float]]] = {}
    for row in rows:
        for peer, cost in sorted(preparations(row).items(), key=lambda pair: pair[0] != OURS):
            costs.setdefault(row["threads"], {}).setdefault(peer, []).append(cost)
    return [
        f"Preparation on {place(threads)}, in products: "
        + "; ".join(
            f"{peer} {statistics.median(each):.1f} in the median and {max(each):.0f} at most"
            for peer, each in peers.items()
        )
        + "."
        for threads, peers in sorted(costs.items())
    ]


def place(threads: int) -> str:
    return {0: "GPU", 1: "1 thread"}.get(threads, f"{threads} threads")


def rate(row: Row, seconds: float) -> str:
    """Billions of operations a second."""
    value = row["operations"] / seconds / 1e9
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def peer_figure(row: Row, best: Ratio) -> str:
    """The peer's rate, or its error beside ours."""
    if best.of == "error":
        return f"{best.peer_amount:.1e}, ours {row['times'][OURS]['error']:.1e}"
    return rate(row, best.peer_amount)


def duration(seconds: float) -> str:
    scale, unit = (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.4g} {unit}"
