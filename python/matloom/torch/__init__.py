"""The product as a PyTorch operator, with gradients."""

from matloom import _extras

_extras.require("torch", extra="torch")

from matloom.torch._function import matmul  # noqa: E402

__all__ = ["matmul"]
