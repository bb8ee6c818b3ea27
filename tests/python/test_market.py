"""Matrix Market files as people save them, and damaged ones that SciPy would misread."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from matloom._cli import files, market, market_symmetry, market_text
from support import peak_allocation, values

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
        CLEAN.replace("real", "float").encode(),
        CLEAN.replace("general", "general (from our solver)").encode(),
        CLEAN.replace("%%", "\n%").encode(),
        CLEAN.replace("2 1 -", "2.0 1.000e+00 -").replace("150", "0.15+003").encode(),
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
        ("array integer general\n1 2\n3.0\n-1.5e+01\n", [[3, -15]]),
        ("coordinate real symmetric\n2 2 1\n1 2 3\n", [[0, 3], [3, 0]]),
        ("coordinate real symmetric\n2 2 2\n2 1 3\n2 1 3\n", [[0, 6], [6, 0]]),
        ("coordinate real symmetric\n2 2 2\n2 1 3\n1 2 3\n", [[0, 3], [3, 0]]),
        ("coordinate real symmetric\n2 2 4\n1 2 1\n2 1 3\n1 1 5\n1 2 2\n", [[5, 3], [3, 0]]),
        ("coordinate pattern symmetric\n2 2 2\n1 2\n2 1\n", [[0, 1], [1, 0]]),
        ("coordinate integer skew-symmetric\n2 2 2\n2 1 3\n1 2 -3\n", [[0, -3], [3, 0]]),
        ("coordinate complex hermitian\n2 2 2\n2 1 3 1\n1 2 3 -1\n", [[0, 3 - 1j], [3 + 1j, 0]]),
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
        ("coordinate real general\n2 2 1\n1 1 2\n\n2 2 2\n", "Line 5: one entry too many"),
        ("coordinate real general\n2 2 1\n1 0 2\n", "Line 3: Column index out of bounds"),
        ("coordinate quaternion general\n2 2 0\n", "Line 1: the field 'quaternion'"),
        ("array real general\n", "no size line"),
        ("array real general\n1 1\n50%\n", "Line 3: "),
        ("array real general\n1 1\n1.5.0\n", "Line 3: "),
        ("array real general\n1 1\n1_0\n", "Line 3: "),
        ("array integer general\n1 1\nnan\n", "Line 3: expected one integer"),
        ("array integer general\n1 1\n1e999999999\n", "Line 3: .* out of range"),
        (f"array integer general\n1 1\n{2**63}\n", "Line 3: .* out of range"),
        ("array unsigned-integer general\n1 1\n-1\n", "Line 3: -1 is out of range"),
        (f"array integer skew-symmetric\n2 2\n{-(2**63)}\n", "negative of .* out of range"),
        ("coordinate real symmetric\n2 2 3\n2 1 3\n%\n1 1 1\n1 2 4\n", "Lines 3 and 6: "),
        ("coordinate real skew-symmetric\n2 2 2\n2 1 3\n1 2 3\n", "Lines 3 and 4: "),
        ("coordinate complex hermitian\n2 2 2\n1 2 3 1\n2 1 3 1\n", "Lines 3 and 4: "),
    ],
)
def test_damage_is_named(cli, text, message):
    Path("a.mtx").write_text(BANNER + text)
    assert re.match(f"matloom: a.mtx: .*{message}", cli("explain", "a.mtx", "a.mtx", fails=True))


def test_a_whole_number_with_a_point_is_exact(cli):
    Path("a.mtx").write_text(f"{BANNER}array integer general\n1 1\n{2**62 + 1}.0\n")
    np.save("one.npy", [1])
    assert cli("multiply", "a.mtx", "one.npy").endswith(f"[{2**62 + 1}]\n")


@pytest.mark.parametrize(
    "text", ["array real general\n2\n0\n3\n", "coordinate real general\n2 1\n2 3\n"]
)
def test_vector_objects(cli, text):
    Path("v.mtx").write_text("%%MatrixMarket vector " + text)
    np.save("a.npy", [[[1, 2], [3, 4]]])
    assert cli("multiply", "v.mtx", "a.npy").endswith("[[ 9. 12.]]\n")
    assert cli("multiply", "a.npy", "v.mtx").endswith("[[ 6. 12.]]\n")


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("stored", ["array", "lower", "either", "both"])
def test_files_of_many_blocks(cli, rng, monkeypatch, symmetry, stored):
    monkeypatch.setattr(market_text, "_BLOCK_CHARACTERS", 23)
    monkeypatch.setattr(market_symmetry, "_BLOCK_ENTRIES", 7)
    monkeypatch.setattr(market, "_VALUES_WRITTEN_AT_ONCE", 7)
    a = values(rng, (9, 9), complex)
    a += {"symmetric": a.T, "skew-symmetric": -a.T, "hermitian": a.conj().T}.get(symmetry, 0)
    if stored == "array":
        scipy.io.mmwrite("a.mtx", a, symmetry=symmetry)
    else:
        kept = np.tri(9, dtype=bool) | (stored == "both" or symmetry == "general")
        if stored == "either" and symmetry != "general":
            flipped = np.tril(rng.random((9, 9)) < 0.5, -1)
            kept = kept & ~flipped | flipped.T
        places = rng.permutation(np.argwhere(kept))
        lines = [f"{i + 1}  {j + 1} {a[i, j].real} {a[i, j].imag}\n % 1 1\n\n" for i, j in places]
        header = f"{BANNER}coordinate complex {symmetry}\n9 9 {len(lines)}\n"
        Path("a.mtx").write_text(header + "".join(lines))
    np.save("eye.npy", np.eye(9))
    cli("multiply", "a.mtx", "eye.npy", "-o", "c.mtx")
    assert scipy.io.mmread("c.mtx", spmatrix=False).tolist() == a.tolist()


@pytest.mark.parametrize("padding", [" ", "\n", "%", "% a note\n"])
@pytest.mark.parametrize("before", ["2 2 3", "2 1 -0.5"])
def test_padding_is_not_kept(tmp_path, padding, before):
    path = tmp_path / "a.mtx.gz"
    text = CLEAN.replace(before, padding * (2**23 // len(padding)) + "\n" + before)
    path.write_bytes(gzip.compress(text.encode(), 1))

    def read():
        assert files.read(path, False).toarray().tolist() == [[150, 0], [-0.5, 4]]

    assert peak_allocation(read) < 2**23


def test_an_endless_line_is_refused(cli):
    Path("a.mtx").write_text(CLEAN + "\0" * 2**20)
    assert "Line 7: too long" in cli("explain", "a.mtx", "a.mtx", fails=True)


def test_reading_takes_little_more_than_the_matrix(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(market_text, "_BLOCK_CHARACTERS", 2**14)
    matrix = scipy.sparse.coo_array(rng.random((300, 300)))
    scipy.io.mmwrite(tmp_path / "a.mtx", matrix)
    assert peak_allocation(lambda: files.read(tmp_path / "a.mtx", False)) < 1.3 * 16 * matrix.nnz
