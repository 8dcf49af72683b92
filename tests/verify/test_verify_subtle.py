"""Faults that are no larger than rounding, or that ordinary inputs never reach."""

import pytest
from opt_harness import failure, printed
from tiny import QUICK
from verify.benchmark_cases import verify_case

from shardcheck.lowering.targets import Function
from shardcheck.verify.functions import verify_function
from shardcheck.verify.verdict import VerifyOptions
from verify import subtle_programs

PROGRAMS = subtle_programs.__name__


def verify(name, reference=None, programs=PROGRAMS, **options):
    options = VerifyOptions(reference=reference and f"{programs}:{reference}", **options)
    return verify_function(Function(f"{programs}:{name}", QUICK, "."), options)[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", subtle_programs.CASES)
def test_only_the_right_form_passes(name):
    right = verify(f"{name}__right", f"{name}__reference")
    assert right.passed, right.summary
    assert verify(f"{name}__wrong", f"{name}__reference").failure.kind == "value"


@pytest.mark.slow
def test_only_adams_own_epsilon_passes():
    assert verify_case("hand_sharded", "adam").passed
    for bug in ("epsilon", "epsilon_in_root"):
        assert verify_case("hand_sharded", "adam", bug).failure.kind == "value"


def test_a_mask_is_filled_until_no_row_is_empty():
    verdict = verify("masked_softmax")
    assert verdict.passed and "90% true" in verdict.notes[1]


def test_a_result_that_lies_on_one_device_has_no_replicas():
    assert verify("sine_in_python", "sine").passed
    assert verify("sine_in_python", "cosine").failure.kind == "value"


def with_constant(dtype, op, number, then="stablehlo.negate %y"):
    return f"""func.func @main(%x: tensor<64x{dtype}>) -> tensor<64x{dtype}> {{
      %c = stablehlo.constant dense<{number}> : tensor<64x{dtype}>
      %y = stablehlo.{op} %x, %c : tensor<64x{dtype}>
      %z = {then} : tensor<64x{dtype}>
      return %z : tensor<64x{dtype}> }}"""


def replaced_by(text, folder):
    """Returns the flags of a checked pass whose result is `text`."""
    (folder / "new.mlir").write_text(text)
    return "--check-meaning", f"-exec=sed -n '1r {folder / 'new.mlir'}'"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "before", "right", "wrong"),
    [
        ("bf16", ("divide", 10.0), ("multiply", 0.1), ("multiply", 0.1005)),
        ("bf16", ("multiply", 5.0), ("divide", 0.2), ("multiply", 5.03125)),
        ("bf16", ("multiply", 0.1), ("divide", 10.0), ("multiply", 0.1005)),
        ("f16", ("multiply", 0.3), ("divide", 3.333), ("multiply", 0.3003)),
        ("f32", ("add", 1e-6), ("subtract", -1e-6), ("add", 2e-6)),
        ("i32", ("multiply", 4), ("shift_left", 2), ("shift_left", 3)),
        ("i32", ("divide", 1), ("multiply", 1), ("and", 65535)),
        ("i32", ("divide", 4), None, ("shift_right_arithmetic", 2)),
    ],
)
def test_a_pass_may_round_a_constant_but_not_change_it(dtype, before, right, wrong, tmp_path):
    def source(op, number):
        return with_constant(dtype, op, f"{number:e}" if isinstance(number, float) else number)

    if right:
        assert right[0] in printed(source(*before), *replaced_by(source(*right), tmp_path))
    assert failure(source(*before), *replaced_by(source(*wrong), tmp_path))[0] == 1


def test_a_nan_of_the_original_is_not_blamed_on_the_pass(tmp_path):
    before, after = (
        with_constant("f32", op, number, then="stablehlo.sqrt %y")
        for op, number in (("add", "-1.0e6"), ("subtract", "1.0e6"))
    )
    assert "subtract" in printed(before, *replaced_by(after, tmp_path))


def test_a_callback_is_never_run_outside_its_process(tmp_path):
    def source(target):
        return f"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
          %all = stablehlo.custom_call @xla_ffi_python_cpu_callback(%x) {{api_version = 4 : i32,
            backend_config = {{index = 0 : ui64}}}} : (tensor<4xf32>) -> tuple<tensor<4xf32>>
          %y = stablehlo.get_tuple_element %all[0] : (tuple<tensor<4xf32>>) -> tensor<4xf32>
          %z = stablehlo.add {target} : tensor<4xf32>
          return %z : tensor<4xf32> }}"""

    assert "%arg0, %1" in printed(source("%y, %x"), *replaced_by(source("%x, %y"), tmp_path))
    status, message = failure(source("%y, %x"), *replaced_by(source("%x, %x"), tmp_path))
    assert status == 2 and "calls back into Python" in message
