"""`--watch`, and the installed packages that its runs share."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from harness import environment, resolved, run

from shardcheck.passes.options import CheckOptions
from shardcheck.worker import service
from shardcheck.worker.pool import Workers

# It counts its imports where no audit hook sees, since a package that writes is not shared.
FRAMEWORK = """
import os, time
from jax import default_backend
time.sleep(0.25)
os.mkdir(os.path.join(os.environ["IMPORTS"], str(time.time_ns())))
SCALE = int(os.environ.get("SCALE", 1))
calls = []
"""
MODEL = """
import os
{before}
import jax, numpy as np
{imports}

def build():
    rows = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), ("x",)), jax.P("x"))
    x = jax.ShapeDtypeStruct((8, {width}), jax.numpy.result_type(float), sharding=rows)
    return jax.jit(lambda x: x.sum(0)), (x,)
"""


class Project:
    def __init__(self, folder):
        self.folder, self.site, self._imports = folder, folder / "site-packages", folder / "imports"
        self.site.mkdir(), self._imports.mkdir()
        (self.site / "framework.py").write_text(FRAMEWORK)
        path = os.pathsep.join(filter(None, [str(self.site), os.environ.get("PYTHONPATH")]))
        self.variables = {"PYTHONPATH": path, "IMPORTS": str(self._imports)}

    def write(self, width, before="", imports="import framework"):
        (self.folder / "model.py").write_text(MODEL.format(**locals()))

    def summed(self, workers, **options):
        target = resolved("model.py:build", self.folder, **options)
        return service.reports(workers, target, CheckOptions())[0].collectives[0].results[0]

    @property
    def imports(self):
        return len(list(self._imports.iterdir()))


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path)
    for name, value in made.variables.items():
        monkeypatch.setenv(name, value)
    return made


def test_jobs_share_an_import_and_no_state(project):
    imports = "import framework; framework.calls.append(1)"
    project.write("len(framework.calls) * len(framework.default_backend() + 'x')", imports=imports)
    with Workers() as workers:
        assert [project.summed(workers) for _ in range(4)] == ["f32[4]"] * 4
        assert project.imports == 2
        project.write("framework.SCALE", before="os.environ['SCALE'] = '7'")
        assert project.summed(workers) == "f32[7]"


@pytest.mark.slow
def test_a_shared_package_sees_the_simulated_back_end(project):
    project.write("{'cpu': 1, 'tpu': 2}[framework.default_backend()]")
    with Workers() as workers:
        assert [project.summed(workers, backend="v6e") for _ in range(3)] == ["f32[2]"] * 3
    assert project.imports == 2


@pytest.mark.slow
def test_what_a_package_did_to_jax_goes_with_its_import(project):
    (project.site / "framework.py").write_text(
        f"{FRAMEWORK}import jax; jax.config.update('jax_enable_x64', True)"
    )
    project.write(3)
    with Workers() as workers:
        assert [project.summed(workers) for _ in range(2)] == ["f64[3]"] * 2
        project.write(3, imports="")
        assert project.summed(workers) == "f32[3]"


@pytest.mark.slow
def test_a_module_of_the_users_takes_the_place_of_a_shared_one(project):
    project.write("framework.SCALE")
    with Workers() as workers:
        assert [project.summed(workers) for _ in range(2)] == ["f32[1]"] * 2
        (project.folder / "framework.py").write_text("SCALE = 5")
        assert project.summed(workers) == "f32[5]"


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "import threading; threading.Thread(target=time.sleep, args=(99,), daemon=True).start()",
        "import jax; jax.devices()",
        "import own_settings",
    ],
)
def test_a_package_that_cannot_be_shared_is_imported_for_each_job(project, line):
    (project.site / "framework.py").write_text(FRAMEWORK + line)
    (project.folder / "own_settings.py").touch()
    project.write(2)
    with Workers() as workers:
        assert [project.summed(workers) for _ in range(3)] == ["f32[2]"] * 3
    assert project.imports == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        "framework.SCALE = 5",
        "framework.calls.append(4)",
        "framework.options.extra = 4",
        "framework.configure(5)",
    ],
)
def test_a_later_import_sees_what_the_user_set_on_an_earlier_one(project, setting):
    more = "import types; options = types.SimpleNamespace(extra=0)\n"
    more += "def configure(scale): global SCALE; SCALE = scale"
    (project.site / "framework.py").write_text(FRAMEWORK + more)
    (project.site / "layers.py").write_text(
        "from framework import *; WIDTH = SCALE + sum(calls) + options.extra"
    )
    project.write("layers.WIDTH", imports="import framework, layers")
    with Workers() as workers:
        assert [project.summed(workers) for _ in range(2)] == ["f32[1]"] * 2
        project.write("layers.WIDTH", imports=f"import framework; {setting}; import layers")
        assert [project.summed(workers) for _ in range(3)] == ["f32[5]"] * 3
    # The first package is still shared.
    assert project.imports == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "imports"),
    [
        (
            "",
            "framework.calls.append(1)",
            "import framework; N = 1 + len(framework.calls); import second",
        ),
        ("", "framework.SCALE = 2", "from framework import SCALE as N; import second"),
        ("", "framework.SCALE = 2", "from framework import *; import second; N = SCALE"),
        ("", "N = os.cpu_count()", "os.cpu_count = lambda: 1; import second; N = second.N"),
        (
            "import random; random.seed(7)",
            "",
            "import framework, random; N = 1 + (random.random() != random.Random(7).random())",
        ),
        ("file = open(__file__)", "", "import framework; N = 2 - bool(framework.file.read())"),
        (
            "import mmap; page = mmap.mmap(-1, 8)",
            "",
            "import framework as f; f.page[0] += 1; N = f.page[0]",
        ),
    ],
    ids=["read-between", "name-taken", "star", "patched", "seed", "open-file", "shared-memory"],
)
def test_each_job_sees_what_plain_python_would(project, first, second, imports):
    (project.site / "framework.py").write_text(FRAMEWORK + first)
    (project.site / "second.py").write_text(f"import os, framework\n{second}")
    project.write("N", imports=imports)
    with Workers() as workers:
        assert [project.summed(workers) for _ in range(3)] == ["f32[1]"] * 3


@pytest.mark.slow
def test_a_name_that_an_edit_takes_is_not_that_of_a_later_import(project):
    (project.site / "second.py").write_text("import framework; framework.SCALE = 2")
    project.write("framework.SCALE", imports="import framework, second")
    with Workers() as workers:
        assert [project.summed(workers) for _ in range(2)] == ["f32[2]"] * 2
        project.write("SCALE", imports="from framework import SCALE; import second")
        assert project.summed(workers) == "f32[1]"


@pytest.mark.slow
def test_files_that_were_looked_for_measured_or_opened_to_update_are_watched(project):
    (project.site / "framework.py").write_text(FRAMEWORK + "FLAG = os.path.exists('flag')")
    folder = project.folder
    (folder / "blob").write_text("x"), (folder / "number").write_text("1")
    terms = "framework.FLAG + os.path.exists('new/flag') + os.path.getsize('blob')"
    project.write(f"{terms} + int(open('number', 'r+').read())")
    edits = [
        (folder / "flag").touch,
        lambda: ((folder / "new").mkdir(), (folder / "new" / "flag").touch()),
        lambda: (folder / "blob").write_text("xx"),
        lambda: (folder / "number").write_text("2"),
    ]
    with watching(folder, "report", "model.py:build", "--format", "json") as next_run:
        assert result(next_run()) == "f32[2]"
        for width, edit in enumerate(edits, 3):
            edit()
            assert result(next_run()) == f"f32[{width}]"
        (folder / "flag").unlink()
        assert result(next_run()) == "f32[5]"


@contextmanager
def watching(folder, *words):
    """Yields a function that waits for a run, and returns what it printed."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    variables = environment()
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    process = subprocess.Popen(
        ["shardcheck", *words, "--watch"], cwd=folder, env=variables, **pipes
    )
    lines = queue.Queue()
    reader = threading.Thread(target=lambda: list(map(lines.put, process.stdout)), daemon=True)
    reader.start()

    def next_run():
        printed = iter(lambda: lines.get(timeout=120), "watching for changes; Ctrl-C ends it\n")
        return "".join(printed)

    try:
        yield next_run
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    # Every worker inherits the pipe, so it ends only when the last of them has gone.
    reader.join(30)
    assert not reader.is_alive()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fork_that_dies_while_it_waits_costs_no_run(project):
    project.write("os.getppid()", imports="")
    with Workers.kept(), Workers() as workers:
        worker = int(project.summed(workers).removeprefix("f32[").removesuffix("]"))
        # The last job's fork may still be there, and the next one may not be yet.
        for _ in range(100):
            for child in children_of(worker):
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
            time.sleep(0.3)
            if "Z" in children_of(worker).values():
                break
        assert list(children_of(worker).values()) == ["Z"]
        assert project.summed(workers) == f"f32[{worker}]"


