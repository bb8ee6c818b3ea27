"""The Markdown that the report's tables share."""

from collections.abc import Iterable


def _escaped(cells: list[str]) -> list[str]:
    return [cell.replace("|", "&#124;") for cell in cells]


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(_escaped(line))} |" for line in lines)


def aligned(header: list[str], rows: Iterable[list[str]]) -> str:
    """A table that is padded to be read as plain text."""
    lines = [_escaped(line) for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def marked(value: float, *, loss: bool) -> str:
    return f"**{value:.2f}**" if loss and round(value, 2) < 1 else f"{value:.2f}"
