"""A sharded MLP with either form of GELU, and references with the exact form."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

SHAPES = {(32, 64): P(), (64, 128): P(None, "x"), (128, 64): P("x")}


def arguments(dtype):
    random = np.random.default_rng(0)
    x, up, down = (random.normal(size=shape) for shape in SHAPES)
    return [each.astype(jnp.dtype(dtype)) for each in (x, up / 4, down / 16)]


def traced(x, up, down, approximate=False):
    hidden = jax.nn.gelu((x @ up).astype("float32"), approximate=approximate)
    return hidden.astype(x.dtype) @ down


def build(dtype, approximate):
    mesh = Mesh(np.array(jax.devices()[:2]), ("x",))
    placed = jax.device_put(arguments(dtype), [NamedSharding(mesh, s) for s in SHAPES.values()])
    return jax.jit(lambda *arrays: traced(*arrays, approximate)), placed


def in_numpy(*arrays):
    x, up, down = (np.asarray(each, np.float64) for each in arrays)
    return (x @ up) * (1 + np.vectorize(math.erf)(x @ up / math.sqrt(2))) / 2 @ down
