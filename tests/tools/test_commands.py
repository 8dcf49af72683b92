import contextlib
import json
import os
import pty
import signal
import subprocess

import pytest
from harness import PROGRAMS, environment, report_json, run
from hypothesis import given, settings
from hypothesis import strategies as st

from shardcheck.lowering.changed_options import with_settings
from shardcheck.lowering.options import Request
from shardcheck.support.errors import BadInput
from shardcheck.tools.cli import COMMANDS

CASES = PROGRAMS / "cases"
DUMP = PROGRAMS.parent / "dumps" / "h100.ag_matmul.off.hlo"
QWEN = ("qwen2.5-7b", "--mesh", "data=2,model=4")


def test_the_table_folds_equal_layers_and_nothing_else_is_said():
    done = run("shardcheck", "report", *QWEN)
    assert (done.returncode, done.stderr) == (0, "")
    rows = [line.split() for line in done.stdout.splitlines() if "all_reduce  model" in line]
    assert [(row[1], row[7]) for row in rows] == [
        ("28", "layer{0..27}/attention"),
        ("28", "layer{0..27}/mlp"),
        ("1", "embed"),
    ]


def test_the_json_report():
    found = report_json(*QWEN)
    assert (found["schema"], found["stage"], found["partitioner"]) == (1, "partitioned", "shardy")
    assert found["mesh"] == {"data": 2, "model": 4}
    head = next(each for each in found["arguments"] if each["name"] == "params['head']")
    assert (head["type"], head["sharding"]) == ("bf16[3584,152064]", [[], ["model"]])
    assert head["bytes_per_device"] == 3584 * 152064 * 2 // 4
    last = found["collectives"][-1]
    assert (last["op"], last["axes"], last["scope"]) == (
        "stablehlo.all_reduce",
        ["model"],
        "layer27/mlp",
    )
    assert last["bytes_sent"] == 2 * (4 * 2048 * 3584 * 2) * 3 // 4


@pytest.mark.slow
def test_a_mesh_too_large_to_simulate_is_still_partitioned():
    found = report_json("qwen2.5-7b", "--layers", 1, "--mesh", "data=4096,model=4")
    assert found["devices"] == 16384
    assert [each["axes"] for each in found["collectives"]] == [["model"]] * 3


