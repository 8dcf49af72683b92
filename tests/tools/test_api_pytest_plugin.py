import pickle
import re
import shutil
import sys

import pytest
from harness import PROGRAMS, report, run

CASES = f"""
[[case]]
name = "scatter"
target = '{PROGRAMS / "cases" / "row_parallel_scatter.py"}:build'
"""
TESTS = """
import os
import pickle

import pytest

def load(name):
    with open(name, "rb") as file:
        return pickle.load(file)

@pytest.mark.parametrize("label", ["a/b", "a:b"])
def test_held(shardcheck_golden, label):
    shardcheck_golden(load(os.environ["REPORT"]))

def test_fails_later(shardcheck_golden):
    shardcheck_golden(load(os.environ["REPORT"]))
    assert False
"""


SUBTESTS = """
def test_fails_in_a_subtest(shardcheck_golden, subtests):
    with subtests.test("fails"):
        assert False
    shardcheck_golden(load(os.environ["REPORT"]))

@pytest.fixture
def fails_at_the_end():
    yield
    assert False

def test_fails_in_a_fixture(fails_at_the_end, shardcheck_golden):
    shardcheck_golden(load(os.environ["REPORT"]))
"""


def pytest_in(folder, *options, **variables):
    command = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options
    done = run(*command, cwd=folder, env=variables)
    return re.sub(r" in [\d.]+s.*", "", done.stdout.splitlines()[-1]), done.stdout


@pytest.mark.slow
def test_cases_are_collected_when_asked_for(tmp_path):
    (tmp_path / "shardcheck.toml").write_text(CASES)
    assert pytest_in(tmp_path)[0] == "no tests ran"
    summary, output = pytest_in(tmp_path, "--shardcheck")
    assert (summary, "is missing" in output) == ("1 failed", True)
    assert pytest_in(tmp_path, "shardcheck.toml", "--shardcheck-update", "-n1")[0] == "1 passed"
    assert (tmp_path / "golden" / "scatter.toml").exists()
    (tmp_path / "shardcheck.toml").write_text(CASES + "mseh = 1")
    summary, output = pytest_in(tmp_path, "shardcheck.toml")
    assert ("1 error" in summary, "shardcheck.toml:5" in output) == (True, True)


def test_the_golden_fixture(tmp_path, workers):
    for name in ("row_parallel_scatter", "vmapped_while"):
        made = report(workers, f"{PROGRAMS / 'cases' / name}.py:build")
        (tmp_path / name).write_bytes(pickle.dumps(made))
    (tmp_path / "test_mine.py").write_text(TESTS)
    same = {"REPORT": "row_parallel_scatter"}
    assert pytest_in(tmp_path, **same)[0] == "3 failed"
    assert pytest_in(tmp_path, "--shardcheck-update", **same)[0] == "1 failed, 2 passed"
    written = [path.name[:9] for path in (tmp_path / "golden" / "test_mine").iterdir()]
    assert written == ["test_held"] * 2
    assert pytest_in(tmp_path, "-k", "held", **same)[0] == "2 passed, 1 deselected"
    summary, output = pytest_in(tmp_path, REPORT="vmapped_while")
    assert summary == "3 failed"
    assert "pytest --shardcheck-update 'test_mine.py::test_held[a/b]'" in output


def test_a_failed_subtest_or_fixture_writes_no_golden(tmp_path, workers):
    found = report(workers, PROGRAMS / "cases" / "row_parallel_scatter.py:build")
    (tmp_path / "report").write_bytes(pickle.dumps(found))
    (tmp_path / "test_it.py").write_text(TESTS + SUBTESTS)
    summary, _ = pytest_in(tmp_path, "--shardcheck-update", "-k", "fails_in", REPORT="report")
    assert "failed" in summary and "1 error" in summary and not (tmp_path / "golden").exists()


def test_a_released_golden_with_an_unused_collective_passes(tmp_path):
    (folder := tmp_path / "golden" / "test_it").mkdir(parents=True)
    shutil.copy(PROGRAMS.parent / "gate" / "formats" / "argsort.toml", folder / "test_sort.toml")
    target = f"{PROGRAMS / 'backend_dependent.py'}:argsort"
    (tmp_path / "test_it.py").write_text(
        f"import shardcheck\ndef test_sort(shardcheck_golden):\n"
        f"    shardcheck_golden(shardcheck.analyze({target!r}))"
    )
    assert pytest_in(tmp_path)[0] == "1 passed"
