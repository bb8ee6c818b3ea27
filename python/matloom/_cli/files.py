"""Reading operands and writing results. A file's name gives its format."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from matloom._cli import market
from matloom._types import element_type


def _read_npz(path: Path) -> Any:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if not {"format", "shape", "data"} <= set(archive.files):
            if len(archive.files) != 1:
                names = ", ".join(archive.files) or "none"
                raise ValueError(f"expected one array or a SciPy sparse matrix, found: {names}")
            return np.asarray(archive[archive.files[0]])
    matrix = scipy.sparse.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def read(path: Path) -> Any:
    """A NumPy array or a SciPy sparse array, of a type that the library takes."""
    name = path.name.lower()
    if name.endswith(".npy"):
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    elif name.endswith(".npz"):
        array = _read_npz(path)
    elif name.endswith((".mtx", ".mtx.gz")):
        opener = gzip.open if name.endswith(".gz") else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as text:
            array = market.read(text.read())
    else:
        raise ValueError("the name of an input must end in .npy, .npz, .mtx or .mtx.gz")
    element_type("the array", array.dtype)
    return array


def check_output(path: Path, shape: tuple[int, ...] = ()) -> None:
    """Refuses what `write` could only refuse after the work is done."""
    if path.suffix.lower() not in (".npy", ".mtx"):
        raise ValueError("the name of the output must end in .npy or .mtx")
    if path.suffix.lower() == ".mtx" and len(shape) > 2:
        raise ValueError(f"a .mtx file holds one matrix, not a batch of shape {shape}: use .npy")
    if not path.parent.is_dir():
        raise ValueError(f"there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise ValueError("it exists and is not a writable file")


def write(path: Path, array: Any) -> None:
    """The file is replaced in one step, once the new one is complete."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".matloom-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            if path.suffix.lower() == ".mtx":
                market.write(file, array)
            else:
                np.save(file, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
