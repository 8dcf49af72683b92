from dataclasses import replace

import pytest
from gate_samples import collective, sample

from shardcheck.gate.checking import check, unexpected_errors, unjudged_policies
from shardcheck.gate.expectation import read_expectation
from shardcheck.passes.backend_dependent_op import BackendDependentOp
from shardcheck.passes.finding import Finding
from shardcheck.passes.footprint import MemoryPeak
from shardcheck.passes.options import CheckOptions
from shardcheck.passes.report import CollectiveMatmul, Tensor
from shardcheck.support.errors import BadInput
from shardcheck.tools.render.problems import problem_text

RING = sample(collective_matmuls=[CollectiveMatmul("all_gather_matmul", ["model"], "head", None)])
COMPILED = sample(
    stage="optimized",
    peak=MemoryPeak(3 << 30, {"arguments": 3 << 30}, is_estimate=False),
    memory={"total": 3 << 30},
    collectives=[collective(asynchronous=True), collective(axes=["data"], asynchronous=False)],
)
LOOPED = sample(collectives=[collective(in_loop=True, executions=5), collective(phase="backward")])
ENDLESS = sample(collectives=[collective(in_loop=True, executions=None)])
MIXED = sample(collectives=[collective(axes=["data", "model"]), collective(axes=["model:(1)2"])])
UNKNOWN = sample(findings=[Finding("unknown-collective", "warning", "nccl looks like one")])
ASSUMED = sample(
    is_backend_assumed=True,
    backend_dependent_ops=(
        BackendDependentOp("scatter", ["model"], "", "forward", False, None, None, "it gathers"),
    ),
    peak=MemoryPeak(1, {}),
    findings=[],
)


def judge(report, keys):
    return check(read_expectation(keys, "here"), report)


@pytest.mark.parametrize(
    ("report", "holds", "change", "complaint"),
    [
        (sample(), {"kind": "all_reduce", "count": 3}, {"count": 2}, "found 3"),
        (sample(), {"kind": "all_gather"}, {"kind": "all_to_all"}, "found 0"),
        (sample(), {"min_count": 6, "max_count": 7}, {"min_count": 7}, "found 6"),
        (sample(), {"max_count": 6}, {"max_count": 5}, "found 6"),
        (sample(), {"scope": "head", "count": 0}, {"scope": "layer1"}, "found 2"),
        (sample(), {"argument": "*.w", "count": 3}, {"argument": "1.w"}, "found 1"),
        (sample(), {"dtype": "f32", "count": 0}, {"dtype": "bf16"}, "found 6"),
        (sample(), {"max_bytes": "3 KiB"}, {"max_bytes": "3 kB"}, "72 B too much"),
        (MIXED, {"axes": ["model", "data"], "count": 1}, {"axes": "data"}, "found 0"),
        (MIXED, {"axes": "model", "count": 1}, {"axes": "model:(2)2"}, "found 0"),
        (MIXED, {"over": "model", "count": 2}, {"over": "data"}, "found 1"),
        (LOOPED, {"in_loop": True, "executions": 5}, {"in_loop": False}, "run 1 time"),
        (LOOPED, {"phase": "backward", "max_executions": 1}, {"phase": "forward"}, "5 times"),
        (LOOPED, {"max_bytes": 6 * 768}, {"max_bytes": 6 * 768 - 1}, "1 B too much"),
        (sample(), {"argument": "*", "sharding": ["data"]}, {"sharding": ["", "data"]}, "3 of 3"),
        (sample(), {"result": "*", "sharding": [["data", "model"], []]}, {"sharding": []}, "1 of"),
        (
            sample(),
            {"result": "*", "max_bytes_per_device": 128},
            {"max_bytes_per_device": 9},
            "128",
        ),
        (sample(), {"rule": "gather-then-slice", "count": 0}, {"count": 1}, "found 0"),
        (sample(), {"rule": "argument-gathered", "scope": "layer0"}, {"scope": "head"}, "found 0"),
        (RING, {"collective_matmul": "any", "axes": "model"}, {"axes": "data"}, "found 0"),
        (RING, {"collective_matmul": "any", "scope": "head"}, {"scope": "layer*"}, "found 0"),
        (
            RING,
            {"collective_matmul": "matmul_reduce_scatter", "count": 0},
            {"collective_matmul": "all_gather_matmul"},
            "found 1",
        ),
        (COMPILED, {"max_memory": "3 GiB"}, {"max_memory": "3 GB"}, "needs 3.0 GiB"),
        (COMPILED, {"axes": "model", "asynchronous": True}, {"axes": "data"}, "not asynchronous"),
        (
            COMPILED,
            {"kind": "all_reduce", "axes": "data", "asynchronous": False},
            {"kind": "all_gather"},
            "found 0",
        ),
    ],
)
def test_a_claim_holds_and_its_neighbour_fails(report, holds, change, complaint):
    assert judge(report, holds) is None
    assert complaint in judge(report, holds | change).summary.partition(", but ")[2]


