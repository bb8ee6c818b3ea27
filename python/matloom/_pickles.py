"""A `SparseMatrix` as a pickle holds it, in format 1.

The state has the source's arrays with today's values. Layouts suit one machine, so they are left.
Saved pickles must keep loading, so the state names no class of matloom's.
"""

import zlib
from typing import Any

from matloom import _core

_VERSION = 1
_ARRAYS = "rows", "cols", "values"


class Token:
    """Loads as an empty dict. Matrices that share their values have one token, which a pickle
    holds once, so the first of them to be loaded can leave its values there for the others."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()


def _saved_device(name: str) -> int | str:
    """The format has -1 for the CPU, the index of a CUDA GPU, and the name of any other device."""
    kind, _, index = name.partition(":")
    return -1 if kind == "cpu" else int(index) if kind == "cuda" else name


def _loaded_device(saved: int | str) -> str:
    return saved if isinstance(saved, str) else "cpu" if saved == -1 else f"cuda:{saved}"


def _checksum(state: dict[str, Any]) -> int:
    dtype = _core.element_type("the matrix", state["dtype"]).name
    facts = *state["shape"], dtype, state["index_dtype"], state["compressed"], state["transpose"]
    checksum = zlib.crc32(" ".join(map(str, facts)).encode())
    for name in _ARRAYS:
        checksum = zlib.crc32(state[name], checksum)
    return checksum


def state_of(matrix: _core.Prepared, dtype: Any) -> dict[str, Any]:
    compressed, transpose, index_type, *arrays = matrix._arrays()
    state = {
        "version": _VERSION,
        "shape": matrix.shape,
        "compressed": compressed,
        "transpose": transpose,
        "entries": matrix.nnz,
        "index_dtype": index_type.name,
        "dtype": dtype,
        "device": _saved_device(matrix.device),
        **dict(zip(_ARRAYS, arrays, strict=True)),
    }
    return state | {"checksum": _checksum(state)}


def matrix_of(state: dict[str, Any]) -> _core.Prepared:
    """The matrix as it is stored, before `transpose`. Release 0.1.0 wrote no checksum."""
    if state["version"] > _VERSION:
        raise ValueError(
            f"this SparseMatrix was pickled in format {state['version']}, by a later matloom"
        )
    try:
        rows, cols = state["shape"][:: -1 if state["transpose"] else 1]
        source = _core.RawArray.from_buffers(
            "csr" if state["compressed"] else "coo",
            (rows, cols),
            state["rows"],
            state["cols"],
            state["values"],
            _core.DType[state["index_dtype"]],
            _core.element_type("the matrix", state["dtype"]),
        )
        if "checksum" in state and state["checksum"] != _checksum(state):
            raise ValueError("its checksum does not match")
        if (device := _loaded_device(state["device"])) != "cpu":
            source = _core.RawArray.upload("the matrix", source, device)
        matrix = _core.Prepared(source)
        if matrix.nnz != state["entries"]:
            raise ValueError(f"it has {matrix.nnz} entries, and should have {state['entries']}")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"this pickle of a SparseMatrix cannot be loaded: {error}") from error
    return matrix
