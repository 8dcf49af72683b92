"""Policies claim an absence in the Python API as they do in the gate."""

import backend_dependent
import edits
import gathered
import jax
import jax.numpy as jnp
import pytest
from harness import run

import shardcheck
from shardcheck.lowering.jax_internals import lowers_for_gspmd


def test_a_forbidden_gather_cannot_be_ruled_out_on_one_device():
    report = shardcheck.analyze(jax.jit(lambda w: w * 2), jnp.ones(4), forbid_gather="w")
    with pytest.raises(shardcheck.BadInput, match="one device"):
        report.expect_no_errors()


def test_an_error_about_collectives_needs_a_back_end():
    function, args = backend_dependent.cache_write()
    with pytest.raises(shardcheck.BadInput, match="none is named"):
        shardcheck.analyze(function, *args, error="gather-then-slice").expect_no_errors()
    shardcheck.analyze(function, *args, error="gather-then-slice", backend="cpu").expect_no_errors()
    shardcheck.analyze(function, *args, error="large-constant").expect_no_errors()


def test_a_golden_does_not_accept_a_broken_policy(shardcheck_golden):
    function, args = gathered.plain()
    report = shardcheck.analyze(function, *args, forbid_gather="w")
    with pytest.raises(AssertionError, match="a policy forbids gathering w"):
        shardcheck_golden(report)


def test_a_collective_that_decides_when_a_loop_ends_has_no_total():
    def counted(x):
        def goes_on(state):
            return state[0] < jax.lax.pmax(state[1].sum(), "x")

        return jax.lax.while_loop(goes_on, lambda state: (state[0] + 1, state[1]), (0, x))[0][None]

    function, args = edits.on_rows(counted)
    with pytest.raises(shardcheck.BadInput, match="not static"):
        shardcheck.analyze(function, *args).expect(max_executions=5)


def test_a_claimed_sharding_includes_its_kind_of_memory():
    on_host = edits.array((8,), "x", memory_kind="pinned_host")
    report = shardcheck.analyze(jax.jit(lambda a, b: (a, b)), on_host, edits.array((8,), "x"))
    report.expect(argument="a", sharding=on_host.sharding)
    with pytest.raises(AssertionError, match="in pinned_host"):
        report.expect(argument="b", sharding=on_host.sharding)
    with pytest.raises(shardcheck.BadInput, match="unreduced"):
        report.expect(argument="b", sharding=jax.P(unreduced={"x"}))


def test_slow_links_cannot_be_ruled_out_with_no_network():
    function, args = gathered.plain()
    claim = {"rule": "slow-link-traffic", "count": 0}
    with pytest.raises(shardcheck.BadInput, match="did not run"):
        shardcheck.analyze(function, *args).expect(**claim)
    with pytest.raises(shardcheck.BadInput, match="needs --hardware or --slices"):
        shardcheck.analyze(function, *args, error="slow-link-traffic")
    shardcheck.analyze(function, *args, hardware="h100").expect(**claim)


@pytest.mark.slow
def test_lint_judges_a_policy_as_the_gate_does(tmp_path):
    file = tmp_path / "one.mlir"
    file.write_text(jax.jit(lambda w: w * 2).lower(jnp.ones(4)).as_text())
    done = run("shardcheck", "lint", str(file), "--forbid-gather", "*")
    assert done.returncode == 2 and "cannot check forbid_gather" in done.stderr


def test_a_derived_weight_is_selected_and_not_recorded_in_goldens():
    function, args = gathered.averaged_with_another()
    (gather,) = shardcheck.analyze(function, *args).select(argument="w")
    assert gather.argument is None


