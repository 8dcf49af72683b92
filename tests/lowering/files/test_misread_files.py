"""Files in the forms that other compilers write, and files of which only a part is good."""

import json

import pytest
from harness import JAX, report, resolved, run

from shardcheck.ir import bindings
from shardcheck.ir.parsing import parse_modules
from shardcheck.lowering.modules import Lowering
from shardcheck.passes.options import CheckOptions
from shardcheck.support.errors import BadInput, CompilerFailure
from shardcheck.support.release import release_numbers
from shardcheck.worker import service

MESH = 'sdy.mesh @m = <["x"=2, "y"=4]>\n'
MATMUL = """
func.func @main(%a: tensor<8x32xf32> {sdy.sharding = #sdy.sharding<@m, [{"x"}, {"y"}]>},
                %w: tensor<32x16xf32> {sdy.sharding = #sdy.sharding<@m, [{"y"}, {}]>})
    -> (tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {}]>}) {
  %0 = sdy.all_gather [{"x"}, {}] %a out_sharding=<@m, [{}, {"y"}]> : tensor<8x32xf32>
  %1 = stablehlo.dot_general %0, %w, contracting_dims = [1] x [0]
      : (tensor<8x32xf32>, tensor<32x16xf32>) -> tensor<8x16xf32>
  return %1 : tensor<8x16xf32>
}"""
GATHER = """sdy.mesh @m = <["x"=2]>
func.func @main(%a: tensor<8xf32> {sdy.sharding = #sdy.sharding<@m, [{"x"}]>})
    -> (tensor<8xf32> {sdy.sharding = #sdy.sharding<@m, [{}]>}) {
  return %a : tensor<8xf32>
}
"""
WRONG_RANK = """func.func @main(%a: tensor<8xf32> {mhlo.sharding = "{devices=[1,2]<=[2]}"})
    -> tensor<8xf32> {
  return %a : tensor<8xf32>
}
"""
MANUAL = """
func.func @main(%arg0: tensor<8x16xf32>) -> tensor<8x16xf32> {
  %0 = sdy.manual_computation(%arg0) in_shardings=[<@m, [{"x"}, {}]>]
      out_shardings=[<@m, [{}, {}]>] manual_axes={"x", "y"} (%a: tensor<4x16xf32>) {
    %1 = UNARY(%a) : (tensor<4x16xf32>) -> tensor<4x16xf32>
    %2 = "stablehlo.all_gather"(%1) <{all_gather_dim = 0 : i64, CHANNEL
      replica_groups = dense<[[0, 4], [1, 5], [2, 6], [3, 7]]> : tensor<4x2xi64>}>
      : (tensor<4x16xf32>) -> tensor<8x16xf32>
    sdy.return %2 : tensor<8x16xf32>
  } : (tensor<8x16xf32>) -> tensor<8x16xf32>
  return %0 : tensor<8x16xf32>
}"""
PERMUTE = """"stablehlo.collective_permute"(%y)
    {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<4xf32>) -> tensor<4xf32>"""


@pytest.fixture
def file(tmp_path):
    def write(*parts):
        (tmp_path / "in.mlir").write_text("// -----\n".join(parts))
        return tmp_path / "in.mlir"

    return write


def kinds_and_axes(found):
    return [(each.kind, *each.axes) for each in found.collectives]


@pytest.mark.parametrize("version", ["1.0.0", bindings.stablehlo.get_current_version()])
def test_vhlo_text_is_read_as_stablehlo(workers, file, version):
    text = f"func.func @main(%y: tensor<4xf32>) -> tensor<4xf32> {{ %0 = {PERMUTE}\n"
    (module,) = parse_modules(f"{text} return %0 : tensor<4xf32> }}".encode(), "in")
    bindings.run_passes(
        module.mlir, f"stablehlo-legalize-to-vhlo,vhlo-to-version{{target={version}}}"
    )
    vhlo = str(module.mlir)
    assert "vhlo.func_v1" in vhlo
    assert [each.kind for each in report(workers, file(vhlo)).collectives] == ["collective_permute"]
    assert len(parse_modules(vhlo.encode(), "in")[0].program.collectives) == 1


@pytest.mark.parametrize("stage", ["explicit", "partitioned"])
def test_one_of_shardys_collectives_does_not_end_partitioning(workers, file, stage):
    found = report(workers, file(MESH + MATMUL), stage=stage)
    assert kinds_and_axes(found) == [("all_gather", "x"), ("all_reduce", "y")]
    assert found.stage == stage


def test_a_sum_over_replicas_does_not_end_partitioning(workers, file):
    text = """HloModule m, replica_count=2, num_partitions=2
    add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }
    ENTRY main {
      x = f32[8] parameter(0), sharding={devices=[2]<=[2]}
      sum = f32[8] all-reduce(x), replica_groups={{0,1}}, to_apply=add
      ROOT whole = f32[8] custom-call(sum), custom_call_target="Sharding", sharding={replicated}
    }"""
    kinds = {each.kind for each in report(workers, file(text)).collectives}
    assert kinds == {"all_reduce", "all_gather"}


def test_a_program_with_all_of_shardys_collectives_is_read_as_it_is(workers, file):
    reduction = '%2 = sdy.all_reduce {"y"} %1 out_sharding=<@m, [{}, {}]> : tensor<8x16xf32>\n'
    found = report(workers, file(MESH + MATMUL.replace("return %1", f"{reduction} return %2")))
    assert kinds_and_axes(found) == [("all_gather", "x"), ("all_reduce", "y")]
    assert found.stage == "explicit"


