"""A reference that rounds to bfloat16 in one place does not excuse rounding in another."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from opt_harness import failure, printed
from verify.benchmark_cases import source_line, verify_case
from verify.test_verify_subtle import replaced_by

from shardcheck.lowering.lowered import from_lowered
from shardcheck.verify import traces, unrolling
from shardcheck.verify.execution import Runnable
from shardcheck.verify.experiment import Inconclusive
from shardcheck.verify.unrolling import unrolled


@pytest.mark.parametrize(
    ("name", "bug", "line"),
    [
        ("column_sum", "in_bf16", "total + row"),
        ("wide_logits", "parts_in_bf16", "part = "),
        pytest.param("rotary", "frequencies", "frequencies = ", marks=pytest.mark.slow),
        pytest.param("accumulated_gradient", "in_bf16", "return total + ", marks=pytest.mark.slow),
        pytest.param("accumulator", "in_bf16", "return total + ", marks=pytest.mark.slow),
        pytest.param("rms_norm", "summed_in_bf16", "squares.astype", marks=pytest.mark.slow),
        pytest.param("softmax_alone", "in_bf16", "softmax(", marks=pytest.mark.slow),
        pytest.param("late_division", "in_bf16", "jnp.exp(", marks=pytest.mark.slow),
        pytest.param("mixed_adam", "first_moment", "value.astype", marks=pytest.mark.slow),
        pytest.param("fading_state", "in_bf16", "jnp.sin(", marks=pytest.mark.slow),
        pytest.param("backwards", "in_bf16", "jnp.sin(", marks=pytest.mark.slow),
        pytest.param("transposed_result", "in_bf16", "jnp.sin(", marks=pytest.mark.slow),
    ],
)
def test_the_line_that_rounds_is_named(name, bug, line):
    right = verify_case("mixed_precision", name)
    assert right.passed, right.summary
    found = verify_case("mixed_precision", name, bug).failure
    assert found.kind == "rounding" and line in source_line(found)


def test_a_tolerance_allows_the_rounding():
    assert verify_case("mixed_precision", "wide_logits", "parts_in_bf16", tolerance=0.01).passed


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ring_sum", "mean_by_sums", "combined_experts"])
def test_a_sum_may_be_taken_in_another_order(name):
    assert verify_case("mixed_precision", name).passed


def summed(dtype, collective):
    """Returns a module for two devices that sums a bfloat16 product in `dtype`."""
    whole, wide = "tensor<8x16xbf16>", f"tensor<8x16x{dtype}>"
    out, scalar = "8x16" if collective else "8", f"tensor<{dtype}>"
    total = f"""%zero = stablehlo.constant dense<0.0> : {scalar}
      %s = stablehlo.reduce(%a init: %zero) applies stablehlo.add across dimensions = [1]
        : ({wide}, {scalar}) -> tensor<8x{dtype}>"""
    if collective:
        total = f"""%s = "stablehlo.all_reduce"(%a) <{{use_global_device_ids,
          channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>,
          replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}}> ({{
        ^bb0(%l: {scalar}, %r: {scalar}):
          %t = stablehlo.add %l, %r : {scalar}
          stablehlo.return %t : {scalar}
        }}) : ({wide}) -> {wide}"""
    return f"""module attributes {{mhlo.num_partitions = 2 : i32}} {{
    func.func @main(%x: {whole}) -> tensor<{out}xbf16> {{
      %p = stablehlo.multiply %x, %x : {whole}
      %a = stablehlo.convert %p : ({whole}) -> {wide}
      {total}
      %b = stablehlo.convert %s : (tensor<{out}x{dtype}>) -> tensor<{out}xbf16>
      %z = stablehlo.sine %b : tensor<{out}xbf16>
      return %z : tensor<{out}xbf16> }} }}"""


@pytest.mark.parametrize("collective", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_pass_may_widen_a_sum_but_not_narrow_it(collective, tmp_path):
    wide, narrow = summed("f32", collective), summed("bf16", collective)
    assert printed(narrow, *replaced_by(wide, tmp_path))
    status, message = failure(wide, *replaced_by(narrow, tmp_path))
    assert status == 1 and "rounded to bfloat16" in message and "differs" not in message


def test_unrolling_keeps_the_values():
    def nested(x):
        x = lax.fori_loop(0, 40, lambda at, x: jnp.sin(x) + at, x)
        x = lax.fori_loop(0, 2, lambda at, x: lax.switch(at, [jnp.cos, jnp.tanh], x), x)
        return lax.while_loop(lambda x: x.sum() > 100, lambda x: x / 2, x)

    x = np.arange(4, dtype=np.float32)
    module = unrolled(from_lowered(jax.jit(nested).lower(x)))
    outer = [op.kind for op in module.program.functions[0].body.ops]
    assert outer.count("sine") == 3 and outer.count("tanh") == 2 and "divide" in outer
    np.testing.assert_allclose(Runnable(module).outputs([x], ["y"])[0].whole, nested(x), 1e-5)


def test_values_beyond_the_first_search_are_looked_at(monkeypatch):
    monkeypatch.setattr(traces, "MOST_ELEMENTS", 0)
    assert verify_case("mixed_precision", "transposed_result", "in_bf16").failure.kind == "rounding"


@pytest.mark.slow
def test_a_loop_too_long_to_search_does_not_pass(monkeypatch):
    monkeypatch.setattr(unrolling, "_MOST_OPS_IN_FULL", 0)
    with pytest.raises(Inconclusive, match="too long to unroll"):
        verify_case("mixed_precision", "backwards", "in_bf16")
