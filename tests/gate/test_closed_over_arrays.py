"""Goldens of an array that the program closes over, wherever JAX puts its values."""

import jax
import numpy as np

from shardcheck import analyze
from shardcheck.gate.config import read_suite
from shardcheck.gate.record import Record
from shardcheck.gate.runner import Gate
from shardcheck.ir import formulas
from shardcheck.lowering import closed_over

PROGRAM = """
import jax, numpy as np

def build(last):
    table = np.append(np.arange(4095), last).astype("f4")
    return jax.jit(lambda x: x * table), (jax.ShapeDtypeStruct((4096,), "f4"),)
"""
CASE = '[[case]]\nname = "it"\ntarget = "model.py:build"\ngolden = "text"\nparam.last = '


def test_a_golden_of_facts_has_only_the_users_arguments():
    table = np.arange(4096, dtype="f4")
    report = analyze(jax.jit(lambda arg1: arg1 * table), table)
    record = Record.of(report)
    assert [row.name for row in record.arguments] == ["arg1"] == list(record.summary.parameters)
    assert len(Record.of(report, beside_format=2).arguments) == len(report.arguments)


def test_a_large_table_that_decides_a_branch_is_named_by_its_elements():
    table = np.arange(4096, dtype="i4") % 3

    def step(x, at):
        return jax.lax.cond(jax.numpy.asarray(table)[at] > 0, lambda: x @ x, lambda: x)

    record = Record.of(analyze(jax.jit(step), np.ones((256, 256), "f4"), np.int32(0)))
    assert f"{formulas.table(tuple(table.tolist()))}[at]" in repr(record)


def test_a_table_of_any_size_is_named_by_its_elements(monkeypatch):
    tables = [np.zeros((1024, 1024), "f4") for _ in range(3)]
    tables[2][-1, -1] = 1
    # As from JAX 0.12.2 on, which passes them as arguments.
    monkeypatch.setattr(closed_over, "closed_over", lambda _: tables)
    first, same, other = closed_over.table_names(None)
    assert first == same != other


def test_one_changed_element_fails(workers, tmp_path):
    def verdict(last, **options):
        (tmp_path / "shardcheck.toml").write_text(f"{CASE}{last}")
        gate = Gate(read_suite(tmp_path / "shardcheck.toml"), **options)
        return gate.run_one(workers, gate.suite.cases[0]).verdict

    (tmp_path / "model.py").write_text(PROGRAM)
    assert [verdict(1, update=True), verdict(1), verdict(2)] == ["updated", "passed", "failed"]
