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


def norm(epsilon=1e-6, variance_type="float32"):
    def normalised(x):
        y = x.astype(jnp.float32)
        variance = (y * y).mean(-1, keepdims=True).astype(variance_type).astype(jnp.float32)
        return (y * jax.lax.rsqrt(variance + epsilon)).astype(x.dtype)

    return jitted(normalised, jnp.bfloat16, (16, 256))


def norm_reference(x):
    y = np.asarray(x, np.float32)
    return (y / np.sqrt((y * y).mean(-1, keepdims=True) + 1e-6)).astype(jnp.bfloat16)


def residuals(through="float32"):
    def layers(x, trips):
        def layer(_, h):
            update = jnp.tanh(h.astype(jnp.float32) + 1).astype(through)
            return (h.astype(jnp.float32) + update).astype(h.dtype)

        return jax.lax.fori_loop(0, trips, layer, x)

    return jax.jit(layers), (jax.ShapeDtypeStruct((16, 64), jnp.bfloat16), np.int32(4))


def residuals_reference(x, trips):
    return residuals()[0](x, trips)
