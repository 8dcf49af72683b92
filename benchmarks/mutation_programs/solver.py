"""An iteration in shard_map, with its collectives written by hand."""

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


def iterate(matrix, state, bias):
    shift = jax.lax.all_gather(bias, "model", tiled=True)

    def sweep(_, x):
        product = jax.lax.psum(x @ matrix, "model") + shift
        mine = jax.lax.dynamic_slice_in_dim(product, jax.lax.axis_index("model") * 128, 128, 1)
        return jax.nn.relu(mine)

    state = jax.lax.fori_loop(0, 8, sweep, state)
    return state / jax.lax.pmax(jnp.max(state), "data")


def build():
    specs = P("model"), P("data", "model"), P("model")
    mapped = jax.shard_map(iterate, mesh=MESH, in_specs=specs, out_specs=specs[1], check_vma=False)
    shapes = (512, 512), (64, 512), (512,)
    return jax.jit(mapped), tuple(array(s, *spec) for s, spec in zip(shapes, specs, strict=True))
