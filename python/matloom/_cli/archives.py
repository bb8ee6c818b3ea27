"""`.npz` files: one dense array, or a sparse one as SciPy or pydata/sparse saves it.

An archive is read only if every member is understood, since any other could change its meaning.
"""

import math
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import scipy.sparse

Shape = tuple[int, ...]


def _integers(archive: Any, name: str) -> Any:
    """SciPy would cut fractions off without a word."""
    array = archive[name]
    if array.dtype.kind not in "iu" and array.size:
        raise ValueError(f"its member {name!r} must hold integers, not {array.dtype}")
    return array if array.dtype == np.int32 else array.astype(np.int64, copy=False)


def _coords(archive: Any, data: Any, shape: Shape) -> Any:
    return scipy.sparse.coo_array((data, tuple(_integers(archive, "coords"))), shape=shape)


def _row_col(archive: Any, data: Any, shape: Shape) -> Any:
    indices = _integers(archive, "row"), _integers(archive, "col")
    return scipy.sparse.coo_array((data, indices), shape=shape)


def _compressed(kind: type) -> Callable[[Any, Any, Shape], Any]:
    def build(archive: Any, data: Any, shape: Shape) -> Any:
        arrays = data, _integers(archive, "indices"), _integers(archive, "indptr")
        matrix = kind(arrays, shape=shape)
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # SciPy skips this if the last one is 0
            raise ValueError("indptr must be a non-decreasing sequence")
        return matrix

    return build


def _diagonals(archive: Any, data: Any, shape: Shape) -> Any:
    """SciPy's own conversions drop stored zeros, which matter beside an infinity or a NaN."""
    offsets = _integers(archive, "offsets")
    if len(shape) != 2 or data.ndim != 2 or offsets.shape != data.shape[:1]:
        raise ValueError("a DIA matrix needs two axes, and one row of data for each offset")
    data = data[:, : shape[1]]
    cols = np.broadcast_to(np.arange(data.shape[1]), data.shape)
    rows = cols - offsets[:, None]
    inside = (rows >= 0) & (rows < shape[0])
    return scipy.sparse.coo_array((data[inside], (rows[inside], cols[inside])), shape=shape)


def _gcxs(archive: Any, data: Any, shape: Shape) -> Any:
    """CSR in which the compressed axes together number the rows, and the others the columns."""
    if len(shape) == 1:
        return scipy.sparse.coo_array((data, (_integers(archive, "indices"),)), shape=shape)
    compressed = _integers(archive, "compressed_axes").tolist()
    axes = compressed + [axis for axis in range(len(shape)) if axis not in compressed]
    if len(axes) != len(shape):
        raise ValueError(f"the compressed axes {compressed} do not suit the shape {shape}")
    sizes = [shape[axis] for axis in axes]
    flat = math.prod(sizes[: len(compressed)]), math.prod(sizes[len(compressed) :])
    matrix = _compressed(scipy.sparse.csr_array)(archive, data, flat).tocoo().reshape(sizes)
    return matrix.transpose(tuple(np.argsort(axes).tolist()))


# The members that hold the indices, then the formats that have them. pydata/sparse has not always
# saved the format's name.
_LAYOUTS: dict[tuple[str, ...], dict[str | None, Callable[[Any, Any, Shape], Any]]] = {
    ("col", "row"): {"coo": _row_col},
    ("coords",): {"coo": _coords, None: _coords},
    ("indices", "indptr"): {
        "csr": _compressed(scipy.sparse.csr_array),
        "csc": _compressed(scipy.sparse.csc_array),
        "bsr": _compressed(scipy.sparse.bsr_array),
    },
    ("offsets",): {"dia": _diagonals},
    ("compressed_axes", "indices", "indptr"): dict.fromkeys(("gcxs", "csr", "csc", None), _gcxs),
}
_COMMON_MEMBERS = {"data", "shape", "format", "fill_value", "_is_array"}


def _filled(matrix: Any, fill: Any) -> Any:
    """A dense array, with `fill` wherever `matrix` has no entry."""
    matrix = matrix.tocoo()
    matrix.sum_duplicates()
    dense = np.full(matrix.shape, fill, np.result_type(matrix.dtype, fill))
    dense[matrix.coords] = matrix.data
    return dense


def read(file: IO[bytes]) -> Any:
    """A NumPy array or a SciPy sparse array."""
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        names = archive.files
        if len(names) == 1:
            return np.asarray(archive[names[0]])
        formats = _LAYOUTS.get(tuple(sorted(set(names) - _COMMON_MEMBERS)))
        if not formats or not {"data", "shape"} <= set(names) or len(set(names)) < len(names):
            raise ValueError(
                "expected one array or just the members of a sparse one from SciPy or "
                f"pydata/sparse, found: {', '.join(names) or 'none'}"
            )
        form = archive["format"].astype(str).item() if "format" in names else None
        if form not in formats:
            known = " or ".join(filter(None, formats))
            raise ValueError(f"its members suit the format {known}, but it names {form or 'none'}")
        data = archive["data"]
        # SciPy holds neither float16 nor the other byte order.
        native = np.float32 if data.dtype.char == "e" else data.dtype.newbyteorder("=")
        shape = tuple(_integers(archive, "shape").tolist())
        matrix = formats[form](archive, data.astype(native, copy=False), shape)
        fill = archive["fill_value"].reshape(()) if "fill_value" in names else 0
    if fill != 0:
        return _filled(matrix, fill)
    if matrix.ndim > 2:
        raise ValueError(f"a sparse operand has one or two axes, but this has the shape {shape}")
    return matrix
