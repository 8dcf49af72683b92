import json
from dataclasses import replace

import pytest
from harness import PROGRAMS, needs_gspmd, report, resolved, run

from shardcheck.gate.comparison import compare_reports
from shardcheck.lowering.models.same_work import with_same_work
from shardcheck.passes.report import bytes_in_a_step
from shardcheck.tools.render import differences
from shardcheck.tools.render.table import report_text

MICROBATCH = PROGRAMS / "cases" / "microbatch_reshape.py:build"
HOSTILE = "<img src=x>|`*\x1b[2J\n[bold]"


@pytest.fixture(scope="module")
def qwen(workers):
    return report(workers, "qwen2.5-7b", mesh="data=2,model=4")


def against(base, **changes):
    new = replace(base, **changes)
    totals = replace(new.totals, bytes_sent=bytes_in_a_step(new.collectives))
    return compare_reports(base, replace(new, totals=totals), ("old", "new"))


def edit(fact, **change):
    (site,) = fact.call_sites
    site = replace(site, times=change.get("executions", site.times))
    return replace(fact, call_sites=(site,), **change)


def test_order_and_lines_are_not_meaning(qwen):
    moved = [replace(each, source="elsewhere.py:1") for each in reversed(qwen.collectives)]
    assert not against(qwen, collectives=moved).differs


@pytest.mark.parametrize(
    "change",
    [
        {"axes": ["data"]},
        {"executions": 2},
        {"in_loop": True},
        {"results": ["f32[1]"]},
        {"phase": "backward"},
    ],
    ids=str,
)
def test_a_changed_collective_is_paired_and_folded(qwen, change):
    edited = [edit(c, **change) if c.scope.endswith("mlp") else c for c in qwen.collectives]
    difference = against(qwen, collectives=edited)
    assert (len(difference.changed), difference.added, difference.removed) == (28, [], [])
    rows = [(each.mark, each.row.scope) for each in differences.marked_rows(difference)]
    assert rows == [("~", "layer{0..27}/mlp"), (">", "layer{0..27}/mlp")]


def test_what_only_one_side_knows_is_not_shown_as_a_change(qwen):
    known = [edit(each, inserted=False, executions=2) for each in qwen.collectives]
    unknown = replace(qwen, collectives=[edit(each, inserted=None) for each in qwen.collectives])
    assert "by hand" in differences.as_text(against(qwen, collectives=known))
    assert "by hand" not in differences.as_text(against(unknown, collectives=known))


def test_the_change_in_bytes_leads(qwen):
    text = differences.as_text(against(qwen, collectives=qwen.collectives[1:]))
    assert text.startswith("-84.0 MiB (-1.8%) sent by a device")


def test_a_changed_sharding_alone_is_a_difference(qwen):
    difference = against(qwen, results=[replace(qwen.results[0], sharding=[[], [], []])])
    assert difference.differs and difference.shardings[0].after.endswith("[{}, {}, {}]")


def test_names_stay_text(qwen):
    hostile = [replace(each, scope=HOSTILE, argument=HOSTILE) for each in qwen.collectives]
    difference = against(qwen, collectives=hostile)
    markdown = differences.as_markdown(difference)
    assert "<img" not in markdown and "&lt;img src=x&gt;\\|\\`\\*" in markdown
    for text in (differences.as_text(difference), report_text(replace(qwen, collectives=hostile))):
        assert "\x1b" not in text and "<img src=x>|`*\\x1b[2J\\n[bold]" in text


@needs_gspmd
def test_partitioners_compared():
    done = run("shardcheck", "diff", MICROBATCH, "--vs", "partitioner=gspmd", "--format", "json")
    assert done.returncode == 1, done.stderr
    found = json.loads(done.stdout)
    assert [each["kind"] for each in found["removed"]] == ["all_gather"]
    assert [each["kind"] for each in found["added"]] == ["all_to_all"]


def test_equal_programs_exit_with_0():
    dump = PROGRAMS.parent / "dumps" / "h100.ag_matmul.off.hlo"
    done = run("shardcheck", "diff", dump, dump)
    assert (done.returncode, "No differences" in done.stdout) == (0, True)


def test_opt_spells_out_terminal_escapes():
    module = 'func.func @main(%x: tensor<2xf32> loc("a\\1B[2J")) { return }'
    assert (
        "argument a\\x1b[2J: f32[2]" in run("shardcheck", "opt", "-shardings", input=module).stdout
    )


def test_both_meshes_get_the_same_work():
    meshes = ("fsdp=16", "fsdp=4,model=4", "data=3,seq=3")
    targets = with_same_work([resolved("qwen2.5-7b", mesh=mesh) for mesh in meshes])
    assert {(each.model.batch, each.model.seq) for each in targets} == {(48, 2049)}
    given = [resolved("qwen2.5-7b", batch=batch) for batch in (8, 16)]
    assert with_same_work(given) == given
