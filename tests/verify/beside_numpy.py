"""Programs on which rounding and a fault are hard to tell apart, and their NumPy references."""

import jax
import jax.numpy as jnp
import numpy as np


def doubles(*arrays):
    return (np.asarray(each, np.float64) for each in arrays)


def jitted(function, dtype, *shapes):
    return jax.jit(function), [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]


def loss(rows=256):
    def mean_square(x):
        return jnp.square((x * 0.3).astype(jnp.float32))[:rows].sum() / x.size

    return jitted(mean_square, jnp.bfloat16, (256, 64))


def loss_reference(x):
    return np.square(next(doubles(x)) * 0.3).mean()


def adam(epsilon=1e-8):
    return jitted(lambda m, v: m / (jnp.sqrt(m * m + v * v) + epsilon), "f4", (64,), (64,))


def adam_reference(m, v):
    m, v = doubles(m, v)
    return m / (np.hypot(m, v) + 1e-8)


def unscale():
    return jitted(lambda gradient: gradient / 1024, jnp.float16, (64, 64))


def unscale_reference(gradient):
    return next(doubles(gradient)) / 1024


def route():
    return jitted(lambda x, w: (x @ w).argmax(-1), jnp.bfloat16, (512, 64), (64, 256))


def route_reference(x, w):
    x, w = doubles(x, w)
    return (x @ w).argmax(-1)
