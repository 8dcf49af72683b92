"""A step whose data decides what runs: flagged layers, a periodic average and a bounded loop."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

MESH = Mesh(np.array(jax.devices()), ("data",))
FLAGS = np.arange(16) % 8 == 0


def array(shape, dtype, *spec):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(MESH, P(*spec)))


def center(x):
    return x - x.mean(0)


def run(x, weight, step, rounds):
    x = jnp.dot(x + step + rounds, weight)
    x = lax.scan(lambda x, flag: (lax.cond(flag, center, jnp.tanh, x), None), x, FLAGS)[0]
    x = lax.cond(step % 50 == 0, center, jnp.sin, x)
    x = lax.fori_loop(0, rounds, lambda _, x: center(jnp.cos(x)), x)
    jax.debug.print("{}", step)
    pooled = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3), (1, 1), "SAME")
    return jnp.sort(pooled.reshape(4096, 32, 8)).reshape(x.shape)


def build():
    tensors = array((4096, 256), jnp.float32, "data"), array((256, 256), jnp.float32)
    return jax.jit(run), (*tensors, array((), jnp.int32), array((), jnp.int32))
