"""Matrix Market files as people save them, and damaged ones that SciPy would misread."""

import re
from pathlib import Path

import numpy as np
import pytest

BANNER = "%%MatrixMarket matrix "
CLEAN = BANNER + "coordinate real general\n% a note\n2 2 3\n1 1 150\n2 1 -0.5\n2 2 4\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("a note", "caf\xe9").encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", " \n\n  ").encode(),
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.rstrip().encode() + b" ",
        CLEAN.replace("150", "+1.5D+02").replace("-0.5", "-.5e0").encode(),
        CLEAN.replace("150\n", "150\n% another note\n").encode(),
        (BANNER + "Array Real General\n2 2\n150\n-0.5\n0\n4.\n").encode(),
    ],
)
def test_spellings_of_one_matrix(cli, content):
    Path("A.MTX").write_bytes(content)
    np.save("eye.npy", np.eye(2))
    cli("multiply", "A.MTX", "eye.npy", "-o", "c.npy")
    assert np.load("c.npy").tolist() == [[150, 0], [-0.5, 4]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("array real symmetric\n2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
        ("array integer skew-symmetric\n2 2\n5\n", [[0, -5], [5, 0]]),
        ("array complex hermitian\n2 2\n1 0\n2 3\n4 0\n", [[1, 2 - 3j], [2 + 3j, 4]]),
        ("coordinate pattern symmetric\n2 2 1\n2 1\n", [[0, 1], [1, 0]]),
        ("coordinate real general\n1 2 0\n", [[0, 0]]),
        ("array real general\n0 2\n", []),
    ],
)
def test_kinds_of_matrix(cli, text, expected):
    Path("a.mtx").write_text(BANNER + text)
    np.save("eye.npy", np.eye(2))
    cli("multiply", "a.mtx", "eye.npy", "-o", "c.npy")
    assert np.load("c.npy").tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "array real general\n% note\n2 1\n1\n2,5\n",
            "Line 5: expected one real number, not '2,5'",
        ),
        ("array real general\n1x1\n1\n", "size line"),
        ("array real general\n1 1\n1.5e", "Line 3: .* not '1.5e'"),
        ("array real general\n1 1\n1.5\0\0\n", "Line 3: "),
        ("array real general\n2 2\n1 2\n3 4\n", "Line 3: expected one real number"),
        ("array integer general\n1 1\n1.5\n", "Line 3: expected one integer"),
        ("array real symmetric\n2 2\n1\n2\n", "holds 3 values, not 2"),
        ("array real symmetric\n2 3\n1\n2\n3\n", "must be square, not 2 x 3"),
        ("array real general\n0 2\n1\n", "holds no values"),
        ("array pattern general\n1 1\n", "cannot have the field 'pattern'"),
        ("coordinate real general\n2 2 1\n1 1 2 3\n", "Line 3: expected a row, a column and one"),
        ("coordinate real general\n2 2 1\n1 1.5 2\n", "Line 3: "),
        ("coordinate pattern general\n2 2 1\n1 1 2\n", "Line 3: .* no value"),
        ("coordinate real general\n2 2 1\n3 1 2\n", "Line 3: Row index out of bounds"),
        ("coordinate real general\n2 2 2\n1 1 2\n", "Truncated"),
    ],
)
def test_damage_is_named(cli, text, message):
    Path("a.mtx").write_text(BANNER + text)
    assert re.match(f"matloom: a.mtx: .*{message}", cli("explain", "a.mtx", "a.mtx", fails=True))
