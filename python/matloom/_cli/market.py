"""Matrix Market files.

SciPy's reader takes the start of a number and drops the rest of its line, so that `1,5` is 1, and
crashes on some damaged files. So NumPy parses the lines, and SciPy only writes them.
"""

import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.io
import scipy.sparse

from matloom._cli import market_symmetry, market_text
from matloom._cli.market_text import Block


class _Field(NamedTuple):
    dtype: str
    columns: tuple[str, ...]
    wanted: str


_REAL = _Field("f8", ("f8",), "one real number")
_FIELDS = {
    "real": _REAL,
    "double": _REAL,
    "float": _REAL,
    "integer": _Field("i8", ("i8",), "one integer"),
    "unsigned-integer": _Field("u8", ("u8",), "one integer"),
    "complex": _Field("c16", ("f8", "f8"), "a real and an imaginary part"),
    "pattern": _Field("f8", (), "no value"),
}
_BANNER = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": tuple(_FIELDS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_LONGEST_BANNER = 2**14
_VALUES_WRITTEN_AT_ONCE = 2**18


class _Header(NamedTuple):
    shape: tuple[int, ...]
    sparse: bool
    field: _Field
    symmetry: str
    entries: int

    def promise(self) -> str:
        if self.sparse:
            return f"the size line announces {self.entries or 'no'} entries"
        size = " x ".join(map(str, self.shape))
        return f"a {size} {self.symmetry} array holds {self.entries or 'no'} values"


def _record(types: Sequence[str]) -> Any:
    return np.dtype([("", x) for x in types])


def _read_banner(text: IO[str]) -> tuple[list[str], int]:
    """Its four words, and its line's number."""
    number = 1
    while (line := text.readline(_LONGEST_BANNER)).isspace():
        number += line.endswith("\n")
    words = line.lower().split()[:5]
    if len(words) < 5 or not re.fullmatch("%%?matrixmarket", words[0]):
        raise ValueError(
            f"Line {number}: expected a banner such as '%%MatrixMarket matrix coordinate real "
            f"general', in ASCII or UTF-8, not {line.strip()[:60]!r}"
        )
    for word, (what, known) in zip(words[1:], _BANNER.items(), strict=True):
        if word not in known:
            raise ValueError(f"Line {number}: the {what} {word!r} is none of {', '.join(known)}")
    return words[1:], number + line.endswith("\n")


def _read_header(text: IO[str]) -> tuple[_Header, Iterator[Block]]:
    """The header, and the lines after it."""
    (kind, layout, field, symmetry), number = _read_banner(text)
    sparse = layout == "coordinate"
    if not sparse and field == "pattern":
        raise ValueError("an array cannot have the field 'pattern'")
    blocks = market_text.blocks(text, number)
    if (first := next(blocks, None)) is None:
        raise ValueError("Truncated file: there is no size line")
    axes = ["rows", "columns"] if kind == "matrix" else ["length"]
    names = [*axes, "entries"] if sparse else axes
    size_line = Block(first.lines[:1], first.numbers[:1])
    wanted = f"a size line ({', '.join(names)})"
    sizes = market_text.parse(size_line, _record(["i8"] * len(names)), wanted).item()
    if min(sizes) < 0:
        raise ValueError(f"Line {first.numbers[0]}: a size cannot be negative")
    shape = sizes[: len(axes)]
    if symmetry != "general" and shape != (shape[0], shape[0]):
        raise ValueError(f"a {symmetry} matrix must be square, not {' x '.join(map(str, shape))}")
    if sparse:
        entries = sizes[-1]
    elif symmetry == "general":
        entries = math.prod(shape)
    else:
        entries = market_symmetry.triangle_size(shape[0], symmetry)
    rest = [Block(first.lines[1:], first.numbers[1:])] if first.lines[1:] else []
    return _Header(shape, sparse, _FIELDS[field], symmetry, entries), itertools.chain(rest, blocks)


class _Batch(NamedTuple):
    """Some entries, with their place among all of the file's and the numbers of their lines."""

    place: slice
    indices: list[Any]
    values: Any
    numbers: Sequence[int]


