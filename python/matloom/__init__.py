"""Matrix multiplication for any strides, batch shape, element type and sparsity."""

from matloom._core import __version__, get_num_threads, matmul, set_num_threads
from matloom._general import explain

__all__ = ["__version__", "explain", "get_num_threads", "matmul", "set_num_threads"]
