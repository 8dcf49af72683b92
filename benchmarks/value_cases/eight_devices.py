"""What the hand-sharded programs share: one mesh axis, `x`, of eight devices."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding

DEVICES = 8
BF16, F32, FP8 = jnp.bfloat16, jnp.float32, jnp.float8_e4m3fn
RING = [(device, (device + 1) % DEVICES) for device in range(DEVICES)]


def by_hand(local, out_specs, *arguments):
    """Each argument is a shape, its spec and, unless it is float32, its dtype."""
    mesh = Mesh(np.array(jax.devices()[:DEVICES]), ("x",))
    specs = tuple(each[1] for each in arguments)
    mapped = jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=out_specs, check_vma=False)
    return jax.jit(mapped), tuple(
        jax.ShapeDtypeStruct(shape, *(dtype or [jnp.float32]), sharding=NamedSharding(mesh, spec))
        for shape, spec, *dtype in arguments
    )


def me():
    return lax.axis_index("x")
