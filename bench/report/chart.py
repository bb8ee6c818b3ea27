"""The manual's charts: one of every program and family, and one of each census's cases."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D

from bench import score
from bench.families import LOSS
from bench.report import digest
from bench.report.machines import Machine, Place
from bench.whole import tables
from bench.whole.catalogue import PROGRAMS, RUN

# They differ in shape too, for readers who cannot tell the colours apart.
STYLES = [("#0072b2", "o"), ("#e69f00", "s"), ("#009e73", "D"), ("#cc79a7", "^"), ("#555555", "v")]
SPACING = 0.26  # between the marks of a row, in rows
# The salt makes the same results give the same file.
SETTINGS = {"font.size": 10, "svg.fonttype": "none", "svg.hashsalt": "matloom"}


class Mark(NamedTuple):
    figure: float
    worst: float


Rows = dict[str, dict[Place, Mark]]


def _on_all_threads(marks: dict[Place, Mark]) -> dict[Place, Mark]:
    most = {place.hardware: place for place in sorted(marks)}
    return {place: marks[place] for place in most.values()}


def program_marks(machines: list[Machine]) -> Rows:
    return {
        case.name: _on_all_threads(
            {place: Mark(x, x) for place, row in rows.items() if (x := tables.ratio(row, RUN))}
        )
        for case, rows in digest.program_rows(machines).items()
        if case.group == PROGRAMS
    }


def family_marks(machines: list[Machine]) -> Rows:
    return {
        f"{line.name} / {line.against}": _on_all_threads(
            {place: Mark(x.mean, x.worst.value) for place, x in line.measured.items()}
        )
        for line in digest.kernel_lines(machines)
        if not line.against_ourselves
    }


def _draw_panel(axes: Any, rows: Rows, styles: dict[str, tuple[str, str]]) -> None:
    for index, (hardware, (colour, marker)) in enumerate(styles.items()):
        points = []
        for row, marks in enumerate(rows.values()):
            present = sorted(list(styles).index(place.hardware) for place in marks)
            for place, mark in marks.items():
                if place.hardware == hardware:
                    y = row + SPACING * (present.index(index) - (len(present) - 1) / 2)
                    points.append((y, mark))
        figures = [mark.figure for _, mark in points]
        axes.plot(figures, [y for y, _ in points], marker, color=colour, markersize=5)
        if spans := [(y, *mark) for y, mark in points if mark.worst < mark.figure]:
            axes.hlines(*zip(*spans, strict=True), color=colour)
    for row in range(0, len(rows), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=0)
    axes.axvline(1, color="black", linewidth=0.8, zorder=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    axes.tick_params(left=False)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="#dddddd")
    axes.spines[["left", "right", "top"]].set_visible(False)


def _draw_census(axes: Any, census: digest.Census) -> None:
    sizes = {case.name: case.operations // 2 for case in census.family.cases}
    for index, figure in enumerate(census.figures):
        colour, marker = STYLES[index % len(STYLES)]
        x, y = zip(*((sizes[each.case], each.value) for each in figure.ratios), strict=True)
        label = f"{figure.comparison.label}: {figure.mean:.2f}, {figure.lost:.0%} under {LOSS}"
        axes.plot(x, y, marker, color=colour, markersize=3.5, markeredgewidth=0, label=label)
    axes.axhline(1, color="black", linewidth=0.8, zorder=1)
    axes.axhline(LOSS, color="black", linewidth=0.8, linestyle=":", zorder=1)
    axes.set_xscale("log")
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}")
    hardware, threads = census.place
    where = f"{hardware}, {score.place(threads)}" if threads else hardware
    axes.set_title(f"{census.family.name}: {where}", fontsize="medium", fontweight="bold")
    axes.set(xlabel="Multiply-adds", ylabel="Times as fast with matloom")
    axes.spines[["right", "top"]].set_visible(False)
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2)}  # where it hides no case
    axes.legend(fontsize="small", markerscale=2, frameon=False, **below)


def draw_censuses(censuses: list[digest.Census], path: Path) -> None:
    """A panel for each, with every case's figure against its size."""
    columns = min(len(censuses), 2)
    rows = math.ceil(len(censuses) / columns)
    with matplotlib.rc_context(SETTINGS):
        canvas = Canvas((5 * columns, 4 * rows), layout="constrained")
        for index, census in enumerate(censuses):
            _draw_census(canvas.add_subplot(rows, columns, index + 1), census)
        canvas.savefig(path, metadata={"Date": None})


def draw_chart(machines: list[Machine], path: Path) -> None:
    """Each program, and each family that races another library, on all threads."""
    panels = {
        "Programs under matloom run": program_marks(machines),
        "Kernels: mean, and line to worst case": family_marks(machines),
    }
    found = (place for rows in panels.values() for marks in rows.values() for place in marks)
    hardware = dict.fromkeys(place.hardware for place in digest.places(machines, found))
    styles = {name: STYLES[index % len(STYLES)] for index, name in enumerate(hardware)}
    with matplotlib.rc_context(SETTINGS):
        canvas = Canvas((10, 6.4), layout="constrained")
        for axes, (title, rows) in zip(canvas.subplots(1, 2), panels.items(), strict=True):
            _draw_panel(axes, rows, styles)
            axes.set_title(title, loc="right", fontsize="medium", fontweight="bold")
            axes.set_xlabel("Times as fast with matloom")
        keys = [Line2D([], [], color=x, marker=y, linestyle="") for x, y in styles.values()]
        canvas.legend(keys, list(styles), loc="outside upper center", ncols=5, frameon=False)
        canvas.savefig(path, metadata={"Date": None})
