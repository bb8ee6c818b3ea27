"""matloom.dask on a cluster of two worker processes, which these tests start on loopback."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import matloom
from support import assert_same, run_python

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
matmul = matloom.dask.matmul


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its status pages remain
            local_directory=tmp_path_factory.mktemp("workers"),
            env={"MATLOOM_NUM_THREADS": ""},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def operands(kind):
    """Random numbers, so that another order of summation would give other bits."""
    normal = da.random.default_rng(0).standard_normal
    a, b = normal((60, 900), chunks=(20, 100)), normal((900, 50), chunks=(130, 25))
    return {
        "dense": (a, b),
        "symmetric": (a[:, ::2], a[:, ::2].T),
        "batched": (normal((3, 1, 9, 900), chunks=(2, 1, 5, 200)), da.stack([b, -b])),
        "float16": (a.astype(np.float16), b.astype(np.float16)),
        "sparse": ((a * (a > 1)).map_blocks(scipy.sparse.csr_array), b),
        "vector": (a, b[:, 0]),
    }[kind]


@pytest.mark.parametrize("kind", ["dense", "symmetric", "batched", "float16", "sparse", "vector"])
def test_the_bits_are_those_of_one_thread(client, kind):
    a, b = operands(kind)
    lazy = matmul(a, b)
    expected = lazy.compute(scheduler="synchronous")
    assert_same(client.compute(lazy).result(), expected)
    tolerance = 1e-3 if kind == "float16" else 1e-11
    exact = a.compute().astype(np.float64) @ b.compute().astype(np.float64)
    np.testing.assert_allclose(expected, exact, tolerance, tolerance, equal_nan=False)


def test_a_worker_keeps_to_its_own_threads(client):
    class Watched(np.ndarray):
        def __array_wrap__(self, result, context, as_scalar):
            result.fill(matloom.get_num_threads())
            return result

    client.run(lambda: matloom.set_num_threads(4))
    a = da.ones((2, 2)).map_blocks(lambda x: x.view(Watched), meta=np.empty((0, 0)))
    assert client.compute(matmul(a, a)).result().tolist() == [[1, 1], [1, 1]]
    assert list(client.run(lambda: matloom.get_num_threads()).values()) == [4, 4]


def test_a_worker_killed_while_it_holds_partial_sums(client, tmp_path):
    class KillOnce(distributed.WorkerPlugin):
        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            if finish == "executing" and any("partial" in str(x) for x in self.worker.data):
                try:
                    (tmp_path / "victim").symlink_to(str(os.getpid()))
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    lazy = matmul(*operands("dense"))
    before = set(client.run(os.getpid).values())
    client.register_plugin(KillOnce())
    assert_same(client.compute(lazy).result(120), lazy.compute(scheduler="synchronous"))
    client.wait_for_workers(2, timeout=120)
    assert before - set(client.run(os.getpid).values()) == {int(os.readlink(tmp_path / "victim"))}


def test_the_example():
    done = run_python(Path(__file__).parents[2] / "examples" / "dask_cluster.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("same bits on two workers: True") == 2
