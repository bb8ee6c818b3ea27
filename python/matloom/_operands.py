"""What the extension is told of a product, and what an array library must provide for that.

python/src/tuples.hpp reads the tuples by position.
"""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

from matloom._types import DType, element_type

CPU = -1
"""A device is this, or the index of a GPU."""

PRECISIONS = ("full", "tf32", "split")
BACKENDS = ("native", "vendor")
"""In the order of C++'s `Precision` and `Options::Backend`."""


class Dense(NamedTuple):
    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: Sequence[int]  # in elements
    device: int = CPU
    conjugate: bool = False
    negated: bool = False  # unknown to the extension, so it goes into alpha
    owner: Any = None  # the array that holds the memory


class Sparse(NamedTuple):
    values: int
    dtype: DType
    shape: tuple[int, ...]  # after `transpose`
    rows: int
    device: int
    cols: int
    index_dtype: DType
    entries: int
    compressed: bool
    transpose: bool
    owner: Any  # the arrays, or a capsule that holds the state of a `SparseMatrix`
    negated: bool = False
    converted_from: str | None = None  # the caller's format, if these arrays are another's


class Options(NamedTuple):
    alpha: complex | Dense
    beta: complex | Dense
    dtype: DType
    precision: int = 0
    batch_invariant: bool = False
    stream: int = 0
    backend: int = 0


class Library(abc.ABC):
    """The arrays of one library. `what` is an argument's name, for messages."""

    name: str

    @abc.abstractmethod
    def read(self, what: str, array: Any) -> Dense:
        """Describes `array`, or a copy if its elements cannot be addressed where they are."""

    def read_sparse(self, what: str, array: Any) -> Sparse | None:
        """Like `read`, for a library whose arrays may be sparse. None if this one is not."""
        return None

    def multiply_plain(
        self, a: Any, b: Any, out_dtype: object, precision: int, batch_invariant: bool
    ) -> Any:
        """A short way to a new `a @ b`, where `a` is this library's. None if it does not apply."""
        return None

    def write(self, what: str, array: Any) -> Dense:
        """Like `read`, and without lazy flags. A copy goes back through `assign`."""
        return self.read(what, array)

    @abc.abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any: ...

    @abc.abstractmethod
    def one(self, dtype: DType, device: int) -> Any:
        """The vector [1]."""

    @abc.abstractmethod
    def assign(self, target: Any, source: Any) -> None:
        """Copies between arrays of one shape, with a cast that has been checked."""

    def cast(self, array: Dense, dtype: DType) -> Any:
        """A copy of this type, without lazy flags. The cast has been checked."""
        copy = self.empty(array.shape, dtype, array.device)
        self.assign(copy, array.owner)
        return copy

    def stream(self, device: int) -> int:
        """The current `cudaStream_t`."""
        return 0

    def finish(self, result: Any, a: Any, b: Any, as_scalar: bool) -> Any:
        """A new result, as the caller is to see it."""
        return result

    def release(self, device: int) -> None:  # noqa: B027
        """Called before arrays are let go that work on `stream` may still be using."""

    def written(self, out: Any) -> None:  # noqa: B027
        """Called when `out` has been changed."""


def device_name(device: int) -> str:
    return "cpu" if device == CPU else f"cuda:{device}"


def element_strides(array: Any) -> list[int] | None:
    """The strides of a NumPy or CuPy array, unless one is no whole number of elements."""
    size = array.itemsize
    for extent, stride in zip(array.shape, array.strides, strict=True):
        if stride % size and extent > 1:
            return None
    return [stride // size for stride in array.strides]


def check_sparse_axes(what: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"{what} is sparse, so it must have 2 axes, not the shape {shape}")


def check_sparse_arrays(
    what: str, form: str, shape: tuple[int, ...], rows: Any, cols: Any, values: Any
) -> None:
    """Any library's arrays can be given lengths that disagree, and C++ sees only where they start.

    `rows` is the index pointer of "csr" or "csc", and `cols` the other array of indices.
    """
    invalid = f"{what} is not a valid {form.upper()} matrix"
    for indices in rows, cols:
        if not DType.int8 <= element_type(what, indices.dtype) <= DType.uint64:
            raise TypeError(f"{invalid}: it has indices of the type {indices.dtype}")
    if not rows.ndim == cols.ndim == values.ndim == 1:
        shapes = ", ".join(str(tuple(x.shape)) for x in (rows, cols, values))
        raise ValueError(f"{invalid}: its arrays have the shapes {shapes}, and must be vectors")
    major, minor = ("column", "row") if form == "csc" else ("row", "column")
    lengths = {f"{minor} index": len(cols), "value": len(values)}
    if form == "coo":
        lengths["row index"] = len(rows)
    elif len(rows) != (count := shape[form == "csc"]) + 1:
        raise ValueError(
            f"{invalid}: its {major} pointer has {len(rows)} entries, "
            f"but {count} {major}s need {count + 1}"
        )
    shortest, longest = (pick(lengths, key=lengths.__getitem__) for pick in (min, max))
    if shortest != longest:
        raise ValueError(
            f"{invalid}: entry {lengths[shortest]} has a {longest} but no {shortest}, "
            f"as their arrays have the lengths {lengths[longest]} and {lengths[shortest]}"
        )


def row_major(shape: tuple[int, ...]) -> list[int]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        # The library refuses a shape that overflows, but its strides must get there first.
        strides[axis] = strides[axis + 1] * shape[axis + 1] % 2**63
    return strides


def unallocated(shape: tuple[int, ...], dtype: DType, device: int) -> Dense:
    """A row-major result to plan for, at an aligned address that no array can have."""
    return Dense(2**60, dtype, shape, row_major(shape), device)
