"""Publicly reported sharding problems, against collectives recorded from full compiles."""

import json

import pytest
from harness import JAX, PARTITIONERS, PROGRAMS, report

EXPECTED = json.loads((PROGRAMS / "cases" / "expected.json").read_text())


@pytest.mark.parametrize("partitioner", PARTITIONERS)
@pytest.mark.parametrize("name", EXPECTED)
def test_case(workers, name, partitioner):
    expected = EXPECTED[name]
    if JAX not in expected["collectives"]:
        pytest.skip(f"no full compile was recorded for JAX {JAX}")
    target = f"{PROGRAMS / 'cases' / name}.py:build"
    found = report(workers, target, partitioner=partitioner, min_bytes=64)

    listed = [
        f"{c.kind} {', '.join(c.results)}" + " in loop" * c.in_loop for c in found.collectives
    ]
    assert sorted(listed) == expected["collectives"][JAX][partitioner]
    assert found.partitioner == partitioner
    assert all(each.source.startswith(f"{name}.py:") for each in found.collectives)
    gathered = {each.argument for each in found.collectives if each.kind == "all_gather"}
    assert gathered >= set(expected.get("gathered_arguments", ()))
    if "finding" in expected:
        assert expected["finding"] in {finding.rule for finding in found.findings}
    if expected.get("clean"):
        assert {finding.severity for finding in found.findings} <= {"note"}
