"""Queues and events. `stalled` holds a queue up, so nothing here depends on timing."""

import concurrent.futures
import contextlib
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import matloom
from support import assert_same, run_python, values


@pytest.fixture
def queue():
    return matloom.Queue("cpu")


@contextlib.contextmanager
def stalled(queue):
    turn = queue._jobs.take_turn([])
    try:
        yield
    finally:
        turn.leave()


def submit_bad_index(queue, **options):
    matrix = scipy.sparse.csr_array(np.eye(2))
    matrix.indices[1] = 77
    return queue.matmul(matrix, np.ones((2, 2)), **options)


def test_products_run_in_order_while_the_caller_goes_on(queue, rng):
    a, b = np.zeros((5, 3)), values(rng, (4, 3, 7))
    with stalled(queue):
        c, first = queue.matmul(a, b)
        d, second = queue.matmul(c, b.mT)
        assert isinstance(first, matloom.Event)
        assert not first.done()
        assert not second.done()
        a[:] = values(rng, a.shape)  # nothing has read it yet
    second.wait()
    assert first.done()
    assert_same(d, a @ b @ b.mT)


def test_events_of_other_queues(queue, rng):
    a, other = values(rng, (3, 3)), matloom.Queue()
    with stalled(queue):
        b, earlier = queue.matmul(a, a)
        other.matmul(a, a)[1].wait()  # queues do not hold each other up
        c, later = other.matmul(b, a, depends=iter([earlier]))
        assert not later.done()
    other.wait()
    assert_same(c, a @ a @ a)


class Subclass(np.ndarray):
    pass


ONES = np.ones((3, 2))
IN_PLACE = {
    "scaled": lambda x: ((x, ONES), {"out": np.ones((2, 2)), "alpha": 2, "beta": np.float32(3)}),
    "overlap": lambda x: ((x, np.eye(3)[::-1], (x,)), {}),
    "types": lambda x: ((x, ONES), {"dtype": "f4", "out_dtype": "c8", "precision": "tf32"}),
    "invariant": lambda x: ((x, ONES), {"batch_invariant": True, "backend": "native"}),
    "vectors": lambda x: ((x[0], x[1]), {}),
    "empty": lambda x: ((x[:0], ONES), {}),
    "subclass": lambda x: ((x.view(Subclass), ONES), {}),
    "csr": lambda x: ((x, scipy.sparse.csr_array(ONES)), {}),
    "coo": lambda x: ((scipy.sparse.coo_array(ONES), x), {}),
    "prepared": lambda x: ((matloom.SparseMatrix(scipy.sparse.csr_array(ONES)).T, x.T), {}),
}


