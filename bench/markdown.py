"""The Markdown that the report's tables share."""

from collections.abc import Iterable


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(x.replace('|', '&#124;') for x in line)} |" for line in lines)


def marked(value: float, *, loss: bool) -> str:
    return f"**{value:.2f}**" if loss and round(value, 2) < 1 else f"{value:.2f}"
