"""XLA's real GPU compiler, with no GPU."""

import runpy
import threading

import jax
import pytest
from harness import JAX, PARTITIONERS, PROGRAMS, needs_gspmd, report, run

from shardcheck.ir import bindings
from shardcheck.ir.facts import Facts
from shardcheck.ir.hlo.proto import decode
from shardcheck.ir.module import Module
from shardcheck.ir.parsing import parse_modules
from shardcheck.lowering import jax_internals
from shardcheck.lowering.backends import gpu, gpu_targets, xla
from shardcheck.lowering.backends.gpu_targets import GPUS
from shardcheck.lowering.lowered import from_lowered
from shardcheck.lowering.options import CompileOptions
from shardcheck.passes.analyses.reporting import build_report
from shardcheck.passes.options import CheckOptions
from shardcheck.support.errors import BadInput, NotRunnable

OVERLAP = ("xla_gpu_threshold_for_windowed_einsum_mib=0",)
H100 = {"backend": "h100", "stage": "optimized"}
GATHER = PROGRAMS / "matmuls.py:gather_then_matmul"
SCATTER = PROGRAMS / "matmuls.py:matmul_then_scatter"
DIFFERING = ["cache_write", "cache_read", "top_k", "approx_max_k", "cumsum", "ragged_dot"]
cuda = pytest.mark.cuda


def as_text(hlo):
    return bindings.hlo().HloModule.from_serialized_hlo_module_proto(hlo).to_string()


def patterns(entries):
    return {each.pattern for each in entries}


@cuda
@pytest.mark.parametrize("partitioner", PARTITIONERS)
@pytest.mark.parametrize(
    ("target", "options", "expected"),
    [
        (GATHER, {}, {"all_gather_matmul"}),
        (SCATTER, {}, {"matmul_reduce_scatter"}),
        (
            "qwen2.5-7b",
            {"mesh": "model=4", "layers": 2, "sequence_parallel": True},
            {"all_gather_matmul", "matmul_reduce_scatter"},
        ),
    ],
    ids=["gather", "scatter", "qwen"],
)
def test_collective_matmul_follows_the_option(workers, target, options, expected, partitioner):
    options = H100 | options | {"partitioner": partitioner}
    on, off = (report(workers, target, xla_option=x, **options) for x in (OVERLAP, ()))
    assert on.cannot_tell is None, f"JAX {JAX} cannot run this test"
    assert patterns(on.collective_matmuls) == expected
    assert {tuple(each.axes) for each in on.collective_matmuls} == {("model",)}
    assert off.collective_matmuls == []
    assert patterns(off.missed_collective_matmuls) == expected
    assert on.memory["argument"] == on.totals.argument_bytes


@cuda
def test_nothing_is_overlapped_across_hosts(workers):
    assert report(workers, GATHER, hosts=2, xla_option=OVERLAP, **H100).collective_matmuls == []


@cuda
@pytest.mark.parametrize("backend", ["a100", "b200", "own.txtpb"])
def test_other_chips(workers, tmp_path, backend):
    (tmp_path / "own.txtpb").write_text(GPUS["h100"].target_config())
    found = report(workers, SCATTER, folder=tmp_path, backend=backend, stage="optimized")
    assert [each.kind for each in found.collectives] == ["reduce_scatter"]


@cuda
def test_files_go_in_and_hlo_comes_out(workers, tmp_path):
    assert run("dump-mlir", GATHER, "-o", tmp_path / "in.mlir").returncode == 0
    options = ["--backend", "h100", "--stage", "optimized", "--xla-option", *OVERLAP]
    done = run("dump-mlir", tmp_path / "in.mlir", *options, "-o", tmp_path / "out.hlo")
    assert (done.returncode, "written as HLO" in done.stderr) == (0, True), done.stderr
    (found,) = report(workers, tmp_path / "out.hlo").collective_matmuls
    assert (found.pattern, found.axes) == ("all_gather_matmul", ["model"])


