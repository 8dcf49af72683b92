"""`diff` against a git revision, and against a golden."""

import pytest
from gate_samples import FAULTY, PROGRAM, case, write_project
from harness import environment, run

FINDER = """
import sys
from importlib.util import spec_from_file_location

class Editable:
    def find_spec(name, path=None, target=None):
        return spec_from_file_location(name, {file!r}) if name == "layers" else None

sys.meta_path.append(Editable)
"""


def git(folder, *words):
    done = run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("installed_by", ["path", "finder"])
def test_the_base_has_its_own_editable_packages_and_shares_ignored_data(tmp_path, installed_by):
    project, site = tmp_path / "project", tmp_path / "site"
    (package := project / "src" / "layers" / "__init__.py").parent.mkdir(parents=True)
    package.write_text(PROGRAM)
    (project / "model.py").write_text("open('data.bin').close()\nfrom layers import build")
    (project / ".gitignore").write_text("*.bin\n__pycache__")
    (project / "data.bin").touch()
    git(project, "init", "-q"), git(project, "add", "."), git(project, "commit", "-qm", "base")
    package.write_text(FAULTY)
    site.mkdir()
    (site / "sitecustomize.py").write_text(FINDER.format(file=str(package)))
    added = package.parents[1] if installed_by == "path" else site
    path = ":".join(filter(None, [str(added), environment().get("PYTHONPATH")]))
    words = "shardcheck", "diff", "model.py:build", "--base", "HEAD"
    done = run(*words, cwd=project, env={"PYTHONPATH": path})
    assert done.returncode == 1 and "1 added" in done.stdout, done.stdout + done.stderr
    assert git(project, "status", "--short") == " M src/layers/__init__.py\n"
    assert (project / "data.bin").exists()


def test_an_unknown_revision_is_bad_input(tmp_path):
    git(tmp_path, "init", "-q")
    done = run("shardcheck", "diff", "qwen2.5-7b", "--base=--help", cwd=tmp_path)
    assert done.returncode == 2 and "is not a commit" in done.stderr


@pytest.mark.slow
def test_a_golden_is_a_side(tmp_path):
    write_project(tmp_path, case("it"))
    assert run("shardcheck", "gate", "--update", cwd=tmp_path).returncode == 0
    words = "shardcheck", "diff", "golden/it.toml", "model.py:build"
    assert run(*words, cwd=tmp_path).returncode == 0
    (tmp_path / "model.py").write_text(FAULTY)
    page = run(*words, "--format=html", cwd=tmp_path)
    assert page.returncode == 1 and "1 added" in page.stdout
    refused = run(*words, "-o", "golden/it.toml", cwd=tmp_path)
    assert refused.returncode == 2 and "would overwrite" in refused.stderr
