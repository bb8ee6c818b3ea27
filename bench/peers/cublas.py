"""cuBLAS's product of bytes, called directly with PyTorch's handle and stream."""

import ctypes
from typing import Any

# From library_types.h and cublas_api.h.
R_8I, R_32I, COMPUTE_32I, DEFAULT_ALGORITHM = 3, 10, 72, -1


def multiply_bytes(torch: Any, a: Any, b: Any, c: Any) -> None:
    """`c = a @ b` for dense matrices and a row-major `c`, which cuBLAS sees as `b.T @ a.T`."""
    library = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.partition('.')[0]}")

    def matrix(x: Any, type_code: int) -> tuple[ctypes.c_void_p, int, int]:
        return ctypes.c_void_p(x.data_ptr()), type_code, max(x.stride())

    status = library.cublasGemmEx(
        ctypes.c_void_p(torch.cuda.current_blas_handle()),
        *(int(x.stride(1) != 1) for x in (b, a)),
        *(c.shape[1], c.shape[0], a.shape[1]),
        *(ctypes.byref(ctypes.c_int(1)), *matrix(b, R_8I), *matrix(a, R_8I)),
        *(ctypes.byref(ctypes.c_int(0)), *matrix(c, R_32I)),
        *(COMPUTE_32I, DEFAULT_ALGORITHM),
    )
    if status:
        raise RuntimeError(f"cublasGemmEx gave status {status}")
