"""Which code may come before an import that is shared."""

import pytest
from harness import run

DRIVER = """
import runpy, sys, types
from shardcheck.worker.sharing.preamble import Preamble

preamble = Preamble()

class Finder:
    def find_spec(self, name, path, target=None):
        if name == "framework":
            taken = preamble.names_taken()
            print("ended" if taken is None else sorted(taken))
            raise SystemExit

sys.modules["jax"] = types.SimpleNamespace(config=types.SimpleNamespace(update=max))
sys.meta_path.insert(0, Finder())
runpy.run_path("main.py", run_name="__main__")
"""
# A frame of shardcheck's own is not a program's.
AS_PLUMBING = f"exec({DRIVER!r}, {{'__name__': 'shardcheck.driver'}})"


def verdict(folder, code, helper=""):
    (folder / "main.py").write_text(code)
    (folder / "helper.py").write_text(helper)
    done = run("python", "-c", AS_PLUMBING, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    "code",
    [
        "'A docstring.'\nimport os, helper\nN: int = 8\nos.environ['A'] = f'--n={N}'",
        "import os\nos.environ['A'] = os.environ.get('A', '') + 'b'\nos.environ['A'] += 'c'",
        "import jax\njax.config.update('a', 'b')",
        "try:\n    import missing\nexcept ImportError:\n    missing = None",
        "import os\ndef f(x: os.PathLike, n=1) -> list[int]:\n    return os.getpid()",
        "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass C:\n    n: int = 1",
    ],
)
def test_imports_constants_and_settings_are_a_preamble(tmp_path, code):
    helper = "N = 1\nif __name__ == '__main__':\n    print(N)"
    assert verdict(tmp_path, f"{code}\nimport framework; print(1)", helper) == "[]"


@pytest.mark.parametrize(
    ("code", "helper"),
    [
        ("import os; os.cpu_count = None; import framework", ""),
        ("import sys\nN = [*sys.path]\nimport framework", ""),
        ("from sys import path\nN = path[0]\nimport framework", ""),
        ("path = 1\nfrom sys import *\nN = path[0]\nimport framework", ""),
        ("import random\ndef f(n=random.random()): pass\nimport framework", ""),
        ("import atexit\n@atexit.register\ndef f(): pass\nimport framework", ""),
        ("import abc\nclass C(abc.ABC): pass\nimport framework", ""),
        ("def str(): pass\nstr()\nimport framework", ""),
        ("from os import getpid as int\nint()\nimport framework", ""),
        ("def f():\n    import framework\nf()", ""),
        ("import helper, framework", "import random; random.seed(1)"),
        ("import helper", "import random; random.seed(1); import framework"),
        ("import random; random.seed(1); import helper", "import framework"),
    ],
)
def test_anything_else_ends_it(tmp_path, code, helper):
    assert verdict(tmp_path, code, helper) == "ended"


def test_harmless_things_are_known_by_any_name(tmp_path):
    code = "from os import environ as e, path\ne['A'] = path.join('a', str(1))\nimport framework"
    assert verdict(tmp_path, code) == "[('os', 'environ'), ('os', 'path')]"


def test_the_names_that_were_taken_before_the_import_are_listed(tmp_path):
    code = "from os import sep\nimport helper\nfrom framework import late"
    assert verdict(tmp_path, code, "from math import *") == "[('math', '*'), ('os', 'sep')]"