def _batches(header: _Header, blocks: Iterator[Block]) -> Iterator[_Batch]:
    axes = len(header.shape) if header.sparse else 0
    record = _record(("i8",) * axes + header.field.columns)
    wanted = ("", "an index and ", "a row, a column and ")[axes] + header.field.wanted
    found = 0
    for block in blocks:
        table = market_text.parse(block, record, wanted)
        if found + table.size > header.entries:
            number = block.numbers[header.entries - found]
            raise ValueError(f"Line {number}: one entry too many: {header.promise()}")
        columns = [table[name] for name in record.names]
        indices, parts = columns[:axes], columns[axes:]
        for name, index, size in zip(("Row", "Column"), indices, header.shape, strict=False):
            if (outside := np.flatnonzero((index < 1) | (index > size))).size:
                raise ValueError(
                    f"Line {block.numbers[outside[0]]}: {name} index out of bounds: "
                    f"{index[outside[0]]} is not from 1 to {size}"
                )
        values = np.column_stack(parts).view(header.field.dtype)[:, 0] if parts else 1
        yield _Batch(slice(found, found + table.size), indices, values, block.numbers)
        found += table.size
    if found < header.entries:
        raise ValueError(f"Truncated file: {header.promise()}, not {found}")


def _read_array(header: _Header, batches: Iterator[_Batch]) -> Any:
    if header.symmetry == "general":
        values = np.empty(header.entries, header.field.dtype)
        for batch in batches:
            values[batch.place] = batch.values
        return values.reshape(header.shape, order="F")
    values = np.empty(0, header.field.dtype)
    for batch in batches:
        values.resize(batch.place.stop, refcheck=False)
        values[batch.place] = batch.values
    return market_symmetry.unpack_triangle(values, header.shape[0], header.symmetry)


def _read_coordinates(header: _Header, batches: Iterator[_Batch]) -> Any:
    mirrored = header.symmetry != "general"
    room = header.entries * (2 if mirrored else 1)
    index_type = np.int32 if max(header.shape) < 2**31 else np.int64
    indices = [np.empty(room, index_type) for _ in header.shape]
    values = np.empty(room, header.field.dtype)
    numbers = []
    for batch in batches:
        for index, from_one in zip(indices, batch.indices, strict=True):
            index[batch.place] = from_one - 1
        values[batch.place] = batch.values
        if mirrored:
            numbers.append(batch.numbers)

    def line_of(entry: int) -> int:
        return next(itertools.islice(itertools.chain(*numbers), entry, None))

    if mirrored:
        *indices, values = market_symmetry.mirror_entries(
            (indices[0], indices[1], values), header.entries, header.symmetry, line_of
        )
    return scipy.sparse.coo_array((values, tuple(indices)), shape=header.shape)


def read(text: IO[str]) -> Any:
    """A NumPy array or a SciPy COO array."""
    header, blocks = _read_header(text)
    return (_read_coordinates if header.sparse else _read_array)(header, _batches(header, blocks))


def write(put: Callable[[bytes], object], array: Any) -> None:
    """Writes a vector as a column. Values are widened first, so any reader gets them exactly."""
    field = {"b": "integer", "i": "integer", "u": "integer", "c": "complex"}.get(array.dtype.kind)
    field = "unsigned-integer" if array.dtype == np.uint64 else field or "real"
    rows, cols = array.shape if array.ndim == 2 else (array.size, 1)
    listed = array.tocoo() if scipy.sparse.issparse(array) else None
    form, count = ("array", "") if listed is None else ("coordinate", f" {listed.nnz}")
    put(f"%%MatrixMarket matrix {form} {field} general\n%\n{rows} {cols}{count}\n".encode())
    for start in range(0, array.size, _VALUES_WRITTEN_AT_ONCE):
        some, dtype = slice(start, start + _VALUES_WRITTEN_AT_ONCE), _FIELDS[field].dtype
        if listed is None:
            part = array.T.flat[some].astype(dtype)[:, None]
        else:
            places = listed.row[some], listed.col[some]
            part = scipy.sparse.coo_array((listed.data[some].astype(dtype), places), array.shape)
        # SciPy writes to memory, so that no error of the real file can get lost inside it.
        text = io.BytesIO()
        scipy.io.mmwrite(text, part, symmetry="general")
        text.seek(0)
        while text.readline().startswith(b"%"):
            pass  # This skips SciPy's header, which ends with the size line.
        put(text.read())
