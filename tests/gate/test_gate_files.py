"""A program that is written to a file and read back has the same facts."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from edits import array, manual, replicate, round_trip_to_the_host
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import shardcheck
from shardcheck.gate.comparison import compare_reports
from shardcheck.gate.golden import Observation
from shardcheck.gate.text_golden import TextGolden
from shardcheck.ir import printing
from shardcheck.ir.parsing import parse_modules
from shardcheck.lowering.lowered import from_lowered
from shardcheck.lowering.options import CompileOptions
from shardcheck.lowering.placements import lower_with_placements
from shardcheck.lowering.stages import at_stage
from shardcheck.passes.analyses.reporting import build_report
from shardcheck.passes.options import CheckOptions

PARTITIONED = CompileOptions(stage="partitioned")


def report_of(module):
    return build_report(at_stage(module, PARTITIONED), CheckOptions(), jax.__version__)


def read(text):
    (module,) = parse_modules(text.encode(), "file")
    return module


def update(has_result_sharding):
    """JAX pairs a donated argument with a result only if it knows the result's sharding."""
    state, offloaded = array((64, 64), "x"), array((8,), memory_kind="pinned_host")
    results = (state.sharding if has_result_sharding else None, offloaded.sharding)
    step = jax.jit(lambda state, old: (state * 2, old), donate_argnums=0, out_shardings=results)
    return step.lower(state, offloaded)


@pytest.mark.parametrize("has_result_sharding", [False, True])
def test_a_partitioned_dump_keeps_donation_and_memory_kinds(has_result_sharding):
    lowered = from_lowered(update(has_result_sharding))
    dump = read(printing.mlir_text(at_stage(lowered, PARTITIONED)))
    found = report_of(dump)
    assert [each.donated for each in found.arguments] == [True, False]
    assert found.arguments[1].memory_kind == "pinned_host"
    assert not compare_reports(report_of(lowered), found, ("", ""), margin=0).differs


def test_a_partitioned_dump_keeps_offloading():
    function, args = round_trip_to_the_host(edited=True)
    lowered = from_lowered(lower_with_placements(function, args, {}))
    dump = read(printing.mlir_text(at_stage(lowered, PARTITIONED)))
    assert report_of(dump).work.offloaded_bytes == 128 * 1024 * 4


@pytest.mark.parametrize("has_result_sharding", [False, True])
def test_lowered_hlo_keeps_donation_and_leaves_results_sharded(has_result_sharding):
    found = report_of(read(update(has_result_sharding).as_text("hlo")))
    assert [each.donated for each in found.arguments] == [True, False]
    assert found.results[0].sharding == [["x"], []]
    assert not found.collectives


@pytest.mark.parametrize(
    ("settings", "sharding"), [("", [["axis_0"]]), (", num_partitions=8", [[]])]
)
def test_results_are_replicated_only_if_the_hlo_has_its_settings(settings, sharding):
    module = read(f"""HloModule jit_f{settings}
    ENTRY main {{
      x = f32[64] parameter(0), sharding={{devices=[8]<=[8]}}
      y = f32[64] negate(x)
      ROOT both = (f32[64], f32[64]) tuple(x, y)
    }}""")
    assert report_of(module).results[1].sharding == sharding


def test_hlo_with_a_constraint_at_the_end_of_a_callee_stays_with_shardy():
    lowered = jax.jit(lambda x: jax.jit(replicate)(x) * 2).lower(array((64, 64), "x"))
    assert "GSPMD" not in at_stage(read(lowered.as_text("hlo")), PARTITIONED).facts.compiler_log


def with_table(last):
    table = np.append(np.arange(2047), last).astype(np.float32)
    text = f"""func.func @main() -> tensor<2048xf32> {{
      %0 = stablehlo.constant dense<{table.tolist()}> : tensor<2048xf32>
      return %0 : tensor<2048xf32>
    }}"""
    module = read(text)
    report = build_report(module, CheckOptions(), jax.__version__)
    return Observation(report, printing.normalised_text(module))


def test_a_text_golden_fails_on_one_element_of_a_large_constant(tmp_path):
    golden = TextGolden(tmp_path / "it.mlir")
    golden.update([with_table(1)])
    assert golden.path.stat().st_size < 1000
    assert not golden.check(with_table(1)).problem
    assert "constant 0 has sha256" in golden.check(with_table(2)).problem.details


def test_a_text_golden_of_format_1_has_no_digest_to_compare(tmp_path):
    golden = TextGolden(tmp_path / "it.mlir")
    golden.update([with_table(1)])
    lines = golden.path.read_text().replace("format = 3", "format = 1").splitlines(keepends=True)
    golden.path.write_text("".join(line for line in lines if not line.startswith("// fact")))
    assert not golden.check(with_table(1)).problem


def test_a_complex_constant_is_read():
    text = jax.jit(lambda x: x * jnp.complex64(2j)).lower(array((8,), dtype="complex64")).as_text()
    constants = read(text).program.ops_of(["constant"])
    assert [(op.constant, bool(op.attributes_key)) for op in constants] == [(None, True)]


def ring_kernel(shift, padding=""):
    """A Pallas kernel that sends to a neighbour, with `padding` above its source."""
    source = f"""{padding}
def kernel(x, out, sent, received):
    neighbour = jax.lax.rem(jax.lax.axis_index("x") + {shift}, 8)
    copy = pltpu.make_async_remote_copy(x, out, sent, received, device_id=(neighbour,))
    copy.start()
    copy.wait()
"""
    names = {"jax": jax, "pl": pl, "pltpu": pltpu}
    exec(compile(source, "kernels.py", "exec"), names)
    anywhere = pl.BlockSpec(memory_space=pl.ANY)
    call = pl.pallas_call(
        names["kernel"],
        out_shape=jax.ShapeDtypeStruct((8, 128), jnp.float32),
        in_specs=[anywhere],
        out_specs=anywhere,
        scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
    )
    lowered = manual(call).trace(array((64, 128), "x")).lower(lowering_platforms=("tpu",))
    (unknown,) = report_of(from_lowered(lowered)).unknown_collectives
    return unknown.effect


def test_a_kernel_that_communicates_is_told_by_its_code_and_not_its_lines():
    assert ring_kernel(1) == ring_kernel(1, "\n\n") != ring_kernel(7)


def test_analyze_sees_offloading_through_a_librarys_wrapper():
    function, args = round_trip_to_the_host(edited=True)
    wrapper = SimpleNamespace(lower=function.lower)
    assert shardcheck.analyze(wrapper, *args).work.offloaded_bytes == 512 * 1024
    assert "pinned_host" not in function.lower(*args).as_text()
