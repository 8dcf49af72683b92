"""The commands as users run them, and the runner beneath them."""

import re
import shlex
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import pytest
from gate_samples import FAULTY, PROGRAM, case, write_project
from harness import HAS_GSPMD, run
from opt_harness import SUM_HLO

from shardcheck.gate.config import read_suite
from shardcheck.gate.ownership import orphans
from shardcheck.gate.problems import Problem, Result
from shardcheck.gate.runner import Gate
from shardcheck.tools.gate.output import annotations
from shardcheck.tools.render.problems import explanation

ABORTS = "import os\ndef build():\n    os.abort()\n"
CANNOT_RUN = "import shardcheck\ndef build():\n    raise shardcheck.NotRunnable('not here')\n"


def gate(folder, *options, **more):
    return run("shardcheck", "gate", "-j1", *options, cwd=folder, **more)


def goldens(folder):
    return {path.name: path.read_bytes() for path in (folder / "golden").iterdir()}


def results(workers, path, **options):
    runner = Gate(read_suite(path), **options)
    return [runner.run_one(workers, each) for each in runner.suite.cases]


def test_from_init_to_an_accepted_change(tmp_path):
    (tmp_path / "model.py").write_text(PROGRAM)
    assert run("shardcheck", "init", "model.py:build", "--devices=8", cwd=tmp_path).returncode == 0
    assert "exists" in run("shardcheck", "init", "qwen2.5-7b", cwd=tmp_path).stderr
    missing = gate(tmp_path)
    assert (missing.returncode, "is missing" in missing.stdout) == (1, True)
    assert gate(tmp_path, "--update").returncode == 0
    assert list(goldens(tmp_path)) == ["model-build.toml"]

    (tmp_path / "model.py").write_text(FAULTY)
    failed = gate(tmp_path)
    assert failed.returncode == 1
    assert re.search(r"\+512 B \(\+66.7%\) sent", failed.stdout)
    assert re.search(r"\+ +1 +all_gather +data .* model.py:14", failed.stdout)
    command = shlex.split(failed.stdout.partition("accept it with: ")[2].splitlines()[0])
    assert run(*command, cwd=tmp_path).returncode == 0
    from_elsewhere = gate("/", "--config", tmp_path / "shardcheck.toml")
    assert (from_elsewhere.returncode, from_elsewhere.stdout.splitlines()[-1]) == (0, "1 passed")


def test_init_writes_nothing_for_a_bad_target(tmp_path):
    assert run("shardcheck", "init", "qwen2.5-7", cwd=tmp_path).returncode == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        (["[[case.expect]]", "kind = 'all_gather'", "count = 0"], "shardcheck.toml:4: expected"),
        (["min_bytes = 0", "error = 'reduce-then-slice'"], "[reduce-then-slice]"),
    ],
)
def test_an_update_blesses_no_failed_expectation_or_policy(workers, tmp_path, lines, complaint):
    path = write_project(tmp_path, case("a", *lines))
    assert results(workers, path, update=True)[0].verdict == "updated"
    before = goldens(tmp_path)
    scattered = PROGRAM.replace('P("data"))', 'P(None, "model"))')
    (tmp_path / "model.py").write_text(scattered)
    (result,) = results(workers, path, update=True)
    assert (result.verdict, result.accept) == ("failed", "")
    assert complaint in explanation(result)
    assert goldens(tmp_path) == before


def test_a_text_golden_sees_arithmetic_and_no_names(workers, tmp_path):
    path = write_project(tmp_path, case("a", "golden = 'both'"))
    results(workers, path, update=True)
    (tmp_path / "model.py").write_text("\n\n" + PROGRAM.replace("project", "down_project"))
    assert results(workers, path)[0].verdict == "passed"
    (tmp_path / "model.py").write_text(PROGRAM.replace("x @ w", "jnp.tanh(x) @ w"))
    (problem,) = results(workers, path)[0].problems
    assert re.search(r"^\+.*stablehlo.tanh", problem.details, re.MULTILINE)


def test_gspmd_runs_or_is_not_runnable(workers, tmp_path):
    path = write_project(tmp_path, case("a", "partitioner = 'gspmd'"))
    (result,) = results(workers, path, update=True)
    assert (result.verdict, result.status) == (("updated", 0) if HAS_GSPMD else ("not runnable", 2))


