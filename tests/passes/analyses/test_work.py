"""FLOPs against closed formulas and XLA's cost analysis, and memory traffic against sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import PROGRAMS, report
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from shardcheck.ir.module import Module
from shardcheck.lowering.lowered import from_lowered
from shardcheck.lowering.models.presets import PRESETS
from shardcheck.lowering.options import CompileOptions
from shardcheck.lowering.stages import at_stage
from shardcheck.passes.analyses.work.count import count_work

MESH = jax.make_mesh((2, 4), ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)
MATMUL = 2 * 64**3


def array(shape, *spec, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(MESH, P(*spec)))


def partitioned(function, *arguments, **options):
    lowered = jax.jit(function, **options).lower(*arguments)
    return at_stage(from_lowered(lowered), CompileOptions(stage="partitioned"))


def work(function, *arguments, **options):
    return count_work(partitioned(function, *arguments, **options).program)


def formula(config, batch, seq):
    """A forward pass's layers and its head. `--moe dense` sends each token to every expert."""
    hidden, experts = config.hidden, config.experts
    weights = 2 * hidden * config.head_dim * (config.heads + config.kv_heads)
    if experts:
        weights += hidden * (experts.count * (3 * experts.width + 1) + 3 * experts.shared_width)
    else:
        weights += 3 * hidden * config.ffn
    attention = 2 * seq * config.heads * config.head_dim
    tokens = batch * seq
    return 2 * tokens * config.layers * (weights + attention), 2 * tokens * hidden * config.vocab


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_agrees_with_the_closed_formula(workers, preset):
    found = report(workers, preset, mesh="data=2", scan=True, batch=2, seq=1024).work
    assert found.flops == pytest.approx(sum(formula(PRESETS[preset], 1, 1024)), rel=0.01)
    assert not found.uncounted and not found.replicated_flops


def test_training_is_three_forward_passes_and_what_it_recomputes(workers):
    options = {"mesh": "fsdp=2,model=2", "mode": "train", "scan": True, "batch": 2, "seq": 1024}
    found = report(workers, "qwen2.5-7b", **options).work
    config = PRESETS["qwen2.5-7b"]
    layers, head = (flops / 4 for flops in formula(config, 2, 1024))
    assert found.flops - found.rematerialized_flops == pytest.approx(3 * (layers + head), rel=0.01)
    # The backward pass does not need the result of a layer's last matmul.
    last = 2 * 2048 * config.layers * config.hidden * config.ffn / 4
    assert found.rematerialized_flops == pytest.approx(layers - last, rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window_strides": (2, 3)},
        {"padding": ((4, 1), (0, 2)), "rhs_dilation": (2, 1)},
        {"padding": ((2, 2), (-1, 3)), "lhs_dilation": (2, 3), "window_strides": (3, 2)},
        {"feature_group_count": 2},
    ],
)
def test_a_convolution_agrees_with_xla_in_both_forms_of_ir(options):
    def convolve(x, kernel):
        defaults = {"window_strides": (1, 1), "padding": "SAME"}
        return lax.conv_general_dilated(x, kernel, **(defaults | options))

    features = 4 // options.get("feature_group_count", 1)
    arguments = array((3, 4, 11, 9)), array((6, features, 3, 4))
    expected = jax.jit(convolve).lower(*arguments).cost_analysis()["flops"]
    module = partitioned(convolve, *arguments)
    as_mlir = Module(module.mlir, module.facts)
    assert count_work(module.program).flops == count_work(as_mlir.program).flops == expected


def test_a_batched_dot_counts_alike_in_both_forms_of_ir():
    module = partitioned(
        lambda x, y: jnp.einsum("kbm,nkb->bmn", x, y), array((3, 5, 7)), array((11, 3, 5))
    )
    for form in (module, Module(module.mlir, module.facts)):
        assert count_work(form.program).flops == 2 * 3 * 5 * 7 * 11


