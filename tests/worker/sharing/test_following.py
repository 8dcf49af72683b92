"""The cases of a gate wait for workers that follow the first case's imports."""

import os
import time
from pathlib import Path

import pytest
from harness import run

# It notes its imports where no audit hook sees, since a package that writes is not shared.
FRAMEWORK = """
import os, time
import jax
time.sleep(0.5)
os.mkdir(os.path.join(os.environ["IMPORTS"], str(os.getpid())))
calls = []
"""
MODEL = """
import os, time
import framework
import jax
{also}

def build(number):
    os.mkdir(f"workers/{{os.getppid()}} {{os.getpid()}}")
    framework.calls.append(number)
    assert framework.calls == [number]
    {line}
    return jax.jit(lambda x: x + 1), (jax.ShapeDtypeStruct((8,), "float32"),)
"""
CONFIG = """
[[case]]
name = "case"
target = "model.py:build"
golden = "none"
timeout = {timeout}
param.number = [0, 1, 2, 3, 4, 5]

[[case.expect]]
argument = "x"
max_bytes_per_device = 32
"""


@pytest.fixture
def gate(tmp_path, monkeypatch):
    for name in ("site-packages", "imports", "workers"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=os.pathsep)
    monkeypatch.setenv("IMPORTS", str(tmp_path / "imports"))

    def summary(line="", at_import="", also="", timeout=600, jobs=2):
        (tmp_path / "site-packages" / "framework.py").write_text(FRAMEWORK + at_import)
        (tmp_path / "model.py").write_text(MODEL.format(line=line, also=also))
        (tmp_path / "shardcheck.toml").write_text(CONFIG.format(timeout=timeout))
        done = run("shardcheck", "gate", "-j", jobs, cwd=tmp_path)
        return done.stdout.splitlines()[-1], len(list((tmp_path / "imports").iterdir()))

    return summary


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [2, 5])
def test_a_package_is_imported_twice_and_no_case_sees_another(gate, jobs):
    assert gate(jobs=jobs) == ("6 passed", 2)


@pytest.mark.slow
def test_a_package_that_starts_a_thread_is_imported_for_each_case(gate):
    thread = "import threading; threading.Thread(target=time.sleep, args=[9], daemon=True).start()"
    # The worker that follows the first case may have begun to import it too.
    assert gate(at_import=thread) in [("6 passed", 6), ("6 passed", 7)]


@pytest.mark.slow
def test_a_crash_in_the_first_import_fails_only_that_case(gate):
    crash = "import sys\nif 'model' in sys.modules and not os.path.exists('once'):"
    crash += " os.mkdir('once'); os.abort()"
    assert gate(at_import=crash)[0] == "5 passed, 1 error"


@pytest.mark.slow
def test_cases_that_hang_or_crash_leave_no_process(gate, tmp_path):
    line = "number in (2, 3) and time.sleep(600); number == 4 and os.abort()"
    assert gate(line, timeout=8)[0] == "3 passed, 3 error"
    seen = {pid for each in (tmp_path / "workers").iterdir() for pid in each.name.split()}
    deadline = time.monotonic() + 30
    while any(map(is_running, seen)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(seen) > 6 and not any(map(is_running, seen))


@pytest.mark.slow
def test_the_packages_before_one_that_cannot_be_shared_still_are(gate, tmp_path):
    (tmp_path / "site-packages" / "opener.py").write_text(
        "import time; time.sleep(1); file = open(__file__)"
    )
    summary, imports = gate("assert opener.file.read()", also="import opener")
    assert summary == "6 passed" and imports <= 3