@pytest.mark.parametrize("partitioner", ["shardy", "gspmd"] if lowers_for_gspmd() else ["shardy"])
def test_an_open_sharding_cannot_be_claimed_before_propagation(partitioner):
    left_open = jax.NamedSharding(edits.line(), jax.P(jax.P.UNCONSTRAINED))
    function = jax.jit(lambda x: jax.lax.with_sharding_constraint(x, left_open))
    x = edits.array((64,), "x")
    early = shardcheck.analyze(function, x, stage="lowered", partitioner=partitioner)
    early.expect(argument="x", sharding=["x"])
    with pytest.raises(shardcheck.BadInput, match="open dimension"):
        early.expect(result="*", sharding=[])
    late = shardcheck.analyze(function, x, stage="propagated", partitioner=partitioner)
    late.expect(result="*", sharding=["x"])


def test_partial_sums_never_pass_for_shards():
    mesh = jax.make_mesh((8,), ("x",))
    partial_sums = jax.NamedSharding(mesh, jax.P(unreduced={"x"}))
    function = jax.jit(lambda unused, x, sums: (x, sums))
    args = 1.0, edits.array((8, 8), "x", mesh=mesh)
    with jax.set_mesh(mesh):
        sums = jax.ShapeDtypeStruct((8, 8), "float32", sharding=partial_sums)
        report = shardcheck.analyze(function, *args, sums)
    report.expect(argument="x", sharding=["x"]).expect(
        result=report.results[0].name, sharding=["x"]
    )
    for selector in ({"argument": "sums"}, {"result": report.results[1].name}):
        with pytest.raises((AssertionError, shardcheck.BadInput), match="unreduced"):
            report.expect(**selector, sharding=["x"])
    if "sums" in report.unsettled_shardings:
        with pytest.raises(shardcheck.BadInput, match="leading dimension"):
            report.expect(argument="sums", sharding=[])


def test_one_row_of_activations_is_not_its_bias():
    function = jax.jit(lambda x, k, b: edits.replicate(jax.nn.gelu(x @ k + b)))
    args = edits.array((1, 64)), edits.array((64, 64), None, "x"), edits.array((64,), "x")
    report = shardcheck.analyze(function, *args, forbid_gather="b", backend="cpu")
    report.expect(kind="all_gather", count=1).expect_no_errors()


def test_an_input_times_closed_over_weights_is_no_gathered_argument():
    weight = jnp.eye(64)[::-1]
    function = edits.manual(lambda x: gathered.gather_rows(x @ weight) @ weight)
    report = shardcheck.analyze(function, edits.array((512, 64), "x"), min_bytes=1, backend="cpu")
    report.expect(kind="all_gather", count=1).expect(rule="argument-gathered", count=0)


@pytest.mark.parametrize(
    "use",
    [lambda made, x: made @ x, lambda made, x: made[x[0].astype(int)], lambda made, x: made + x],
)
def test_a_product_of_arguments_that_a_policy_names_is_a_weight(use):
    function = jax.jit(lambda u, v, x: use(edits.replicate(gathered.by_rows(u @ v)), x))
    args = edits.array((64, 64), "x"), edits.array((64, 64)), edits.array((64, 64))

    def is_forbidden(*globs):
        report = shardcheck.analyze(function, *args, forbid_gather=globs, backend="cpu")
        return any(each.severity == "error" for each in report.findings)

    assert is_forbidden("u", "v")
    # With `v` left out, it may be the batch. So may any argument when all are named.
    assert not is_forbidden("u", "x")
    assert not is_forbidden("*")


@pytest.mark.parametrize(
    ("function", "is_forbidden"),
    [
        (lambda a, b, x: edits.replicate(gathered.by_rows(a @ b)), True),
        (lambda a, b, x: b @ edits.replicate(gathered.by_rows(a @ x)), False),
    ],
    ids=["no-batch", "weights-on-the-left"],
)
def test_a_policy_tells_the_weights_from_the_batch(function, is_forbidden):
    args = edits.array((64, 64), "x"), edits.array((64, 64)), edits.array((64, 64))
    report = shardcheck.analyze(jax.jit(function), *args, forbid_gather=["a", "b"], backend="cpu")
    assert any(each.severity == "error" for each in report.findings) == is_forbidden


