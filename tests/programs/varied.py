"""Programs whose collectives are awkward to read: odd groups, loops, and unusual consumers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def on(*spec):
    mesh = Mesh(np.array(jax.devices()[:8]).reshape(2, 2, 2), ("x", "y", "z"))
    return NamedSharding(mesh, P(*spec))


def array(shape, *spec):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=on(*spec))


def three_axes():
    def step(a, w):
        h = lax.with_sharding_constraint(a @ w, on(("z", "x"), "y"))
        return lax.with_sharding_constraint(jnp.tanh(h), on("y", "z")).sum(0)

    return jax.jit(step), (array((16, 32), "z", ("y", "x")), array((32, 16), "x", "z"))


def scanned_layers():
    def loss(stack, h):
        return lax.scan(lambda h, w: (jnp.tanh(h @ w), None), h, stack)[0].sum()

    return jax.jit(jax.grad(loss)), (array((3, 16, 16), None, "x"), array((256, 16), "x"))


def sorted_along_shards():
    return jax.jit(lambda keys: jnp.sort(keys), out_shardings=on("y")), (array((64,), "y"),)


def convolved():
    def blur(image, kernel):
        return lax.conv(image, kernel, (1, 1), "SAME")

    images = array((16, 4, 16, 16), "x")
    return jax.jit(blur, out_shardings=on("x")), (images, array((8, 4, 3, 3), "x"))


def sliced():
    def row(table, index):
        return lax.dynamic_slice_in_dim(table, index, 4) * 2

    return jax.jit(row), (array((32, 8), "z"), jax.ShapeDtypeStruct((), jnp.int32))


def only_resharded():
    def unchanged(w):
        return w

    return jax.jit(unchanged, out_shardings=on()), (array((8, 8), "x"),)


def unspecified_argument():
    return jax.jit(lambda a, b: a + b), (array((8, 8), "x", "y"), np.ones((8, 8), jnp.bfloat16))
