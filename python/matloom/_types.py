"""Element types, and NumPy's rules for promoting and casting them."""

import enum
import functools
from typing import Any

import numpy as np


class DType(enum.IntEnum):
    """C++'s `DType`, in its order, under the names that NumPy and PyTorch share."""

    bool = 0
    int8 = 1
    uint8 = 2
    int16 = 3
    uint16 = 4
    int32 = 5
    uint32 = 6
    int64 = 7
    uint64 = 8
    float16 = 9
    bfloat16 = 10
    float32 = 11
    float64 = 12
    complex64 = 13
    complex128 = 14


@functools.lru_cache
def element_type(what: str, dtype: Any) -> DType:
    """The type behind a NumPy or PyTorch dtype object."""
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    if name in DType.__members__:
        return DType[name]
    if isinstance(dtype, np.dtype):
        name = {"g": "longdouble", "G": "clongdouble"}.get(dtype.char, str(dtype))
    raise TypeError(f"{what} has the type {name}, which matloom does not multiply")


def requested_type(what: str, dtype: Any) -> DType | None:
    """The type that a `dtype=` or `out_dtype=` argument names."""
    if dtype is None:
        return None
    if type(dtype).__module__ != "torch":
        is_class = isinstance(dtype, type) and issubclass(dtype, np.dtype)
        dtype = np.dtype(dtype.type if is_class else dtype)
        if not dtype.isnative:
            raise TypeError(f"{what} selects a type and not a byte order, but it is {dtype}")
    return element_type(what, dtype)


def _rule_of(dtype: DType) -> str:
    """NumPy has no rules for bfloat16, which follows float16's."""
    return "float16" if dtype is DType.bfloat16 else dtype.name


def _promote(a: DType, b: DType) -> DType:
    common = DType[np.promote_types(_rule_of(a), _rule_of(b)).name]
    if common is DType.float16 and DType.bfloat16 in (a, b):
        return DType.float32 if DType.float16 in (a, b) else DType.bfloat16
    return common


def check_cast(what: str, source: DType, target: DType) -> None:
    if source is not target and not np.can_cast(_rule_of(source), _rule_of(target), "same_kind"):
        raise TypeError(
            f"cannot cast {what} from {source.name} to {target.name} with casting rule 'same_kind'"
        )


@functools.cache
def resolve(
    a: DType, b: DType, dtype: DType | None, out_dtype: DType | None
) -> tuple[DType, DType]:
    """The type in which the inputs are read, and the type of the result."""
    inputs = _promote(a, b) if dtype is None else dtype
    result = inputs if out_dtype is None else out_dtype
    check_cast("A", a, inputs)
    check_cast("B", b, inputs)
    check_cast("the product", inputs, result)
    return inputs, result
