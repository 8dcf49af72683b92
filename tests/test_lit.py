"""Runs the lit suite, one file at a time so that pytest-xdist can spread it."""

import re

import pytest
from harness import ROOT, run

SUITE = ROOT / "lit_tests"
FILES = sorted(
    str(path.relative_to(SUITE))
    for path in SUITE.rglob("*")
    if path.suffix in (".mlir", ".hlo", ".test", ".py")
    and not {"Inputs", "Output"} & set(path.parts[len(SUITE.parts) :])
    and not path.name.startswith("lit.")
)
# Each starts JAX several times, and other tests cover the same code.
SLOW = re.compile(r"^lowering/published/|/moe\.test$|_gspmd\.test$|\.py$")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if SLOW.search(n) else n for n in FILES]
)
def test_lit(name):
    done = run("lit", "-v", "--skip-test-time-recording", SUITE / name)
    assert done.returncode == 0, done.stdout + done.stderr
    if done.stdout.count("UNSUPPORTED"):
        pytest.skip(re.search(r"(REQUIRES|UNSUPPORTED):.*", (SUITE / name).read_text())[0])
    assert re.search(r"^(PASS|XFAIL): ", done.stdout, re.MULTILINE)
