"""Callbacks, loads and the types of matmuls read the same from each back end's IR."""

import pytest
from harness import PROGRAMS, report

from shardcheck.ir.parsing import parse_modules
from shardcheck.passes.analyses.host_transfers import host_transfers

MATMUL = 2 * 64 * 512 * 512
FEEDS = """
func.func @main(%token: !stablehlo.token) -> !stablehlo.token {
  %in:2 = "stablehlo.infeed"(%token) {infeed_config = ""}
    : (!stablehlo.token) -> (tensor<4xf32>, !stablehlo.token)
  %done = "stablehlo.outfeed"(%in#0, %in#1) {outfeed_config = ""}
    : (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token
  return %done : !stablehlo.token
}"""
SCHEDULED = """HloModule m, is_scheduled=true
ENTRY main {
  p = f32[64]{0:S(5)} parameter(0)
  start = (f32[64]{0}, f32[64]{0:S(5)}, u32[]) copy-start(p)
  loaded = f32[64]{0} copy-done(start)
  copied = f32[64]{0} copy(loaded)
  half = f32[32]{0} slice(copied), slice={[0:32]}
  ROOT stored = f32[32]{0:S(5)} copy(half)
}"""
ON_A_GPU = [pytest.mark.slow, pytest.mark.cuda]


@pytest.mark.parametrize(
    ("backend", "stage"),
    [
        ("cpu", "partitioned"),
        ("v5p", "partitioned"),
        pytest.param("cpu", "optimized", marks=pytest.mark.slow),
        pytest.param("h100", "partitioned", marks=ON_A_GPU),
        pytest.param("h100", "optimized", marks=ON_A_GPU),
    ],
)
def test_each_back_end_shows_the_same_step(workers, backend, stage):
    found = report(workers, f"{PROGRAMS}/with_the_host.py:build", backend=backend, stage=stage)
    transfers = {
        each.kind: (each.operands, each.scope, each.executions) for each in found.host_transfers
    }
    if backend == "v5p":
        assert transfers.pop("debug_callback recv") == (["f32[]"], "log", 3)
    assert transfers == {
        "debug_callback send" if backend == "v5p" else "debug_callback": (["bf16[]"], "log", 3),
        "load_from_host": (["bf16[512,512]"], "", 3),
    }
    assert found.workload.flops_by_precision == {"bf16": 3 * MATMUL, "f32 highest": MATMUL}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FEEDS, [("infeed", 16), ("outfeed", 16)]),
        (SCHEDULED, [("load_from_host", 256), ("move_to_host", 128)]),
    ],
    ids=["feeds", "scheduled"],
)
def test_a_file_shows_its_transfers(text, expected):
    (module,) = parse_modules(text.encode(), "it")
    assert [(each.kind, each.bytes_sent) for each in host_transfers(module)] == expected
