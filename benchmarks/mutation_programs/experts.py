"""A mixture of experts whose tokens travel to the experts, and back."""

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


def mixture(tokens, routes, w_in, w_out):
    with jax.named_scope("dispatch"):
        routed = jnp.einsum("gsd,gsec->gecd", tokens, routes)
        routed = jax.lax.with_sharding_constraint(routed, on(("data", "model")))
        routed = jax.lax.with_sharding_constraint(routed, on("data", "model"))
    with jax.named_scope("experts"):
        hidden = jax.nn.silu(jnp.einsum("gecd,edf->gecf", routed, w_in))
        answers = jnp.einsum("gecf,efd->gecd", hidden, w_out)
        answers = jax.lax.with_sharding_constraint(answers, on("data", "model"))
    with jax.named_scope("combine"):
        answers = jax.lax.with_sharding_constraint(answers, on(("data", "model")))
        return jnp.einsum("gecd,gsec->gsd", answers, routes)


def build():
    groups = ("data", "model")
    tokens, routes = array((8, 512, 256), groups), array((8, 512, 8, 128), groups)
    weights = array((8, 256, 1024), "model"), array((8, 1024, 256), "model")
    return jax.jit(mixture), (tokens, routes, *weights)