def test_nested_loops_multiply():
    def function(x):
        return lax.fori_loop(0, 3, lambda _, x: lax.fori_loop(0, 5, lambda _, x: x @ x, x), x)

    found = work(function, array((64, 64)))
    assert (found.flops, found.is_lower_bound) == (15 * MATMUL, False)


def test_a_loop_with_no_static_count_gives_a_lower_bound():
    found = work(
        lambda x: lax.while_loop(lambda x: x[0, 0] < 1, lambda x: x @ x, x), array((64, 64))
    )
    assert (found.flops, found.is_lower_bound) == (MATMUL, True)


def test_the_costliest_branch_counts():
    found = work(lambda x: lax.cond(x[0, 0] > 0, lambda: x @ x @ x, lambda: x @ x), array((64, 64)))
    assert found.flops == 2 * MATMUL


def test_only_equal_matmuls_count_once():
    found = work(lambda x, y: (x @ y, x @ y, x @ y.T, y @ x), array((64, 64)), array((64, 64)))
    assert found.flops == 3 * MATMUL


def test_flops_by_type_and_repeated_across_devices():
    x, w = array((128, 64), "a", dtype=jnp.bfloat16), array((64, 64), dtype=jnp.bfloat16)
    found = work(jnp.matmul, x, w)
    assert found.flops_by_dtype == {"bf16": MATMUL}
    assert found.replicated_flops == MATMUL * 3 // 4


@pytest.mark.parametrize(
    ("config", "flops"),
    [('{"custom_call_config": {"cost_estimate": {"flops":700}}}', 700), ("", 0)],
)
def test_a_kernel_counts_by_its_cost_estimate_or_is_named(workers, tmp_path, config, flops):
    escaped = config.replace('"', r"\22")
    (file := tmp_path / "kernel.mlir").write_text(f"""
        func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {{
          %y = stablehlo.custom_call @tpu_custom_call(%x) {{backend_config = "{escaped}"}}
            : (tensor<8xf32>) -> tensor<8xf32>
          return %y : tensor<8xf32>
        }}""")
    found = report(workers, file).work
    assert found.flops == flops
    assert ["tpu_custom_call" in each for each in found.uncounted] == ([] if flops else [True])


def test_nothing_is_counted_before_partitioning():
    lowered = jax.jit(jnp.matmul).lower(array((8, 8), "a"), array((8, 8)))
    assert count_work(from_lowered(lowered).having(stage="lowered").program) is None


def test_traffic_of_a_matmul_is_its_operands_and_its_result():
    assert work(jnp.matmul, array((64, 32)), array((32, 16))).memory_traffic_bytes == 4 * (
        64 * 32 + 32 * 16 + 64 * 16
    )


def test_traffic_of_a_lookup_and_an_update_is_the_rows_that_they_touch():
    def function(table, cache):
        rows = table[np.array([5, 70, 900])]
        return lax.dynamic_update_slice(cache, rows, (7, 0))

    found = work(function, array((4096, 128)), array((4096, 128)), donate_argnums=1)
    assert found.memory_traffic_bytes == 2 * 3 * 128 * 4


def test_a_loop_reads_weights_on_every_trip_unless_they_stay_on_the_chip():
    def traffic(width):
        def function(x, w):
            return lax.fori_loop(0, 100, lambda _, x: x @ w, x)

        return work(function, array((1, width)), array((width, width))).memory_traffic_bytes

    assert 95 <= traffic(65536) / (4 * 65536**2) <= 100
    assert traffic(1024) == 4 * (1024 * 1024 + 2 * 1024)


@pytest.mark.slow
def test_the_blocks_of_a_tpu_kernel_count_as_loop_trips(workers):
    target = f"{PROGRAMS}/pallas_calls.py:in_blocks"
    workload = report(workers, target, backend="v5p", param=("rows=8",)).workload
    assert workload.loop_trips == {"static loops": 128}
    assert workload.kernel_elements == {"tpu_custom_call": 1024 * 128}