def sparse_view(x, step=1):
    matrix = scipy.sparse.csr_array(np.ones((2, 3 // step)))
    matrix.data = x.reshape(-1)[::step]
    return matrix


IN_PLACE["sparse values"] = lambda x: ((sparse_view(x), ONES), {})
COPIED = {
    "list": lambda x: (([x[0], x[1]], ONES), {}),
    "swapped": lambda x: ((x.view(">i8"), ONES), {}),
    "misaligned": lambda x: ((ONES[:, 0], np.ndarray(3, "i8", x, 1)), {}),
    "alpha": lambda x: ((ONES, ONES.T), {"alpha": x[0, 1, ...]}),
    "beta": lambda x: ((ONES.T, ONES, np.ones((2, 2))), {"beta": x[0, 1, ...]}),
    "sparse values": lambda x: ((sparse_view(x, 3), ONES[:1]), {}),
    "lil": lambda x: ((x, scipy.sparse.lil_array(ONES)), {}),
    "out of another type": lambda x: ((x, ONES, np.ones((2, 2), "f4")), {"beta": 2}),
    "swapped out": lambda x: ((x, ONES, np.ones((2, 2), ">f8")), {"beta": 2}),
}


def expected_of(case, x):
    arguments, options = case(x.copy())
    result = matloom.matmul(*arguments, **options)
    return np.asarray(result) if np.isscalar(result) else result


@pytest.mark.parametrize("case", IN_PLACE.values(), ids=IN_PLACE)
def test_calls_that_are_not_waited_for(queue, case):
    source, x = np.arange(1.0, 7).reshape(2, 3), np.zeros((2, 3))
    with stalled(queue):
        queue.matmul(np.eye(2), source, x)
        arguments, options = case(x)
        result, event = queue.matmul(*arguments, **options)
        assert not event.done()
    event.wait()
    assert_same(result, expected_of(case, source))


@pytest.mark.parametrize("across", [False, True], ids=["one queue", "two queues"])
@pytest.mark.parametrize("case", COPIED.values(), ids=COPIED)
def test_a_call_that_copies_sees_earlier_results(queue, case, across, monkeypatch):
    source, x = np.arange(1.0, 7).reshape(2, 3), np.zeros((2, 3))
    turn = queue._jobs.take_turn([])
    _, earlier = queue.matmul(np.eye(2), source, x)
    # The earlier product starts only when the call has read its arguments and wants its turn.
    original = matloom.Queue._multiply_here
    monkeypatch.setattr(
        matloom.Queue, "_multiply_here", lambda *args: (turn.leave(), original(*args))[1]
    )
    arguments, options = case(x)
    target, depends = (matloom.Queue(), [earlier]) if across else (queue, [])
    result, event = target.matmul(*arguments, **options, depends=depends)
    was_done = event.done()
    turn.leave()
    assert was_done
    assert_same(result, expected_of(case, source))


def test_a_sparse_matrix_has_the_values_of_its_submission(queue):
    matrix = matloom.SparseMatrix(scipy.sparse.eye_array(2, format="csr"))
    with stalled(queue):
        old, _ = queue.matmul(matrix, np.ones(2))
        matrix.set_values([2.0, 3.0])
        new, _ = queue.matmul(matrix, np.ones(2))
        del matrix
    queue.wait()
    assert (old.tolist(), new.tolist()) == ([1, 1], [2, 3])


def test_pytorch_tensors(queue):
    torch = pytest.importorskip("torch")
    z, out = torch.tensor([[1 + 2j]]), torch.zeros(1, 1, dtype=torch.complex64)
    with stalled(queue):
        square, _ = queue.matmul(z, z)
        c, _ = queue.matmul(square.conj().imag, torch.ones(1, 1).to_sparse())
    queue.matmul(square, z, out.conj())
    assert torch.equal(c, torch.tensor([[-4.0]]))
    assert torch.equal(out, torch.tensor([[-11 + 2j]]))


def test_the_vendor_back_end(queue):
    a = np.ones((2, 2))
    try:
        matloom.matmul(a, a, backend="vendor")
    except RuntimeError as error:
        pytest.skip(str(error))
    with pytest.raises(ValueError, match="vendor"):
        queue.matmul(scipy.sparse.csr_array(a), a, backend="vendor")
    with pytest.raises(TypeError, match=r"vendor|BLAS"):
        queue.matmul(a.astype(int), a.astype(int), backend="vendor")
    c, event = queue.matmul(a, a, backend="vendor")
    event.wait()
    assert_same(c, a @ a)


def test_refusals_at_submission(queue):
    a = np.ones((2, 2))
    with stalled(queue):
        with pytest.raises(ValueError, match="columns"):
            queue.matmul(a, ONES)
        with pytest.raises(ValueError, match="C has shape"):
            queue.matmul(a, a, np.empty((2, 3)))
        with pytest.raises(TypeError, match="complex"):
            queue.matmul(a, a, alpha=1j)
        with pytest.raises(TypeError, match="events, not a tuple"):
            queue.matmul(a, a, depends=[queue.matmul(a, a)])
        with pytest.raises(TypeError, match="list of events"):
            queue.matmul(a, a, depends=queue.matmul(a, a)[1])
    with pytest.raises(ValueError, match="C has shape"):
        queue.matmul([[1]], [[1]], a)
    queue.wait()


def test_bad_devices_and_streams():
    with pytest.raises(ValueError, match="'gpu'"):
        matloom.Queue("gpu")
    with pytest.raises((ValueError, RuntimeError), match=r"cannot use cuda:999|no CUDA"):
        matloom.Queue("cuda:999")
    with pytest.raises(ValueError, match="CPU has no stream"):
        matloom.Queue("cpu", stream=0)
    for stream in "default", -1, True:
        with pytest.raises(TypeError, match="must be a CUDA stream"):
            matloom.Queue("cuda", stream)


def test_a_failure_stops_later_and_dependent_work(queue):
    a, out, other = np.ones((2, 2)), np.zeros((2, 2)), matloom.Queue()
    _, bad = submit_bad_index(queue, out=out)
    _, behind = queue.matmul(a, a, out)
    _, dependent = other.matmul(a, a, out, depends=[bad])
    for waitable in queue, bad, behind, other, dependent, bad:
        with pytest.raises(ValueError, match="77"):
            waitable.wait()
    with pytest.raises(ValueError, match="77"):
        other.matmul(a.tolist(), a, out, depends=[bad])
    assert not out.any()
    queue.wait()
    for x in queue, other:
        x.matmul(a, a, out, beta=1)[1].wait()
    assert (out == 4).all()


def test_operands_live_as_long_as_the_work():
    queue, arrays = matloom.Queue(), [np.ones((2, 2)) for _ in range(3)]
    references = [weakref.ref(x) for x in arrays]
    with stalled(queue):
        event = queue.matmul(*arrays)[1]
        del arrays, queue
        assert all(x() is not None for x in references)
    event.wait()
    assert all(x() is None for x in references)


def test_operands_are_let_go_without_another_call(queue):
    a = np.ones((2, 2))
    reference = weakref.ref(a)
    queue.matmul(a, a)
    del a
    deadline = time.monotonic() + 60
    while reference() is not None and time.monotonic() < deadline:
        time.sleep(0.001)
    assert reference() is None


def test_threads_share_a_queue(queue):
    one, total = np.ones((1, 1)), np.zeros((1, 1))

    def add(i):
        queue.matmul(one if i % 3 else [[1.0]], one, total, beta=1)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(600)))
    queue.wait()
    assert total == 600


def test_the_example():
    done = run_python(Path(__file__).parents[2] / "examples" / "queues.py")
    assert (done.stdout, done.returncode) == ("trace: 1720.0\n", 0), done.stderr