def test_no_collectives_at_all():
    assert judge(sample(collectives=[]), {"count": 0}) is None
    problem = judge(sample(), {"count": 0})
    assert "layer{0..2}/mlp" in problem_text(problem)
    assert problem.source == ("/project/m.py", 7)


@pytest.mark.parametrize(
    ("report", "keys", "cause"),
    [
        (sample(), {"scope": "mlp", "count": 0}, r"no scope.*layer\{0..2\}/mlp"),
        (sample(), {"argument": "bias", "count": 0}, "matches no argument"),
        (sample(), {"result": "loss", "sharding": []}, "matches no result"),
        (sample(), {"axes": ["modle"], "count": 0}, "Did you mean 'model'"),
        (sample(), {"over": "expert", "count": 0}, "unknown mesh axis"),
        (sample(), {"argument": "*", "sharding": ["fsdp"]}, "unknown mesh axis"),
        (sample(), {"rule": "ring-order", "count": 0}, "did not run"),
        (sample(stage="lowered"), {"max_memory": 1 << 40}, "no peak"),
        (sample(peak=MemoryPeak(4, {}, may_be_higher_by=90)), {"max_memory": 9}, "up to 94 B"),
        (sample(peak=MemoryPeak(1, {}, unknowns=["a kernel"])), {"max_memory": 9}, "a kernel"),
        (sample(peak=MemoryPeak(1, {}), may_be_unpartitioned=True), {"max_memory": 9}, "may not"),
        (replace(COMPILED, is_backend_assumed=True), {"max_memory": "3 GiB"}, "the CPU's"),
        (replace(COMPILED, hardware="v5p"), {"max_memory": "3 GiB"}, "the CPU's"),
        (replace(COMPILED, hardware="v5p"), {"max_memory": "1 GiB"}, "the CPU's"),
        (replace(COMPILED, backend="h100", hardware="v5p"), {"max_memory": "3 GiB"}, "not of v5p"),
        (
            replace(COMPILED, hardware="v5p", rules=["out-of-memory"]),
            {"rule": "out-of-memory", "count": 0},
            "the CPU's",
        ),
        (sample(), {"argument": "*", "sharding": ["data", "", ""]}, "has 3 dimensions"),
        (UNKNOWN, {"count": 6}, "nccl"),
        (sample(), {"asynchronous": False}, "optimized"),
        (sample(stage="lowered", collectives=[]), {"count": 0}, "stage lowered"),
        (sample(stage="propagated"), {"count": 6}, "stage propagated"),
        (sample(devices=1, collectives=[]), {"count": 0}, "one device"),
        (sample(cannot_tell="why"), {"collective_matmul": "any"}, "cannot tell: why"),
        (sample(cannot_tell="why"), {"collective_matmul": "any", "count": 0}, "cannot tell: why"),
        (
            sample(results=[Tensor("r", "f32[]", None, 4)]),
            {"result": "r", "sharding": []},
            "has no",
        ),
        (ENDLESS, {"max_bytes": "1 TiB"}, "not static"),
        (ENDLESS, {"max_executions": 9}, "not static"),
        (sample(collectives=[collective(results=["f32[?]"])]), {"max_bytes": "1 TiB"}, "dynamic"),
        (
            sample(results=[Tensor("r", "f32[?]", [[]], 4)]),
            {"result": "r", "max_bytes_per_device": 8},
            "dynamic",
        ),
        (sample(collectives=[collective(operands=["f32[?]"])]), {"max_bytes": "1 TiB"}, "dynamic"),
        (
            sample(results=[Tensor("r", "f32[?]", [[]], 4)]),
            {"rule": "gather-then-slice", "count": 0},
            "goes by size",
        ),
        (UNKNOWN, {"kind": "all_to_all", "count": 0}, "nccl"),
        (UNKNOWN, {"max_bytes": "1 TiB"}, "nccl"),
        (UNKNOWN, {"collective_matmul": "any", "count": 0}, "nccl"),
        (sample(devices=1), {"collective_matmul": "any", "count": 0}, "one device"),
        (ASSUMED, {"max_memory": "1 GiB"}, "none is named"),
        (ASSUMED, {"rule": "argument-gathered", "count": 0}, "none is named"),
        (replace(ASSUMED, stage="lowered"), {"rule": "argument-gathered", "count": 0}, "lowered"),
    ],
)
def test_nothing_passes_because_nothing_was_checked(report, keys, cause):
    with pytest.raises(BadInput, match=cause):
        judge(report, keys)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "empty"),
        ({"kind": "all-gather"}, "Did you mean 'all_gather'"),
        ({"cuont": 1}, "Did you mean 'count'"),
        ({"count": "3"}, "Expected `int"),
        ({"count": -1}, "negative"),
        ({"count": 1, "max_count": 2}, "not both"),
        ({"min_count": 3, "max_count": 2}, "more than"),
        ({"max_bytes": "lots"}, "not a size"),
        ({"dtype": "float32", "count": 0}, "as XLA spells it"),
        ({"axes": []}, "empty"),
        ({"rule": "x", "kind": "all_gather"}, "does not apply"),
        ({"sharding": []}, "either"),
        ({"result": "*"}, "needs"),
    ],
)
def test_bad_expectations_name_their_place(keys, cause):
    with pytest.raises(BadInput, match=f"here: .*{cause}"):
        read_expectation(keys, "here")


