"""From a caller's operands to the operator's arguments. torch.compile traces this file."""

from typing import Any, Literal

import torch
from torch.compiler import is_dynamo_compiling

from matloom import _core
from matloom._packed import PackedMatrix
from matloom._sparse import SparseMatrix
from matloom.torch import _sparse
from matloom.torch._gradients import is_sparse, product


def _with_handle(what: str, x: Any) -> tuple[Any, Any]:
    if not isinstance(x, torch.Tensor):
        if isinstance(x, SparseMatrix):
            return x._stand_in  # type: ignore[attr-defined, no-any-return]
        raise TypeError(
            f"{what} is a {type(x).__name__}, and must be a tensor or a matloom.SparseMatrix"
            + ": use matloom.torch.linear" * isinstance(x, PackedMatrix)
        )
    return x, None


def autocast(x: Any) -> Any:
    """By the rule that `torch.matmul` follows."""
    castable = x.is_floating_point() and x.dtype is not torch.float64 and not x.is_meta
    if castable and torch.is_autocast_enabled(x.device.type):
        return x.to(torch.get_autocast_dtype(x.device.type))
    return x


def uncast(a: Any, b: Any, *options: Any) -> Any:
    """The operator without autocast, which plain `matloom.matmul` does not follow."""
    (a, a_handle), (b, b_handle) = _with_handle("A", a), _with_handle("B", b)
    return product(a, b, a_handle, b_handle, False, *options)


def matmul(
    a: Any,
    b: Any,
    /,
    *,
    out_dtype: Any = None,
    precision: Literal["full", "tf32", "split"] = "full",
    batch_invariant: bool = False,
) -> Any:
    """`a @ b` as a PyTorch operator, with gradients.

    Either operand may be a sparse tensor or a `matloom.SparseMatrix`. Shapes, types and options are
    those of `matloom.matmul`, and `precision` and `batch_invariant` apply to the gradients too.
    """
    if not is_dynamo_compiling():
        result = _core.torch_eager(a, b, out_dtype, precision, batch_invariant)
        if result is not None:
            return result
    (x, a_handle), (y, b_handle) = _with_handle("A", a), _with_handle("B", b)
    sparse = is_sparse(x, a_handle), is_sparse(y, b_handle)
    if all(sparse) or _sparse.is_tracked(a) or _sparse.is_tracked(b):
        return _sparse.matmul(a, b, out_dtype=out_dtype, batch_invariant=batch_invariant)
    if torch._C._is_any_autocast_enabled() and not any(sparse):
        x, y = autocast(x), autocast(y)
    return product(x, y, a_handle, b_handle, False, out_dtype, precision, batch_invariant)
