"""Queues on a GPU, with PyTorch's and CuPy's arrays and streams."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse

import matloom
from gpu_libraries import CuPy, PyTorch
from support import assert_same, needs_gpu, run_python, run_script, values

pytestmark = [needs_gpu, pytest.mark.filterwarnings("ignore:Sparse")]


@pytest.fixture(params=[PyTorch, CuPy])
def gpu(request):
    return request.param()


def test_a_product_follows_the_current_stream_and_other_queues(gpu, rng):
    source = values(rng, (40, 40))
    first, second = matloom.Queue("cuda"), matloom.Queue("cuda:0")
    assert first.device == "cuda:0"
    a, late = gpu.dense(0 * source), gpu.dense(source)
    with gpu.side_stream():
        gpu.copy_late(a, late)
        square, squared = first.matmul(a, a)
    cube, cubed = second.matmul(square, late, alpha=2, depends=[squared])
    cubed.wait()
    assert squared.done()
    assert_same(gpu.host(cube), 2 * source @ source @ source)


@pytest.mark.parametrize("by_address", [False, True])
def test_a_borrowed_stream_orders_work_on_both_sides(gpu, rng, by_address):
    source = values(rng, (40, 40))
    a, late = gpu.dense(0 * source), gpu.dense(source)
    with gpu.side_stream():
        stream = gpu.current_stream()
        address = getattr(stream, "cuda_stream", None) or stream.ptr
        queue = matloom.Queue("cuda", address if by_address else stream)
        gpu.copy_late(a, late)
        square, event = queue.matmul(a, a)
        cube = matloom.matmul(square, late)
        stream.synchronize()
    assert event.done()
    assert_same(gpu.host(cube), source @ source @ source)


def test_operands_live_until_the_product_ends(gpu):
    queue, a = matloom.Queue("cuda"), gpu.dense(np.ones((8, 8)))
    turn = queue._jobs.take_turn([])
    result, event = queue.matmul(a, a)
    reference = weakref.ref(a)
    del a
    gc.collect()
    assert reference() is not None
    assert not event.done()
    turn.leave()
    event.wait()
    assert reference() is None
    assert_same(gpu.host(result), np.full((8, 8), 8.0))


def test_dependencies_between_the_cpu_and_the_gpu(gpu):
    host, device, ones = matloom.Queue(), matloom.Queue("cuda"), np.ones((2, 2))
    turn = host._jobs.take_turn([])
    _, first = host.matmul(ones, ones)
    _, second = device.matmul(gpu.dense(ones), gpu.dense(ones), depends=[first])
    _, third = matloom.Queue().matmul(ones, ones, depends=[second])
    assert not second.done()
    assert not third.done()
    turn.leave()
    third.wait()
    assert second.done()


def test_a_call_that_python_finishes_is_done_on_return(gpu, rng):
    a, queue = values(rng, (9, 9)), matloom.Queue("cuda")
    x, out, two = gpu.dense(a), gpu.dense(np.ones((9, 9), "f4")), gpu.dense(np.array(2.0))
    square, _ = queue.matmul(x, x, backend="vendor")
    with gpu.side_stream():
        _, event = queue.matmul(square, x, out, beta=1)
        gpu.copy_late(two, gpu.dense(np.array(3.0)))
        cube, _ = queue.matmul(square, x, alpha=two)
    assert event.done()
    assert_same(gpu.host(out), (a @ a @ a + 1).astype("f4"))
    assert_same(gpu.host(cube), 3 * a @ a @ a)


def test_sparse_operands_and_their_errors(gpu, rng):
    queue, b = matloom.Queue("cuda"), values(rng, (2, 3))
    matrix = scipy.sparse.csr_array(2 * np.eye(2))
    result, _ = queue.matmul(matloom.SparseMatrix(gpu.sparse(matrix)), gpu.dense(b))
    queue.wait()
    assert_same(gpu.host(result), 2 * b)
    matrix.indices[1] = 77
    queue.matmul(gpu.sparse(matrix), gpu.dense(b), result)
    with pytest.raises(ValueError, match="77"):
        queue.wait()
    assert_same(gpu.host(result), 2 * b)


def test_refusals(gpu):
    x = gpu.dense(np.eye(2))
    with pytest.raises(ValueError, match="on cuda:0 but the queue is on cpu"):
        matloom.Queue().matmul(x, x)
    with pytest.raises(ValueError, match="on cpu but the queue is on cuda:0"):
        matloom.Queue("cuda").matmul(np.eye(2), np.eye(2))


def test_a_capture_is_refused_and_left_intact(gpu):
    queue, x, out = matloom.Queue("cuda"), gpu.dense(np.eye(2)), gpu.dense(np.zeros((2, 2)))
    scalar = gpu.dense(np.array(2.0))

    def work():
        for alpha in 2, scalar:
            with pytest.raises(ValueError, match="cannot be captured"):
                queue.matmul(x, x, out, alpha=alpha)
        matloom.matmul(x, x, out)

    gpu.capture(work)()
    assert_same(gpu.host(out), np.eye(2))


def test_a_fault_of_the_gpu_reaches_wait():
    pytest.importorskip("cupy")
    script = """
        import cupy, os, pytest
        x, queue = cupy.asarray(np.eye(2)), matloom.Queue("cuda")
        queue.matmul(x, x)[1].wait()
        code = "for (long long t = clock64(); clock64() - t < 1000000000;) {} __trap();"
        cupy.RawKernel(f'extern "C" __global__ void f() {{ {code} }}', "f")((1,), (1,), ())
        _, event = queue.matmul(x, x, cupy.empty((2, 2)))
        with pytest.raises(RuntimeError, match="CUDA could not"):
            event.wait()
        assert event.done()
        os._exit(0)  # CuPy complains of each array that it can no longer free
    """
    run_script(script)


def test_an_error_that_nothing_waits_for_fails_the_process():
    pytest.importorskip("cupy")
    script = """if True:
        import cupy, cupyx.scipy.sparse, matloom, numpy, scipy.sparse
        s = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(numpy.eye(2)))
        s.indices = cupy.asarray(numpy.array([0, 77], "i4"))
        matloom.Queue("cuda").matmul(s, cupy.asarray(numpy.eye(2)))
    """
    done = run_python("-c", script)
    assert done.returncode == 1
    assert "nothing waited for it" in done.stderr


@pytest.mark.parametrize("by_address", [False, True])
def test_a_dropped_result_is_not_reused_while_the_borrowed_stream_writes_it(gpu, by_address):
    a, seven = gpu.dense(np.ones((300, 300))), gpu.dense(np.full((300, 300), 7.0))
    side = gpu.side_stream()
    with side:
        stream = gpu.current_stream()
    address = getattr(stream, "cuda_stream", None) or stream.ptr
    result, event = matloom.Queue("cuda", address if by_address else stream).matmul(a, a)
    event.wait()
    with side:
        gpu.copy_late(result, seven)
    del result
    fresh = [a + 1 for _ in range(4)]
    stream.synchronize()
    assert {x for each in fresh for x in gpu.host(each).flat} == {2}


def test_a_tensor_that_is_given_other_memory_leaves_the_old_to_the_queue():
    torch = PyTorch().torch
    queue, a = matloom.Queue("cuda"), torch.ones(300, 300, device="cuda")
    turn = queue._jobs.take_turn([])
    result, event = queue.matmul(a, a)
    result.set_()
    fresh = [a + 1 for _ in range(4)]
    turn.leave()
    event.wait()
    assert torch.stack(fresh).unique().tolist() == [2]