@cuda
def test_the_partitioned_stage_is_the_gpus_own(workers):
    found = report(workers, GATHER, backend="h100", xla_option=OVERLAP)
    assert (found.stage, patterns(found.collective_matmuls)) == (
        "partitioned",
        {"all_gather_matmul"},
    )


@cuda
@pytest.mark.parametrize(
    ("name", "partitioner"),
    [(name, "shardy") for name in DIFFERING]
    # XLA aborts on a ragged_dot under GSPMD.
    + [
        pytest.param(name, "gspmd", marks=needs_gspmd) for name in DIFFERING if name != "ragged_dot"
    ],
)
def test_the_early_stop_gives_the_full_compiles_module(tmp_path, name, partitioner):
    with jax_internals.using_partitioner(partitioner):
        function, arguments = runpy.run_path(str(PROGRAMS / "backend_dependent.py"))[name]()
        lowered = from_lowered(function.trace(*arguments).lower(lowering_platforms=("cuda",)))
    options, threads = CompileOptions(backend="h100"), threading.active_count()
    early = {
        "before": xla.propagate(lowered, options).hlo,
        "after": xla.partition(lowered, options).hlo,
    }
    assert threading.active_count() == threads

    dump = (f"xla_dump_to={tmp_path}", "xla_dump_hlo_as_proto=true", "xla_dump_hlo_pass_re=spmd")
    xla.compile_fully(lowered, options, dump)
    for side, hlo in early.items():
        (file,) = tmp_path.glob(f"*{side}_spmd-partitioning*.hlo.pb")
        assert as_text(hlo) == as_text(decode("Dump", file.read_bytes()).module)


@cuda
@pytest.mark.parametrize("is_newer", [False, True])
def test_the_passes_after_the_partitioner_leave_no_trace(monkeypatch, is_newer):
    """They would inline the `shard_map`, and move a permute out of its loop."""
    mesh = jax.make_mesh((8,), ("x",), (jax.sharding.AxisType.Auto,))
    ring = [(device, (device + 1) % 8) for device in range(8)]

    @jax.shard_map(mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    def rotate(x):
        return jax.lax.fori_loop(0, 8, lambda _, x: jax.lax.ppermute(x * 2, "x", ring), x)

    x = jax.ShapeDtypeStruct((64, 8), "float32")
    lowered = from_lowered(jax.jit(rotate).trace(x).lower(lowering_platforms=("cuda",)))
    monkeypatch.setattr(jax_internals, "is_newer_than_tested", lambda: is_newer)
    text = as_text(xla.partition(lowered, CompileOptions(backend="h100")).hlo)
    assert (text.count(" collective-permute("), " call(" in text) == (1, True)


@cuda
def test_passes_that_the_user_disables_stay_disabled(workers):
    target = PROGRAMS / "backend_dependent.py:cache_write"
    disabled = ("xla_disable_hlo_passes=scatter_expander,algsimp",)
    assert report(workers, target, backend="h100").collectives
    assert report(workers, target, backend="h100", xla_option=disabled).collectives == []


@cuda
@pytest.mark.parametrize("text", ["core_count nonsense", ""])
def test_a_bad_target_file(workers, tmp_path, text):
    (tmp_path / "own.txtpb").write_text(text)
    with pytest.raises(BadInput, match="GpuTargetConfigProto"):
        report(workers, GATHER, folder=tmp_path, backend="own.txtpb", stage="optimized")


def test_without_the_extra_the_install_command_is_given(monkeypatch):
    monkeypatch.setattr(gpu_targets, "installed_version", lambda _: "none")
    with pytest.raises(NotRunnable, match=r"pip install 'shardcheck\[cuda\]'"):
        gpu.require_compiler(CompileOptions(backend="h100"))


def test_a_release_that_never_overlaps_cannot_tell():
    dump = (PROGRAMS.parent / "dumps" / "h100.ag_matmul.off.hlo").read_bytes()
    module = Module(parse_modules(dump, "off")[0].content, Facts(backend="h100", jax="0.10.2"))
    found = build_report(module, CheckOptions(), "0.10.2")
    assert found.collective_matmuls is None
    assert "--jax 0.12.0.1" in found.cannot_tell
