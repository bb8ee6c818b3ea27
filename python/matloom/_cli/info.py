"""`matloom info`: this machine, and the tile shapes of any architecture."""

import argparse
import re
import textwrap
from collections.abc import Iterable

from matloom import _core
from matloom._tiles import TileShape, default_tile, tile_shapes, tile_supported

Types = tuple[str, str, str, str]
Size = tuple[int, int, int]


def parse_types(text: str) -> Types:
    match [name.strip() for name in text.split(",")]:
        case [a, b, c, d]:
            return a, b, c, d
    raise argparse.ArgumentTypeError(f"expected four types such as bf16,bf16,f32,f32, not {text!r}")


def parse_size(text: str) -> Size:
    if not (found := re.fullmatch(r"(\d+)x(\d+)x(\d+)", text, re.IGNORECASE)):
        raise argparse.ArgumentTypeError(f"expected three sizes such as 16x16x8, not {text!r}")
    return int(found[1]), int(found[2]), int(found[3])


def _types(x: TileShape) -> Types:
    return x.a, x.b, x.c, x.d


def _times(sizes: Iterable[object]) -> str:
    return "x".join(map(str, sizes))


def _sizes(x: TileShape) -> str:
    axes = (x.min_m, x.m), (x.min_n, x.n), (x.min_k, x.k)
    return _times(most if least == most else f"({least}-{most})" for least, most in axes)


def _table(shapes: list[TileShape]) -> str:
    """One line for all the shapes of the same types."""
    groups: dict[tuple[str, Types, bool], list[str]] = {}
    for x in shapes:
        groups.setdefault((x.arch, _types(x), x.hardware), []).append(_sizes(x))
    rows = [("architecture", "A,B,C,D", "here", "default", "MxNxK")]
    for (arch, types, hardware), sizes in groups.items():
        here = "hardware" if hardware else "emulated"
        default = _times(default_tile(arch, *types))
        rows.append((arch, ",".join(types), here, default, " ".join(sizes)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _machine() -> str:
    label = "tiles:    "
    report = _core.describe_machine() + label
    if shapes := tile_shapes():
        return report + textwrap.indent(_table(shapes), " " * len(label)).lstrip()
    return report + "no matrix engine found; any architecture can be emulated (see --arch)"


def report(arch: str | None, types: Types | None, size: Size | None) -> str:
    """Each argument narrows the question. Raises `ValueError` for what the architecture lacks."""
    if arch is None:
        return _machine()
    if types is None:
        return _table(tile_shapes(arch))
    default = default_tile(arch, *types)
    if size is None:
        return _times(default)
    request = f"{_times(size)} for {','.join(types)}"
    if tile_supported(arch, *types, *size):
        return f"{arch} supports {request}"
    known = " ".join(_sizes(x) for x in tile_shapes(arch) if _types(x) == types)
    raise ValueError(f"{arch} does not support {request}: it has {known}")
