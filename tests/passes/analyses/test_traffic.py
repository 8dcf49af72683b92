"""Which all-reduces are charged as reduce-scatters, against XLA's GPU compiler."""

import runpy

import pytest
from harness import PROGRAMS, report

from shardcheck.ir.parsing import parse_modules
from shardcheck.lowering import stages, tracing
from shardcheck.lowering.options import CompileOptions
from shardcheck.passes.analyses.traffic import Traffic, traffic_of
from shardcheck.passes.rules.reduce_then_slice import ReduceThenSlice

FILE = PROGRAMS / "sums_and_slices.py"
CASES = runpy.run_path(str(FILE))["PROGRAMS"]

SCHEDULED = """HloModule m, num_partitions=4, is_scheduled=true
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
body {
  input = f32[64,8] parameter(0)
  sum = f32[64,8] all-reduce(input), channel_id=1, replica_groups={{0,1,2,3}},
    use_global_device_ids=true, to_apply=add
  id = u32[] partition-id()
  rows = u32[] constant(16)
  start = u32[] multiply(id, rows)
  zero = u32[] constant(0)
  ROOT part = f32[16,8] dynamic-slice(sum, start, zero), dynamic_slice_sizes={16,8}
}
ENTRY main {
  p = f32[64,8] parameter(0)
  ROOT result = f32[16,8] CALL
}"""


def partitioned(name):
    function, arguments = CASES[name][0]()
    return stages.at_stage(
        tracing.from_lowered(function.lower(*arguments)), CompileOptions()
    ).program


def advice(program):
    return [finding.advice for finding in ReduceThenSlice(min_bytes=0).check(program)]


@pytest.mark.parametrize("name", CASES)
def test_bytes_are_those_of_the_gpu_compiler(name):
    program = partitioned(name)
    assert sum(traffic_of(program, c).bytes_sent for c in program.collectives) == CASES[name][1]


@pytest.mark.slow
@pytest.mark.cuda
@pytest.mark.parametrize("name", CASES)
def test_the_gpu_compiler_still_sends_those_bytes(workers, name):
    options = {"backend": "h100", "stage": "optimized", "param": (f"name={name}",)}
    found = report(workers, f"{FILE}:build", **options)
    assert sum(each.bytes_sent for each in found.collectives) == CASES[name][1]


def test_the_rule_says_whether_the_pair_is_fused():
    assert "charged as a reduce-scatter" in advice(partitioned("one_axis"))[0]
    assert "runs as a whole all-reduce" in advice(partitioned("by_hand"))[0]


@pytest.mark.parametrize(
    ("call", "traffic", "notes"),
    [
        ("fusion(p), kind=kCustom, calls=body", Traffic("reduce_scatter", 1536, 0), 0),
        ("call(p), to_apply=body", Traffic("all_reduce", 3072), 1),
    ],
)
def test_a_final_module_is_charged_for_what_it_fused(call, traffic, notes):
    (module,) = parse_modules(SCHEDULED.replace("CALL", call).encode(), "example")
    assert traffic_of(module.program, module.program.collectives[0]) == traffic
    assert len(advice(module.program)) == notes
