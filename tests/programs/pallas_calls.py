"""TPU kernels in a `shard_map` that claims a replicated result."""

import jax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P


def _program(kernel):
    mesh = jax.make_mesh((2,), ("x",), (jax.sharding.AxisType.Auto,))
    call = pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((8, 128), "float32"),
        scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
    )
    mapped = jax.shard_map(call, mesh=mesh, in_specs=P("x"), out_specs=P(), check_vma=False)
    array = jax.ShapeDtypeStruct((16, 128), "float32", sharding=NamedSharding(mesh, P("x")))
    return jax.jit(mapped), (array,)


def sum_with_neighbour():
    def kernel(own, out, sent, received):
        other = (1 - jax.lax.axis_index("x"),)
        copy = pltpu.make_async_remote_copy(own, out, sent, received, device_id=other)
        copy.start()
        copy.wait()
        out[...] += own[...]

    return _program(kernel)


def keep_own_part():
    def kernel(own, out, *_):
        out[...] = own[...]

    return _program(kernel)


def in_blocks(rows):
    def kernel(block, out):
        out[...] = block[...] * 2

    array = jax.ShapeDtypeStruct((1024, 128), "float32")
    spec = pl.BlockSpec((rows, 128), lambda index: (index, 0))
    call = pl.pallas_call(kernel, array, grid=(1024 // rows,), in_specs=[spec], out_specs=spec)
    return jax.jit(call), (array,)
