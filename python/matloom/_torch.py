"""PyTorch tensors. Imported only when a caller has passed one.

They are read through their own attributes, because DLPack drops the lazy sign flag.
"""

from typing import Any

import torch

from matloom._operands import CPU, Dense, Library, device_name
from matloom._types import DType, element_type


class Torch(Library):
    name = "PyTorch"

    def read(self, what: str, array: Any) -> Dense:
        if array.layout is not torch.strided or array.is_nested:
            kind = "nested" if array.is_nested else str(array.layout).removeprefix("torch.")
            raise TypeError(
                f"{what} is a PyTorch {kind} tensor: matloom takes dense tensors, "
                "and sparse matrices from SciPy"
            )
        if array.requires_grad and torch.is_grad_enabled():
            raise RuntimeError(
                f"{what} requires grad, and matloom records no gradient: "
                "detach it, or call matmul under torch.no_grad()"
            )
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

    def write(self, what: str, array: Any) -> Dense:
        dense = self.read(what, array)
        if dense.conjugate or dense.negated:
            return self.read(what, array.resolve_conj().resolve_neg())
        return dense

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=device_name(device))

    def one(self, dtype: DType, device: int) -> Any:
        return self.empty((1,), dtype, device).fill_(1)

    def assign(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def stream(self, device: int) -> int:
        return 0 if device == CPU else int(torch.cuda.current_stream(device).cuda_stream)

    def written(self, out: Any) -> None:
        # Autograd then notices if it had saved the old values for a backward pass.
        torch.autograd.graph.increment_version(out)
