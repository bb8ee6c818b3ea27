"""Reading operands and writing results. A file's name gives its format."""

import bz2
import contextlib
import gzip
import io
import lzma
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from matloom._cli import archives, market, replacement
from matloom._core import element_type

_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def _read_npy(file: Any) -> Any:
    array = np.lib.format.read_array(file, allow_pickle=False)
    if file.read(1):
        raise ValueError(f"more data follows its array of shape {array.shape}: save one per file")
    return array


def _read_market(file: Any) -> Any:
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
        return market.read(text)


_READERS = {".npy": _read_npy, ".npz": archives.read, ".mtx": _read_market, ".mm": _read_market}


def read(path: Path, as_bfloat16: bool) -> Any:
    """A NumPy array or a SciPy sparse array, of a type that the library takes."""
    name = Path(path.name.lower())
    unpack = _UNPACKERS.get(name.suffix)
    reader = _READERS.get(Path(name.stem).suffix if unpack else name.suffix)
    if reader is None:
        raise ValueError(
            "the name of an input must end in .npy, .npz, .mtx or .mtx.gz (or .mm, .bz2 or .xz)"
        )
    with (unpack or open)(path, "rb") as file:
        array = reader(file)
    if array.dtype == np.dtype("V2"):  # All that NumPy's files say of bfloat16 is its size.
        if not as_bfloat16:
            raise ValueError(
                "its 2-byte values have no type: if they are bfloat16, add --dtype bf16"
            )
        array = array.view("bfloat16")
    element_type("the array", array.dtype)
    return array


def check_output(path: Path) -> None:
    """This and `check_result` refuse what `written` could only refuse after the work is done."""
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(
            "the name of the output must end in .npy, .npz or .mtx (.npy only if it is dense)"
        )
    replacement.check(path)


def check_result(path: Path, shape: tuple[int, ...], is_sparse: bool) -> None:
    suffix = path.suffix.lower()
    if suffix == ".mtx" and len(shape) > 2:
        raise ValueError(f"a .mtx file holds one matrix, not a batch of shape {shape}: use .npy")
    if suffix != ".mtx" and is_sparse != (suffix == ".npz"):
        kind, usual = ("sparse", ".npz") if is_sparse else ("dense", ".npy")
        raise ValueError(
            f"the result is {kind}, so the name of the output must end in {usual} or .mtx"
        )


def _write_npy(put: replacement.Put, array: Any) -> None:
    # Given a real file, NumPy writes through C's buffer and ignores a failure to flush it.
    np.lib.format.write_array(types.SimpleNamespace(write=put), array, allow_pickle=False)


def _write_npz(put: replacement.Put, matrix: Any) -> None:
    archive = io.BytesIO()
    scipy.sparse.save_npz(archive, matrix, compressed=False)
    put(archive.getvalue())


_WRITERS = {".npy": _write_npy, ".npz": _write_npz, ".mtx": market.write}


def written(path: Path, array: Any) -> contextlib.AbstractContextManager[None]:
    """Writes `array` on entry. An error, there or in the block, leaves the old file whole."""
    write = _WRITERS[path.suffix.lower()]
    return replacement.replaced(path, lambda put: write(put, array))
