"""`matloom multiply --device cuda`."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from sparse_cases import shuffled
from support import TYPES, assert_same, needs_gpu, run_script, values

pytestmark = needs_gpu


@pytest.mark.parametrize(
    ("first", "second"),
    [((70, 130), (130, 45)), ((100, 3, 4), (4,)), ((9,), (9,)), ((5, 0), (0, 4)), ((0, 3), (3, 4))],
)
def test_shapes(cli, rng, first, second):
    a, b = np.asfortranarray(values(rng, first, ">f4")), values(rng, second, np.int32)
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert "on cuda:0" in cli("multiply", "a.npy", "b.npy", "--device", "cuda", "-o", "c.npy")
    assert_same(np.load("c.npy"), np.asarray(a @ b))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_types(cli, rng, dtype):
    a, b = values(rng, (70, 48), dtype), values(rng, (48, 80), dtype)
    np.save("a.npy", a)
    np.save("b.npy", b)
    cli("multiply", "a.npy", "b.npy", "--device", "cuda", "-o", "c.npy")
    assert_same(np.load("c.npy"), a @ b)


@pytest.mark.parametrize("flag", ["--transpose-a", "--transpose-b"])
def test_one_file_given_twice_is_one_array(cli, rng, flag):
    a = values(rng, (2, 40, 30))
    np.save("a.npy", a)
    report = cli("multiply", "a.npy", "a.npy", flag, "--device=cuda", "--dtype=f32", "-o", "c.npy")
    assert ", symmetric" in report
    expected = a.mT @ a if flag == "--transpose-a" else a @ a.mT
    assert_same(np.load("c.npy"), expected.astype(np.float32))


@pytest.mark.parametrize("form", ["mtx", "csr", "csc", "coo", "dia"])
def test_a_sparse_file_on_either_side(cli, rng, form):
    s, x = shuffled(rng, "coo"), values(rng, (2, 11, 11), np.int32)
    name = "s.mtx" if form == "mtx" else "s.npz"
    scipy.io.mmwrite(name, s) if form == "mtx" else scipy.sparse.save_npz(name, s.asformat(form))
    np.save("x.npy", x)
    report = cli("multiply", name, "x.npy", "--device=cuda", "-o", "c.npy")
    assert "on cuda:0" in report
    assert_same(np.load("c.npy"), s.toarray() @ x)
    cli("multiply", "x.npy", name, "--transpose-b", "--device=cuda", "--dtype=f16", "-o", "c.npy")
    assert_same(np.load("c.npy"), np.float16(x @ s.toarray().T))


def test_a_sparse_file_without_entries(cli):
    scipy.sparse.save_npz("s.npz", scipy.sparse.csr_array((3, 4)))
    np.save("x.npy", np.full(4, np.nan))
    cli("multiply", "s.npz", "x.npy", "--device=cuda", "-o", "c.npy")
    assert_same(np.load("c.npy"), np.zeros(3))


@pytest.mark.usefixtures("cli")
def test_no_gpu_library_is_needed():
    np.save("a.npy", np.eye(2))
    scipy.sparse.save_npz("s.npz", scipy.sparse.eye_array(2, format="csr"))
    run_script("""
        import sys
        from matloom._cli import run
        for first in "a.npy", "s.npz":
            assert run(["multiply", first, "a.npy", "--device", "cuda"]) == 0
        assert not {"torch", "cupy"} & set(sys.modules)
    """)
