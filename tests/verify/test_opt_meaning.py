import pytest
from opt_harness import NEGATE, PLUGIN, SUM, SUM_HLO, failure, printed

from shardcheck.support.errors import BadInput

CHECKED = ("--check-meaning", "--plugin", PLUGIN)

MATMUL = """\
sdy.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(
    %a: tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {"x"}]>},
    %b: tensor<16x4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>}) -> tensor<8x4xf32> {
  %product = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
      : (tensor<8x16xf32>, tensor<16x4xf32>) -> tensor<8x4xf32>
  return %product : tensor<8x4xf32>
}
"""
TO_EXPLICIT = (
    "-sdy-propagation-pipeline",
    "-sdy-export-pipeline=enable-insert-explicit-collectives=true",
)


@pytest.mark.parametrize("source", [SUM, SUM_HLO], ids=["mlir", "hlo"])
def test_the_first_wrong_pass_is_named(source):
    passes = ("-canonicalize", "-regroup", "-bypass=op=stablehlo.all_reduce")
    status, message = failure(source, *CHECKED, *passes)
    assert status == 1
    assert message.startswith("the pass regroup changed the meaning of @main: result[0] differs")


def test_a_program_is_followed_from_global_to_local(capfd):
    passes = (*CHECKED, *TO_EXPLICIT, "-sdy-convert-global-to-local")
    assert "tensor<4x8xf32>" in printed(MATMUL, *passes)
    assert "meaning kept: @main gave the same values" in capfd.readouterr().err
    status, message = failure(MATMUL, *passes, "-bypass=op=stablehlo.all_reduce")
    assert status == 1 and message.startswith("the pass bypass changed")


def test_a_sharding_that_does_not_divide_is_padded(capfd):
    uneven = MATMUL.replace("8x", "7x")
    printed(uneven, *CHECKED, "-sdy-propagation-pipeline")
    assert "gave the same values" in capfd.readouterr().err


def test_shardys_collectives_are_said_to_be_unchecked(capfd):
    printed(MATMUL, *CHECKED, *TO_EXPLICIT)
    assert "they were not checked" in capfd.readouterr().err


def test_each_function_of_a_file_without_main_is_run():
    harmless = NEGATE.replace("@main", "@first").replace("negate", "tanh")
    source = harmless + NEGATE.replace("@main", "@second")
    status, message = failure(source, *CHECKED, "-bypass=op=stablehlo.negate")
    assert status == 1 and "the meaning of @second" in message


def test_positive_inputs_are_used_where_signed_ones_give_nan(capfd):
    printed(NEGATE.replace("negate", "log").replace("f32", "f64"), *CHECKED, "-cse")
    assert "gave the same values" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (NEGATE.replace("4x", "?x"), "f32[?]"),
        (
            NEGATE.replace("negate %a", "reverse %a, dims = [0]").replace("4x", "4000000000000x"),
            "the reverse at test.mlir:3 cannot be run: it is too large",
        ),
        (
            NEGATE.replace("negate %a :", "custom_call @mine(%a) : (tensor<4xf32>) ->"),
            "mine",
        ),
        (NEGATE.replace("stablehlo.negate %a :", '"mine.op"(%a) : (tensor<4xf32>) ->'), "mine.op"),
    ],
    ids=["dynamic", "huge", "custom call", "unknown op"],
)
def test_a_change_that_cannot_be_run_does_not_pass(source, reason):
    lenient = (*CHECKED, "-allow-unregistered-dialect")
    status, message = failure(source, *lenient, "-exec=sed 's/return %[0-9]*/return %arg0/'")
    assert status == 2 and "cannot check the meaning" in message and reason in message
    # Dropping dead code changes no region, so nothing has to run.
    printed(source, *lenient, "-cse")


def test_there_must_be_a_pass_to_check():
    with pytest.raises(BadInput, match="needs a pass"):
        printed(NEGATE, *CHECKED, "-collectives")


def test_a_change_before_a_callback_is_judged():
    source = """\
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = stablehlo.negate %x : tensor<8xf32>
  %1 = stablehlo.custom_call @xla_ffi_python_cpu_callback(%0)
      : (tensor<8xf32>) -> tuple<tensor<8xf32>>
  %2 = stablehlo.get_tuple_element %1[0] : (tuple<tensor<8xf32>>) -> tensor<8xf32>
  return %2 : tensor<8xf32>
}
"""
    status, message = failure(source, *CHECKED, "-bypass=op=stablehlo.negate")
    assert status == 1 and "changed the meaning" in message
