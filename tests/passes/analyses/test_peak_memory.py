"""The peak of memory, against sizes worked out by hand and XLA's figures for an H100."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from harness import report
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from shardcheck.lowering.lowered import from_lowered
from shardcheck.lowering.options import CompileOptions
from shardcheck.lowering.stages import at_stage
from shardcheck.passes.analyses.hardware import Hardware
from shardcheck.passes.analyses.memory.peak import peak_of
from shardcheck.passes.rules.unsharded_random_bits import UnshardedRandomBits
from shardcheck.support.errors import BadInput

PROGRAMS = Path(__file__).parents[3] / "benchmarks" / "memory_programs"
MESH = jax.make_mesh((8,), ("a",), (jax.sharding.AxisType.Auto,))
MIB = 1 << 20


def array(shape=(512, 512), *spec, **options):
    """By default, 1 MiB on every device."""
    sharding = NamedSharding(MESH, P(*spec), **options)
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=sharding)


def staged(function, *arguments, stage="partitioned", **options):
    lowered = jax.jit(function, **options).lower(*arguments)
    return at_stage(from_lowered(lowered), CompileOptions(stage=stage))


def peak(function, *arguments, **options):
    return peak_of(staged(function, *arguments, **options).program)


def mebibytes(function, *arguments, **options):
    return round(peak(function, *arguments, **options).bytes / MIB)


def test_fused_ops_need_no_memory():
    assert mebibytes(lambda x: jnp.exp(x[:, None] * x).sum(), array()) == 1


def test_a_short_reduction_fuses_into_its_user():
    def nearest(points):
        return jnp.square(points[:, None] - points).sum(-1).min(-1)

    assert mebibytes(nearest, array((4096, 3))) == 0


@pytest.mark.parametrize(("k", "compiled"), [(8, 32), (50, 98), (1024, 128)])
def test_top_k_sorts_all_elements_unless_k_is_small(k, compiled):
    assert mebibytes(lambda x: lax.top_k(x, k), array((4096, 2048))) == compiled


def complex_einsum(x):
    waves = (x * 1j).reshape(64, 8192, 16)
    return jnp.abs(jnp.einsum("abc,dbe->adec", waves, waves)).max((1, 2, 3))


@pytest.mark.parametrize(
    ("function", "compiled"),
    [
        (complex_einsum, 180),
        (lambda x: lax.cumlogsumexp(x, 0).sum(), 68),
    ],
)
def test_the_range_covers_what_xla_does_not_fuse(function, compiled):
    found = peak(function, array((4096, 2048)))
    assert found.bytes + found.may_be_higher_by >= compiled * MIB


def test_the_range_covers_the_layouts_of_a_max_pools_gradient():
    def loss(x):
        pooled = lax.reduce_window(
            jax.nn.relu(x), -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"
        )
        return jnp.sum(pooled**2)

    found = peak(jax.grad(loss), array((32, 112, 112, 64)))
    assert found.bytes + found.may_be_higher_by >= 515 * MIB


def test_a_matmul_of_wide_integers_reads_its_operands_from_memory():
    def product(x, w):
        return jnp.dot((x * 3).astype("int32"), w.astype("int32")).max()

    assert mebibytes(product, array((4096, 2048)), array((2048, 2048))) == 128


def test_the_range_covers_a_short_reduction_that_is_broadcast():
    def forces(points):
        offsets = points[:, None] - points
        return (offsets * jnp.square(offsets).sum(-1, keepdims=True) ** -1.5).sum(1)

    found = peak(forces, array((1024, 3)))
    assert found.bytes < MIB and found.may_be_higher_by == 4 * MIB


def relaxed(u):
    return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1]) / 2)


def test_an_update_from_its_own_neighbours_is_stored_first():
    assert mebibytes(relaxed, array((8192, 8192)), donate_argnums=0) == 512


def test_a_swap_needs_one_copy_at_a_time():
    def swap(a, b):
        return b, a

    def swap_in_a_loop(a, b):
        return lax.fori_loop(0, 5, lambda _, pair: swap(*pair), (a, b))

    pair = [array(), array()]
    assert mebibytes(swap, *pair, donate_argnums=(0, 1)) == 3
    assert mebibytes(swap, pair, pair, donate_argnums=(0, 1)) == 5
    assert mebibytes(swap_in_a_loop, *pair, donate_argnums=(0, 1)) == 3


def test_a_donated_argument_takes_the_result():
    assert mebibytes(jnp.sin, array()) == 2
    assert mebibytes(jnp.sin, array(), donate_argnums=0) == 1


def test_a_matmul_cannot_write_over_its_operand():
    assert mebibytes(lambda x: x @ x, array(), donate_argnums=0) == 2


def test_an_update_is_in_place_unless_the_old_value_is_read_after_it():
    def update(x):
        return x.at[3].set(1)

    def update_and_compare(x):
        return (new := update(x)), jnp.vdot(new, x)

    assert mebibytes(update, array(), donate_argnums=0) == 1
    assert mebibytes(update_and_compare, array(), donate_argnums=0) == 2


def test_a_scan_writes_its_stack_straight_into_the_result():
    def stack(x):
        return lax.scan(lambda _, scale: (None, x * scale), None, jnp.arange(16.0))[1]

    assert mebibytes(stack, array()) == 1 + 16


def test_only_one_branch_runs():
    def branch(x, w):
        return lambda: jnp.square(x @ w).sum()

    def choose(x, w):
        return lax.cond(x[0, 0] > 0, branch(x, w), branch(-x, w))

    assert mebibytes(choose, array((4096, 4)), array((4, 1024))) == 16


def test_random_numbers_fuse_as_they_do_on_an_accelerator():
    def masked_sum(x):
        return jnp.where(jax.random.bernoulli(jax.random.key(0), 0.5, x.shape), x, 0).sum()

    assert mebibytes(masked_sum, array()) == 1


def test_constants_count():
    table = jnp.arange(512 * 512.0).reshape(512, 512)
    parts = peak(lambda x: x @ table, array()).by_category
    # Newer releases of JAX pass large constants as arguments.
    assert parts["constants"] + parts["arguments"] == 2 * MIB


def test_an_argument_on_the_host_is_not_on_the_device():
    def add(x, y):
        return x + jax.device_put(y, NamedSharding(MESH, P(), memory_kind="device"))

    found = peak(add, array(), array(memory_kind="pinned_host"))
    assert (found.bytes, found.host_bytes) == (2 * MIB, MIB)


def test_the_device_computes_on_a_copy_of_what_is_on_the_host():
    def total(x):
        return jnp.square(jax.device_put(x, jax.memory.Space.Device)).sum()

    found = peak(total, array(memory_kind="pinned_host"))
    assert round(found.bytes / MIB) == 1 and found.alive[0].name == "a copy of x"


def test_a_transpose_cannot_write_over_its_operand():
    assert mebibytes(jnp.transpose, array(), donate_argnums=0) == 2


def test_a_result_that_is_gathered_along_its_columns_is_copied():
    whole = NamedSharding(MESH, P())
    rows, columns = array((2048, 1024), "a"), array((2048, 1024), None, "a")
    assert mebibytes(lambda x: x, rows, out_shardings=whole) == 1 + 8
    assert mebibytes(lambda x: x, columns, out_shardings=whole) == 1 + 8 + 8


def test_a_matmul_reads_a_copy_of_an_operand_whose_batch_is_innermost():
    x = array((64, 64, 64))
    assert mebibytes(lambda x: jnp.einsum("bik,bjk->bij", x, x), x) == 2
    assert mebibytes(lambda x: jnp.einsum("ikb,jkb->bij", x, x), x) == 3


def test_a_convolution_reads_a_copy_of_an_input_that_is_padded_unevenly():
    def convolve(padding):
        layout = ("NWC", "WIO", "NWC")
        return lambda x, w: lax.conv_general_dilated(x, w, (1,), [padding], None, None, layout)

    arguments = array((16, 1024, 16)), array((3, 16, 16))
    assert mebibytes(convolve((1, 1)), *arguments) == 2
    assert mebibytes(convolve((2, 0)), *arguments) == 3


def test_outer_products_and_running_totals_fuse():
    def largest(x):
        return jnp.cumsum(jnp.einsum("sd,se->sde", x, x), 0).max()

    # Of the 64 MiB of products, only two totals for each 16 are stored.
    assert mebibytes(largest, array((1024, 128))) in (8, 9)


def test_a_stable_sort_also_sorts_the_places():
    assert mebibytes(jnp.sort, array(), donate_argnums=0) == 2


def test_a_complex_constant_in_a_file(workers, tmp_path):
    (file := tmp_path / "complex.mlir").write_text(
        """func.func @main() -> tensor<complex<f32>> {
          %c = stablehlo.constant dense<(2.0, 0.0)> : tensor<complex<f32>>
          return %c : tensor<complex<f32>>
        }"""
    )
    assert report(workers, file).peak.bytes == 8


def loss(weights, x, wrap=lambda layer: layer):
    for index, w in enumerate(weights):
        with jax.named_scope(f"layer{index}"):
            x = wrap(lambda x, w: jnp.square(x @ w) @ w.T)(x, w)
    return x.sum()


def test_saved_activations_are_named_and_folded_by_layer():
    arguments = [array((8, 1024))] * 6, array((4096, 8))
    found = peak(jax.grad(loss), *arguments)
    largest = found.alive[0]
    assert (largest.category, largest.type) == ("saved_activations", "f32[4096,1024]")
    assert largest.name.startswith("layer{0..") and largest.bytes == largest.count * 16 * MIB
    assert largest.source.startswith("test_peak_memory.py:")
    assert sum(found.by_category.values()) == found.bytes

    recomputed = peak(jax.grad(lambda *all: loss(*all, jax.checkpoint)), *arguments)
    assert recomputed.by_category["saved_activations"] < MIB
    assert recomputed.bytes < found.bytes / 2


def test_overlap_gathers_weights_early_unless_memory_is_short():
    def forward(weights, x):
        for w in weights:
            x = jnp.tanh(x @ lax.all_gather(w, "a", tiled=True))
        return x

    mapped = jax.shard_map(forward, mesh=MESH, in_specs=P("a"), out_specs=P("a"))
    module = staged(mapped, [array((4096, 4096), "a")] * 8, array((8, 4096), "a"))
    roomy = peak_of(module.program)
    tight = peak_of(module.program, Hardware("switch", 1e9, memory_bytes=100 * MIB))
    assert roomy.by_category["gathered_weights"] >= 128 * MIB
    assert roomy.alive[0].name.startswith("weights[{")
    assert tight.by_category["gathered_weights"] == 64 * MIB


def test_xlas_own_figure_is_used_once_it_has_one():
    module = staged(lambda x: jnp.sort(x @ x) @ x, array(), stage="optimized")
    found = peak_of(module.program)
    assert found.bytes == module.facts.memory["total"] == sum(found.by_category.values())
    assert not found.is_estimate


def test_there_is_no_peak_before_partitioning():
    assert peak(jnp.sin, array((8, 8), "a"), stage="lowered") is None


@pytest.mark.parametrize(
    ("type", "op", "reason"),
    [
        ("?x8xf32", "stablehlo.add %x, %x : T", "dynamic shape f32[?,8]"),
        ("8xf32", "stablehlo.custom_call @mystery(%x) : (T) -> T", "the kernel mystery"),
    ],
)
def test_what_cannot_be_known_is_named_and_cannot_pass(workers, tmp_path, type, op, reason):
    text = f"func.func @main(%x: T) -> T {{\n %y = {op}\n return %y : T\n}}"
    (file := tmp_path / "unknown.mlir").write_text(text.replace("T", f"tensor<{type}>"))
    (unknown,) = report(workers, file).peak.unknowns
    assert reason in unknown
    with pytest.raises(BadInput, match="out-of-memory cannot run"):
        report(workers, file, hardware="h100", select=("out-of-memory",))


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        *(f"development.py:{name}" for name in ("decode_scanned", "experts", "lstm")),
        *(f"development.py:{name}" for name in ("accumulation", "causal_attention", "quantized")),
        *(
            f"development_applications.py:{name}"
            for name in ("ring_attention", "low_rank_adapters")
        ),
        "development_applications.py:cross_attention",
        *(f"development_copies.py:{name}" for name in ("channels_first", "paged_attention")),
        *(f"development_order.py:{name}" for name in ("actor_critic", "latent_attention")),
    ],
)
def test_the_estimate_is_near_xlas_figure_for_an_h100(workers, target):
    compiled = json.loads((PROGRAMS / "development.json").read_text())[target]
    assert report(workers, target, folder=PROGRAMS).peak.bytes == pytest.approx(compiled, rel=0.15)


@pytest.mark.parametrize(
    "program", ["int4_in_groups", "embedding_update", "odd_matmul", "conditional_update"]
)
def test_the_range_covers_buffers_that_the_estimate_lacks(workers, program):
    target = f"development_range.py:{program}"
    compiled = json.loads((PROGRAMS / "development_range.json").read_text())[target]
    found = report(workers, target, folder=PROGRAMS).peak
    assert compiled <= found.bytes + found.may_be_higher_by < 2 * compiled
    assert found.bytes - found.may_be_lower_by <= compiled


def test_the_range_covers_a_masked_copy_for_each_group_of_a_ragged_matmul(workers, tmp_path):
    file = tmp_path / "ragged.hlo"
    file.write_text("""HloModule m