@pytest.mark.parametrize(
    ("unary", "channel"),
    [
        ('"stablehlo.abs"', "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,"),
        ('"stablehlo.abs"', ""),
        ('"npu.abs"', ""),
    ],
)
def test_a_wholly_manual_module(workers, file, unary, channel):
    found = report(workers, file(MESH + MANUAL.replace("UNARY", unary).replace("CHANNEL", channel)))
    assert (found.stage, kinds_and_axes(found)) == ("partitioned", [("all_gather", "x")])
    assert found.totals.bytes_sent == 4 * 16 * 4


def test_a_collective_in_a_later_block_is_never_missed(workers, file):
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = call @blocks(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %0 : tensor<4xf32>
    }
    func.func @blocks(%x: tensor<4xf32>) -> tensor<4xf32> {
      cf.br ^next(%x : tensor<4xf32>)
    ^next(%y: tensor<4xf32>):
      %0 = OP
      return %0 : tensor<4xf32>
    }"""
    plain = text.replace("OP", "stablehlo.abs %y : tensor<4xf32>")
    assert report(workers, file(plain), stage="input").collectives == []
    with pytest.raises(BadInput, match="collectives after a branch"):
        report(workers, file(text.replace("OP", PERMUTE)), stage="input")


@pytest.mark.parametrize(
    "text",
    [
        "func.func private @main(tensor<4xf32>)",
        '"npu.func"() ({ "npu.return"() : () -> () }) : () -> ()',
        f'"npu.func"() ({{ ^entry(%y: tensor<4xf32>): %0 = {PERMUTE} }}) : () -> ()',
    ],
)
def test_a_module_with_no_known_function_is_refused(workers, file, text):
    with pytest.raises(BadInput, match="has no func"):
        report(workers, file(text))


def test_bad_parts_lose_no_others_and_are_never_cached(workers, file):
    target = resolved(file("not MLIR\n", GATHER, WRONG_RANK), split_input_file=True)
    for _ in range(2):
        reports, failures = service.reports_and_failures(workers, target, CheckOptions())
        assert [len(each.collectives) for each in reports] == [1]
        assert [each.status for each in failures] == [2, 3]
    assert "in.mlir:11" in failures[1].message
    with pytest.raises(CompilerFailure, match=r"in\.mlir:1:"):
        service.only_report(workers, target, CheckOptions(), "")
    assert len(Lowering(target).failures) == 2


def test_a_part_that_crashes_the_worker_loses_no_others(workers, file, tmp_path):
    (tmp_path / "crash.py").write_text(
        "import os, signal\n"
        "from shardcheck.passes.base import Rewrite\n"
        "class Crash(Rewrite):\n"
        "    name = 'crash'\n"
        "    def apply(self, module):\n"
        "        if 'f16' in str(module): os.kill(os.getpid(), signal.SIGKILL)\n"
        "        if 'f64' in str(module): raise ValueError('too wide')\n"
    )
    parts = [GATHER.replace("f32", dtype) for dtype in ("f16", "f32", "f64")]
    options = {"stage": "input", "pipeline": (f"plugin={tmp_path / 'crash.py'}", "crash")}
    for count, statuses in ((3, [3, 2]), (2, [2])):
        target = resolved(file(*parts[-count:]), split_input_file=True, **options)
        dump, failures = service.dump_and_failures(workers, target, "plain")
        assert dump.text.count("func.func") == 1 and "f32" in dump.text
        assert [each.status for each in failures] == statuses


@pytest.mark.slow
def test_commands_print_the_good_parts_and_fail(file):
    arguments = file(GATHER, WRONG_RANK), "--split-input-file", "--stage", "partitioned"
    done = run("shardcheck", "report", *arguments, "--format", "json")
    assert (done.returncode, len(json.loads(done.stdout)["collectives"])) == (3, 1)
    done = run("shardcheck", "lint", *arguments, "--format", "json")
    assert (done.returncode, len(json.loads(done.stdout)["failures"])) == (3, 1)
    done = run("dump-mlir", *arguments)
    assert (done.returncode, done.stdout.count("stablehlo.all_gather")) == (3, 1)


def test_a_folder_that_jax_dumped(workers, tmp_path):
    for number, name in enumerate(["jit_train_step", "jit_train_step_2", "jit_add"]):
        text = GATHER if name == "jit_train_step" else WRONG_RANK
        (tmp_path / f"jax_ir{number:04d}_{name}_compile.mlir").write_text(text)
    assert len(report(workers, tmp_path, module="train_step").collectives) == 1
    with pytest.raises(BadInput, match=r"--module: jax_ir0000\.jit_train_step, "):
        report(workers, tmp_path)


def test_a_release_that_drops_priorities_says_so(workers, file):
    text = """func.func @main(
        %a: tensor<64x32xf32> {sdy.sharding = #sdy.sharding<@m, [{"y"}p1, {?}]>},
        %b: tensor<64x32xf32> {sdy.sharding = #sdy.sharding<@m, [{?}, {"y"}p0]>}
      ) -> tensor<64x32xf32> {
      %0 = stablehlo.add %a, %b : tensor<64x32xf32>
      return %0 : tensor<64x32xf32>
    }"""
    found = report(workers, file(MESH + text))
    propagated = report(workers, file(MESH + text), stage="propagated")
    is_dropped = found.results != propagated.results
    assert (propagated.results[0].name in propagated.unsettled_shardings) == is_dropped
    assert not found.unsettled_shardings
    assert is_dropped == (release_numbers(JAX) >= (0, 11, 2))
    assert any("drops the priorities" in note for note in found.notes) == is_dropped
