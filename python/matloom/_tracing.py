"""Plain `matmul` under one of PyTorch's tracers or dispatch modes."""

import importlib
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes


def refuse_if_recorded() -> None:
    """Refuses a call that a tracer cannot record, whose graph would return unwritten memory."""
    keys, internals = torch._C._TorchDispatchModeKey, torch._C
    if (
        any(internals._get_dispatch_mode(key) for key in (keys.PROXY, keys.FAKE, keys.FUNCTIONAL))
        or internals._dispatch_tls_is_dispatch_key_included(torch.DispatchKey.PreDispatch)
        or torch.jit.is_tracing()
    ):
        raise RuntimeError(
            "PyTorch is tracing a graph, which can hold a product of two tensors but no out, "
            "dtype, alpha, beta, scale, bias, activation, offsets, subscripts, backend or other "
            "kind of array: use the functions of matloom.torch, and PyTorch's own for the rest"
        )


def multiply(a: Any, b: Any, out_dtype: str | None, precision: str, batch_invariant: bool) -> Any:
    with _disable_current_modes():
        function = importlib.import_module("matloom.torch._function")
    dtype = out_dtype and getattr(torch, out_dtype)
    return function.uncast(a, b, dtype, precision, batch_invariant)
