"""`matloom multiply --device cuda`."""

import numpy as np
import pytest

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


@pytest.mark.usefixtures("cli")
def test_no_gpu_library_is_needed():
    np.save("a.npy", np.eye(2))
    run_script("""
        import sys
        from matloom._cli import run
        assert run(["multiply", "a.npy", "a.npy", "--device", "cuda"]) == 0
        assert not {"torch", "cupy"} & set(sys.modules)
    """)
