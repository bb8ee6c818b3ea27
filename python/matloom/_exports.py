"""A `SparseMatrix` as another library's matrix. Its arrays are copied through the host."""

import importlib
from typing import Any

from matloom import _core


def _read(matrix: _core.Prepared) -> tuple[str, Any, Any, Any]:
    """The format, its two arrays of indices in the usual order, and the values' bytes."""
    numpy = importlib.import_module("numpy")
    compressed, transpose, index, *arrays = matrix._arrays()
    first, second, values = (
        numpy.frombuffer(x, dtype).copy()
        for x, dtype in zip(arrays, (index.name, index.name, "uint8"), strict=True)
    )
    if compressed:
        return "csc" if transpose else "csr", first, second, values
    return ("coo", second, first, values) if transpose else ("coo", first, second, values)


def to_scipy(matrix: _core.Prepared) -> Any:
    if (name := matrix._type.name) in ("float16", "bfloat16"):
        raise TypeError(f"SciPy has no sparse {name}: use to_torch()")
    form, first, second, data = _read(matrix)
    indices = ((first, second),) if form == "coo" else (second, first)
    kind = getattr(importlib.import_module("scipy.sparse"), f"{form}_array")
    return kind((data.view(name), *indices), shape=matrix.shape)


def to_torch(matrix: _core.Prepared) -> Any:
    torch = importlib.import_module("torch")
    form, *arrays = _read(matrix)
    first, second, data = map(torch.from_numpy, arrays)
    values = torch.empty(matrix.nnz, dtype=getattr(torch, matrix._type.name), device="cpu")
    values.view(torch.uint8).copy_(data)
    kind, _, index = matrix.device.partition(":")
    device = f"cuda:{index}" if kind in ("cuda", "hip") else "cpu"
    options = {"size": matrix.shape, "device": device, "check_invariants": False}
    if form != "coo":
        lines = torch.repeat_interleave(first.long().diff())
        # PyTorch's compressed layouts need sorted lines without duplicates.
        if ((second.diff() > 0) | (lines.diff() > 0)).all():
            layout = getattr(torch, f"sparse_{form}")
            return torch.sparse_compressed_tensor(first, second, values, layout=layout, **options)
        first, second = (lines, second) if form == "csr" else (second, lines)
    return torch.sparse_coo_tensor(torch.stack((first.long(), second.long())), values, **options)
