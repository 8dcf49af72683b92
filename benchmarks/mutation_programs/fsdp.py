"""A training step that scans over layers whose weights are sharded over data."""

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


def loss(stack, head, batch):
    def layer(x, weight):
        with jax.named_scope("layer"):
            whole = jax.lax.with_sharding_constraint(weight, on(None, "model"))
            return jax.lax.with_sharding_constraint(jnp.tanh(x @ whole), on("data")), None

    x, _ = jax.lax.scan(jax.checkpoint(layer), batch, stack)
    with jax.named_scope("head"):
        return jnp.mean(jnp.square(x @ head), dtype=jnp.float32)


def step(stack, head, batch):
    grads = jax.grad(loss, (0, 1))(stack, head, batch)
    return stack - 0.1 * grads[0], head - 0.1 * grads[1]


def build():
    stack, head = array((6, 512, 512), None, "data", "model"), array((512, 2048), "data", "model")
    jitted = jax.jit(step, out_shardings=(stack.sharding, head.sharding))
    return jitted, (stack, head, array((4096, 512), "data"))
