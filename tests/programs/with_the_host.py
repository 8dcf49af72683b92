"""A step that calls back, loads from the host's memory, and multiplies in several types."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax
from jax.sharding import Mesh, NamedSharding


def build():
    mesh = Mesh(np.array(jax.devices()), ("x",))

    def array(*spec, **options):
        sharding = NamedSharding(mesh, P(*spec), **options)
        return jax.ShapeDtypeStruct((512, 512), jnp.bfloat16, sharding=sharding)

    def layer(x, w):
        with jax.named_scope("log"):
            jax.debug.print("{}", x[0, 0])
        return x @ jax.device_put(w, jax.memory.Space.Device)

    def step(x, w, head):
        x = lax.fori_loop(0, 3, lambda _, x: layer(x, w), x)
        return jnp.dot(x.astype(jnp.float32), head.astype(jnp.float32), precision="highest")

    return jax.jit(step), (array("x"), array(memory_kind="pinned_host"), array())
