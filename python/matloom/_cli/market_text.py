"""The lines of a Matrix Market file as numbers, in a bounded amount of memory."""

import array
import contextlib
import re
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import IO, Any, NamedTuple

import numpy as np

_BLOCK_CHARACTERS = 2**18
_LONGEST_LINE = 2**14  # not counting blanks and comments
_COMMENT = re.compile(r"\n[ \t]*+%.*")
_NUMBER = re.compile(
    r"[-+]?(?:(?:\d++\.?+\d*+|\.\d++)(?:e[-+]?\d++)?|inf|infinity|nan)", re.ASCII | re.IGNORECASE
)
_WHOLE_WITH_POINT = re.compile(r"(?<!\S)([-+]?\d++)\.0*+(?!\S)")
# Fortran drops the letter before an exponent of three digits: 0.15-100.
_BARE_EXPONENT = re.compile(r"([-+]?\d?\.\d+)([-+]\d{3})")


class Block(NamedTuple):
    """Lines that are neither blank nor comments, and their numbers in the file."""

    lines: list[str]
    numbers: Sequence[int]


def blocks(text: IO[str], number: int) -> Iterator[Block]:
    """The rest of `text`, which starts at line `number`. No block is empty."""
    unfinished = ""
    while piece := text.read(_BLOCK_CHARACTERS) or ("\n" if unfinished else ""):
        whole, newline, unfinished = (unfinished + piece).rpartition("\n")
        count = whole.count("\n") + len(newline)
        if "%" in whole:
            whole = _COMMENT.sub("\n", "\n" + whole)[1:]
        if whole.strip():
            lines = whole.split("\n")
            if all(map(str.strip, lines)):
                yield Block(lines, range(number, number + count))
            else:
                kept = [i for i, line in enumerate(lines) if line.strip()]
                yield Block([lines[i] for i in kept], array.array("q", (number + i for i in kept)))
        number += count
        unfinished = _shortened(unfinished, number)


def _shortened(line: str, number: int) -> str:
    """The start of a line without its padding, which may go on for gigabytes."""
    if line.lstrip().startswith("%"):
        return "%"
    short = " ".join(line.split()) + " " * line[-1:].isspace()
    if len(short) > _LONGEST_LINE:
        raise ValueError(f"Line {number}: too long for an entry: {short[:60]!r}")
    return short


def _number(word: str, dtype: Any) -> float:
    """A whole number may be written as a real one, such as 3.0 or 3e2, and is read exactly."""
    word = word.lower().replace("d", "e")
    if bare := _BARE_EXPONENT.fullmatch(word):
        word = "e".join(bare.groups())
    if not _NUMBER.fullmatch(word):
        raise ValueError(word)
    if dtype.kind == "f":
        return float(word)
    exact = Decimal(word)
    if exact != exact.to_integral_value():
        raise ValueError(word)
    least = -(2**63) if dtype.kind == "i" else 0
    if not least <= exact < least + 2**64:
        raise OverflowError(f"{word[:60]} is out of range for {dtype}")
    return int(exact)


def _spellings(lines: list[str]) -> Iterator[list[str]]:
    """The lines as they are, and then with 1D5 and 3.0 put in forms that NumPy parses."""
    yield lines
    text = "\n".join(lines).lower().replace("d", "e")
    yield text.split("\n")
    yield " ".join(_WHOLE_WITH_POINT.split(text)).split("\n")


def parse(block: Block, columns: Any, wanted: str) -> Any:
    """One record of the structured type `columns` for each line, which `wanted` puts in words."""
    for lines in _spellings(block.lines):
        # Before 2.3, NumPy cuts 1.5 down to an integer with only a warning.
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="error"):
            return np.loadtxt(lines, columns, comments=None, ndmin=1)
    # The slow way knows the rare spellings, and finds the line at fault.
    types = [columns[name] for name in columns.names]
    records = []
    for line, number in zip(*block, strict=True):
        try:
            records.append(tuple(_number(*x) for x in zip(line.split(), types, strict=True)))
        except OverflowError as error:
            raise ValueError(f"Line {number}: {error}") from None
        except (ValueError, ArithmeticError):
            found = line.strip()[:60]
            raise ValueError(f"Line {number}: expected {wanted}, not {found!r}") from None
    return np.array(records, columns)
