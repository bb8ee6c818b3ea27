"""PyTorch and CuPy behind the same few methods, so that one test serves both."""

import numpy as np
import pytest

# Clock cycles that keep a stream busy for tens of milliseconds.
DELAY = 100_000_000


def gpu_torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")
    return torch


def arrays_of(matrix):
    """Of SciPy's or CuPy's CSR, CSC or COO."""
    if matrix.format == "coo":
        return matrix.row, matrix.col, matrix.data
    return matrix.indptr, matrix.indices, matrix.data


class PyTorch:
    def __init__(self):
        self.torch = gpu_torch()

    def dense(self, array):
        return self.torch.from_numpy(np.array(array)).cuda()

    def host(self, x):
        assert x.is_cuda
        return x.cpu().numpy()

    def sparse(self, matrix):
        """With SciPy's arrays just as they are, valid or not."""
        rows, cols, data = map(self.dense, arrays_of(matrix))
        indices = [self.torch.stack([rows, cols])] if matrix.format == "coo" else [rows, cols]
        make = getattr(self.torch, f"sparse_{matrix.format}_tensor")
        return make(*indices, data, matrix.shape, check_invariants=False)

    def arrays(self, x):
        if x.layout is self.torch.sparse_coo:
            return *x._indices(), x._values()
        if x.layout is self.torch.sparse_csr:
            return x.crow_indices(), x.col_indices(), x.values()
        return x.ccol_indices(), x.row_indices(), x.values()

    def address(self, x):
        return x.data_ptr()

    def current_stream(self):
        return self.torch.cuda.current_stream()

    def side_stream(self):
        """Makes current a stream that neither waits for the default one nor holds it up."""
        self.torch.cuda.synchronize()
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def copy_late(self, target, source):
        self.torch.cuda._sleep(DELAY)
        target.copy_(source)

    def capture(self, work):
        """A function that replays the work."""
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            work()
        return graph.replay


class CuPy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.formats = pytest.importorskip("cupyx.scipy.sparse")

    def dense(self, array):
        return self.cupy.asarray(array)

    def host(self, x):
        return x.get()

    def sparse(self, matrix):
        """With SciPy's arrays just as they are, which CuPy's constructors would check or cast."""
        result = getattr(self.formats, f"{matrix.format}_matrix")(matrix.shape)
        rows, cols, result.data = map(self.dense, arrays_of(matrix))
        if matrix.format == "coo":
            result.row, result.col = rows, cols
        else:
            result.indptr, result.indices = rows, cols
        return result

    def arrays(self, x):
        return arrays_of(x)

    def address(self, x):
        return x.data.ptr

    def current_stream(self):
        return self.cupy.cuda.get_current_stream()

    def side_stream(self):
        self.cupy.cuda.Device().synchronize()
        return self.cupy.cuda.Stream(non_blocking=True)

    def copy_late(self, target, source):
        wait = f"for (long long t = clock64(); clock64() - t < {DELAY};) {{}}"
        self.cupy.RawKernel(f'extern "C" __global__ void f() {{ {wait} }}', "f")((1,), (1,), ())
        self.cupy.copyto(target, source)

    def capture(self, work):
        with self.side_stream() as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        return graph.launch
