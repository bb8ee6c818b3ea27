"""JAX arrays on a GPU."""

import gc

import numpy as np
import pytest
import scipy.sparse

import matloom
from gpu_libraries import CuPy
from support import TYPES, assert_same, needs_gpu, values

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = needs_gpu


@pytest.fixture(autouse=True)
def _needs_jax_on_the_gpu():
    if jax.default_backend() != "gpu":
        pytest.skip("JAX finds no GPU")


def assert_on_gpu(actual, expected):
    assert isinstance(actual, jax.Array)
    assert actual.devices() == {jax.devices()[0]}
    assert_same(np.asarray(actual), np.asarray(expected))


@pytest.mark.parametrize("dtype", [*TYPES, np.dtype(jnp.bfloat16)], ids=str)
def test_types(rng, dtype):
    a, b = values(rng, (2, 3, 4), dtype), values(rng, (4, 5), dtype)
    with jax.enable_x64():
        assert_on_gpu(matloom.matmul(jax.device_put(a), jax.device_put(b)), (a @ b).astype(dtype))


@pytest.mark.parametrize(
    "shapes", [((4,), (4,)), ((0, 4), (4, 1)), ((3, 0), (0, 2)), ((1, 1),) * 2]
)
def test_each_result_has_memory_of_its_own(rng, shapes):
    a, b = (values(rng, shape, "f4") + 5 for shape in shapes)
    results = [matloom.matmul(jax.device_put(a), jax.device_put(b), alpha=i) for i in (1, 2, 3)]
    for i, result in enumerate(results, 1):
        assert_on_gpu(result, np.float32(i) * (a @ b))
    assert not np.asarray(jnp.zeros(results[0].shape)).any()


def test_pending_work_is_awaited_and_the_result_is_ready_for_jax():
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 500, lambda _, y: jnp.roll(y, 1) + 1, x))
    x = count(jnp.zeros((4096, 4096)))
    least = jax.jit(jnp.min)
    least(x)
    assert least(matloom.matmul(count(x), jnp.ones_like(x), alpha=jnp.float32(2))) == 2000 * 4096


def test_nothing_outlives_a_result_and_a_trace_gets_a_constant():
    a, b = jnp.ones((123, 2)), jnp.ones((2, 45))
    matloom.matmul(a, b)
    gc.collect()  # JAX lets go of an exported array at its next call or collection
    assert (123, 45) not in [x.shape for x in jax.live_arrays()]
    assert jax.jit(lambda x: x + matloom.matmul(a, b)[0, 0])(1.0) == 3


def test_a_result_is_bound_to_the_device_only_if_an_operand_is():
    loose = jnp.ones((2, 2))
    assert not matloom.matmul(loose, loose).committed
    assert matloom.matmul(loose, jax.device_put(loose, jax.devices()[0])).committed


def test_a_sparse_matrix_and_its_values(rng):
    b = values(rng, (3, 2), "f4")
    matrix = matloom.SparseMatrix(CuPy().sparse(scipy.sparse.csr_array(np.eye(3, dtype="f4"))))
    for dtype in jnp.float32, jnp.int16:
        matrix.set_values(jnp.full(3, dtype.dtype.itemsize, dtype))
        assert_on_gpu(matrix @ jnp.asarray(b), dtype.dtype.itemsize * b)


def test_a_queue():
    x = jnp.full((2, 2), 3.0)
    result, event = matloom.Queue("cuda").matmul(x, x)
    assert event.done()
    assert_on_gpu(result, np.full((2, 2), 18, "f4"))


def test_refusals():
    x = jnp.ones((2, 2))
    with pytest.raises(ValueError, match="out is a JAX array, which is read-only"):
        matloom.matmul(x, x, x)
    with pytest.raises(ValueError, match="A on cuda:0, B on cpu"):
        matloom.matmul(x, np.eye(2))
    with pytest.raises(TypeError, match=r"float64.*jax_enable_x64"):
        matloom.matmul(x, x, out_dtype="f8")
