"""Products while PyTorch's or CuPy's allocator holds nearly all of the GPU, unused."""

import pytest

from support import needs_gpu, run_script

pytestmark = needs_gpu

LIBRARIES = {
    "torch": """
        import torch
        ones = lambda *shape: torch.ones(shape, device="cuda")
        sparse = torch.eye(4097, device="cuda").to_sparse_csr()
        free = lambda: torch.cuda.mem_get_info()[0]
        fill = lambda: torch.empty(max(free() - 2**25, 1), dtype=torch.uint8, device="cuda")
    """,
    "cupy": """
        import cupy, cupyx.scipy.sparse
        ones = lambda *shape: cupy.ones(shape, "f4")
        sparse = cupyx.scipy.sparse.eye(4097, dtype="f4", format="csr")
        fill = lambda: cupy.empty(max(cupy.cuda.Device().mem_info[0] - 2**25, 1), "u1")
    """,
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_workspace_comes_from_the_operands_library(library):
    pytest.importorskip(library)
    run_script(
        LIBRARIES[library]
        + """
        a, out, queue = ones(4097, 4097), ones(4097, 4097), matloom.Queue("cuda")
        assert int(matloom.explain(a, a, a).split("workspace:")[1].split()[0]) > 2**25
        float(matloom.matmul(a[:9, :9], a[:9, :9]).min())  # loads the kernels
        fill()
        assert float(matloom.matmul(a, a, a, alpha=1 / 4097).min()) > 0.999
        prepared = matloom.SparseMatrix(sparse)
        assert float(matloom.matmul(prepared, a, out, alpha=2).min()) > 1.99
        fill()
        queue.matmul(out, out, out)[1].wait()
        assert float(out.min()) > 16000
    """
    )
