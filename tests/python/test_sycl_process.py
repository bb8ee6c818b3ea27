"""Products on dpctl's queues while they are under way: order, lifetimes, late errors and exit."""

import textwrap

import pytest

from support import import_dpnp, run_python

import_dpnp()

PRELUDE = '''
import contextlib, os, resource, threading, time, weakref
import numpy as np, pytest, scipy.sparse, matloom, dpctl, dpnp

a = np.arange(36, dtype="f4").reshape(6, 6) % 3
queue = dpctl.SyclQueue()
order = dpctl.utils.SequentialOrderManager[queue]

def put(x):
    return dpnp.asarray(x, sycl_queue=queue, usm_type="shared")

def peek(x):
    """The memory as it is now, without waiting."""
    return np.ndarray(x.shape, x.dtype, x.get_array().usm_data)

def hold_up(action):
    """Adds a host task of dpctl's to the order, which calls `action` with the GIL."""
    class Last:
        def __del__(self):
            if threading.get_native_id() == os.getpid():
                os._exit(3)  # the task was not the last to let go
            action()
    event = queue._submit_keep_args_alive((Last(),), order.submitted_events)
    order.add_event_pair(event, event)

@contextlib.contextmanager
def held_up(then=lambda: None):
    """Nothing in the order can run during the block, so a call that waits for it never returns."""
    go = threading.Event()
    hold_up(lambda: then() if go.wait(30) else os._exit(4))
    try:
        yield
        time.sleep(0.05)  # for work that has jumped the order
    finally:
        go.set()

@contextlib.contextmanager
def no_room_for_a_layout():
    """Gives operands whose product takes much memory when it runs, and none before."""
    n = 8_000_000
    parts = np.ones(n, "i1"), np.zeros(n, "i4"), np.arange(0, n + 1, 1000, dtype="i4")
    s = matloom.SparseMatrix(scipy.sparse.csr_array(parts), device=queue)
    operands = s, put(np.ones(1, complex)), put(np.zeros(n // 1000, complex))
    matloom.matmul(put(a), put(a)).asnumpy()  # starts SYCL's threads
    limits = resource.getrlimit(resource.RLIMIT_AS)
    def limit():
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**24, limits[1]))
    with held_up(limit):
        yield operands
    queue.wait()
    resource.setrlimit(resource.RLIMIT_AS, limits)
'''


def run(script, status=0, **environment):
    done = run_python("-c", PRELUDE + textwrap.dedent(script), **environment)
    assert done.returncode == status, done.stderr
    return done


# With its default of one thread for host tasks, SYCL would keep them in order by itself.
def test_order_and_lifetimes_of_a_gpus_kernels():
    run(
        """
        x = put(a)
        assert "host task" not in matloom.explain(x, x)
        s = matloom.SparseMatrix(scipy.sparse.csr_array(a), device=queue)
        doubled = put(2 * scipy.sparse.csr_array(a).data)
        (s @ x).asnumpy()  # on a GPU, making a layout waits

        # Products follow dpctl's work and each other, and dpnp's work follows them.
        x, out = put(0 * a), put(a.astype("f8"))
        memory = peek(x)
        with held_up(lambda: np.copyto(memory, a)):
            cube = matloom.matmul(matloom.matmul(x, x), x)
            matloom.matmul(x, x, out, alpha=2, beta=1)
            before = s @ x
            s.set_values(doubled)
            after = s @ x
            copy = cube.copy()
            del s
        order.wait()
        assert (peek(copy) == a @ a @ a).all() and (peek(out) == 2 * a @ a + a).all()
        assert (peek(before) == a @ a).all() and (peek(after) == 2 * a @ a).all()

        # Operands live until the end, and no longer.
        arrays = [put(y).get_array() for y in (a, a, a, np.float32(2), np.float32(3))]
        alive, memory = [weakref.ref(y) for y in arrays], peek(dpnp.asarray(arrays[2]))
        with held_up():
            matloom.matmul(*arrays[:3], alpha=arrays[3], beta=arrays[4])
            del arrays
            assert all(each() is not None for each in alive)
        order.wait()
        time.sleep(0.01)
        assert all(each() is None for each in alive)
        assert (memory == 2 * a @ a + 3 * a).all()
        """,
        MATLOOM_SYCL_KERNELS="gpu",
        SYCL_QUEUE_THREAD_POOL_SIZE="3",
    )


