"""Offloaded activations are on the host, though XLA's CPU compiler drops placements."""

import json
from pathlib import Path

import edits
import jax
import pytest
from harness import report

import shardcheck

PROGRAMS = Path(__file__).parents[2] / "benchmarks" / "memory_programs"
TARGET = "development.py:offloaded_activations"


@pytest.mark.parametrize("backend", ["cpu", "tpu"])
def test_offloaded_activations_leave_the_device(workers, backend):
    peak = report(workers, TARGET, folder=PROGRAMS, backend=backend).peak
    on_an_h100 = json.loads((PROGRAMS / "development.json").read_text())[TARGET]
    assert peak.bytes == pytest.approx(on_an_h100, rel=0.1)
    # Sixteen layers each offload a bf16[16384,4096].
    assert peak.host_bytes == pytest.approx(16 * 2 * 16384 * 4096, rel=0.1)


def test_a_program_that_was_lowered_without_its_offloading_is_refused():
    function, args = edits.round_trip_to_the_host(True)
    with pytest.raises(shardcheck.BadInput, match="give the jitted function"):
        shardcheck.analyze(function.lower(*args))
    for_a_tpu = function.trace(*args).lower(lowering_platforms=("tpu",))
    shardcheck.analyze(for_a_tpu).expect_same_as(shardcheck.analyze(function, *args))
    assert shardcheck.analyze(jax.jit(abs).lower(*args)).devices == 8