def test_a_crash_stops_no_other_case_and_loses_no_golden(workers, tmp_path):
    other = case("crash", target="other.py:build")
    (tmp_path / "other.py").write_text(PROGRAM)
    results(workers, write_project(tmp_path, other, case("old")), update=True)
    before = goldens(tmp_path)
    (tmp_path / "other.py").write_text(ABORTS)
    write_project(tmp_path, other, case("new"))
    done = gate(tmp_path, "--update", "-j2")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (3, "1 updated, 1 error")
    assert goldens(tmp_path) == before | {"new.toml": before["old.toml"]}


@pytest.mark.slow
def test_only_an_update_of_all_cases_removes_orphans(workers, tmp_path):
    results(workers, write_project(tmp_path, case("a"), case("b"), case("gone")), update=True)
    (tmp_path / "golden" / "notes.toml").write_text("mine = true")
    write_project(tmp_path, case("a"), case("b"))
    some = gate(tmp_path, "--update", "-k", "not b")
    assert re.findall(r"unused golden: (\S+);", some.stdout) == ["golden/gone.toml"]
    assert "gone.toml" in goldens(tmp_path)
    assert gate(tmp_path, "--update").returncode == 0
    assert sorted(goldens(tmp_path)) == ["a.toml", "b.toml", "notes.toml"]


def test_a_bad_golden_stops_an_update_before_any_is_written(tmp_path):
    write_project(tmp_path, case("a"), case("b"))
    (tmp_path / "golden").mkdir()
    (tmp_path / "golden" / "b.toml").write_text("format = 1\n=======\n")
    done = gate(tmp_path, "--update")
    assert (done.returncode, "golden/b.toml:2: a merge marker" in done.stderr) == (2, True)
    assert list(goldens(tmp_path)) == ["b.toml"]


def test_a_case_that_cannot_run_fails_unless_it_is_excused(workers, tmp_path):
    (tmp_path / "other.py").write_text(CANNOT_RUN)
    path = write_project(tmp_path, case("here"), case("gpu", target="other.py:build"))
    assert [each.status for each in results(workers, path, update=True)] == [0, 2]
    excused = gate(tmp_path, "--skip-not-runnable", "--junit=out.xml")
    assert (excused.returncode, excused.stdout.splitlines()[-1]) == (0, "1 passed, 1 not runnable")
    assert ElementTree.parse(tmp_path / "out.xml").find(".//*[@name='gpu']/skipped") is not None
    assert gate(tmp_path, "--skip-not-runnable", "-k", "gpu").returncode == 2


def test_output_for_ci_keeps_users_text_as_text(workers, tmp_path):
    name, scope = '<b>&"a,b:%0A', "```</testcase>\\x1b[2J"
    path = write_project(tmp_path, case(name), program=PROGRAM.replace("down", scope))
    results(workers, path, update=True)
    (tmp_path / "model.py").write_text(FAULTY.replace("down", scope))
    (page := tmp_path / "summary.md").write_text("earlier\n")
    variables = {"GITHUB_STEP_SUMMARY": page, "GITHUB_WORKSPACE": tmp_path}
    done = gate(tmp_path, "--junit=out.xml", "--markdown=out.md", "--github", env=variables)
    assert done.returncode == 1
    assert "\x1b" not in done.stdout

    (annotation,) = (line for line in done.stdout.splitlines() if line.lstrip().startswith("::"))
    title = 'shardcheck%3A <b>&"a%2Cb%3A%250A failed'
    assert annotation.startswith(f"::error file=model.py,line=14,title={title}::differs")
    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert suite.find("testcase").get("name") == name
    assert "</testcase>" in suite.find("testcase/failure").text
    markdown = (tmp_path / "out.md").read_text()
    assert "#### &lt;b&gt;&amp;" in markdown
    assert "\n````text\n" in markdown
    assert page.read_text() == "earlier\n" + markdown


def test_lit_runs_the_cases(workers, tmp_path):
    (tmp_path / "other.py").write_text(CANNOT_RUN)
    results(workers, write_project(tmp_path, case("good")), update=True)
    write_project(tmp_path, case("good"), case("new"), case("gpu", target="other.py:build"))
    (tmp_path / "lit.cfg.py").write_text(
        "from pathlib import Path\n"
        "from shardcheck.tools.gate.lit_format import GateCases\n"
        "config.name = 'gate'\n"
        "config.test_format = GateCases(Path(__file__).parent / 'shardcheck.toml')\n"
    )
    done = run("lit", "-j2", "-a", tmp_path)
    found = re.findall(r"^(\w+): gate :: (\S+)", done.stdout, re.MULTILINE)
    assert sorted(found) == [("FAIL", "new"), ("PASS", "good"), ("UNRESOLVED", "gpu")]
    assert done.returncode == 1


