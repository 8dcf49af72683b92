# Both rewrites, on what JAX lowers for a shard_map and on what XLA's partitioner makes of it.

# RUN: dump-mlir %s:build \
# RUN:   | shardcheck opt --check-meaning -hoist-collectives -form-reduce-scatter -collectives \
# RUN:   | FileCheck %s
# RUN: dump-mlir %s:build --stage partitioned \
# RUN:   | shardcheck opt --check-meaning -hoist-collectives -form-reduce-scatter -collectives \
# RUN:   | FileCheck %s

# CHECK: all_gather axes={data} f32[8,16] -> f32[8,32] executions=1 bytes=512 scope=outer/inner
# CHECK: reduce_scatter axes={model} f32[8,32] -> f32[8,8] executions=6 {{.*}} scope=outer/inner
# CHECK: total collectives: 2 (all_gather=1 reduce_scatter=1)

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P


def build():
    mesh = jax.make_mesh((2, 4), ("data", "model"), (AxisType.Auto,) * 2)
    specs = P("data", "model"), P("model", "data")

    @jax.shard_map(mesh=mesh, in_specs=specs, out_specs=specs[0])
    @jax.named_scope("outer")
    def layers(x, w):
        @jax.named_scope("inner")
        def layer(_, x):
            total = lax.psum(x @ lax.all_gather(2 * w, "data", axis=1, tiled=True), "model")
            return jnp.tanh(lax.dynamic_slice_in_dim(total, 8 * lax.axis_index("model"), 8, 1))

        return lax.fori_loop(0, 3, lambda _, x: lax.fori_loop(0, 2, layer, x), x)

    shapes = zip(((16, 32), (32, 32)), specs, strict=True)
    args = [
        jax.ShapeDtypeStruct(s, jnp.float32, sharding=NamedSharding(mesh, p)) for s, p in shapes
    ]
    return jax.jit(layers), args
