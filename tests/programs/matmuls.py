"""The two matmuls that a GPU back end can overlap with their collective."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def on(*spec):
    return NamedSharding(Mesh(np.array(jax.devices()[:8]), ("model",)), P(*spec))


def array(shape, *spec):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=on(*spec))


def matmul(x, w):
    return x @ w


def gather_then_matmul():
    arguments = array((1024, 512), "model"), array((512, 2048), None, "model")
    return jax.jit(matmul, out_shardings=on(None, "model")), arguments


def matmul_then_scatter():
    arguments = array((1024, 2048), None, "model"), array((2048, 512), "model")
    return jax.jit(matmul, out_shardings=on("model")), arguments