def test_errors_fail_unless_an_expectation_counts_them():
    report = sample(findings=[Finding("argument-gathered", "error", "forbidden")])
    assert "forbidden" in problem_text(unexpected_errors(report, []))
    rule = {"rule": "argument-gathered"}
    for claim in ({"count": 1}, {"max_count": 1}):
        assert unexpected_errors(report, [read_expectation(rule | claim, "")]) is None
    for claim in ({}, {"min_count": 1}):
        assert unexpected_errors(report, [read_expectation(rule | claim, "")])
    assert unexpected_errors(sample(), []) is None


def test_a_policy_cannot_judge_what_was_not_partitioned():
    policy = CheckOptions(forbid_gather=("*",))
    assert unjudged_policies(policy, sample()) is None
    assert unjudged_policies(CheckOptions(), sample(devices=1)) is None
    for report in (sample(devices=1), sample(may_be_unpartitioned=True)):
        assert unjudged_policies(policy, report).status == 2


def test_an_error_about_collectives_needs_all_of_them():
    policy = CheckOptions(error=("argument-gathered",))
    assert unjudged_policies(policy, sample()) is None
    early, unsure = sample(stage="propagated"), sample(may_be_unpartitioned=True)
    for report in (early, unsure, sample(devices=1), UNKNOWN, ASSUMED):
        assert unjudged_policies(policy, report).status == 2


def test_a_limit_on_memory_counts_padding_and_the_whole_range():
    report = sample(
        peak=MemoryPeak(
            100, {}, may_be_higher_by=20, tile_padding_bytes=10, most_tile_padding_bytes=10
        )
    )
    assert "10 B too much" in judge(report, {"max_memory": 100}).summary
    with pytest.raises(BadInput, match="up to 130 B"):
        judge(report, {"max_memory": 129})
    assert judge(report, {"max_memory": 130}) is None


def test_a_limit_on_reduce_scatters_says_whether_fused_ones_count():
    fused = collective(runs_as="reduce_scatter")
    report = sample(collectives=[fused, collective(kind="reduce_scatter", axes=["data"])])
    by_kind = {"kind": "reduce_scatter"}
    for limit in ({"count": 1}, {"max_count": 1}, {"over": "model", "max_bytes": 0}):
        with pytest.raises(BadInput, match=r"m\.py:7 runs as a reduce_scatter; write runs_as"):
            judge(report, by_kind | limit)
    assert "found 1" in judge(report, by_kind | {"count": 0}).summary
    assert judge(report, by_kind | {"min_count": 1}) is None
    assert judge(report, by_kind | {"over": "data", "count": 1}) is None
    assert judge(report, by_kind | {"runs_as": "reduce_scatter", "count": 1}) is None
    assert judge(report, {"runs_as": "reduce_scatter", "count": 2}) is None
