"""Sparse vectors and batches as operands. The items become the blocks of one matrix."""

import importlib
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from matloom import _core, _formats
from matloom._einsum import transpose


def _arrays(library: str | None) -> Any:
    return importlib.import_module("torch" if library == "torch" else "numpy")


def _tensor_entries(x: Any) -> tuple[list[Any], Any]:
    torch = sys.modules["torch"]
    if x.dense_dim() > 0:
        raise TypeError(f"a hybrid PyTorch {str(x.layout)[6:]} tensor cannot be an operand")
    _core.check_gradient("a sparse operand", x)
    if x.is_sparse:
        return list(x._indices()), x._values()
    (starts, others), values = _formats.compressed_indices(x), x.values()
    lengths = starts.long().diff()
    if (lengths < 0).any() or (starts[..., 0] != 0).any() or (starts[..., -1] != x._nnz()).any():
        raise ValueError("a sparse operand's pointers must rise from 0 to its number of entries")
    *items, lines = torch.unravel_index(torch.repeat_interleave(lengths.flatten()), lengths.shape)
    rows, cols = (lines, others.flatten().long())[:: 1 if _formats.is_by_row(x) else -1]
    height, width = values.shape[others.ndim :] or (1, 1)
    within = torch.arange(height * width, device=x.device)
    rows, cols = rows[:, None] * height + within // width, cols[:, None] * width + within % width
    items = [y.repeat_interleave(height * width) for y in items]
    return [*items, rows.flatten(), cols.flatten()], values.flatten()


class _Entries(NamedTuple):
    library: str | None
    coords: list[Any]  # of 64 bits
    values: Any
    shape: tuple[int, ...]

    @classmethod
    def of(cls, what: str, x: Any) -> Self:
        library = _formats.library_of(x)
        if library == "torch":
            coords, values = _tensor_entries(x)
        elif library in ("scipy", "pydata"):
            if library == "pydata":
                _formats.check_fill(x)
            listed = x.asformat("coo")
            coords, values = [y.astype("i8") for y in listed.coords], listed.data
        else:
            raise TypeError(
                f"{what} is a {type(x).__name__}, which multiplies no sparse vector or batch"
            )
        for axis, (indices, extent) in enumerate(zip(coords, x.shape, strict=True)):
            if (outside := (indices < 0) | (indices >= extent)).any():
                entry = int((outside * 1).argmax())
                raise ValueError(
                    f"{what}: sparse entry {entry} has the index {int(indices[entry])} along axis "
                    f"{axis}, outside [0, {extent})"
                )
        return cls(library, coords, values, tuple(x.shape))

    def with_rank(self, rank: int, vector_axis: int) -> Self:
        """With axes of extent 1 added: for a vector at `vector_axis`, and then in front."""
        coords, shape = list(self.coords), list(self.shape)
        while len(shape) < rank:
            at = vector_axis if len(shape) == 1 else 0
            coords.insert(at, self.coords[0] * 0)
            shape.insert(at, 1)
        return self._replace(coords=coords, shape=tuple(shape))

    def swapped(self) -> Self:
        order = _swapped(len(self.shape))
        return self._replace(
            coords=[self.coords[i] for i in order], shape=tuple(self.shape[i] for i in order)
        )

    def broadcast(self, batch: Sequence[int]) -> Self:
        xp, coords, values = _arrays(self.library), self.coords, self.values
        for axis, extent in enumerate(batch):
            if self.shape[axis] != extent:
                places = xp.arange(len(values) * extent, device=values.device)
                source, steps = places // max(extent, 1), places % max(extent, 1)
                coords, values = [x[source] for x in coords], values[source]
                coords[axis] = steps
        return self._replace(coords=coords, values=values, shape=(*batch, *self.shape[-2:]))

    def matrix(self, beside: Sequence[int]) -> Any:
        """Each item has rows of its own, and the columns of its item in a batch of that shape."""
        batch = range(len(self.shape) - 2)
        axes = [*batch, -2], [*(i for i in batch if beside[i] != 1), -1]
        extents = [math.prod(self.shape[i] for i in each) for each in axes]
        return self.array([self._number(each) for each in axes], self.values, extents)

    def _number(self, axes: Iterable[int]) -> Any:
        number = 0
        for axis in axes:
            number = number * self.shape[axis] + self.coords[axis]
        return number

    def array(self, coords: Sequence[Any], values: Any, shape: Sequence[int]) -> Any:
        """A COO array of PyTorch, or else of SciPy."""
        if self.library == "torch":
            torch = sys.modules["torch"]
            return torch.sparse_coo_tensor(
                torch.stack(coords), values, shape, check_invariants=False
            )
        kind = importlib.import_module("scipy.sparse").coo_array
        return kind((values, tuple(coords)), shape=tuple(shape))


