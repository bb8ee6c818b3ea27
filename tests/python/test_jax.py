"""JAX arrays on the CPU."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import matloom
from support import TYPES, assert_same, peak_allocation, run_python, run_script, values

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def _on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def assert_jax(actual, expected):
    assert isinstance(actual, jax.Array)
    assert_same(np.asarray(actual), np.asarray(expected))


@pytest.mark.parametrize("dtype", [*TYPES, np.dtype(jnp.bfloat16)], ids=str)
@pytest.mark.parametrize(
    "shapes", [((2, 3, 4), (4, 5)), ((4,), (4,)), ((0, 4), (4, 1)), ((3, 0), (0, 2))]
)
def test_types_and_shapes(rng, dtype, shapes):
    a, b = (values(rng, shape, dtype) for shape in shapes)
    with jax.enable_x64():
        assert_jax(matloom.matmul(jnp.asarray(a), jnp.asarray(b)), (a @ b).astype(dtype))


def test_with_other_operands_and_options(rng):
    a, b = values(rng, (3, 4), "f4"), values(rng, (4, 2), "f4")
    x = jnp.asarray(a)
    assert_jax(matloom.matmul(b.T, x.T, alpha=jnp.float32(2)), 2 * b.T @ a.T)
    assert_jax(matloom.matmul(x, scipy.sparse.csr_array(b)), a @ b)
    assert_jax(matloom.matmul(x.astype(jnp.bfloat16), b, dtype=jnp.bfloat16, out_dtype="f4"), a @ b)
    assert_same(matloom.matmul(x, b, np.ones((3, 2)), beta=1), a @ b + np.ones(1))
    assert "M=3" in matloom.explain(x, b)


def test_nothing_is_copied(monkeypatch):
    x = jnp.ones((1000, 1000), jnp.bfloat16)
    assert "symmetric" in matloom.explain(x, np.asarray(x).T)  # so it is read where it lies
    assert peak_allocation(lambda: matloom.matmul(x, x[0])) < x.nbytes / 10
    written, adopt = [], matloom._jax.adopt
    monkeypatch.setattr(matloom._jax, "adopt", lambda *x: (written.append(x[0]), adopt(*x))[1])
    assert matloom.matmul(x[:50], x).unsafe_buffer_pointer() == written[0].ctypes.data


def test_pending_work_is_awaited():
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, y: jnp.roll(y, 1) + 1, x))
    x = count(jnp.zeros((200, 200)))
    assert_jax(matloom.matmul(x, np.ones(200, "f4")), np.full(200, 400_000, "f4"))


def test_refusals():
    x = jnp.ones((2, 2))
    with pytest.raises(ValueError, match="out is a JAX array, which is read-only"):
        matloom.matmul(x, x, x)
    with pytest.raises(TypeError, match=r"float64.*jax_enable_x64"):
        matloom.matmul(x, np.ones(2))
    with pytest.raises(TypeError, match="A has the type float8_e5m2fnuz"):
        matloom.matmul(x.astype(jnp.float8_e5m2fnuz), x)
    x.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        matloom.matmul(x, x)


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, jax.vmap])
def test_tracers_are_refused(transform):
    with pytest.raises(TypeError, match=r"B is a JAX tracer.*pure_callback"):
        transform(lambda x: matloom.matmul(np.ones(2, "f4"), x).sum())(jnp.ones((2, 2)))
    with pytest.raises(TypeError, match="alpha is a JAX tracer"):
        transform(lambda x: matloom.matmul([1.0], [1.0], alpha=x.sum()))(jnp.ones(2))


def test_several_devices():
    script = """
        import jax, pytest
        x = jax.device_put(np.ones((2, 2), "f4"), jax.devices()[1])
        loose = jax.numpy.ones((2, 2))
        assert matloom.matmul(loose, x).devices() == x.devices()
        assert not matloom.matmul(loose, loose).committed
        spread = jax.NamedSharding(jax.make_mesh((2,), "i"), jax.sharding.PartitionSpec("i"))
        with pytest.raises(ValueError, match="A lies on 2 JAX devices"):
            matloom.matmul(jax.device_put(x, spread), x)
    """
    run_script(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")


def test_a_queue():
    queue, x, out = matloom.Queue(), jnp.full((2, 2), 3.0), np.zeros((2, 2), "f4")
    turn = queue._jobs.take_turn([])
    queue.matmul(x, x, out)
    x.delete()  # the queue still holds its memory
    other = jnp.ones((2, 2))
    turn.leave()
    result, event = queue.matmul(out, other)
    assert event.done()
    assert_jax(result, np.full((2, 2), 36, "f4"))


def test_the_example():
    done = run_python(Path(__file__).parents[2] / "examples" / "with_jax.py", JAX_PLATFORMS="cpu")
    assert (done.stdout, done.returncode) == ("direct: 12.0\nunder jit: 12\n", 0), done.stderr
