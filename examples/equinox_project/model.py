"""A stack of tensor-parallel MLP blocks in Equinox, and the two programs that the gate checks."""

import equinox as eqx
import jax
import jax.numpy as jnp
from tools.meshes import abstract, on

LAYERS, WIDTH, HIDDEN, BATCH = 4, 4096, 16384, 512


class Block(eqx.Module):
    up: eqx.nn.Linear
    down: eqx.nn.Linear

    def __init__(self, key):
        first, second = jax.random.split(key)
        self.up = eqx.nn.Linear(WIDTH, HIDDEN, use_bias=False, dtype=jnp.bfloat16, key=first)
        self.down = eqx.nn.Linear(HIDDEN, WIDTH, use_bias=False, dtype=jnp.bfloat16, key=second)

    def __call__(self, x):
        return x + self.down(jax.nn.gelu(self.up(x)))


def predict(blocks, batch):
    for index, block in enumerate(blocks):
        with jax.named_scope(f"layer{index}"):
            batch = jax.lax.with_sharding_constraint(jax.vmap(block)(batch), on("data"))
    return batch


def train(blocks, batch):
    def loss(blocks):
        return jnp.mean(jnp.square(predict(blocks, batch).astype(jnp.float32)))

    return jax.tree.map(lambda weight, step: weight - 0.01 * step, blocks, jax.grad(loss)(blocks))


def arguments():
    """Shapes and shardings alone: no weight is ever allocated."""

    def place(path, weight):
        spec = ("model", None) if ".up." in jax.tree_util.keystr(path) else (None, "model")
        return abstract(weight.shape, weight.dtype, *spec)

    blocks = [eqx.filter_eval_shape(Block, jax.random.key(index)) for index in range(LAYERS)]
    return jax.tree.map_with_path(place, blocks), abstract((BATCH, WIDTH), jnp.bfloat16, "data")


def inference():
    return jax.jit(predict), arguments()


def training():
    return jax.jit(train), arguments()
