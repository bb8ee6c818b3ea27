"""The operators that graphs show: their kernel, their result while tracing, and their cost."""

import math
from typing import Any, NamedTuple

import torch
from torch.utils import flop_counter
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from matloom import _core
from matloom._core import element_type, requested_type, resolve
from matloom.torch._handles import matrix_of


class Call(NamedTuple):
    """The operator's arguments. An operand with a handle is the outline of a `SparseMatrix`."""

    a: Any
    b: Any
    a_handle: Any = None
    b_handle: Any = None
    transposed: bool = False  # the outline is that of the transpose of the handle's matrix
    out_dtype: Any = None
    precision: Any = "full"
    batch_invariant: bool = False
    compiled: bool = False  # among the compiler's own kernels, which carry no tangents


LIBRARY = torch.library.Library("matloom", "DEF")


def define(name: str, schema: str, kernel: Any, fake: Any, *tags: Any) -> Any:
    """Adds an operator that gives one new tensor, and has one kernel for all devices."""
    LIBRARY.define(f"{name}({schema}) -> Tensor", tags=(torch.Tag.pt2_compliant_tag, *tags))
    LIBRARY.impl(name, torch.compiler.disable(kernel), "CompositeExplicitAutograd")
    operator = getattr(torch.ops.matloom, name).default
    torch.library.register_fake(operator, fake, lib=LIBRARY)
    return operator


def _matrix(handle: Any, transposed: bool) -> Any:
    return matrix_of(handle).T if transposed else matrix_of(handle)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _kernel(
    a: Any,
    b: Any,
    a_handle: Any = None,
    b_handle: Any = None,
    transposed: bool = False,
    out_dtype: Any = None,
    precision: Any = "full",
    batch_invariant: bool = False,
    compiled: bool = False,
) -> Any:
    """The operators' kernel. It is hidden from torch.compile, which would try to trace it."""
    return _core.torch_kernel(
        a if a_handle is None else _matrix(a_handle, transposed),
        b if b_handle is None else _matrix(b_handle, transposed),
        out_dtype,
        precision,
        batch_invariant,
    )


def _fake(*arguments: Any) -> Any:
    """The result while tracing. It avoids `_core.result_shape`, which needs concrete sizes."""
    call = Call(*arguments)
    a, b = call.a, call.b
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(
            f"{'B' if a.ndim else 'A'} has no axes: an operand must be at least a vector"
        )
    torch._check_value(
        a.shape[-1] == b.shape[max(b.ndim - 2, 0)],
        lambda: f"A has the shape {tuple(a.shape)} and B {tuple(b.shape)}: their K differs",
    )
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    types = element_type("A", a.dtype), element_type("B", b.dtype)
    _, result = resolve(*types, None, requested_type("out_dtype", call.out_dtype))
    device = (a if call.a_handle is None else b).device
    return torch.empty(shape, dtype=getattr(torch, result.name), device=device)


def _flops(a: Any, *others: Any, out_shape: Any, **options: Any) -> Any:
    """2MNK for each item, from the shapes alone, as PyTorch counts its own sparse products too."""
    return 2 * math.prod(out_shape) * a[-1]


def _count_flops(operator: Any) -> None:
    flop_counter.register_flop_formula(operator)(_flops)
    # A counter copies the formulas when it is made, and this module may first be used inside one.
    for mode in _get_current_dispatch_mode_stack():
        if isinstance(mode, flop_counter._FlopCounterMode):
            mode.counter.flop_registry.setdefault(operator, flop_counter.flop_registry[operator])


def _define(name: str, *tags: Any) -> Any:
    LIBRARY.define(
        f"{name}(Tensor a, Tensor b, Tensor? a_handle=None, Tensor? b_handle=None, "
        'bool transposed=False, ScalarType? out_dtype=None, str precision="full", '
        "bool batch_invariant=False, bool compiled=False) -> Tensor",
        tags=(torch.Tag.pt2_compliant_tag, *tags),
    )
    operator = getattr(torch.ops.matloom, name).default
    LIBRARY.impl(name, _kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(operator, _fake, lib=LIBRARY)
    _count_flops(operator.overloadpacket)
    return operator


OF_TENSORS = _define("matmul")
# A handle is read on the CPU at each call. Inside one of the compiler's CUDA graphs that read would
# not be repeated, and every replay would use the first matrix.
OF_HANDLES = _define("prepared_matmul", torch.Tag.cudagraph_unsafe)


def dispatch(a: Any, b: Any, a_handle: Any, b_handle: Any, *options: Any) -> Any:
    operator = OF_TENSORS if a_handle is None and b_handle is None else OF_HANDLES
    return operator(a, b, a_handle, b_handle, *options)


def operate(a: Any, b: Any, a_handle: Any, b_handle: Any, *options: Any) -> Any:
    """Calls the kernel directly if nothing observes the dispatcher, which enters Python twice."""
    if _core.is_unobserved(a, b):
        return _kernel(a, b, a_handle, b_handle, *options)
    return dispatch(a, b, a_handle, b_handle, *options)
