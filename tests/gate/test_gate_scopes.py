"""`scope` and `phase` select a collective by every op on whose behalf it runs."""

import jax
import jax.numpy as jnp
import pytest
from edits import array, line, replicate
from gate_samples import sample
from jax import P, lax

import shardcheck
from shardcheck.gate.checking import check
from shardcheck.gate.expectation import Expectation
from shardcheck.ir.parsing import parse_modules
from shardcheck.passes.analyses.reporting import build_report
from shardcheck.passes.options import CheckOptions
from shardcheck.support.errors import BadInput

at_both_stages = pytest.mark.parametrize("stage", ["partitioned", "optimized"])
COMBINED = """
HloModule m, is_scheduled=true, num_partitions=2
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
ENTRY main {
  x = f32[4] parameter(0)
  y = f32[4] parameter(1)
  p = f32[4] sine(x), metadata={op_name="PRODUCER"}
  ROOT r = (f32[4], f32[4]) all-reduce(p, y), replica_groups={{0,1}}, channel_id=1,
    use_global_device_ids=true, to_apply=sum, metadata={op_name="COLLECTIVE"}
}
"""


def analyze(function, *arguments, **options):
    return shardcheck.analyze(jax.jit(function), *arguments, **options)


def combined(name, producer="jit(f)/transpose(jvp(other))/sin"):
    text = COMBINED.replace("COLLECTIVE", name).replace("PRODUCER", producer)
    (module,) = parse_modules(text.encode(), "combined.hlo")
    return build_report(module, CheckOptions(scopes=True), jax.__version__)


def in_scope(name, function, *arguments):
    with jax.named_scope(name):
        return function(*arguments)


def batch():
    return array((16, 16), "x")


def test_combined_sums_are_selected_by_each_member():
    def loss(weights, x):
        for name in weights:
            x = in_scope(name, jnp.matmul, x, weights[name])
        return in_scope("loss", lambda: (x**2).mean())

    weights = dict.fromkeys(["attn", "mlp"], array((16, 16)))
    report = analyze(jax.value_and_grad(loss), weights, batch(), stage="optimized")
    report.expect(count=1)
    for scope, phase in ("attn", "backward"), ("mlp", "backward"), ("loss", "forward"):
        report.expect(scope=scope, phase=phase, count=1)
    report.expect(scope="mlp", phase="forward", count=0)
    assert "dot_general:" not in str(report)
    with pytest.raises(BadInput, match=r"which has: [\w, ]+$"):
        report.expect(scope="head", count=0)


def test_a_member_keeps_the_prefix_that_all_share():
    report = combined("jit(f)/layer0/(attn/psum:mlp/psum)")
    for scope, count in ("layer0/attn", 1), ("layer0/mlp", 1), ("other", 0):
        assert check(Expectation(scope=scope, count=count), report) is None


@pytest.mark.parametrize("name", ["", "jit(f)/first/psum"])
@pytest.mark.parametrize("selector", [{"scope": "other"}, {"phase": "backward"}])
def test_a_member_with_no_name_leaves_a_limit_undecided(name, selector):
    report = combined(name)
    with pytest.raises(BadInput, match="does not give the scope and phase"):
        check(Expectation(count=0, **selector), report)
    assert check(Expectation(kind="all_gather", count=0, **selector), report) is None


def after_a_cast(w, x):
    w = w.astype(jnp.bfloat16)
    return in_scope("asks", lambda: x @ replicate(w))


def in_a_scan(w, x):
    def layer(x, row):
        return in_scope("asks", lambda: x * replicate(row)), None

    return lax.scan(layer, x, w)[0]


def by_in_specs(w, x):
    matmul = jax.shard_map(jnp.matmul, mesh=line(), in_specs=(P("x"), P()), out_specs=P("x"))
    return in_scope("asks", matmul, x, w.astype(jnp.bfloat16))


@at_both_stages
@pytest.mark.parametrize("function", [after_a_cast, in_a_scan, by_in_specs])
def test_a_gather_is_in_the_scope_that_asks_for_it(function, stage):
    report = analyze(function, array((16, 16), None, "x"), batch(), stage=stage)
    report.expect(scope="asks", kind="all_gather", count=1)


@at_both_stages
def test_a_gather_is_not_in_the_scopes_that_find_it_done(stage):
    def step(weights, x):
        first, second = (each.astype(jnp.bfloat16) for each in weights)
        first, second = in_scope("first", replicate, first), in_scope("second", replicate, second)
        return in_scope("uses", lambda: x @ first @ second)

    report = analyze(step, [array((16, 16), None, "x")] * 2, batch(), stage=stage)
    report.expect(scope="first", count=1)
    report.expect(scope="second", count=1)
    if stage == "partitioned":  # A fusion may lend the matmul's name to the gather.
        report.expect(scope="uses", count=0)


def pinned(x):
    return lax.with_sharding_constraint(jnp.sin(x), batch().sharding)


@at_both_stages
@pytest.mark.parametrize("make", [jnp.sin, pinned])
def test_a_gather_is_in_the_scope_of_the_op_that_needs_it(make, stage):
    def step(x):
        return in_scope("needs", lambda y: jnp.sort(y, axis=0), in_scope("makes", make, x))

    analyze(step, batch(), stage=stage).expect(scope="needs", min_count=1)


@at_both_stages
def test_a_gather_is_in_the_phase_that_asks_for_it(stage):
    @jax.custom_vjp
    def double(w, x):
        return x * 2

    double.defvjp(
        lambda w, x: (x * 2, w.astype(jnp.bfloat16)), lambda w, g: (None, g @ replicate(w))
    )
    step = jax.grad(lambda w, x: jnp.sin(double(w, x)).sum(), 1)
    analyze(step, batch(), batch(), stage=stage).expect(phase="backward", count=1)


def test_a_finding_about_a_gather_has_the_scope_that_asks_for_it():
    report = analyze(after_a_cast, array((16, 16), None, "x"), batch(), forbid_gather="w")
    report.expect(rule="argument-gathered", scope="asks", count=1)


def test_a_backward_pass_that_reuses_a_gather_has_no_collective():
    step = jax.grad(lambda w, x: jnp.sin(x @ replicate(w.astype(jnp.bfloat16))).sum(), 1)
    report = analyze(step, batch(), batch())
    report.expect(phase="forward", count=1)
    report.expect(phase="backward", count=0)


def test_a_limit_on_the_backward_pass_needs_one():
    with pytest.raises(BadInput, match="has no backward pass"):
        analyze(replicate, batch()).expect(phase="backward", count=0)
    nameless = combined("", producer="")
    with pytest.raises(BadInput, match="has no op names"):
        check(Expectation(phase="backward", count=0), nameless)
    assert check(Expectation(phase="forward", count=1), nameless) is None


def test_ranges_select_as_reports_print_them():
    for keys in {"scope": "layer{0..1}/mlp"}, {"argument": "params[{0,2}]['w']"}:
        assert check(Expectation(kind="all_gather", count=2, **keys), sample()) is None
