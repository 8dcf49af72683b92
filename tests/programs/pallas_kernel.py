"""A Pallas kernel that stays on its device."""

import edits
import jax
import jax.numpy as jnp
from jax.experimental import pallas


def doubled():
    def double(x, out):
        out[...] = 2 * x[...]

    call = pallas.pallas_call(double, jax.ShapeDtypeStruct((8, 128), jnp.float32))
    return edits.manual(call), (edits.array((64, 128), "x", dtype=jnp.float32),)