def children_of(process):
    """The state of each child, by its id."""
    children = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent, *_ = file.read_text().rpartition(")")[2].split()
            if int(parent) == process:
                children[int(file.parent.name)] = state
    return children


def result(printed):
    (line,) = [each for each in printed.splitlines() if each.startswith("{")]
    return json.loads(line)["collectives"][0]["results"][0]


@pytest.mark.slow
def test_each_edit_is_reported_and_an_error_does_not_end_it(project):
    sizes, data = project.folder / "sizes.py", project.folder / "factor.txt"
    sizes.write_text("WIDTH = 1"), data.write_text("1")
    width = "sizes.WIDTH * framework.SCALE * int(open('factor.txt').read())"
    project.write(width, imports="import framework, sizes")
    with watching(project.folder, "report", "model.py:build", "--format=json") as next_run:
        assert result(next_run()) == "f32[1]"
        for number in (2, 3):
            sizes.write_text(f"WIDTH = {number}")
            assert result(printed := next_run()) == f"f32[{number}]"
        assert "changed: sizes.py" in printed and "1 changed" in printed
        data.write_text("oops")
        assert "ValueError" in next_run()
        data.write_text("10")
        assert result(next_run()) == "f32[30]"
        assert project.imports == 2
        (project.site / "framework.py").write_text(FRAMEWORK + "SCALE = 100")
        assert result(next_run()) == "f32[3000]"