def test_a_bias_does_not_select_one_row_of_activations():
    function = jax.jit(lambda x, k, b: edits.replicate(x @ k + b))
    args = edits.array((1, 64)), edits.array((64, 64), None, "x"), edits.array((1, 64), None, "x")
    report = shardcheck.analyze(function, *args, backend="cpu")
    report.expect(count=1).expect(argument="b", count=0)


def test_random_bits_that_may_be_fused_leave_a_limit_on_memory_unchecked():
    function = jax.jit(lambda x: x + jax.random.bits(jax.random.key(0, impl="rbg"), x.shape))
    x = edits.array((1024, 1024), "x", dtype=jnp.float32)
    report = shardcheck.analyze(function, x, backend="cpu")
    with pytest.raises(shardcheck.BadInput, match="may take from"):
        report.expect(max_memory="2 MiB")
    with pytest.raises(AssertionError, match="too much"):
        report.expect(max_memory="512 KiB")


def test_a_limit_on_memory_allows_for_a_copy_of_what_a_branch_returns():
    def step(a, b, swaps):
        return jax.lax.cond(swaps, lambda: (b, a + b), lambda: (a, b))

    x = edits.array((2048, 1024), "x", dtype=jnp.float32)
    report = shardcheck.analyze(jax.jit(step, donate_argnums=(0, 1)), x, x, True, backend="cpu")
    # XLA's GPU compiler keeps three arrays of 1 MiB.
    with pytest.raises(shardcheck.BadInput, match="up to"):
        report.expect(max_memory="2900 KiB")


def test_a_limit_above_the_estimates_range_and_below_xlas_figure_does_not_pass():
    step = jax.jit(lambda u: u.at[1:-1].set((u[2:] + u[:-2]) / 2), donate_argnums=0)
    grid = jax.ShapeDtypeStruct((8192, 8192), jnp.float32)
    report = shardcheck.analyze(step, grid, backend="cpu")
    limit = 766 << 20  # XLA's figure for an H100 is 767 MiB.
    assert report.peak.bytes + report.peak.may_be_higher_by < limit
    with pytest.raises(shardcheck.BadInput, match="that is an estimate"):
        report.expect(max_memory=limit)
    report.expect(max_memory=report.peak.ceiling_bytes)


def test_a_step_that_likely_fits_is_no_finding_and_no_proof_that_it_does():
    def checked(side):
        x = jax.ShapeDtypeStruct((side, side), jnp.float32)
        return shardcheck.analyze(jax.jit(lambda x: (x @ x).sum()), x, hardware="v5e")

    checked(16384).expect(rule="out-of-memory", count=0)
    close = checked(38912)
    assert not [each for each in close.findings if each.rule == "out-of-memory"]
    with pytest.raises(shardcheck.BadInput, match=r"which is over 15\.8 GiB"):
        close.expect(rule="out-of-memory", count=0)
    checked(53248).expect(rule="out-of-memory", count=1)


def test_the_ceiling_allows_for_a_copy_of_every_array_that_a_branch_updates():
    def step(weights, is_finite, gradients):
        def update():
            return [w - 0.1 * g for w, g in zip(weights, gradients, strict=True)]

        return jax.lax.cond(is_finite, update, lambda: weights)

    arrays = [jax.ShapeDtypeStruct((2048, 2048), jnp.float32)] * 12
    report = shardcheck.analyze(jax.jit(step, donate_argnums=0), arrays, True, arrays)
    assert report.peak.ceiling_bytes > 603_980_641  # XLA's figure for an H100.


def test_a_claim_about_arguments_does_not_skip_an_unused_one():
    def analysed(**options):
        params = {"w": edits.array((64, 64), "x"), "head": edits.array((64, 64))}
        return shardcheck.analyze(jax.jit(lambda params: params["w"] * 2, **options), params)

    analysed().expect(argument="params.w", sharding=["x"])
    with pytest.raises(shardcheck.BadInput, match=r"does not use params\.head"):
        analysed().expect(argument="params*", sharding=["x"])
    with pytest.raises(AssertionError, match="1 of 2"):
        analysed(keep_unused=True).expect(argument="params*", sharding=["x"])
