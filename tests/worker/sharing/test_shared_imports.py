"""A package that a worker imports ahead of a script is confined, and is never stale."""

import os

import pytest
from scripts_of_a_user import report_on

from shardcheck.worker.pool import Workers

pytestmark = pytest.mark.slow

# It is slow enough to be shared.
PACKAGE = """
import ctypes, os, sys, time
import jax
time.sleep(0.3)
PROCESS, SIZE = os.getpid(), 1
"""
SCRIPT = """
import os
import framework
os.environ["JAX_ENABLE_X64"] = "1"  # Too late, since the package imports JAX.
import jax

def imported_here(x):
    return x

def shared(x):
    return x

function = imported_here if framework.PROCESS == os.getpid() else shared
jax.jit(function)(jax.numpy.ones(framework.SIZE))
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return folder


@pytest.mark.parametrize(
    ("effect", "module"),
    [
        ("ctypes.CDLL(None).unlink(b'precious'); os.system('rm precious 2>&-')", "jit_shared"),
        ("os.chmod('precious', 0)", "jit_imported_here"),
        ("os.remove('precious')", "jit_imported_here"),
    ],
    ids=["native", "chmod", "remove"],
)
def test_an_import_costs_no_file(site, tmp_path, effect, module):
    (site / "framework.py").write_text(PACKAGE + effect)
    precious = tmp_path / "precious"
    precious.write_text("precious")
    mode = precious.stat().st_mode
    with Workers() as workers:
        first, second = (report_on(workers, tmp_path, SCRIPT) for _ in range(2))
    assert (first.module, second.module) == ("jit_imported_here", module)
    assert (precious.read_text(), precious.stat().st_mode) == ("precious", mode)
    assert first.arguments[0].type == second.arguments[0].type == "f32[1]"


def test_an_import_is_shared_only_while_it_would_see_the_same(site, tmp_path):
    looks_around = """
SIZE = int(open("size.txt").read()) + 10 * os.path.exists("flag") + 100 * ("--big" in sys.argv)
try:
    import optional
except ImportError:
    SIZE += 1000
"""
    (site / "framework.py").write_text(PACKAGE + looks_around)
    (site / "optional.py").touch()
    (tmp_path / "size.txt").write_text("1")
    with Workers() as workers:

        def seen(*words, first=""):
            found = report_on(workers, tmp_path, first + SCRIPT, words=words)
            return found.arguments[0].type, found.module == "jit_shared"

        assert [seen(), seen("--other")] == [("f32[1]", False), ("f32[1]", True)]
        (tmp_path / "size.txt").write_text("02")
        assert seen() == ("f32[2]", False)
        (tmp_path / "flag").touch()
        assert [seen(), seen()] == [("f32[12]", False), ("f32[12]", True)]
        assert seen(first="import sys; sys.modules['optional'] = None") == ("f32[1012]", False)
        assert seen("--big") == ("f32[112]", False)
