"""`matloom multiply` and `matloom explain`. Each gives the text to print."""

import contextlib
import importlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from matloom import _core
from matloom._cli import casts, files, progress
from matloom._cli.errors import blame
from matloom._cli.products import OfTwoSparse, OnCpu, OnGpu, transposed
from matloom._core import DType, element_type, resolve

# A larger result shows its corners only.
_PREVIEW_ELEMENTS = 100
_PREVIEW_ENTRIES = 10


class Request(NamedTuple):
    a: Path
    b: Path
    transpose_a: bool
    transpose_b: bool
    device: str
    dtype: DType | None

    def __str__(self) -> str:
        return f"{self.a} @ {self.b}"


class _Prepared(NamedTuple):
    product: OnCpu | OnGpu | OfTwoSparse
    shape: tuple[int, ...]
    operations: int
    unit: str
    lines: list[str]


def _line(label: str, text: str) -> str:
    return f"{label + ':':<11}{text}"


def _size(shape: tuple[int, ...], dtype: str) -> str:
    return f"{' x '.join(map(str, shape)) or 'scalar'} {dtype}"


def _describe(label: str, array: Any, path: Path, transpose: bool) -> str:
    kind = f"sparse with {array.nnz} entries" if scipy.sparse.issparse(array) else "dense"
    source = f"{path}, transposed" if transpose else path
    return _line(label, f"{_size(array.shape, array.dtype.name)}, {kind} ({source})")


def _multiply_adds(a: Any, b: Any, shape: tuple[int, ...]) -> int:
    if scipy.sparse.issparse(a) and scipy.sparse.issparse(b):
        rows = np.sort(b.tocoo().row)
        first, last = (rows.searchsorted(a.tocoo().col, side) for side in ("left", "right"))
        return int((last - first).sum())
    elements = math.prod(shape)
    for operand, kept_axis in ((a, 0), (b, 1)):
        if elements and scipy.sparse.issparse(operand):
            return int(operand.nnz * (elements // operand.shape[kept_axis]))
    return int(elements * a.shape[-1])


def _sparse_as_matrix(array: Any, shape: tuple[int, int]) -> Any:
    """The library takes a sparse vector as a row or a column."""
    return array.reshape(shape) if scipy.sparse.issparse(array) and array.ndim == 1 else array


def _prepare(request: Request, stage: progress.Stage) -> _Prepared:
    as_bfloat16 = request.dtype is not None and request.dtype.name == "bfloat16"
    if as_bfloat16:
        with blame("--dtype bf16 needs the package ml_dtypes"):
            importlib.import_module("ml_dtypes")  # It teaches NumPy the type.
    stage.enter("reading A")
    with blame(request.a):
        a = files.read(request.a, as_bfloat16)
    stage.enter("reading B")
    with blame(request.b):
        # One array for both lets the library see A @ A.T.
        b = a if request.b.samefile(request.a) else files.read(request.b, as_bfloat16)
    with blame(request):
        a = transposed(a) if request.transpose_a else a
        b = transposed(b) if request.transpose_b else b
        shape = _core.result_shape(a.shape, b.shape)
        operands = _sparse_as_matrix(a, (1, -1)), _sparse_as_matrix(b, (-1, 1))
        dtype, _ = resolve(
            element_type("A", a.dtype), element_type("B", b.dtype), request.dtype, None
        )
        for path, operand in (request.a, a), (request.b, b):
            with blame(path):
                casts.check(operand, np.dtype(dtype.name))
        device = request.device
        product: OnCpu | OnGpu | OfTwoSparse
        if all(map(scipy.sparse.issparse, operands)):
            product = OfTwoSparse(*operands, dtype, device)
        else:
            product = (
                OnCpu(*operands, dtype) if device == "cpu" else OnGpu(*operands, dtype, device)
            )
        lines = [
            _describe("A", a, request.a, request.transpose_a),
            _describe("B", b, request.b, request.transpose_b),
            _line("C", _size(shape, dtype.name)),
            product.explain(),
        ]
    operations = _multiply_adds(*operands, shape) * (8 if _core.is_complex(dtype) else 2)
    return _Prepared(
        product, shape, operations, "GOP/s" if _core.is_exact(dtype) else "GFLOP/s", lines
    )


def _preview(result: Any) -> str:
    if not scipy.sparse.issparse(result):
        return np.array2string(result, max_line_width=100, precision=6, threshold=_PREVIEW_ELEMENTS)
    count = min(result.nnz, _PREVIEW_ENTRIES)
    rows = result.indptr.searchsorted(np.arange(count), "right") - 1
    lines = [f"({i}, {j})  {x}" for i, j, x in zip(rows, result.indices, result.data, strict=False)]
    return "\n".join(lines + ["..."] * (count < result.nnz))


def explain(request: Request, stage: progress.Stage) -> str:
    return "\n".join(_prepare(request, stage).lines)


@contextlib.contextmanager
def multiply(request: Request, output: Path | None, stage: progress.Stage) -> Iterator[str]:
    """The output is final once the block ends, so a report that fails changes no file."""
    if output is not None:
        with blame(output):
            files.check_output(output)
    prepared = _prepare(request, stage)
    if output is not None:
        with blame(output):
            files.check_result(output, prepared.shape, isinstance(prepared.product, OfTwoSparse))
    stage.enter("multiplying", _core.progress)
    with blame(request):
        result, seconds = prepared.product.run()
    is_sparse = scipy.sparse.issparse(result)
    result = result if is_sparse else result.reshape(prepared.shape)
    rate = np.format_float_positional(
        prepared.operations / seconds / 1e9, 3, fractional=False, trim="-"
    )
    lines = [*prepared.lines, _line("time", f"{seconds * 1e3:.3f} ms, {rate} {prepared.unit}")]
    if is_sparse:
        lines.append(_line("entries", str(result.nnz)))
    if output is None:
        lines.append(_preview(result))
        yield "\n".join(lines)
    else:
        stage.enter("writing C")
        with blame(output), files.written(output, result):
            yield "\n".join([*lines, _line("wrote", str(output))])