@pytest.mark.slow
def test_an_edit_beside_an_install_is_not_run_with_the_old_package(project):
    project.write("framework.SCALE")
    with watching(project.folder, "report", "model.py:build", "--format=json") as next_run:
        next_run()
        project.write("2 * framework.SCALE")
        assert result(next_run()) == "f32[2]"
        time.sleep(0.3)  # Until then it is checking all files.
        (project.site / "framework.py").write_text(FRAMEWORK + "SCALE = 100")
        project.write("3 * framework.SCALE")
        printed = next_run()
        assert "an installed package has changed" in printed and result(printed) == "f32[300]"


@pytest.mark.slow
def test_the_gate_watches_its_config_file(project):
    project.write(1)
    case = "[[case]]\nname = 'a'\ntarget = 'model.py:build'\ngolden = 'none'\n[[case.expect]]\n"
    (config := project.folder / "shardcheck.toml").write_text(case + "count = 1")
    with watching(project.folder, "gate") as next_run:
        assert "1 passed" in next_run()
        config.write_text(case + "count = 2")
        assert "1 failed" in next_run()


@pytest.mark.slow
def test_the_gate_names_the_cases_that_changed_since_the_last_run(project):
    project.write("WIDTHS[size]", before="WIDTHS = [1, 2]", imports="")
    model = project.folder / "model.py"
    model.write_text(model.read_text().replace("build()", "build(size)"))
    case = "[[case]]\nname = 'a'\ntarget = 'model.py:build'\ngolden = 'none'\nparam.size = [0, 1]\n"
    (project.folder / "shardcheck.toml").write_text(f"{case}[[case.expect]]\ncount = 1")
    with watching(project.folder, "gate") as next_run:
        assert "2 passed" in next_run()
        model.write_text(model.read_text().replace("[1, 2]", "[1, 4]"))
        *_, tally, change = next_run().splitlines()
    assert tally == "2 passed"
    assert change.startswith("since the last run, model.py:build --param size=1: +14 B")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_a_file_that_python_never_opens_is_watched(project):
    (data := project.folder / "width.txt").write_text("2")
    before = "os.system('date +%N > own.txt; cat own.txt > /dev/null')"
    project.write("int(os.popen('cat width.txt').read())", before=before, imports="")
    with watching(project.folder, "report", "model.py:build", "--format=json") as next_run:
        assert result(next_run()) == "f32[2]"
        for width in (3, 4):
            data.write_text(str(width))
            assert result(printed := next_run()) == f"f32[{width}]"
            assert "changed: width.txt\n" in printed


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_a_file_that_a_shared_import_reads_natively_is_read_afresh(project):
    (data := project.folder / "width.txt").write_text("2")
    reading = "import subprocess; WIDTH = int(subprocess.check_output(['cat', 'width.txt']))"
    (project.site / "framework.py").write_text(FRAMEWORK + reading)
    project.write("framework.WIDTH")
    with watching(project.folder, "report", "model.py:build", "--format=json") as next_run:
        assert result(next_run()) == "f32[2]"
        for factor in (2, 3):
            project.write(f"{factor} * framework.WIDTH")
            assert result(next_run()) == f"f32[{2 * factor}]"
        assert project.imports == 2
        data.write_text("5")
        assert result(next_run()) == "f32[15]"


@pytest.mark.slow
def test_an_edit_fixes_a_crash_and_stops_a_run_that_hangs(project):
    (sizes := project.folder / "layers" / "sizes.py").parent.mkdir()
    sizes.write_text("import os; os.abort()")
    project.write("sizes.WIDTH", imports="from layers import sizes")
    with watching(project.folder, "report", "model.py:build", "--format=json") as next_run:
        assert "crashed" in next_run()
        # It makes the edit itself, so that the edit comes while it runs.
        sizes.write_text("import time; open(__file__, 'w').write('WIDTH = 5'); time.sleep(999)")
        assert result(printed := next_run()) == "f32[5]"
        assert "stopped this run" in printed


@pytest.mark.slow
def test_diff_follows_its_base_revision(project):
    commit = ["git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", "a", "model.py"]
    project.write(1, imports="")
    for words in (["git", "init"], ["git", "add", "model.py"], commit):
        assert run(*words, cwd=project.folder).returncode == 0
    project.write(2, imports="")
    with watching(project.folder, "diff", "model.py:build", "--base=HEAD") as next_run:
        assert "1 changed" in next_run()
        run(*commit, cwd=project.folder)
        printed = next_run()
    assert "changed: HEAD" in printed and "No differences" in printed


@pytest.mark.slow
def test_the_first_report_is_that_of_the_plain_command(tmp_path):
    words = "report", "qwen2.5-7b", "--layers=1", "--mode=train", "--mesh=fsdp=8"
    with watching(tmp_path, *words) as next_run:
        printed = next_run()
    assert printed == run("shardcheck", *words, cwd=tmp_path).stdout
    assert "--all" in printed
