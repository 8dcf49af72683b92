"""Users' code and the compiler misbehave, and the command stays clean."""

import os
import signal
import subprocess
import time

import pytest
from harness import HAS_GSPMD, environment, report, run

from shardcheck.support.errors import BadInput, CompilerFailure, NotRunnable

PROGRAM = """
import os, sys, time
{before}
import jax, jax.numpy as jnp, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

def build():
    {inside}
    sharding = NamedSharding(Mesh(np.array(jax.devices()), ("d",)), P("d"))
    x = jax.ShapeDtypeStruct((48,), jnp.result_type(float), sharding=sharding)
    return jax.jit(lambda x: x.sum()), (x,)
"""
HANG = "open('pid', 'w').write(str(os.getpid())); os.rename('pid', 'started'); time.sleep(600)"


@pytest.fixture
def program(tmp_path):
    def write(before="", inside="", name="mine.py"):
        (tmp_path / name).write_text(PROGRAM.format(before=before, inside=inside))
        return {"target": f"{name}:build", "folder": tmp_path}

    return write


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    done = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
    return done.stdout.strip()[:1] not in ("", "Z")


def test_what_users_print_stays_out_of_the_result(program, tmp_path):
    program(inside="print('hello'); os.write(1, b'raw')")
    done = run("dump-mlir", "mine.py:build", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "hello\n")
    assert "hello" not in done.stdout and "raw" not in done.stdout


@pytest.mark.parametrize(
    ("before", "options", "devices"),
    [
        ("", {}, 8),
        ("", {"devices": 6}, 6),
        ("os.environ['XLA_FLAGS'] = '--xla_force_host_platform_device_count=4'", {}, 4),
        ("os.environ['XLA_FLAGS'] = '--xla_disable_hlo_passes=rematerialization'", {}, 8),
        ("import jax; jax.config.update('jax_num_cpu_devices', 3)", {}, 3),
    ],
)
def test_device_count(workers, program, before, options, devices):
    found = report(workers, **program(before), **options)
    assert found.mesh == {"d": devices}
    assert len(found.collectives) == 1


def test_settings_made_before_importing_jax_hold_and_do_not_leak(workers, program):
    wide = report(workers, **program("os.environ['JAX_ENABLE_X64'] = '1'"))
    assert wide.collectives[0].results == ["f64[]"]
    assert report(workers, **program()).collectives[0].results == ["f32[]"]


def test_users_xla_flags_are_kept(program, tmp_path):
    program()
    flags = {"XLA_FLAGS": f"--xla_dump_to={tmp_path / 'dump'}"}
    assert run("shardcheck", "report", "mine.py:build", cwd=tmp_path, env=flags).returncode == 0
    assert list((tmp_path / "dump").glob("*before_optimizations*"))


def test_modules_are_imported_as_from_the_users_folder(workers, program, tmp_path):
    for package in ("tools", "project"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("OURS = True")
    program("from tools import OURS; from . import OURS", name="project/model.py")
    for target in ("project.model:build", "project/model.py:build"):
        assert report(workers, target, folder=tmp_path).devices == 8


def test_an_exception_shows_only_the_users_frames(workers, program):
    with pytest.raises(BadInput) as raised:
        report(workers, **program(inside="jnp.ones(2) @ jnp.ones(3)"))
    frames = [line for line in str(raised.value).splitlines() if line.startswith("  File")]
    assert len(frames) == 1 and 'mine.py", line 8, in build' in frames[0]
    assert "TypeError" in str(raised.value)


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        ("sys.exit(0)", r"called sys\.exit\(0\)"),
        ("raise KeyboardInterrupt", "raised KeyboardInterrupt"),
        ("os._exit(0)", "exited with status 0"),
        ("input()", "EOFError"),
        ("return 42", "must return .* it returned 42"),
        ("return (lambda x: x), (1,)", r"comes from jax\.jit"),
        ("def", "SyntaxError"),
    ],
)
def test_a_function_that_gives_no_program(workers, program, inside, message):
    with pytest.raises(BadInput, match=message):
        report(workers, **program(inside=inside))


def test_an_abort_is_a_result_with_its_message(workers, program):
    aborting = program(inside="os.write(2, b'Check failed: no such tile'); os.abort()")
    with pytest.raises(CompilerFailure, match=r"(?s)crashed \(Abort.*Check failed: no such tile"):
        report(workers, **aborting)
    assert report(workers, **program()).collectives


@pytest.mark.slow
def test_a_time_out_leaves_no_process(program, tmp_path, workers):
    assert report(workers, **program()).collectives  # So that the time is not spent on starting.
    with pytest.raises(CompilerFailure, match="timed out after 3 s"):
        report(workers, **program(inside=HANG), timeout=3)
    assert not is_running((tmp_path / "started").read_text())


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("command", signal.SIGINT, 130),
        ("command", signal.SIGKILL, -signal.SIGKILL),
        ("worker", signal.SIGKILL, 3),
    ],
)
def test_a_signal_leaves_no_process_and_no_file(program, tmp_path, victim, number, status):
    program(inside=HANG)
    # A shell's background jobs ignore SIGINT, and would pass that on.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = subprocess.Popen(
        ["dump-mlir", "mine.py:build", "-o", "out.mlir"],
        cwd=tmp_path,
        env=environment(),
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_until((tmp_path / "started").exists)
    worker = (tmp_path / "started").read_text()
    os.kill(command.pid if victim == "command" else int(worker), number)
    assert "Traceback" not in command.communicate(timeout=60)[1]
    assert command.returncode == status
    wait_until(lambda: not is_running(worker))
    assert not list(tmp_path.glob("*out.mlir*"))


def test_the_partitioner_is_confirmed_from_the_ir(workers, program):
    if HAS_GSPMD:
        switched = program(inside="jax.config.update('jax_use_shardy_partitioner', True)")
        with pytest.raises(BadInput, match="was lowered for shardy"):
            report(workers, **switched, partitioner="gspmd")
    else:
        with pytest.raises(NotRunnable, match=r"pip install 'shardcheck\[gspmd\]'"):
            report(workers, **program(), partitioner="gspmd")
