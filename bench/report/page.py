"""Rewrites the generated parts of a manual page, and leaves its prose alone."""

from pathlib import Path

from bench.report.digest import censuses
from bench.report.machines import Machine
from bench.report.summary import CENSUS_CHART, PARTS

BEGIN = "<!-- python -m bench report: {} -->"
END = "<!-- end -->"


def rewritten(text: str, machines: list[Machine]) -> str:
    for name, paragraphs in PARTS.items():
        before, begin, rest = text.partition(BEGIN.format(name))
        old, end, after = rest.partition(END)
        if not end or "<!--" in old:
            raise ValueError(f"it lacks the line {BEGIN.format(name)}, or the {END} after it")
        text = "\n\n".join((before + begin, *paragraphs(machines), end + after))
    return text


def write_page(page: Path, machines: list[Machine]) -> None:
    """Also draws the charts beside it."""
    from bench.report.chart import draw_censuses, draw_chart  # nothing else needs Matplotlib

    page.write_text(rewritten(page.read_text(), machines))
    draw_chart(machines, page.with_suffix(".svg"))
    if found := censuses(machines):
        draw_censuses(found, page.with_name(CENSUS_CHART))
