"""Programs whose estimate is far from XLA's figure. The high end of the range must cover it."""

import jax
import jax.numpy as jnp
from jax import lax
from shapes import array, floats, integers, mean_square, sgd


def ragged_experts(train=False):
    def loss(experts, x, sizes):
        for each in experts:
            x = jnp.tanh(lax.ragged_dot(x, each, sizes))
        return mean_square(x)

    arguments = [array((16, 1024, 1024))] * 3, array((8192, 1024)), integers((16,))
    return jax.jit(jax.grad(loss) if train else loss), arguments


def int4_in_groups():
    def forward(layers, x):
        for codes, scales in layers:
            groups = codes.astype(x.dtype).reshape(64, 128, 8192) * scales[:, None]
            x = jnp.tanh(x @ groups.reshape(8192, 8192))
        return x

    layer = array((8192, 8192), None, "model", dtype=jnp.int4), array((64, 8192), None, "model")
    return jax.jit(forward), ([layer] * 4, array((32, 8192), "data"))


def embedding_update():
    table, tokens = array((131072, 2048), None, "model"), integers((8, 512), "data")
    return sgd(lambda table, tokens: mean_square(table[tokens]), table, tokens)


def odd_matmul(dtype="int8"):
    def product(x, w):
        return jnp.dot(x, w, preferred_element_type="int32" if dtype == "int8" else None)

    x = array((124, 16383), "data", dtype=dtype)
    return jax.jit(product), (x, array((16383, 8192), None, "model", dtype=dtype))


def conditional_update():
    def step(state, gradient, is_finite):
        def update(weight, momentum):
            return weight - momentum, 0.9 * momentum + gradient

        return lax.cond(is_finite, update, lambda *same: same, *state)

    shape, spec = (8192, 8192), ("data", "model")
    arguments = (floats(shape, *spec),) * 2, array(shape, *spec), array((), dtype=bool)
    return jax.jit(step, donate_argnums=0), arguments
