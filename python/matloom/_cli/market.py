"""Matrix Market files, through SciPy.

SciPy's reader takes the start of a number and drops the rest of its line, so that `1,5` is 1, and
crashes on some damaged files. It is only given text whose lines have been checked.
"""

import io
import re
from typing import IO, Any

import numpy as np
import scipy.io

from matloom._cli.errors import blame

_INTEGER = r"[-+]?+\d++"
_REAL = r"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eEdD][-+]?+\d++)?+|(?i:inf(?:inity)?+|nan))"
_VALUES = {
    "pattern": ([], "no value"),
    "integer": ([_INTEGER], "one integer"),
    "unsigned-integer": ([_INTEGER], "one integer"),
    "real": ([_REAL], "one real number"),
    "double": ([_REAL], "one real number"),
    "complex": ([_REAL, _REAL], "a real and an imaginary part"),
}
# SciPy knows neither Fortran's D exponent nor a plus sign.
_SPELLING = str.maketrans("dD", "ee", "+")


def _check_lines(body: str, first_line: int, layout: str, field: str) -> None:
    columns, wanted = _VALUES[field]
    if layout == "coordinate":
        columns, wanted = [_INTEGER, _INTEGER, *columns], f"a row, a column and {wanted}"
    entry = r"[ \t]++".join(columns)
    if bad := re.search(rf"^(?![ \t]*+(?:{entry})?+[ \t]*+$).*", body, re.MULTILINE | re.ASCII):
        line = first_line + body.count("\n", 0, bad.start())
        raise ValueError(f"Line {line}: expected {wanted}, not {bad[0].strip()[:60]!r}")


def _check_triangle(body: str, size: int, field: str, symmetry: str) -> None:
    """SciPy fills a triangle that is cut short with zeros."""
    wanted = size * (size - 1 if symmetry == "skew-symmetric" else size + 1) // 2
    found = len(body.split()) // len(_VALUES[field][0])
    if found != wanted:
        raise ValueError(f"a {size} x {size} {symmetry} array holds {wanted} values, not {found}")


def read(text: str) -> Any:
    """A NumPy array or a SciPy COO array."""
    # Comments are blanked, not removed, so that messages give the file's own line numbers.
    text = re.sub(r"\n[ \t]*%.*", "\n", text) + "\n"
    through_size_line = re.match(r".*\s*.*\n?", text)
    assert through_size_line
    header, body = through_size_line[0], text[through_size_line.end() :]
    with blame("in the banner or the size line"):
        rows, cols, _, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(header.encode()))

    if header.split()[1].lower() == "vector":
        raise ValueError("Matrix Market vectors are not read: save it as a matrix of one column")
    if layout == "array" and field == "pattern":
        raise ValueError("an array cannot have the field 'pattern'")
    if symmetry != "general" and rows != cols:
        raise ValueError(f"a {symmetry} matrix must be square, not {rows} x {cols}")
    _check_lines(body, header.count("\n") + 1, layout, field)
    if layout == "array" and symmetry != "general":
        _check_triangle(body, rows, field, symmetry)
    if layout == "array" and rows == 0:  # SciPy divides by it
        if body.strip():
            raise ValueError(f"a 0 x {cols} array holds no values")
        return np.empty((0, cols), {"complex": complex, "integer": int}.get(field, float))
    return scipy.io.mmread(
        io.BytesIO((header + body.translate(_SPELLING)).encode()), spmatrix=False
    )


def write(file: IO[bytes], array: Any) -> None:
    """Writes a vector as a column. Values are widened first, so any reader gets them exactly."""
    wide = {"f": np.float64, "c": np.complex128}.get(array.dtype.kind, np.int64)
    matrix = array if array.ndim == 2 else array.reshape(array.size, 1)
    if array.dtype != np.uint64:
        matrix = matrix.astype(wide, copy=False)
    scipy.io.mmwrite(file, matrix, symmetry="general")