@pytest.mark.parametrize(("kernels", "task_threads"), [("auto", "1"), ("auto", "3"), ("gpu", "3")])
def test_a_queue_follows_the_operands_queue_and_may_join_its_order(kernels, task_threads):
    run(
        """
        matloom.matmul(put(a), put(a)).asnumpy()
        for device in f"sycl:{dpctl.get_devices().index(queue.sycl_device)}", queue:
            x, jobs = put(0 * a), matloom.Queue(device)
            memory = peek(x)
            with held_up(lambda: np.copyto(memory, a)):
                square, event = jobs.matmul(x, x)
                time.sleep(0.05)  # for the Queue to start waiting, which must block nobody
                x.copy()
                assert not event.done()
            order.wait() if device is queue else event.wait()
            assert (peek(square) == a @ a).all()
        """,
        MATLOOM_SYCL_KERNELS=kernels,
        SYCL_QUEUE_THREAD_POOL_SIZE=task_threads,
    )


# If a host task ends after a barrier, the runtime's next barrier forgets the others.
@pytest.mark.parametrize("kernels", ["auto", "gpu"])
@pytest.mark.parametrize(
    "product",
    [
        "ended(*matloom.Queue(queue).matmul(x, y))",
        "ended(*matloom.Queue(name).matmul(x, y))",
        "matloom.PackedMatrix(x).dequantize() @ y",
    ],
    ids=["borrowed", "own", "packed"],
)
def test_dpctls_host_tasks_are_followed_across_a_barrier(kernels, product):
    run(
        f"""
        def ended(result, event):
            event.wait()
            return result
        name = f"sycl:{{dpctl.get_devices().index(queue.sycl_device)}}"
        x, y = put(0 * a), put(a)
        ({product}).asnumpy()  # compiles the kernels
        memory = peek(x)
        queue.submit_barrier().wait()
        hold_up(lambda: time.sleep(0.02))
        hold_up(lambda: (time.sleep(0.2), np.copyto(memory, a)))
        time.sleep(0.1)
        assert (({product}).asnumpy() == a @ a).all()
        """,
        MATLOOM_SYCL_KERNELS=kernels,
        SYCL_QUEUE_THREAD_POOL_SIZE="3",
    )


def test_a_result_is_whole_while_another_thread_waits_for_the_queue():
    run("""
        x, out = put(0 * a), put(0 * a)
        memory = peek(x)
        hold_up(lambda: (time.sleep(0.5), np.copyto(memory, a)))
        matloom.matmul(x, x, out)
        other = threading.Thread(target=queue.wait)
        other.start()
        time.sleep(0.1)
        assert (out.asnumpy() == a @ a).all()
    """)


def test_a_late_error_reaches_the_event():
    done = run("""
        with no_room_for_a_layout() as operands:
            _, event = matloom.Queue(queue).matmul(*operands)
        with pytest.raises(MemoryError):
            event.wait()
    """)
    assert not done.stderr


def test_a_late_error_that_no_wait_has_raised_fails_the_process():
    script = """
        with no_room_for_a_layout() as operands:
            matloom.Queue(queue).matmul(*operands)
    """
    assert "a queued product failed, and nothing waited for it" in run(script, status=1).stderr


@pytest.mark.parametrize("kernels", ["auto", "gpu"])
def test_threads_and_exit(kernels):
    """The last handler runs after matloom's and dpctl's own."""
    script = """
        # The threads copy nothing: dpctl's copies wait for the whole queue, which can crash
        # Intel's runtime for CPUs while another thread submits to it.
        def work(x):
            results.extend([matloom.matmul(matloom.matmul(x, x), x) for _ in range(50)])
        results = []
        threads = [threading.Thread(target=work, args=[put(a)]) for _ in range(3)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        assert len(results) == 150 and all((y.asnumpy() == a @ a @ a).all() for y in results)

        def last():
            print(peek(pending).sum(), peek(matloom.matmul(x, x)).sum())
        x = put(a)
        hold_up(lambda: time.sleep(0.2))
        pending = matloom.matmul(x, x, put(0 * a))
    """
    first = "import atexit\natexit.register(lambda: last())\n"
    done = run_python("-c", first + PRELUDE + textwrap.dedent(script), MATLOOM_SYCL_KERNELS=kernels)
    assert (done.returncode, done.stdout, done.stderr) == (0, "216.0 216.0\n", "")


def test_a_dpctl_of_another_runtime_is_refused():
    run("""
        dpctl._sycl_queue.__file__ = np._core._multiarray_umath.__file__  # which uses none
        with pytest.raises(RuntimeError, match="different SYCL runtimes"):
            matloom.matmul(put(a), put(a))
    """)