@pytest.mark.slow
def test_an_update_that_is_killed_while_it_writes_leaves_the_old_golden(tmp_path):
    write_project(tmp_path, case("m"))
    assert gate(tmp_path, "--update").returncode == 0
    old = goldens(tmp_path)
    (tmp_path / "model.py").write_text(FAULTY)
    killed = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    killed += "from shardcheck.tools.cli import main; main()"
    assert run(sys.executable, "-c", killed, "gate", "--update", cwd=tmp_path).returncode == -9
    assert goldens(tmp_path)["m.toml"] == old["m.toml"]

    assert gate(tmp_path, "--update").returncode == 0
    assert goldens(tmp_path).keys() == old.keys()
    assert goldens(tmp_path) != old


def test_an_update_spares_the_goldens_of_other_config_files(workers, tmp_path):
    ours = write_project(tmp_path, case("ours"))
    (nightly := tmp_path / "nightly.toml").write_text(case("theirs", "golden = 'both'"))
    results(workers, nightly, update=True)
    # Format 1 does not say whose it is.
    shutil.copy(Path(__file__).with_name("formats") / "format1.toml", tmp_path / "golden")
    done = gate(tmp_path, "--update")
    assert done.returncode == 0 and "format1.toml; delete it" in done.stdout
    assert len(goldens(tmp_path)) == 4
    nightly.unlink()
    assert [orphan.is_ours for orphan in orphans(read_suite(ours))] == [False] * 3


def test_an_update_does_not_overwrite_a_namesake_in_another_config_file(workers, tmp_path):
    ours = write_project(tmp_path, case("same"))
    (tmp_path / "other.py").write_text(FAULTY)
    (nightly := tmp_path / "nightly.toml").write_text(case("same", target="other.py:build"))
    results(workers, nightly, update=True)
    written = (tmp_path / "golden" / "same.toml").read_text()
    (result,) = results(workers, ours, update=True)
    assert result.status == 2 and "nightly.toml" in explanation(result)
    assert (tmp_path / "golden" / "same.toml").read_text() == written


def test_an_annotation_keeps_its_command_within_githubs_limit(tmp_path):
    suite = read_suite(write_project(tmp_path, case("it")))
    result = Result("it", [Problem("differs", "100%\n" * 5000)], accept="shardcheck gate -k it")
    (line,) = annotations(result, suite, "error")
    message = line.rstrip().split("::", 2)[2]
    assert 1000 < len(message) <= 4096 and message.endswith("shardcheck gate -k it")


def test_a_released_text_golden_passes_unchanged(workers, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "programs" / "edits.py", tmp_path)
    program = "import edits\nbuild = lambda: edits.donation_dropped(False)"
    path = write_project(tmp_path, case("donation_dropped", "golden = 'text'"), program=program)
    shutil.copytree(Path(__file__).with_name("formats") / "0.1.0", tmp_path / "golden")
    (result,) = results(workers, path)
    assert result.verdict == "passed" and "an update would add donation" in explanation(result)


def test_a_limit_needs_to_know_whether_a_file_is_partitioned(workers, tmp_path):
    sharded = SUM_HLO.replace(
        "parameter(0)\n  ROOT sum", "parameter(0), sharding={devices=[4]<=[4]}\n  ROOT sum"
    )
    (tmp_path / "sum.hlo").write_text(sharded)
    claim = "golden = 'none'", "[[case.expect]]", "count = 1"
    cases = (case(s, f"stage = '{s}'", *claim, target="sum.hlo") for s in ("partitioned", "input"))
    assert [each.status for each in results(workers, write_project(tmp_path, *cases))] == [2, 0]


@pytest.mark.slow
@pytest.mark.skipif(version("jax") != "0.10.2", reason="the goldens were written under JAX 0.10.2")
def test_a_released_projects_goldens_pass_unchanged(workers):
    found = results(workers, Path(__file__).with_name("formats") / "0.1.0/project/shardcheck.toml")
    assert [each.verdict for each in found] == ["passed"] * 3
    assert all("has format 1" in explanation(each) for each in found)
