"""Merging and weighing findings never lets a gate pass what it used to fail."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from rule_examples import kernel_without_rule, line, wide_sum

from shardcheck import BadInput, analyze
from shardcheck.gate.checking import unexpected_errors
from shardcheck.gate.expectation import Expectation


@pytest.fixture(scope="module")
def lowered():
    """Three layers gather a little for a `top_k`, beside a far larger all-reduce."""

    def step(scores, x):
        best = []
        for index, each in enumerate(scores):
            with jax.named_scope(f"layer{index}"):
                best.append(
                    line.pin(lax.top_k(line.pin(line.pin(each * 2, "data")), 128)[0], "data")
                )
        return best, line.pin(x.T @ x)

    scores = [line.array((2048, 256), "data")] * 3
    return jax.jit(step).lower(scores, line.array((65536, 4096), "data"))


def test_layers_and_rules_share_one_finding(lowered):
    (finding,) = (each for each in analyze(lowered).findings if each.cost.bytes_sent)
    assert (finding.rule, finding.severity) == ("gather-then-slice", "note")
    assert finding.cost.bytes_sent == 3 * (2048 - 256) * 256 * 4
    assert "2 more like it, in layer{1..2}" in finding.message
    assert {(each.rule, each.scope) for each in finding.occurrences} >= {
        (rule, f"layer{index}")
        for rule in ("gather-then-slice", "argument-gathered")
        for index in range(3)
    }


@pytest.mark.parametrize("rule", ["gather-then-slice", "argument-gathered"])
def test_expectations_count_occurrences(lowered, rule):
    found = analyze(lowered, backend="cpu")
    found.expect(rule=rule, count=3)
    found.expect(rule=rule, scope="layer2", count=1)
    with pytest.raises(AssertionError, match="found 1"):
        found.expect(rule=rule, scope="layer2", count=0)


@pytest.mark.parametrize("rule", ["gather-then-slice", "argument-gathered"])
@pytest.mark.parametrize(("option", "severity"), [("warn", "warning"), ("error", "error")])
def test_a_raised_rule_keeps_its_own_finding_at_any_cost(lowered, rule, option, severity):
    first = analyze(lowered, **{option: rule}).findings[0]
    assert (first.rule, first.severity) == (rule, severity)


def test_a_policy_is_an_error_beside_the_rule_that_names_the_cause():
    findings = analyze(kernel_without_rule(), forbid_gather="k", min_bytes=1 << 40).findings
    assert [(each.rule, each.severity) for each in findings] == [
        ("argument-gathered", "error"),
        ("no-sharding-rule", "warning"),
    ]


def test_counting_one_layer_excuses_no_other(lowered):
    found = analyze(lowered, error="gather-then-slice")
    one, every = (
        Expectation(rule="gather-then-slice", scope=scope, max_count=100)
        for scope in ("layer0", "layer*")
    )
    assert unexpected_errors(found, [one])
    assert not unexpected_errors(found, [every])


def test_the_costliest_comes_first():
    def both(x, w):
        return line.pin(x), jnp.tanh(w)

    arguments = line.array((1024, 1024), "data"), line.array((4096, 1024))
    shares = [each.cost.share for each in analyze(jax.jit(both), *arguments).findings]
    assert len(set(shares)) > 1 and shares == sorted(shares, reverse=True)


def test_rules_that_cannot_judge_optimized_code_say_so():
    rule = "collective-wider-than-use"
    assert rule in analyze(wide_sum(), stage="optimized").rules_not_run
    with pytest.raises(BadInput, match="use the stage partitioned"):
        analyze(wide_sum(), stage="optimized", error=rule)
