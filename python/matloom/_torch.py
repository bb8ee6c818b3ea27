"""PyTorch tensors. Imported only when a caller has passed one.

They are read through their own attributes, because DLPack drops the lazy sign flag.
"""

from typing import Any

import torch
from torch.autograd import forward_ad

from matloom import _core
from matloom._operands import (
    CPU,
    Dense,
    Library,
    Sparse,
    check_sparse_arrays,
    check_sparse_axes,
    device_name,
)
from matloom._types import DType, element_type, requested_type, resolve

_FORMATS = {torch.sparse_coo: "coo", torch.sparse_csr: "csr", torch.sparse_csc: "csc"}
_TYPES = {x: getattr(torch, x.name) for x in DType}


def _keys(*names: str) -> int:
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, names[0]))
    for name in names[1:]:
        keys = keys.add(getattr(torch.DispatchKey, name))
    return int(keys.raw_repr())


_PLAIN_THREAD = _keys("BackendSelect", "ADInplaceOrView")
_PLAIN_TENSORS = {
    _keys(x, "ADInplaceOrView", f"Autograd{x}", f"Autocast{x}") for x in ("CPU", "CUDA")
}


def are_plain(a: Any, b: Any) -> bool:
    """Whether these are dense tensors without lazy flags, under no mode, transform or tracer."""
    return (
        torch._C._dispatch_keys(a).raw_repr() in _PLAIN_TENSORS
        and torch._C._dispatch_keys(b).raw_repr() in _PLAIN_TENSORS
        and torch._C._dispatch_tls_local_include_set().raw_repr() == _PLAIN_THREAD
    )


def _kind(array: Any) -> str:
    return "nested" if array.is_nested else str(array.layout).removeprefix("torch.")


def _has_tangent(array: Any) -> bool:
    if forward_ad._current_level < 0 or array.layout is not torch.strided:
        return False
    # Unpacking makes a view, which aborts inside a dispatch mode unless views are let through.
    with torch._C._SetExcludeDispatchKeyGuard(torch.DispatchKey.ADInplaceOrView, False):
        return forward_ad.unpack_dual(array).tangent is not None


def _check_gradient(what: str, array: Any) -> None:
    if array.requires_grad and torch.is_grad_enabled():
        fault = "requires grad", "detach it, or work under torch.no_grad()"
    elif torch.func.debug_unwrap(array, recurse=False) is not array:
        fault = "belongs to a torch.func transform", "or multiply outside the transform"
    elif _has_tangent(array):
        fault = "has a forward-mode tangent", "or detach it"
    else:
        return
    raise RuntimeError(
        f"{what} {fault[0]}, and only matloom.torch.matmul records derivatives: "
        f"use that, {fault[1]}"
    )


def _sparse_arrays(form: str, array: Any) -> tuple[Any, Any, Any]:
    if form == "coo":  # `indices` and `values` refuse a tensor that is not coalesced
        rows, cols = array._indices()
        return rows, cols, array._values()
    if form == "csr":
        return array.crow_indices(), array.col_indices(), array.values()
    return array.ccol_indices(), array.row_indices(), array.values()


class Torch(Library):
    name = "PyTorch"

    def read(self, what: str, array: Any) -> Dense:
        if array.layout is not torch.strided or array.is_nested:
            raise TypeError(f"{what} is a PyTorch {_kind(array)} tensor, and must be a dense one")
        _check_gradient(what, array)
        if not (array.is_cpu or array.is_cuda):
            raise ValueError(f"{what} is on the device {array.device}, not a CPU or a CUDA GPU")
        return Dense(
            array.data_ptr(),
            element_type(what, array.dtype),
            tuple(array.shape),
            array.stride(),
            array.get_device() if array.is_cuda else CPU,
            array.is_conj(),
            array.is_neg(),
            array,
        )

    def read_sparse(self, what: str, array: Any) -> Sparse | None:
        if array.layout is torch.strided or array.is_nested:
            return None
        form, shape = _FORMATS.get(array.layout), tuple(array.shape)
        if form is None or array.dense_dim() > 0 or array.ndim > 2:
            variety = "" if form is None else "hybrid " if array.dense_dim() > 0 else "batched "
            raise TypeError(
                f"{what} is a {variety}PyTorch {_kind(array)} tensor of shape {shape}: "
                "matloom takes COO, CSR and CSC with two sparse axes and no others"
            )
        check_sparse_axes(what, shape)
        _check_gradient(what, array)
        rows, cols, values = _sparse_arrays(form, array)
        check_sparse_arrays(what, form, shape, rows, cols, values)
        index_type = torch.int32 if rows.dtype == cols.dtype == torch.int32 else torch.int64
        rows, cols = rows.to(index_type).contiguous(), cols.to(index_type).contiguous()
        vector = self.write(what, values.contiguous())
        return Sparse(
            values=vector.address,
            dtype=vector.dtype,
            shape=shape,
            rows=rows.data_ptr(),
            device=vector.device,
            cols=cols.data_ptr(),
            index_dtype=element_type(what, index_type),
            entries=len(values),
            compressed=form != "coo",
            transpose=form == "csc",
            owner=(rows, cols, vector.owner),
        )

    def multiply_plain(
        self, a: Any, b: Any, out_dtype: object, precision: int, batch_invariant: bool
    ) -> Any:
        if not (isinstance(b, torch.Tensor) and are_plain(a, b)) or forward_ad._current_level >= 0:
            return None
        device = a.get_device()
        records = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
        if records or b.get_device() != device:
            return None
        x, y = element_type("A", a.dtype), element_type("B", b.dtype)
        inputs, result = resolve(x, y, None, requested_type("out_dtype", out_dtype))
        shape = _core.result_shape(a.shape, b.shape)
        c = a.new_empty(shape, dtype=_TYPES[result])
        # The leading fields of `Dense` and `Options`, which take longer to make than plain tuples.
        _core.multiply(
            (a.data_ptr(), x, a.shape, a.stride(), device, False),
            (b.data_ptr(), y, b.shape, b.stride(), device, False),
            (c.data_ptr(), result, shape, c.stride(), device, False),
            (1, 0, inputs, precision, batch_invariant, self.stream(device), 0),
        )
        return c

    def write(self, what: str, array: Any) -> Dense:
        dense = self.read(what, array)
        if dense.conjugate or dense.negated:
            return self.read(what, array.resolve_conj().resolve_neg())
        return dense

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        return torch.empty(shape, dtype=_TYPES[dtype], device=device_name(device))

    def one(self, dtype: DType, device: int) -> Any:
        return self.empty((1,), dtype, device).fill_(1)

    def assign(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def stream(self, device: int) -> int:
        # `torch.cuda.current_stream` takes as long as a launch, to wrap this in an object.
        return 0 if device == CPU else int(torch._C._cuda_getCurrentRawStream(device))

    def written(self, out: Any) -> None:
        # Autograd then notices if it had saved the old values for a backward pass.
        torch.autograd.graph.increment_version(out)