def _swapped(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _padded(shape: Sequence[int], rank: int, vector_axis: int) -> tuple[int, ...]:
    matrix = shape if len(shape) > 1 else (1, *shape)[:: 1 - 2 * vector_axis]
    return (1,) * (rank - len(matrix)) + tuple(matrix)


def _dense(x: Any) -> Any:
    return x if hasattr(x, "reshape") and hasattr(x, "device") else _arrays(None).asarray(x)


def _address(x: Any) -> Any:
    return x.data_ptr() if hasattr(x, "data_ptr") else x.ctypes.data


def _into(
    out: Any, view: Any, shape: Sequence[int], a: Any, b: Any, options: Any, explains: bool
) -> Any:
    """`view` is `out`, whose elements the product of `a` and `b` has in this shape."""
    target = view.reshape(shape)  # a copy, unless the strides allow it
    if explains:
        return _core.explain(a, b, target, **options)
    _core.matmul(a, b, target, **options)
    if _address(target) != _address(view):
        view[...] = target.reshape(view.shape)
    return out


def _beside_dense(
    s: _Entries, x: Any, on_left: bool, full: Sequence[int], out: Any, options: Any, explains: bool
) -> Any:
    """`full` is the result's shape with the axes that vectors lack. Returns `out` or that shape."""
    rank, matrix = len(full), [len(full) - 2, len(full) - 1][:: 1 if on_left else -1]
    s = s if on_left else s.swapped()
    # Along the outer axes the sparse operand is shared, so they stay a batch.
    outer = [i for i in range(rank - 2) if s.shape[i] == 1]
    order = [*outer, *(i for i in range(rank - 2) if i not in outer), *matrix]

    def folded(shape: Sequence[int]) -> tuple[int, ...]:
        extents = [shape[i] for i in order]
        return (*extents[: len(outer)], math.prod(extents[len(outer) : -1]), extents[-1])

    if (bias := options.get("bias")) is not None:
        options = options | {"bias": transpose(bias, order).reshape(folded(bias.shape))}
    operands = s.matrix(x.shape), transpose(x, order).reshape(folded(x.shape))
    if out is not None:
        view = transpose(out.reshape(full), order)
        return _into(out, view, folded(full), *operands, options, explains)
    if explains:
        return _core.explain(*operands, **options)
    result = _core.matmul(*operands, **options).reshape([full[i] for i in order])
    result = transpose(result, [order.index(i) for i in range(rank)])
    if order == sorted(order):
        return result
    return result.contiguous() if hasattr(result, "contiguous") else result.copy()


def _of_two(
    a: _Entries,
    b: _Entries,
    full: Sequence[int],
    kept: Sequence[int],
    out: Any,
    options: Any,
    explains: bool,
) -> Any:
    """The result has those of the axes of `full` that are `kept`."""
    left, right = a.broadcast(full[:-2]).matrix(b.shape), b.matrix([1] * len(full))
    if out is not None:
        return _into(out, out, (left.shape[0], full[-1]), left, right, options, explains)
    if explains:
        return _core.explain(left, right, **options)
    product = _Entries.of("the result", _core.matmul(left, right, **options))
    (rows, cols), values = product.coords, product.values
    if not kept:
        return values.sum(dtype=values.dtype)  # of one entry or none
    coords = [cols]
    for extent in reversed(full[:-1]):
        rows, coords = rows // max(extent, 1), [rows % max(extent, 1), *coords]
    coords, shape = [coords[i] for i in kept], tuple(full[i] for i in kept)
    if product.library == "torch":
        return product.array(coords, values, shape)._coalesced_(True)
    if "pydata" in (a.library, b.library):
        indices = _arrays(None).stack(coords)
        return sys.modules["sparse"].COO(indices, values, shape, has_duplicates=False, sorted=True)
    return product.array(coords, values, shape)


def matmul(a: Any, b: Any, out: Any, options: dict[str, Any], explains: bool) -> Any:
    """The product or, if it `explains`, the text for the product of matrices that it becomes."""
    are_sparse = [_formats.library_of(x) is not None for x in (a, b)]
    a, b = (x if sparse else _dense(x) for x, sparse in zip((a, b), are_sparse, strict=True))
    shape, rank = _core.result_shape(a.shape, b.shape), max(len(a.shape), len(b.shape), 2)
    kept = [*range(rank - 2), *(rank - 2 + i for i, x in enumerate((a, b)) if len(x.shape) > 1)]
    full = [shape[kept.index(i)] if i in kept else 1 for i in range(rank)]
    if (bias := options.get("bias")) is not None:
        bias = _dense(bias)
        xp = sys.modules["torch"] if hasattr(bias, "expand") else bias.__array_namespace__()
        options = options | {"bias": xp.broadcast_to(bias, shape).reshape(full)}
    if options.get("activation") == "swiglu":
        raise ValueError("swiglu needs a sparse operand to be a matrix")
    if out is not None and tuple(out.shape) != shape:
        raise ValueError(f"out has the shape {tuple(out.shape)}, and must have {shape}")
    left, right = (
        _Entries.of("AB"[i], x).with_rank(rank, i)
        if are_sparse[i]
        else x.reshape(_padded(x.shape, rank, i))
        for i, x in enumerate((a, b))
    )
    if all(are_sparse):
        return _of_two(left, right, full, kept, out, options, explains)
    operands = (left, right) if are_sparse[0] else (right, left)
    result = _beside_dense(*operands, are_sparse[0], full, out, options, explains)
    return result if out is not None or explains else result.reshape(shape)[()]
