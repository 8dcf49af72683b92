"""Users' programs for `verify`: right ones in many styles, wrong ones, and their references."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P


def mesh():
    return Mesh(np.array(jax.devices()[:8]).reshape(2, 4), ("data", "model"))


def on(*spec):
    return NamedSharding(mesh(), P(*spec))


def abstract(shape, *spec, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=on(*spec))


def matmul(x, w):
    return x @ w


def matmul_arguments(dtype=jnp.float32):
    return abstract((8, 256), None, "model", dtype=dtype), abstract((256, 8), "model", dtype=dtype)


def by_hand(local, **options):
    specs = {"in_specs": (P(None, "model"), P("model")), "out_specs": P()}
    return jax.jit(jax.shard_map(local, mesh=mesh(), **specs, **options))


def right_by_hand(dtype=jnp.bfloat16):
    return by_hand(lambda x, w: jax.lax.psum(x @ w, "model")), matmul_arguments(dtype)


def dropped_term(dtype=jnp.float32):
    """Leaves out 4 of the 256 terms of each sum."""
    return by_hand(lambda x, w: jax.lax.psum(x[:, 1:] @ w[1:], "model")), matmul_arguments(dtype)


def dropped_term_bf16():
    return dropped_term(jnp.bfloat16)


def every_kind_of_argument():
    def step(state, times, key, unused, ids, *, scale, name):
        jax.debug.print("{}", scale)
        noise = jax.random.normal(key, state["x"].shape)
        x = jax.lax.with_sharding_constraint(state["x"] * times * scale + noise, on("model"))
        return {name: x, "rows": x[ids], "key": jax.random.split(key)}

    function = jax.jit(step, static_argnums=1, static_argnames="name", donate_argnums=0)
    x = jax.device_put(np.arange(32.0, dtype=np.float32).reshape(8, 4), on("data"))
    key = jax.eval_shape(jax.random.key, 0)
    args = ({"x": x}, 3, key, np.ones(2), abstract((4,), "data", dtype=jnp.int32))
    return function, args, {"scale": 0.5, "name": "x"}


def explicit_mesh_lowered():
    with jax.set_mesh(jax.make_mesh((8,), ("model",), (AxisType.Explicit,))):
        x = jax.device_put(np.ones((8, 16), np.float32), P(None, "model"))
        w = jax.device_put(np.ones((16, 8), np.float32), P("model"))
        return jax.jit(lambda x, w: jnp.dot(x, w, out_sharding=P("model"))).lower(x, w)


def shard_map_in_a_loop():
    def local(x):
        return jax.lax.psum(x, "model") * x

    mix = jax.shard_map(local, mesh=mesh(), in_specs=P("model"), out_specs=P("model"))

    def run(x):
        return jax.lax.scan(lambda x, _: (jnp.tanh(mix(x)) + x, x.sum(0)), x, length=3)

    return jax.jit(run), (abstract((8, 4), "model", "data"),)


def wrong_after_shard_map():
    """XLA's partitioned write past the end is not clamped, here on a value from a shard_map."""
    double = jax.shard_map(lambda x: x * 2, mesh=mesh(), in_specs=P("model"), out_specs=P("model"))

    def write(cache, entry, position):
        return jax.lax.dynamic_update_slice(double(cache), entry, (position,))

    return jax.jit(write), (abstract((8,), "model"), abstract((1,)), 20)


def square_root():
    return jax.jit(jnp.sqrt), (abstract((16,), "data"),)


def square_root_of_negative():
    return jax.jit(jnp.sqrt), (jax.device_put(np.float32([4, 1, -1, 9]), on("data")),)


def calls_python():
    return jax.jit(lambda x: jax.pure_callback(np.sin, x, x)), (abstract((4,)),)


def too_large():
    return jax.jit(jnp.tanh), (abstract((2**20, 2**20), "data"),)


def every_expert_sees_every_token(tokens, w):
    """What tests/programs/cases/shard_map_psum_mixes_tokens.py was meant to compute."""
    return tokens @ w.sum(axis=0)


def made_on_each_device():
    return jax.jit(lambda: jax.random.normal(jax.random.key(0), (64,)), out_shardings=on())()


def broadcast_from_one_device():
    x = jax.random.normal(jax.random.key(0), (64,))
    return jax.device_put(x, on())  # copies


def key_left_on_one_device():
    key = jax.random.key(0)
    return jax.jit(lambda key: jax.random.normal(key, (64,)), out_shardings=on())(key)  # copies
