"""Questions about matrix engines. The answers come from the C++ table."""

import itertools
import operator
from typing import NamedTuple, SupportsIndex

from matloom import _core

_SIZE_LIMIT = 2**63  # the library takes sizes as int64


class TileShape(NamedTuple):
    """One way in which an architecture computes D = A @ B + C, with A of m x k and B of k x n.

    Every size from `min_m` to `m` is valid, and likewise for n and k. `hardware` says whether this
    machine runs it on a matrix engine, and need not emulate it.
    """

    arch: str
    a: str
    b: str
    c: str
    d: str
    m: int
    n: int
    k: int
    min_m: int
    min_n: int
    min_k: int
    hardware: bool


TileShape.__module__ = "matloom"  # the name that pickles hold


def _code(name: object, kind: str, known: tuple[str, ...]) -> int:
    if not isinstance(name, str):
        raise TypeError(f"{kind} is a name such as {known[0]!r}, not {name!r}")
    if name not in known:
        raise ValueError(f"{name!r} is not {kind}: the known ones are {', '.join(known)}")
    return known.index(name)


def _arch_code(arch: str) -> int:
    return _code(arch, "an architecture", _core.arch_names)


def _type_codes(*types: str) -> list[int]:
    return [_code(name, "a tile type", _core.tile_type_names) for name in types]


def tile_shapes(arch: str | None = None) -> list[TileShape]:
    """The combinations of an architecture or, by default, of this machine's CPU and GPUs.

    Among those of one architecture with the same types, the default comes first.
    """
    return [TileShape(*x) for x in _core.tile_shapes(None if arch is None else _arch_code(arch))]


def tile_supported(
    arch: str, a: str, b: str, c: str, d: str, m: SupportsIndex, n: SupportsIndex, k: SupportsIndex
) -> bool:
    """Whether the architecture has these types in this shape, whatever this machine is."""
    codes = _arch_code(arch), *_type_codes(a, b, c, d)
    sizes = [operator.index(size) for size in (m, n, k)]
    return all(abs(size) < _SIZE_LIMIT for size in sizes) and _core.tile_supported(*codes, *sizes)


def default_tile(arch: str, a: str, b: str, c: str, d: str) -> tuple[int, int, int]:
    """The (m, n, k) that the architecture takes for these types unless it is told another."""
    code = _arch_code(arch)
    if size := _core.default_tile(code, *_type_codes(a, b, c, d)):
        return size
    # `tile_shapes` would start CUDA for the sake of a message.
    known = " ".join(
        ",".join(types)
        for types in itertools.product(_core.tile_type_names, repeat=4)
        if _core.default_tile(code, *_type_codes(*types))
    )
    raise ValueError(f"{arch} has no tiles with A,B,C,D of {a},{b},{c},{d}: it has {known}")
