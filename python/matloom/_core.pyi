from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, TypeVar, overload

from numpy.typing import NDArray

from matloom._operands import Dense, Options, Sparse

_Array = TypeVar("_Array")

__version__: str
arch_names: tuple[str, ...]
tile_type_names: tuple[str, ...]

@overload
def matmul(
    a: object,
    b: object,
    /,
    out: tuple[object] | EllipsisType | None = None,
    *,
    dtype: object = None,
    out_dtype: object = None,
    alpha: object = 1,
    beta: object = 0,
    precision: Literal["full", "tf32", "split"] = "full",
    batch_invariant: bool = False,
    backend: Literal["native"] = "native",
) -> Any: ...
@overload
def matmul(
    a: object,
    b: object,
    /,
    out: _Array,
    *,
    dtype: object = None,
    out_dtype: object = None,
    alpha: object = 1,
    beta: object = 0,
    precision: Literal["full", "tf32", "split"] = "full",
    batch_invariant: bool = False,
    backend: Literal["native"] = "native",
) -> _Array: ...
def set_num_threads(n: int) -> None: ...
def get_num_threads() -> int: ...
def describe_machine() -> str: ...
def address(array: NDArray[Any], /) -> int: ...
def result_shape(a: Sequence[int], b: Sequence[int], /) -> tuple[int, ...]: ...
def multiply(a: Dense | Sparse, b: Dense | Sparse, c: Dense, options: Options, /) -> None: ...
def explain(a: Dense | Sparse, b: Dense | Sparse, c: Dense, options: Options, /) -> str: ...
def tile_shapes(
    arch: int | None,
) -> list[tuple[str, str, str, str, str, int, int, int, int, int, int, bool]]: ...
def tile_supported(
    arch: int, a: int, b: int, c: int, d: int, m: int, n: int, k: int, /
) -> bool: ...
def default_tile(arch: int, a: int, b: int, c: int, d: int, /) -> tuple[int, int, int] | None: ...
def device_count() -> int: ...
def synchronize(device: int, /) -> None: ...

class DeviceBuffer:
    def __init__(self, size: int, device: int, /) -> None: ...
    @property
    def address(self) -> int: ...
    def upload(self, source: int, /) -> None: ...
    def download(self, target: int, /) -> None: ...
