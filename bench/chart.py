"""Draws every case's ratio as a dot, one row for each comparison, so that losses stand out."""

from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure as Canvas

from bench.score import LIMIT, Figure

WIN, LOSS = "#2f6db5", "#d9480f"
ROW_INCHES = 0.22
MARGIN_ROWS = 3  # a panel's title and axis


class Panel(NamedTuple):
    machine: str
    figures: list[tuple[str, Figure]]  # with their families' names


def _draw_panel(axes: Any, panel: Panel) -> None:
    for row, (_, figure) in enumerate(panel.figures):
        values = [each.value for each in figure.ratios]
        colours = [LOSS if value < 1 else WIN for value in values]
        axes.scatter(values, [row] * len(values), c=colours, s=16, alpha=0.7, linewidths=0)
        axes.scatter(figure.mean, row, c="black", marker="|", s=120)
    labels = [f"{name}: {each.comparison.label}, {each.where}" for name, each in panel.figures]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelbottom=True)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(alpha=0.25)
    axes.set_title(panel.machine, loc="left")


def _is_race(figure: Figure) -> bool:
    """A share of a limit is never above 1, so it would read as a loss."""
    return figure.comparison.of == "seconds" and LIMIT not in figure.comparison.against


def draw_chart(panels: list[Panel], path: Path) -> None:
    panels = [
        Panel(machine, [each for each in figures if _is_race(each[1])])
        for machine, figures in panels
    ]
    heights = [len(panel.figures) + MARGIN_ROWS for panel in panels]
    # The salt and the absent date make the same results give the same file.
    with matplotlib.rc_context({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "matloom"}):
        canvas = Canvas((9, ROW_INCHES * (sum(heights) + 1)), layout="constrained")
        column = canvas.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)
        for axes, panel in zip(column[:, 0], panels, strict=True):
            _draw_panel(axes, panel)
        column[-1, 0].set_xlabel(
            "peer's time / matloom's time (dots: cases, orange where matloom loses; bar: mean)"
        )
        canvas.savefig(path, metadata={"Date": None})