ENTRY main {
  x = f32[512,512] parameter(0)
  w = f32[32,512,8] parameter(1)
  sizes = s32[32] parameter(2)
  ROOT y = f32[512,8] ragged-dot(x, w, sizes), lhs_contracting_dims={1}, rhs_contracting_dims={1},
    lhs_ragged_dims={0}, rhs_group_dims={0}
}""")
    assert 32 * MIB <= report(workers, file).peak.may_be_higher_by < 33 * MIB


def test_a_skipped_update_needs_no_copy_of_a_donated_argument():
    def step(w, is_finite):
        return lax.cond(is_finite > 0, jnp.sin, lambda same: same, w)

    def negated(w, is_finite):
        return lax.cond(is_finite > 0, lambda same: same, jnp.sin, w)

    for each in (step, negated):
        assert mebibytes(each, array(), array(()), donate_argnums=0) == 1


def test_random_bits_that_are_larger_than_the_compiled_peak_are_not_made_whole():
    def noisy(x):
        return x + jax.random.bits(jax.random.key(0, impl="rbg"), x.shape)

    program = staged(noisy, array((1024, 1024), "a")).program
    assert list(UnshardedRandomBits().symptoms(program))
    assert not list(UnshardedRandomBits().symptoms(replace(program, compiled_peak_bytes=MIB)))
