"""backend="vendor" on a GPU: cuBLAS."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import matloom
from gpu_libraries import CuPy, PyTorch
from support import assert_same, needs_gpu, run_script, values

pytestmark = needs_gpu


def vendor(*operands, **options):
    return matloom.matmul(*operands, backend="vendor", **options)


@pytest.fixture(params=[PyTorch, CuPy])
def gpu(request):
    library = request.param()
    one = library.dense(np.ones(1))
    try:
        matloom.explain(one, one, backend="vendor")
    except RuntimeError as error:
        if "cannot open shared object" not in str(error):
            raise
        pytest.skip(str(error))
    return library


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16"])
def test_sliced_and_broadcast_operands_on_the_current_stream(gpu, rng, dtype):
    a, b = values(rng, (2, 3, 14), dtype), values(rng, (5, 7), dtype)
    x, late, y = gpu.dense(0 * a), gpu.dense(a), gpu.dense(b)
    with gpu.side_stream():
        gpu.copy_late(x, late)
        result = gpu.host(vendor(x[..., ::2], y.T))
    assert_same(result, a[..., ::2].copy() @ b.T)
    assert "libcublas" in matloom.explain(x[..., ::2], y.T, backend="vendor")


def test_a_graph_whose_capture_is_the_first_use(gpu):
    script = f"""
        import gpu_libraries
        gpu = gpu_libraries.{type(gpu).__name__}()
        a, out = gpu.dense(np.ones((64, 128))), gpu.dense(np.zeros((64, 64)))
        work = lambda: matloom.matmul(a[:, ::2], a[:, 64:], out, beta=1, backend="vendor")
        replay = gpu.capture(work)
        replay()
        replay()
        assert (gpu.host(out) == 128).all()
    """
    run_script(script, PYTHONPATH=os.pathsep.join(sys.path))


def test_offsets_beyond_32_bits(gpu):
    n = 46_341
    column = gpu.dense((np.arange(n) % 7).astype("f2")[:, None])
    result = vendor(column, gpu.dense(np.full((1, n), 2, "f2")))
    assert_same(gpu.host(result[-2:, -3:]), np.full((2, 3), 2, "f2") * gpu.host(column[-2:]))
    assert_same(gpu.host(vendor(result[:, :: n - 1], column[1:3])), 6 * gpu.host(column))


def test_threads_on_their_own_streams_get_the_same_bits(gpu, rng):
    a, b = (gpu.dense(rng.standard_normal(shape, "f4")) for shape in ((33, 50_000), (50_000, 20)))

    def work(_):
        with gpu.side_stream():
            return {gpu.host(vendor(a, b)).tobytes() for _ in range(10)}

    with ThreadPoolExecutor(4) as pool:
        assert len(set().union(*pool.map(work, range(4)))) == 1


def test_integers_are_refused(gpu):
    x = gpu.dense(np.ones((2, 2), "i1"))
    with pytest.raises(TypeError, match=r"A is i8, but the vendor back end has only f16.*cuda:0"):
        vendor(x, x)


def test_the_library_is_loaded_only_on_request():
    pytest.importorskip("cupy")
    script = """
        import cupy, pytest
        x = cupy.asarray([2.0])
        assert matloom.matmul(x, x).get() == 4
        with pytest.raises(RuntimeError, match="MATLOOM_CUBLAS=libabsent.so"):
            matloom.matmul(x, x, backend="vendor")
    """
    run_script(script, MATLOOM_CUBLAS="libabsent.so")
