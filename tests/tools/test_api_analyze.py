import gc
import html
import os
import sys
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import HAS_GSPMD, run
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import shardcheck
from shardcheck.support.collector import collector_paused

PLUGIN = """
from dataclasses import dataclass
from shardcheck import Rule

@dataclass(frozen=True)
class FromFile(Rule):
    name = "from-file"
    def check(self, program):
        yield self.error(None, "always")
"""


def on(*spec):
    return NamedSharding(Mesh(np.array(jax.devices()).reshape(2, 4), ("data", "model")), P(*spec))


def project(x, w):
    with jax.named_scope("<b>down"):
        return x @ w


@pytest.fixture(scope="module")
def args():
    x, w = jnp.ones((16, 64)), jnp.ones((64, 32))
    return jax.device_put(x, on("data", "model")), jax.device_put(w, on("model"))


@pytest.fixture(scope="module")
def report(args):
    return shardcheck.analyze(jax.jit(project), *args)


def test_importing_loads_nothing_else():
    code = (
        "import sys, shardcheck.tools.pytest_plugin\n"
        "print(*sorted(m for m in sys.modules if m.startswith(('shardcheck', 'jax', 'msgspec'))))"
    )
    loaded = run(sys.executable, "-c", code).stdout.split()
    assert loaded == ["shardcheck", "shardcheck.tools", "shardcheck.tools.pytest_plugin"]


def test_every_public_name_resolves():
    assert [getattr(shardcheck, name).__name__ for name in dir(shardcheck)] == shardcheck.__all__
    assert not hasattr(shardcheck, "analyse")


def test_each_way_to_give_a_program_agrees(args, report):
    (only,) = report.collectives
    assert (only.kind, only.axes, only.results) == ("all_reduce", ["model"], ["f32[8,32]"])
    assert only.source.startswith("test_api_analyze.py:")
    shardcheck.analyze(jax.jit(project).lower(*args)).expect_same_as(report)
    shardcheck.analyze(jax.jit(project), args[0], kwargs={"w": args[1]}).expect_same_as(report)


def test_the_garbage_collector_is_left_as_it_was(args):
    with pytest.raises(shardcheck.BadInput):
        shardcheck.analyze(project, *args)
    assert gc.isenabled()
    with collector_paused():
        shardcheck.analyze(jax.jit(project), *args)
        assert not gc.isenabled()
    assert gc.isenabled()


def test_a_target_is_analysed_in_a_worker():
    report = shardcheck.analyze("qwen2.5-7b", layers=1, mesh="model=2")
    assert (report.devices, len(report.select(scope="layer0"))) == (2, 2)


def test_assertions_chain_and_fail_with_the_table(args, report):
    assert report.expect(kind="all_reduce", count=1).expect_no_collectives(over="data") is report
    report.expect(argument="w", sharding=P("model", None)).expect(result="*", sharding=on("data"))
    with pytest.raises(AssertionError, match=r"(?s)found 1\n.*all_reduce +model +f32\[8,32\]"):
        report.expect_no_collectives()
    with pytest.raises(AssertionError, match=r"x: f32\[16,64\] \[\{data\}, \{model\}\]"):
        report.expect(argument="x", sharding=P(("data", "model")))
    with pytest.raises(AssertionError, match="1 added"):
        shardcheck.analyze(jax.jit(project, out_shardings=on()), *args).expect_same_as(report)
    with pytest.raises(shardcheck.BadInput, match="matches no scope"):
        report.select(scope="up")
    with pytest.raises(shardcheck.BadInput, match="does not select"):
        report.select(count=0)


def test_the_callers_jax_is_left_as_it_was(args):
    jitted = jax.jit(project)
    lowered = jitted.lower(*args)

    def state():
        return dict(jax.config.values), dict(os.environ), jax.devices(), lowered.as_text()

    before = state()
    for stage in ("propagated", "explicit", "partitioned", "optimized"):
        assert shardcheck.analyze(lowered, stage=stage).stage == stage
    if HAS_GSPMD:
        assert shardcheck.analyze(jitted, *args, partitioner="gspmd").partitioner == "gspmd"
    else:
        with pytest.raises(shardcheck.NotRunnable):
            shardcheck.analyze(jitted, *args, partitioner="gspmd")
    assert state() == before
    assert jitted.lower(*args).as_text() == before[-1]
    np.testing.assert_array_equal(lowered.compile()(*args), np.full((16, 32), 64))


def test_own_rules_hold_for_one_call(args, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class NoReductions(shardcheck.Rule):
        name = "no-reductions"

        def check(self, program):
            yield from (self.error(each, "none allowed") for each in program.collectives)

    monkeypatch.setattr(sys, "path", list(sys.path))
    (plugin := tmp_path / "api_rules.py").write_text(PLUGIN)
    jitted = jax.jit(project)
    with pytest.raises(AssertionError, match="none allowed"):
        shardcheck.analyze(jitted, *args, rules=[NoReductions]).expect_no_errors()
    for _ in range(2):
        shardcheck.analyze(jitted, *args, plugin=str(plugin)).expect(rule="from-file", count=1)
    shardcheck.analyze(jitted, *args).expect_no_errors()


@pytest.mark.parametrize(
    ("program", "options", "cause"),
    [
        (project, {}, "takes jax.jit"),
        (jax.jit(project), {"stgae": "lowered"}, "Did you mean 'stage'"),
        (jax.jit(project), {"stage": ["lowered"]}, "only in shardcheck.toml"),
        (jax.jit(project), {"devices": 16}, "needs a worker"),
        (jax.jit(project), {"mesh": "data=8"}, "does not apply to a jitted function"),
        (jax.jit(project), {"xla_option": "x"}, "not K=V"),
        ("qwen2.5-7b", {}, "takes no arguments"),
    ],
)
def test_bad_calls(args, program, options, cause):
    with pytest.raises(shardcheck.BadInput, match=cause):
        shardcheck.analyze(program, *args, **options)


def test_display(report):
    assert "<b>down" in str(report)
    assert "1 collective" in repr(report)
    frame = report._repr_html_()
    assert frame.startswith('<iframe sandbox="allow-scripts"')
    assert frame.count("<") == 2
    assert "&lt;b&gt;down" in html.unescape(frame)
