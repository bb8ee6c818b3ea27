"""PyTorch's products, which are replaced in its dispatcher, and its contractions on the CPU."""

import contextlib
import functools
import sys
from typing import Any

from matloom import _core
from matloom._accelerate._einsum import LEAST_WORK, corner, read_pair
from matloom._core import hooks
from matloom._einsum import tensordot_subscripts


def _are_plain(torch: Any, a: Any, b: Any) -> bool:
    """Whether they are large, and nothing in PyTorch records, changes or watches their product."""
    if not all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in (a, b)):
        return False
    if torch.compiler.is_compiling() or torch.overrides.has_torch_function((a, b)):
        return False
    watched = (
        torch._C._is_any_autocast_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch.autograd.forward_ad._current_level >= 0
        or torch.jit.is_tracing()
        or (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad))
    )
    return bool(
        not watched
        and (a.numel() + b.numel() >= LEAST_WORK or hooks.claims_all())
        and a.dtype == b.dtype
        and a.dtype in (torch.float32, torch.float64, torch.complex64, torch.complex128)
        and all(x.is_cpu and x.layout == torch.strided and not x.is_nested for x in (a, b))
    )


def _contract(torch: Any, subscripts: str, a: Any, b: Any, host: Any) -> Any:
    """`host` takes two operands."""
    pair = read_pair(subscripts, a.shape, b.shape)
    if pair is None or not pair.beats_copies(a.stride(), b.stride()):
        return host(a, b)
    like = host(a[corner(a.shape)], b[corner(b.shape)])
    order = sorted(range(like.ndim), key=like.stride, reverse=True)
    result = torch.empty_permuted(pair.shape, order, dtype=a.dtype, device="cpu")
    run = functools.partial(_core.contract, subscripts, a.detach(), b.detach(), out=result)
    done = hooks.contract_tensors(run, _core.element_type("a", a.dtype), *pair.sizes)
    return result if done else host(a, b)


@functools.cache
def _contractions(torch: Any) -> dict[str, Any]:
    """Stand-ins for what `torch.einsum` and `torch.tensordot` call after checking arguments."""
    host = torch._C._VariableFunctions

    def einsum(subscripts: Any, operands: Any, **options: Any) -> Any:
        if options or len(operands) != 2 or not _are_plain(torch, *operands):
            return host.einsum(subscripts, operands, **options)
        a, b = operands
        return _contract(torch, subscripts, a, b, lambda *pair: host.einsum(subscripts, pair))

    def tensordot(a: Any, b: Any, of_a: Any, of_b: Any, **options: Any) -> Any:
        subscripts = None
        if not options and _are_plain(torch, a, b):
            with contextlib.suppress(TypeError, ValueError):
                subscripts = tensordot_subscripts(a.shape, b.shape, (of_a, of_b))
        if subscripts is None:
            return host.tensordot(a, b, of_a, of_b, **options)
        return _contract(torch, subscripts, a, b, lambda *pair: host.tensordot(*pair, of_a, of_b))

    functions = {"einsum": einsum, "tensordot": tensordot}
    # TorchScript, where PyTorch still has it, compiles the code that calls them.
    if script := sys.modules.get("torch.jit._builtins"):
        for name, function in functions.items():
            script._register_builtin(function, f"aten::{name}")
    return functions


def multiply_pair(a: Any, b: Any) -> Any:
    """Two COO or two CSR matrices, for the extension's kernels. None if PyTorch is to do it."""
    torch, shape = sys.modules["torch"], (a.shape[0], b.shape[1])
    try:
        like = torch.empty(0, device="cpu")
        starts, cols, values = _core.multiply_pair(a.detach(), b.detach(), like, False)
    except (ValueError, TypeError, MemoryError):
        return None
    if not a.is_sparse:
        return torch.sparse_csr_tensor(starts, cols, values, shape, check_invariants=False)
    indices = torch._convert_indices_from_csr_to_coo(starts, cols)
    return torch.sparse_coo_tensor(
        indices, values, shape, is_coalesced=True, check_invariants=False
    )


def hook(torch: Any, undo: contextlib.ExitStack) -> None:
    undo.callback(hooks.unhook_torch)
    hooks.hook_torch()
    for name, function in _contractions(torch).items():
        setattr(torch._VF, name, function)
        undo.callback(delattr, torch._VF, name)