def test_an_early_stage_says_that_it_proves_nothing():
    found = report_json(f"{CASES}/topk_router.py:build", "--stage", "lowered")
    assert found["collectives"] == []
    assert "only hand-written collectives" in found["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["repot", "qwen2.5-7b"], "Did you mean 'report'"),
        (["report", "qwen2.5-7"], "Did you mean 'qwen2.5-7b'"),
        (["report", "qwen2.5-7b", "--mesh", "data=two"], "bad mesh"),
        (["report", "qwen2.5-7b", "--mesh", "data=100000000"], "the limit is 16,384"),
        (["report", "qwen2.5-7b", "--backend", "h200x"], "unknown back end"),
        (["report", "qwen2.5-7b", "--backend", "tpu", "--stage", "optimized"], "needs libtpu"),
        (["report", "qwen2.5-7b", "--backend", "gpu"], "name the GPU, as one of a100"),
        (["report", "qwen2.5-7b", "--devices", "16"], "default mesh data=2,model=4 has 8; a model"),
        (["report", "Qwen/Qwen2.5-7B"], "write hf:Qwen/Qwen2.5-7B"),
        (["report", "missing.mlir"], "missing.mlir: no such file"),
        (["report", "missing.py:build"], "missing.py: no such file"),
        (["report", f"{CASES}/topk_router.py:biuld"], "Did you mean 'build'"),
        (["report", f"{CASES}/topk_router.py:build", "--layers", "2"], "--layers does not apply"),
        (["report", f"{CASES}/topk_router.py:build", "--xla-option", "xla_no=1"], "xla_no"),
        (
            ["report", "qwen2.5-7b", "--layers=1", "--xla-option=xla_enable_hlo_sharding_v3=false"],
            "in XLA_FLAGS",
        ),
        (["report", DUMP, "--hardware", "h101"], "Valid: a100, b200, h100"),
        (["report", DUMP, "--mesh", "a=3"], "has 8"),
        (["lint", DUMP, "--select", "gather-slice"], "Did you mean 'gather-then-slice'"),
        (["lint", DUMP, "--select", "ring-order"], "needs --topology"),
        (["lint", DUMP, "--forbid-gather", "nothing*"], "matches no argument"),
        (["diff", DUMP, "--vs", "partitoner=gspmd"], "Did you mean 'partitioner'"),
        (["diff", DUMP], "give a second target"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(words, message):
    done = run("shardcheck", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_neither_jax_nor_mlir(command):
    done = run("shardcheck", command, "--help", env={"PYTHONPROFILEIMPORTTIME": 1})
    assert done.returncode == 0 and "usage" in done.stdout.lower()
    assert not {"jax", "jaxlib"} & {line.split()[-1] for line in done.stderr.splitlines()}


@pytest.mark.slow
def test_rules_are_chosen_by_option_and_in_the_config(tmp_path):
    def status(*options):
        return run("shardcheck", "lint", DUMP, "--min-bytes", 64, *options, cwd=tmp_path).returncode

    assert status() == 0
    assert status("--warn", "argument-gathered") == 1
    (tmp_path / "shardcheck.toml").write_text('[defaults]\nerror = ["argument-gathered"]\n')
    assert status() == 1
    assert status("--ignore", "argument-gathered") == 0


RULE = """
from dataclasses import dataclass
from shardcheck import Rule

@dataclass(frozen=True)
class NoGathers(Rule):
    "No gathers."
    name = "no-gathers"

    def check(self, program):
        yield from (self.warning(each, "{}") for each in program.collectives)
"""


@pytest.mark.slow
def test_a_users_rule_from_a_file_is_never_stale_and_one_from_an_entry_point_runs(tmp_path):
    for message in ("first", "second"):
        (tmp_path / "ours.py").write_text(RULE.format(message))
        done = run(
            "shardcheck", "lint", DUMP, "--plugin", "ours.py", "--format", "json", cwd=tmp_path
        )
        assert done.returncode == 1, done.stderr
        assert json.loads(done.stdout)["findings"][0]["message"].endswith(message)
    installed = tmp_path / "ours-1.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: ours\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[shardcheck.passes]\nours = ours:NoGathers\n")
    assert "[no-gathers]" in run("shardcheck", "lint", DUMP, env={"PYTHONPATH": tmp_path}).stdout


def test_a_closed_pipe_is_quiet():
    done = run("bash", "-c", f"dump-mlir {' '.join(QWEN)} | head -c 1")
    assert (len(done.stdout), done.stderr) == (1, "")


def test_a_terminal_gets_progress_and_a_table_that_fits():
    screen, terminal = pty.openpty()
    command = ["shardcheck", "report", str(DUMP), "--no-cache"]
    env = environment(COLUMNS=70, TERM="xterm")
    process = subprocess.Popen(command, stdout=terminal, stderr=terminal, env=env)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert process.wait() == 0
    assert b"analysing" in shown and b"Collectives" in shown


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["layers", "scan", "plan", "timeout", "xla_option", "x"]),
    st.text("=-1.et", max_size=4),
)
def test_a_setting_changes_the_request_or_is_refused(key, value):
    try:
        changed = with_settings(Request("t"), [f"{key}={value}"])
    except BadInput as error:
        assert key in str(error)
    else:
        assert changed != Request("t")


def test_a_signal_does_not_cut_an_unbuffered_result_short(tmp_path):
    functions = (f"func.func @f{number}() {{ return }}\n" for number in range(10_000))
    (file := tmp_path / "long.mlir").write_text("".join(functions))
    variables = environment(PYTHONUNBUFFERED=1)
    command = ["shardcheck", "opt", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables, bufsize=0) as process:
        # The pipe is far smaller than the result, so the write is now under way.
        first = process.stdout.read(1)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        assert (first + process.stdout.readall()).count(b"func.func") == 10_000
