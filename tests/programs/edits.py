"""Programs before and after one edit. The gate must fail the faults, and pass the others."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import P, lax
from jax.experimental import compute_on, io_callback, layout
from jax.sharding import Mesh, NamedSharding

FAULTS, HARMLESS = {}, {}
SQUARE = (1024, 1024)
ROWS = P("x")


def fault(build):
    FAULTS[build.__name__] = build
    return build


def harmless(build):
    HARMLESS[build.__name__] = build
    return build


def line():
    return Mesh(np.array(jax.devices()), ("x",))


def array(shape, *spec, dtype=jnp.float32, mesh=None, **options):
    sharding = NamedSharding(mesh or line(), P(*spec), **options)
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def manual(function, inputs=ROWS, outputs=ROWS, mesh=None):
    mapped = jax.shard_map(
        function, mesh=mesh or line(), in_specs=inputs, out_specs=outputs, check_vma=False
    )
    return jax.jit(mapped)


def on_rows(function, **options):
    return manual(function, **options), (array(SQUARE, "x"),)


def row_parallel(function):
    return jax.jit(function), (array(SQUARE, None, "x"), array(SQUARE, "x"))


def replicate(x):
    return lax.with_sharding_constraint(x, NamedSharding(line(), P()))


def scope(name):
    return jax.named_scope(name) if name else contextlib.nullcontext()


def total(x):
    return lax.psum(x, "x")


RING = [(device, (device + 1) % 8) for device in range(8)]


@fault
def ring_reversed(edited):
    pairs = [(target, source) for source, target in RING] if edited else RING
    return on_rows(lambda x: lax.ppermute(x, "x", pairs))


@fault
def ring_cut_to_one_pair(edited):
    return on_rows(lambda x: lax.ppermute(x, "x", [(0, 3)] if edited else RING))


@fault
def ring_opened(edited):
    return on_rows(lambda x: lax.ppermute(x, "x", RING[:-1] if edited else RING))


@fault
def maximum_for_sum(edited):
    return on_rows(lambda x: (lax.pmax if edited else lax.psum)(x, "x"), outputs=P())


@fault
def device_order(edited):
    devices = np.array(jax.devices())[[0, 2, 4, 6, 1, 3, 5, 7] if edited else slice(None)]
    mesh = Mesh(devices.reshape(2, 4), ("d", "x"))
    return jax.jit(jnp.matmul), (array(SQUARE, "d", "x", mesh=mesh), array(SQUARE, "x", mesh=mesh))


@fault
def gathered_dimension(edited):
    return manual(lambda x: lax.all_gather(x, "x", axis=int(edited))), (array((64, 8), "x"),)


@fault
def joined_dimension(edited):
    def exchange(x):
        return lax.all_to_all(x, "x", 0, 2 if edited else 1, tiled=True).reshape(8, -1)

    return manual(exchange), (array((128, 8, 8), "x"),)


@fault
def order_within_groups(edited):
    mesh = Mesh(np.array(jax.devices()).reshape(2, 4), ("d", "x"))
    axes, both = ("x", "d") if edited else ("d", "x"), P(("d", "x"))
    gather = manual(lambda x: lax.all_gather(x, axes, tiled=True), both, P(), mesh)
    return gather, (array(SQUARE, ("d", "x"), mesh=mesh),)


@harmless
def order_of_a_sums_axes(edited):
    mesh = Mesh(np.array(jax.devices()).reshape(2, 4), ("d", "x"))
    axes, both = ("x", "d") if edited else ("d", "x"), P(("d", "x"))
    summed = manual(lambda x: lax.psum(x, axes), both, P(), mesh)
    return summed, (array(SQUARE, ("d", "x"), mesh=mesh),)


@fault
def scattered_dimension_of_a_fused_sum(edited):
    scattered = NamedSharding(line(), P(None, "x") if edited else P("x"))
    return row_parallel(lambda x, w: jnp.sin(lax.with_sharding_constraint(x @ w, scattered)).sum())


@fault
def larger_groups(edited):
    groups = [[0, 3, 5, 6], [1, 2, 4, 7]] if edited else [[0, 7], [1, 6], [2, 5], [3, 4]]
    return on_rows(lambda x: lax.psum(x, "x", axis_index_groups=groups))


@fault
def donation_dropped(edited):
    return jax.jit(lambda p: p + 1, donate_argnums=() if edited else 0), (array((64, 64), "x"),)


@fault
def replicated_intermediate(edited):
    def f(a, b):
        wanted = NamedSharding(line(), P() if edited else P("x"))
        return jnp.tanh(lax.with_sharding_constraint(a @ b, wanted)) @ a

    rows = NamedSharding(line(), P("x"))
    return jax.jit(f, out_shardings=rows), (array((65536, 64)), array((64, 65536)))


@fault
def offload_dropped(edited):
    state = array((64, 64), "x", memory_kind="device" if edited else "pinned_host")
    on_device = NamedSharding(line(), P("x"), memory_kind="device")
    return jax.jit(lambda state: jax.device_put(state, on_device) + 1), (state,)


@fault
def more_layers_in_a_while(edited):
    def decode(x, w):
        def layers(x):
            return lax.fori_loop(0, 200 if edited else 2, lambda _, x: replicate(x @ w), x)

        return lax.while_loop(lambda x: x[0, 0] < 5, layers, x)

    return jax.jit(decode), (array(SQUARE), array(SQUARE, "x"))


@fault
def other_branch(edited):
    def f(step, x):
        branches = (total, lambda x: x * 2)
        return lax.cond(step % 1000 == 0, *(reversed(branches) if edited else branches), x)

    return manual(f, (P(), P("x"))), (array((), dtype=jnp.int32), array(SQUARE, "x"))


@fault
def more_calls_in_a_while(edited):
    layer = jax.jit(lambda x: jnp.sin(total(x)))

    def layers(x):
        for _ in range(20 if edited else 1):
            x = layer(x)
        return x

    return on_rows(lambda x: lax.while_loop(lambda x: x[0, 0] < 5, layers, x))


@fault
def second_call_moved(edited):
    layer = jax.jit(lambda x: jnp.sin(total(x)))

    def f(x):
        for name in ("first", "second", "third"):
            with scope(name):
                x = jnp.cos(x)
                if name in ("first", "third" if edited else "second"):
                    x = layer(x)
        return x

    return on_rows(f)


@fault
def unknown_collective_added(edited):
    def f(x):
        if edited:
            return jax.ffi.ffi_call("my_all_gather", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
        return x + 1

    return on_rows(f)


@fault
def weight_baked_in(edited):
    table = np.ones((2048, 2048), np.float32)
    return jax.jit(lambda x: x @ table if edited else x * 2), (array((1024, 2048), "x"),)


def two_blocks(names, summed):
    def f(x):
        for index, (name, function) in enumerate(zip(names, (jnp.sin, jnp.cos), strict=True)):
            with scope(name):
                x = total(function(x)) if index == summed else function(x)
        return x

    return on_rows(f)


@fault
def renamed_and_moved(edited):
    return two_blocks(("attn" if edited else "attention", "mlp"), int(edited))


@fault
def both_renamed_and_moved(edited):
    return two_blocks(("attn", "ffn") if edited else ("attention", "mlp"), int(edited))


@fault
def wrapped_and_moved(edited):
    return two_blocks(("all/a", "all/b") if edited else ("a", "b"), int(edited))


@fault
def moved_to_an_inner_scope(edited):
    return two_blocks(("block", "block/mlp"), int(edited))


@fault
def moved_between_odd_scopes(edited):
    return two_blocks(("body", "encoder->decoder"), int(edited))


@fault
def renamed_and_swapped(edited):
    rows, whole = array(SQUARE, "x"), array(SQUARE)
    if edited:
        return jax.jit(lambda inputs, weight: inputs + weight), (whole, rows)
    return jax.jit(lambda x, w: x + w), (rows, whole)


def in_scope(name):
    def f(x, w):
        with scope(name):
            return x @ w

    return row_parallel(f)


@harmless
def scope_added(edited):
    return in_scope("proj" if edited else "")


@harmless
def scope_removed(edited):
    return in_scope("" if edited else "proj")


@harmless
def scopes_renamed(edited):
    return two_blocks(("z;1", "a") if edited else ("attention;1/x", "mlp"), 1)


@harmless
def scopes_wrapped(edited):
    return two_blocks(("all/a", "all/b") if edited else ("a", "b"), 1)


@harmless
def scope_added_with_a_used_name(edited):
    return two_blocks(("a/proj", "b/proj" if edited else "b"), 1)


@harmless
def parameters_renamed(edited):
    function = (lambda tokens, weight: tokens @ weight) if edited else (lambda x, w: x @ w)
    return jax.jit(function), (array((65536, 1024), "x"), array(SQUARE, "x"))


@harmless
def inner_jit(edited):
    return row_parallel(lambda x, w: jax.jit(jnp.matmul)(x, w) if edited else x @ w)


@harmless
def calls_inlined(edited):
    def layer(x):
        return jnp.sin(total(x))

    layer = layer if edited else jax.jit(layer)
    return on_rows(lambda x: layer(layer(x)))


@harmless
def einsum_for_matmul(edited):
    return row_parallel(lambda x, w: jnp.einsum("ij,jk", x, w) if edited else x @ w)


@harmless
def scan_for_fori_loop(edited):
    def f(x, w):
        if edited:
            return lax.scan(lambda x, _: (replicate(x @ w), None), x, length=4)[0]
        return lax.fori_loop(0, 4, lambda _, x: replicate(x @ w), x)

    return jax.jit(f), (array(SQUARE), array(SQUARE, "x"))


@harmless
def scale_on_the_weight(edited):
    scaled = jax.jit(lambda x, w: x @ (w * 0.5) if edited else (x @ w) * 0.5)
    return scaled, (array((65536, 1024), "x"), array(SQUARE, "x"))


@harmless
def reshape_around_a_matmul(edited):
    def f(x, w):
        return (x.reshape(-1, 1024) @ w).reshape(x.shape) if edited else x @ w

    return jax.jit(f), (array((8, 128, 1024), None, None, "x"), array(SQUARE, "x"))


@harmless
def reshape_around_a_gather(edited):
    def f(x):
        rows = x.reshape(-1, 128) if edited else x
        return lax.all_gather(rows, "x", axis=rows.ndim - 1, tiled=True).reshape(8, 16, 1024)

    return manual(f, P(None, None, "x"), P()), (array((8, 16, 1024), None, None, "x"),)


def halo(edge):
    return on_rows(lambda x: x.at[:1].add(lax.ppermute(edge(x), "x", RING)))


@fault
def other_edge_of_a_halo(edited):
    return halo(lambda x: x[:1] if edited else x[-1:])


@fault
def other_edges_of_two_halos(edited):
    edge = slice(1) if edited else slice(-1, None)
    return halo(lambda x: jnp.concatenate([x[edge, :512], (x * x)[edge, 512:]], 1))


@fault
def other_edge_by_an_index(edited):
    return halo(lambda x: x[jnp.arange(1) + (0 if edited else 127)])


@fault
def maximum_of_the_other_edge(edited):
    return halo(lambda x: (x[:2] if edited else x[-2:]).max(0))


@fault
def other_edge_carried_through_a_loop(edited):
    def trip(_, state):
        x = state[0].at[0].add(lax.ppermute(state[1], "x", RING))
        return x, x[0 if edited else -1]

    return on_rows(lambda x: lax.fori_loop(0, 4, trip, (x, x[-1]))[0])


@fault
def other_edge_by_a_flip(edited):
    return halo(lambda x: (x if edited else x[::-1])[:1])


@harmless
def halo_scaled_after_its_slice(edited):
    return halo(lambda x: x[-1:] * 2 if edited else (x * 2)[-1:])


@fault
def joined_after_a_dimension_of_one(edited):
    def exchange(x):
        return lax.all_to_all(x, "x", 0, 2 if edited else 1, tiled=True).reshape(8, -1)

    return manual(exchange), (array((64, 5, 8), "x"),)


@harmless
def transposed_after_an_exchange(edited):
    def exchange(x):
        received = lax.all_to_all(x, "x", 0, 0, tiled=True)
        return received.T.sum(1) if edited else received.sum(0)

    return manual(exchange), (array((64, 16), "x"),)


@harmless
def any_for_a_maximum(edited):
    return jax.jit(lambda x: (x > 0).any(0) if edited else (x > 0).max(0)), (array(SQUARE, "x"),)


@harmless
def unused_axis_of_size_one(edited):
    mesh = Mesh(np.array(jax.devices())[None], ("fsdp", "x")) if edited else line()
    return jax.jit(lambda x: x.sum(0)), (array(SQUARE, "x", mesh=mesh),)


@fault
def unknown_collective_changed(edited):
    def f(x):
        call = jax.ffi.ffi_call("my_all_reduce", jax.ShapeDtypeStruct(x.shape, x.dtype))
        return call(x, group_size=np.int32(8 if edited else 2))

    return on_rows(f)


def decoding(goes_on):
    def decode(x):
        return lax.while_loop(
            lambda state: goes_on(state[0]) & (state[1].sum() > 0),
            lambda state: (state[0] + 1, total(state[1])),
            (0, x),
        )[1]

    return on_rows(decode)


@fault
def higher_limit_of_a_while(edited):
    return decoding(lambda tokens: tokens < (1000 if edited else 10))


@harmless
def limit_of_a_while_respelled(edited):
    return decoding(lambda tokens: ~(tokens > 9) if edited else tokens < 10)


def synchronising(is_due):
    def f(step, x):
        return lax.cond(is_due(step), total, lambda x: x, x)

    return manual(f, (P(), ROWS)), (array((), dtype=jnp.int32), array(SQUARE, "x"))


@fault
def branch_taken_more_often(edited):
    return synchronising(lambda step: step % (2 if edited else 50) == 0)


@harmless
def condition_of_a_branch_respelled(edited):
    return synchronising(lambda step: step <= 99 if edited else step < 100)


def coin(seed, shape=()):
    return jax.random.bernoulli(jax.random.key(seed), 0.5, shape)


@fault
def two_draws_share_a_key(edited):
    return synchronising(lambda step: coin(step) & coin(step if edited else step + 1))


@fault
def draw_no_longer_changes(edited):
    return synchronising(lambda step: coin(0 if edited else step) & (step > 9))


@harmless
def random_test_respelled(edited):
    def is_due(step):
        draw = jax.random.uniform(jax.random.key(step))
        return (step > 9) & ~(draw >= 0.5) if edited else (draw < 0.5) & (step >= 10)

    return synchronising(is_due)


@fault
def tighter_tolerance(edited):
    tolerance = 1e-9 if edited else 1e-3
    return on_rows(lambda x: lax.while_loop(lambda x: x.max() > tolerance, total, x))


def multiplying(function):
    return jax.jit(function), (array((), dtype=jnp.int32), array(SQUARE, "x"), array(SQUARE))


@fault
def more_trips_of_a_matmul(edited):
    times = 100 if edited else 2
    return multiplying(lambda n, x, w: lax.fori_loop(0, n * times, lambda _, x: x @ w, x))


@fault
def matmul_in_the_cheaper_branch(edited):
    def f(n, x, w):
        return lax.cond(n == 0, lambda: x @ w @ w, lambda: x @ w if edited else x)

    return multiplying(f)


@fault
def round_trip_to_the_host(edited):
    def f(x):
        if edited:
            x = jax.device_put(x, jax.memory.Space.Host)
        return jnp.sin(jax.device_put(x, jax.memory.Space.Device))

    return jax.jit(f), (array(SQUARE, "x"),)


@harmless
def put_where_it_is(edited):
    def f(x):
        return jnp.sin(jax.device_put(x, jax.memory.Space.Device) if edited else x)

    return jax.jit(f), (array(SQUARE, "x"),)


def on_a_matrix(function):
    return jax.jit(function), (array(SQUARE, "x"),)


@fault
def stray_print(edited):
    def f(x):
        if edited:
            jax.debug.print("a step")
        return jnp.sin(x)

    return on_a_matrix(f)


@fault
def callback_on_every_trip(edited):
    def trip(_, x):
        if edited:
            io_callback(print, None, x[0, 0])
        return jnp.sin(x)

    def f(x):
        if not edited:
            io_callback(print, None, x[0, 0])
        return lax.fori_loop(0, 8, trip, x)

    return on_rows(f)


@fault
def arithmetic_in_a_callback(edited):
    return on_rows(lambda x: jax.pure_callback(np.sin, x, x) if edited else jnp.sin(x))


@fault
def callback_of_a_whole_tensor(edited):
    return on_rows(lambda x: (jax.debug.callback(print, x if edited else x[0, 0]), x)[1])


@fault
def print_on_more_steps(edited):
    def f(step):
        lax.cond(step % (10 if edited else 1000) == 0, lambda: jax.debug.print("due"), lambda: None)

    return jax.jit(f), (array((), dtype=jnp.int32),)


@harmless
def callbacks_reordered_and_renamed(edited):
    def f(x):
        calls = [
            lambda: jax.debug.print("first: {}" if edited else "{}", x[0, 0]),
            lambda: io_callback(repr if edited else print, None, x[0]),
        ]
        with scope("metrics" if edited else "log"):
            for call in reversed(calls) if edited else calls:
                call()
        return x

    return on_rows(f)


def loading(function):
    return jax.jit(function), (array(SQUARE, "x"), array(SQUARE, "x", memory_kind="pinned_host"))


def load(x):
    return jax.device_put(x, jax.memory.Space.Device)


@fault
def load_moved_into_a_loop(edited):
    def f(x, w):
        w = w if edited else load(w)
        return lax.fori_loop(0, 8, lambda _, x: x * load(w), x)

    return loading(f)


@fault
def more_loads_in_a_while(edited):
    def f(x, w):
        limit = 1000 if edited else 10
        return lax.while_loop(
            lambda state: (state[0] < limit) & (state[1][0, 0] > 0),
            lambda state: (state[0] + 1, state[1] * load(w)),
            (0, x),
        )[1]

    return manual(f, (ROWS, ROWS)), loading(f)[1]


@harmless
def loaded_value_put_again(edited):
    return loading(lambda x, w: x * (load(load(w)) if edited else load(w)))


@harmless
def scope_of_a_load_renamed(edited):
    def f(x, w):
        with scope("fetch" if edited else "load"):
            w = load(w)
        return x * w

    return loading(f)


@fault
def computed_on_the_host(edited):
    place = getattr(compute_on, "compute_on2", compute_on.compute_on)
    sine = place(jnp.sin, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    return on_a_matrix(lambda x: (sine if edited else jnp.sin)(x) + 1)


def narrow_matmul(function, dtype=jnp.bfloat16):
    return jax.jit(function), (array((8192, 64), "x", dtype=dtype), array((64, 64), dtype=dtype))


def in_f32(x, w):
    return (x.astype(jnp.float32) @ w.astype(jnp.float32)).astype(x.dtype)


@fault
def matmul_in_f32(edited):
    return narrow_matmul(lambda x, w: in_f32(x, w) if edited else x @ w)


@fault
def small_router_narrowed(edited):
    def layer(x, w):
        router = w[:, :16]
        return x @ w, in_f32(x, w), x @ router if edited else in_f32(x, router)

    return narrow_matmul(layer)


@fault
def matmul_in_the_highest_precision(edited):
    precision = "highest" if edited else None
    return narrow_matmul(lambda x, w: jnp.dot(x, w, precision=precision), jnp.float32)


@fault
def matmul_in_six_passes(edited):
    algorithm = "BF16_BF16_F32_X6" if edited else "BF16_BF16_F32_X3"
    return narrow_matmul(lambda x, w: jnp.dot(x, w, precision=algorithm), jnp.float32)


def quantised_matmul(dtype, edited):
    def f(x, w):
        x, w = (each.astype(jnp.bfloat16) if edited else each for each in (x, w))
        return lax.dot(x, w, preferred_element_type=jnp.float32)

    return narrow_matmul(f, dtype)


@fault
def fp8_matmul_in_bf16(edited):
    return quantised_matmul(jnp.float8_e4m3fn, edited)


@fault
def int8_matmul_in_bf16(edited):
    return quantised_matmul(jnp.int8, edited)


@fault
def convolution_in_f32(edited):
    def f(x, w):
        x, w = (each.astype(jnp.float32) if edited else each for each in (x, w))
        return lax.conv(x.reshape(-1, 64, 16), w[..., None], (1,), "SAME").astype(jnp.bfloat16)

    return narrow_matmul(f)


@fault
def cheaper_branch_in_f32(edited):
    def f(x, w):
        return lax.cond(w[0, 0] > 0, lambda: x @ w @ w, lambda: in_f32(x, w) if edited else x @ w)

    return narrow_matmul(f)


@harmless
def matmul_accumulated_in_f32(edited):
    accumulator = jnp.float32 if edited else None
    return narrow_matmul(
        lambda x, w: jnp.dot(x, w, preferred_element_type=accumulator).astype(x.dtype)
    )


@fault
def scattered_dimension_of_merged_sums(edited):
    scattered = NamedSharding(line(), P(None, "x") if edited else P("x"))

    def f(x, w):
        first, second = replicate(x @ w), replicate(jnp.sin(x) @ w)
        summed = replicate(replicate(first.T) + replicate(second.T))
        return jnp.sin(lax.with_sharding_constraint(summed, scattered)).sum()

    return row_parallel(f)


def choosing(test, is_swapped):
    def f(step, x):
        branches = (lambda x: total(x @ x.T @ x), lambda x: x * 2)
        return lax.cond(test(step, x), *(reversed(branches) if is_swapped else branches), x)

    return manual(f, (P(), ROWS)), (array((), dtype=jnp.int32), array(SQUARE, "x"))


@harmless
def negated_and_swapped(edited):
    return choosing(lambda step, _: step % 50 != 0 if edited else step % 50 == 0, edited)


@harmless
def both_tests_negated_and_swapped(edited):
    def test(step, x):
        if edited:
            return (~jnp.isfinite(x)).any() | (step <= 9)
        return (step > 9) & jnp.isfinite(x).all()

    return choosing(test, edited)


@harmless
def sides_of_a_test_swapped(edited):
    return choosing(lambda step, x: step > x[0, 0] if edited else x[0, 0] < step, False)


@fault
def negated_and_not_swapped(edited):
    return choosing(lambda step, _: step % 50 != 0 if edited else step % 50 == 0, False)


@fault
def either_test_for_both(edited):
    join = jnp.logical_or if edited else jnp.logical_and
    return choosing(lambda step, _: join(step > 9, step % 50 == 0), False)


@fault
def sort_for_a_maximum(edited):
    return on_rows(lambda x: jnp.sort(x)[:, -1] if edited else x.max(1))


@fault
def transform_repeated(edited):
    return on_rows(lambda x: jnp.fft.fft(jnp.fft.fft(x) if edited else x + 0j))


@fault
def kernel_on_more_trips(edited):
    def trip(_, x):
        return jax.ffi.ffi_call("my_attention", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    return on_rows(lambda x: lax.fori_loop(0, 8 if edited else 2, trip, x))


@fault
def row_by_row(edited):
    return narrow_matmul(
        lambda x, w: manual(
            lambda x, w: lax.map(lambda row: row @ w, x) if edited else x @ w, (ROWS, P())
        )(x, w)
    )


@fault
def compiler_option_added(edited):
    options = {"xla_tpu_enable_latency_hiding_scheduler": False} if edited else {}
    return jax.jit(jnp.sin, compiler_options=options), (array(SQUARE, "x"),)


@fault
def layout_of_an_argument(edited):
    order = layout.Layout((1, 0) if edited else (0, 1))
    placed = layout.Format(order, NamedSharding(line(), ROWS))
    return jax.jit(jnp.sin, in_shardings=placed), (jax.ShapeDtypeStruct(SQUARE, jnp.float32),)


@fault
def matmul_as_a_sum_of_products(edited):
    return narrow_matmul(lambda x, w: (x[:, :, None] * w).sum(1) if edited else x @ w)


@harmless
def normalisation_added(edited):
    def f(x, w):
        return (jax.nn.standardize(x) * w[0] if edited else x) @ w

    return narrow_matmul(f)


@fault
def early_exit_dropped(edited):
    def f(limit, x):
        def goes_on(state):
            return state[0] < limit if edited else (state[0] < limit) & (state[1][0, 0] != 0)

        return lax.while_loop(goes_on, lambda state: (state[0] + 1, total(state[1])), (0, x))[1]

    return manual(f, (P(), ROWS)), (array((), dtype=jnp.int32), array(SQUARE, "x"))


def converging(goes_on):
    return on_rows(lambda x: lax.while_loop(lambda x: goes_on(x.max()), total, x))


@fault
def tolerance_test_reversed(edited):
    return converging(lambda error: error < 1e-3 if edited else error > 1e-3)


@harmless
def tolerance_test_respelled(edited):
    return converging(lambda error: ~(error <= 1e-3) if edited else error > 1e-3)


@harmless
def flag_negated_and_swapped(edited):
    return choosing(lambda step, _: step.astype(bool) ^ True if edited else step != 0, edited)


@harmless
def print_as_a_callback(edited):
    def f(x):
        if edited:
            jax.debug.callback(print, x[0], x[0, 0])
        else:
            jax.debug.print("{} {}", x[0, 0], x[0])
        return x

    return on_rows(f)


@harmless
def dropout_added(edited):
    def layer(index, x):
        key = jax.random.fold_in(jax.random.key(0), index)
        return jnp.where(jax.random.bernoulli(key, 0.9, x.shape), x, 0) if edited else x * 0.9

    return jax.jit(lambda x: lax.fori_loop(0, 64, layer, x)), (array((64, 64), "x"),)


def gathered_over_two_axes(outer, inner, is_swapped=False):
    mesh, both = Mesh(np.array(jax.devices()).reshape(2, 4), (outer, inner)), P((outer, inner))
    over = outer if is_swapped else inner
    gather = manual(lambda x: lax.all_gather(lax.psum(x, over), (inner, outer)), both, P(), mesh)
    return gather, (array(SQUARE, (outer, inner), mesh=mesh),)


@harmless
def axes_renamed(edited):
    return gathered_over_two_axes(*(("batch", "tensor") if edited else ("d", "x")))


@fault
def axes_renamed_and_swapped(edited):
    return gathered_over_two_axes(*(("batch", "tensor") if edited else ("d", "x")), edited)


@fault
def higher_limit_of_a_local_while(edited):
    def goes_on(state):
        return (state[0] < (10000 if edited else 10)) & (state[1].sum() > 0)

    return on_rows(
        lambda x: lax.while_loop(goes_on, lambda s: (s[0] + 1, jnp.sin(s[1])), (0, x))[1]
    )


@fault
def print_on_every_device(edited):
    def f(x):
        jax.debug.print("{}", x, partitioned=edited)
        return x

    return jax.jit(f), (array(()),)


@fault
def callback_on_another_device(edited):
    device = jax.sharding.SingleDeviceSharding(jax.devices()[5 if edited else 0])
    return jax.jit(lambda x: (io_callback(print, None, x, sharding=device), x)[1]), (array(()),)


@fault
def flags_of_layers_inverted(edited):
    def layer(x, flag):
        return lax.cond(flag, total, jnp.sin, x), None

    return on_rows(lambda x: lax.scan(layer, x, (np.arange(16) % 8 == 0) ^ edited)[0])


@fault
def quotient_for_a_remainder(edited):
    return synchronising(lambda step: (step // 50 if edited else step % 50) == 0)


@harmless
def positive_for_not_zero(edited):
    return choosing(lambda step, _: step % 50 > 0 if edited else step % 50 == 0, edited)


@fault
def bound_of_a_local_loop_squared(edited):
    return multiplying(lambda n, x, _: lax.fori_loop(0, n * n if edited else n, lambda _, x: -x, x))


@fault
def other_last_token(edited):
    last = 3 if edited else 2
    return multiplying(
        lambda _, x, w: lax.while_loop(lambda x: x[0, 0] != last, lambda x: x @ w, x)
    )


@harmless
def bound_renamed(edited):
    def f(n, x, w):
        return lax.fori_loop(0, n, lambda _, x: replicate(x @ w), x)

    return multiplying((lambda length, x, w: f(length, x, w)) if edited else f)


@fault
def one_long_sort(edited):
    return jax.jit(lambda x: jnp.sort(x.ravel() if edited else x).ravel()), (array((65536, 8)),)


@fault
def wider_window(edited):
    window = (1, 257 if edited else 3)
    return on_rows(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, window, (1, 1), "SAME"))


@harmless
def cumulative_sum_added(edited):
    return on_rows(lambda x: jnp.cumsum(x, 1) if edited else jnp.sin(x))


@fault
def axes_reordered(edited):
    names, shape = (("x", "d"), (4, 2)) if edited else (("d", "x"), (2, 4))
    mesh = Mesh(np.array(jax.devices()).reshape(shape), names)
    return jax.jit(lambda x: x.sum(0)), (array(SQUARE, "x", "d", mesh=mesh),)
