"""Draws every case's ratio as a dot, one row for each comparison, so that losses stand out."""

from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure as Canvas

from bench.score import LIMIT, Figure
from bench.timing import OURS

WIN, LOSS = "#2f6db5", "#d9480f"
ROW_INCHES = 0.21
MARGIN_ROWS = 3  # a panel's title and axis
LINE_SPACING = 0.4  # between the thread counts of a row


class Panel(NamedTuple):
    machine: str
    figures: list[tuple[str, Figure]]  # with their families' names


def _rows(panel: Panel) -> dict[str, list[Figure]]:
    """A share of a limit is left out: it is never above 1, so it would read as a loss."""
    rows: dict[str, list[Figure]] = {}
    for name, figure in panel.figures:
        if figure.comparison.of == "seconds" and LIMIT not in figure.comparison.against:
            rows.setdefault(f"{name}: {figure.comparison.label}", []).append(figure)
    return rows


def _draw_panel(axes: Any, panel: Panel) -> None:
    rows = _rows(panel)
    for row, figures in enumerate(rows.values()):
        for line, figure in enumerate(figures):
            y = row + LINE_SPACING * (line - (len(figures) - 1) / 2)
            values = [each.value for each in figure.ratios]
            colours = [LOSS if value < 1 else WIN for value in values]
            axes.scatter(values, [y] * len(values), c=colours, s=12, alpha=0.7, linewidths=0)
            axes.scatter(figure.mean, y, c="black", marker="|", s=45)
        if row % 2 == 0:
            axes.axhspan(row - 0.5, row + 0.5, color="#f0f0f0", zorder=0)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelbottom=True)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", alpha=0.25)
    axes.set_title(panel.machine, loc="left")


def overview(panels: list[Panel]) -> Panel:
    """The machine with the most figures, and of those only the races against other libraries."""
    machine, figures = max(panels, key=lambda panel: len(panel.figures))
    own = (OURS, "direct")
    return Panel(machine, [x for x in figures if not x[1].comparison.against[0].startswith(own)])


def draw_chart(panels: list[Panel], path: Path) -> None:
    heights = [len(_rows(panel)) + MARGIN_ROWS for panel in panels]
    # The salt and the absent date make the same results give the same file.
    with matplotlib.rc_context({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "matloom"}):
        canvas = Canvas((9, ROW_INCHES * (sum(heights) + 2)), layout="constrained")
        column = canvas.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
        for axes, panel in zip(column[:, 0], panels, strict=True):
            _draw_panel(axes, panel)
        column[-1, 0].set_xlabel(
            "peer's time / matloom's time (dots: cases, orange where matloom loses; bar: mean)\n"
            "In a CPU's rows, the upper line is on one thread and the lower on all."
        )
        canvas.savefig(path, metadata={"Date": None})
