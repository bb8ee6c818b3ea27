"""Reduces the cases of all machines to one line a family, for the manual's tables and chart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bench import score
from bench.families import Comparison, Family, load_families
from bench.report.machines import Machine, Place
from bench.score import Figure, Row
from bench.timing import FORCED, OURS
from bench.whole import catalogue, tables

MISSES = ("missed", "under floor")


@dataclass
class Line:
    """A family's figures. A place has None where it ran but no case could be compared."""

    name: str
    title: str
    against: str
    against_ourselves: bool = False
    figures: dict[Place, Figure | None] = field(default_factory=dict)
    missed: set[Place] = field(default_factory=set)  # where any target of the family is missed

    @property
    def measured(self) -> dict[Place, Figure]:
        return {place: figure for place, figure in self.figures.items() if figure}


def places(machines: list[Machine], found: Iterable[Place]) -> list[Place]:
    """In the order of a table's columns: by machine and thread count, and GPUs last."""
    order = [*(each.cpu for each in machines), *(each.gpu for each in machines)]
    return sorted(set(found), key=lambda place: (order.index(place.hardware), place.threads))


def _races(family: Family) -> list[Comparison]:
    """The comparisons with another contender's time, and not with a limit or an error."""
    return [x for x in family.comparisons if x.of == "seconds" and score.LIMIT not in x.against]


def headline(family: Family) -> Comparison:
    """The family's first race, over every case in which the same peers run."""
    first, *others = _races(family)
    same = [each for each in others if each.against == first.against]
    if not same:
        return first
    match = "|".join(f"(?:{each.match})" for each in (first, *same))
    peers = ", ".join(first.against).replace(OURS, "our")
    return Comparison("our best plan" if FORCED in first.against else peers, first.against, match)


def _add(line: Line, machine: Machine, family: Family, shown: Comparison, rows: list[Row]) -> None:
    line.figures |= dict.fromkeys(machine.place(row["threads"]) for row in rows)
    for figure in score.figures(replace(family, comparisons=[shown]), rows):
        line.figures[machine.place(figure.threads)] = figure
    every = score.figures(family, rows)
    line.missed |= {machine.place(each.threads) for each in every if each.verdict in MISSES}


def _line(machines: list[Machine], family: Family, shown: Comparison) -> Line:
    line = Line(family.name, family.title, shown.label)
    line.against_ourselves = shown.against[0].startswith((OURS, "direct"))
    for machine in machines:
        for measured, record in machine.families:
            if measured.name == family.name:
                _add(line, machine, measured, shown, record["rows"])
    return line


def kernel_lines(machines: list[Machine]) -> list[Line]:
    lines = (_line(machines, family, headline(family)) for family in load_families().values())
    return [line for line in lines if line.figures]


def other_races(machines: list[Machine]) -> Iterator[Line]:
    """The races that a family's headline leaves out."""
    for family in load_families().values():
        for race in _races(family):
            if race.against != headline(family).against:
                yield _line(machines, family, race)


class Census(NamedTuple):
    """A family with drawn cases, as one place measured it."""

    family: Family
    place: Place
    figures: list[Figure]


def censuses(machines: list[Machine]) -> list[Census]:
    """Those against another library."""
    found = []
    for machine in machines:
        for family, record in machine.families:
            if family.drawn and FORCED not in family.peers:
                figures = score.figures(family, record["rows"])
                for threads in sorted({each.threads for each in figures}):
                    here = [each for each in figures if each.threads == threads]
                    found.append(Census(family, machine.place(threads), here))
    return found


def program_lines(machines: list[Machine]) -> list[Line]:
    """The families of `python -m bench programs`, with a line for each part that has a target."""
    lines: dict[str, Line] = {}
    for family in catalogue.FAMILIES:
        for machine in machines:
            for figure in tables.figures(family, machine.programs):
                name = ", ".join(filter(None, (family.name, figure.comparison.label)))
                line = lines.setdefault(name, Line(name, family.title, family.against))
                line.figures[machine.place(figure.threads)] = figure
                if figure.verdict in MISSES:
                    line.missed.add(machine.place(figure.threads))
    return list(lines.values())


def program_rows(machines: list[Machine]) -> dict[catalogue.Case, dict[Place, Row]]:
    """For each case of `python -m bench programs` that has been measured, its row at each place."""
    found = {
        case: {
            machine.place(row["threads"]): row
            for machine in machines
            for row in machine.programs
            if (row["group"], row["case"]) == (case.group, case.name)
        }
        for case in catalogue.CASES
    }
    return {case: rows for case, rows in found.items() if rows}
