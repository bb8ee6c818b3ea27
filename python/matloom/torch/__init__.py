"""Products and layers as PyTorch operators, with gradients."""

from matloom import _extras

_extras.require("torch", extra="torch")

from matloom._einsum import transpose  # noqa: E402
from matloom.torch._convert import convert  # noqa: E402
from matloom.torch._converted import PackedConv1D, PackedLinear  # noqa: E402
from matloom.torch._einsum import einsum, tensordot  # noqa: E402
from matloom.torch._function import matmul  # noqa: E402
from matloom.torch._layers import grouped_matmul, linear  # noqa: E402
from matloom.torch._sequential import FusedSequential  # noqa: E402
from matloom.torch._sparse import sampled_matmul  # noqa: E402

__all__ = [
    "FusedSequential",
    "PackedConv1D",
    "PackedLinear",
    "convert",
    "einsum",
    "grouped_matmul",
    "linear",
    "matmul",
    "sampled_matmul",
    "tensordot",
    "transpose",
]
