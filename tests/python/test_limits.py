"""Absurd sizes get a refusal, under a cap of 2 GiB on the address space."""

import io
import re
import zipfile

import numpy as np
import scipy.sparse

from support import run_script

CAP = """
import resource, scipy.sparse
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
"""
MARKET = {
    "array real general\n1000000 1000000\n1": "allocate",
    "array real general\n3000 3000\n1": "Truncated",
    "array real symmetric\n1000000000 1000000000\n1": "values, not 1",
    "coordinate real general\n4 4 1000000000000\n1 1 1": "allocate",
    "coordinate real general\n4 4 10000000\n1 1 1": "Truncated",
    "coordinate real general\n1000000000000 4 1\n1 1 1": "allocate",
    "coordinate real general\n9223372036854775807 4 1\n1 1 1": "cannot be",
    f"coordinate real general\n{10**23} 4 1\n1 1 1": "out of range",
    "coordinate real general\n-4 4 1\n1 1 1": "negative",
}


def npy_claiming(shape):
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + bytes(64)


def test_in_a_header(tmp_path):
    causes = {"huge.npy": "allocate", "wraps.npy": str(2**40), "huge.npz": "allocate"}
    (tmp_path / "huge.npy").write_bytes(npy_claiming((10**6, 10**6)))
    (tmp_path / "wraps.npy").write_bytes(npy_claiming((2**40, 2**40)))
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("a.npy", npy_claiming((10**6, 10**6)))
    tall = scipy.sparse.coo_array(([1.0], ([0], [0])), shape=(10**13, 4))
    scipy.sparse.save_npz(tmp_path / "tall.npz", tall)
    causes["tall.npz"] = "allocate"
    for number, (text, cause) in enumerate(MARKET.items()):
        (tmp_path / f"{number}.mtx").write_text(f"%%MatrixMarket matrix {text}\n")
        causes[f"{number}.mtx"] = cause
    np.save(tmp_path / "b.npy", np.ones((4, 2)))
    script = f"""
import os, matloom._cli, scipy.io._fast_matrix_market as reader
reader.PARALLELISM = 1  # a stack for each of many cores would pass the cap
os.chdir({str(tmp_path)!r})
for name in {list(causes)}:
    assert matloom._cli.run(["multiply", name, "b.npy", "-o", "c.npy"]) == 1, name
"""
    lines = run_script(CAP + script).stderr.splitlines()
    for line, (name, cause) in zip(lines, causes.items(), strict=True):
        assert re.match(f"matloom: {name}.*{cause}", line)
    assert not (tmp_path / "c.npy").exists()


def test_in_a_call():
    script = """
import pytest
def ones(*shape): return np.broadcast_to(1.0, shape)
with pytest.raises(MemoryError, match="allocate"):
    matloom.matmul(ones(10**6, 1), ones(1, 10**6))
with pytest.raises(ValueError, match="too large"):
    matloom.matmul(ones(1, 2**59), ones(2**59, 1))
tall = scipy.sparse.coo_array(([1.0], ([0], [0])), shape=(10**13, 4))
with pytest.raises(MemoryError, match="allocate"):
    matloom.SparseMatrix(tall) @ ones(4)
square = np.zeros((12000, 12000))  # over half of the cap, and C overlaps it
with pytest.raises(MemoryError, match="allocate"):
    matloom.matmul(square, ones(12000, 12000), out=square, beta=1)
assert matloom.matmul(ones(300, 400), ones(400, 500)).min() == 400
"""
    run_script(CAP + script, MATLOOM_NUM_THREADS="2")
