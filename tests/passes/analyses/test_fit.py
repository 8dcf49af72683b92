"""Whether a step fits: a TPU's tiles, the estimate's range, and the memory that XLA can use."""

import jax
import jax.numpy as jnp
import pytest
from harness import run

from shardcheck import analyze
from shardcheck.ir.types import TensorType
from shardcheck.passes.analyses.hardware import load_hardware
from shardcheck.passes.analyses.memory.tiles import least_padding, padding_as_written
from shardcheck.support.errors import BadInput

GIB = 1 << 30


def findings(function, shape, hardware, **options):
    x = jax.ShapeDtypeStruct(shape, jnp.float32)
    jitted = jax.jit(function, **options)
    return analyze(jitted, x, hardware=hardware, select="out-of-memory").findings


def doubled(shape, hardware):
    return findings(lambda x: 2 * x, shape, hardware, donate_argnums=0)


@pytest.mark.parametrize(
    ("type", "as_written", "best"),
    [
        ("f32[1024,128]", "f32[1024,128]", "f32[1024,128]"),
        ("f32[1024,129]", "f32[1024,256]", "f32[136,1024]"),
        ("f32[4096,1]", "f32[4096,128]", "f32[2,4096]"),
        ("f32[4096,3]", "f32[4096,128]", "f32[4,4096]"),
        ("s8[1,4096]", "s8[4,4096]", "s8[4,4096]"),
        # As a TPU's compiler lays these out in its reports of running out of memory.
        ("s32[8388608,8,4]", "s32[8388608,8,128]", "s32[8,4,8388608]"),
        ("f32[1024,245,64]", "f32[1024,248,128]", "f32[245,64,1024]"),
        ("f32[1000]", "f32[1000]", "f32[1000]"),
        ("f32[0,3]", "f32[0]", "f32[0]"),
    ],
)
def test_padding_to_tiles(type, as_written, best):
    type, as_written, best = map(TensorType.parse, (type, as_written, best))
    assert type.bytes + padding_as_written(type) == as_written.bytes
    assert type.bytes + least_padding(type) == best.bytes


def test_a_narrow_array_may_not_fit_only_on_a_tpu():
    (finding,) = doubled((1 << 26, 3), "v5e")
    assert finding.severity == "warning" and "31.2 GiB of padding" in finding.message
    assert "multiples of 8 and 128" in finding.advice
    assert not doubled((3, 1 << 26), "v5e")
    assert not doubled((1 << 28, 3), "h100")


def test_a_tpu_keeps_some_of_its_memory():
    (finding,) = doubled((4032 + 8, 1 << 20), "v5e")
    assert finding.severity == "error" and "has 15.8 GiB" in finding.message


def test_a_step_within_the_estimates_error_may_not_fit():
    def squared(side):
        return findings(lambda x: (x @ x).sum(), (side, side), "v5e")

    assert not squared(38912)  # 11.3 GiB
    (finding,) = squared(40960)
    assert finding.severity == "warning"
    assert "about 12.5 GiB, or up to 16.7 GiB" in finding.message
    assert [each.severity for each in squared(53248)] == ["error"]


@pytest.mark.parametrize(("gibibytes", "severities"), [(40, []), (50, ["note"]), (59, ["note"])])
def test_jax_takes_only_part_of_a_gpus_memory(gibibytes, severities):
    found = doubled((gibibytes, GIB // 4), "h100")
    assert [each.severity for each in found] == severities
    assert all("XLA_CLIENT_MEM_FRACTION" in each.message for each in found)


def hardware_file(tmp_path, text):
    (file := tmp_path / "chip.toml").write_text(f'network = "switch"\nbandwidth = 1e10\n{text}')
    return str(file)


def test_a_step_beyond_the_pool_is_a_warning(tmp_path):
    file = hardware_file(tmp_path, "memory_bytes = 80e9\npool_fraction = 0.5")
    (finding,) = doubled((40, GIB // 4), file)
    assert finding.severity == "warning" and "only 50%" in finding.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memory_bytes = 8\nreserved_bytes = 8", "leaves none"),
        ("node_size = 4", "without node_bandwidth"),
        ("pool_fraction = 75", "pool_fraction"),
    ],
)
def test_mistakes_in_a_hardware_file(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        load_hardware(hardware_file(tmp_path, text))


def test_the_figure_of_the_cpu_is_not_judged_against_an_accelerator():
    options = {"hardware": "h100", "stage": "optimized"}
    with pytest.raises(BadInput, match="that of cpu, and not of h100"):
        analyze(jax.jit(jnp.sin), jnp.ones(4), select="out-of-memory", **options)


@pytest.mark.slow
def test_lint_does_not_pass_a_step_whose_memory_it_could_not_judge(tmp_path):
    file = tmp_path / "sine.mlir"
    file.write_text(jax.jit(jnp.sin).lower(jnp.ones(4)).as_text())
    lint = "shardcheck", "lint", str(file), "--stage", "optimized", "--hardware", "h100"
    assert run(*lint).returncode == 2
    assert run(*lint, "--ignore", "out-of-memory").returncode == 0
