"""Tensor-parallel MLP blocks, with the stream between them split over both axes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

MESH = Mesh(np.array(jax.devices()).reshape(2, 4), ("data", "model"))


def on(*spec):
    return NamedSharding(MESH, P(*spec))


def array(shape, *spec):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16, sharding=on(*spec))


def block(x, weights):
    hidden = jax.nn.gelu(x @ weights["up"])
    out = hidden @ weights["down"]
    return jax.lax.with_sharding_constraint(x + out, on("data", "model"))


def forward(params, x):
    for index, weights in enumerate(params):
        with jax.named_scope(f"layer{index}"):
            x = block(x, weights)
    return x


def build():
    layer = {"up": array((1024, 4096), None, "model"), "down": array((4096, 1024), "model")}
    return jax.jit(forward), ([layer] * 3, array((256, 1024), "data", "model"))
