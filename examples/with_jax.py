"""JAX arrays in and out, directly and from inside `jax.jit`."""

from typing import Any

import jax
import jax.numpy as jnp

import matloom

a = jnp.ones((2, 3), jnp.bfloat16)
c = matloom.matmul(a, a.T, out_dtype=jnp.float32)  # a jax.Array
print("direct:", c.sum())


def gram(x: Any) -> Any:
    result = jax.ShapeDtypeStruct((len(x), len(x)), x.dtype)
    return jax.pure_callback(matloom.matmul, result, x, x.T)


print("under jit:", jax.jit(gram)(a).sum())
