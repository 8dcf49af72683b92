"""Starts and stops a worker's process. It imports little, so that it can come before all else."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress

from .heap import GLIBC_TUNABLES

# Loads this very copy of shardcheck, which another release's environment does not have. The
# collector is off because a job ends soon, and it would otherwise take a tenth of the time.
_BOOTSTRAP = """
import gc, importlib.util, site, sys
gc.disable()
channel, output, package, use, *extra_path = sys.argv[1:]
del sys.argv[1:]
for folder in extra_path:
    site.addsitedir(folder)
spec = importlib.util.spec_from_file_location("shardcheck", package + "/__init__.py")
sys.modules["shardcheck"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["shardcheck"])
if extra_path:
    from shardcheck.worker.rebuilt_packages import serve_imports_from
    serve_imports_from(extra_path)
if use == "once":
    from shardcheck.worker.idle_core import work_ahead
    work_ahead()
    from shardcheck.worker.jax_import import import_jax
    import_jax()
from shardcheck.worker.server import serve
serve(int(channel), int(output), use == "once")
"""
# Nothing probes for hardware, and XLA's warnings, which a rule reads, stay on.
_PINNED = {"JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu", "TF_CPP_MIN_LOG_LEVEL": "1"}
TUNING = {
    "GLIBC_TUNABLES": GLIBC_TUNABLES,
    # NumPy's idle threads would otherwise spin through all of JAX's import: about 8% of a report.
    "OPENBLAS_THREAD_TIMEOUT": "4",
}

_started_early: list["Process"] = []


class Process:
    def __init__(
        self,
        python: str,
        extra_path: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        project_folder: str | None = None,
        *,
        for_one_job: bool = False,
    ) -> None:
        """A process `for_one_job` imports JAX at once, and saves the cost of forking."""
        self.is_reusable = not for_one_job
        use = "once" if for_one_job else "often"
        self.socket, theirs = socket.socketpair()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        output, package = os.dup(2), os.path.dirname(os.path.dirname(__file__))
        arguments = map(str, (theirs.fileno(), output, package, use, *extra_path))
        self.popen = subprocess.Popen(
            [python, "-P", "-c", _BOOTSTRAP, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            pass_fds=(theirs.fileno(), output),
            env={**TUNING, **os.environ, **(variables or {}), **_PINNED},
            cwd=project_folder,
            start_new_session=True,
        )
        theirs.close()
        os.close(output)

    def has_ended(self) -> bool:
        return self.popen.poll() is not None

    def exit_code(self) -> int:
        return self.popen.wait()

    def terminate(self) -> None:
        self.popen.terminate()

    def stop(self) -> None:
        """Ends the worker. It is asked first, so that it can reap its job and leave no zombie."""
        self.terminate()
        wait_for_close(self.socket)
        with suppress(OSError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def close(self) -> None:
        self.stop()
        self.socket.close()
        self.log.close()


def wait_for_close(connection: socket.socket) -> None:
    """A worker's socket closes when it ends, and unlike a timed wait that needs no polling."""
    with suppress(OSError):
        connection.settimeout(2)
        while connection.recv(1 << 16):
            pass


def launch(
    python: str,
    extra_path: Sequence[str],
    variables: Mapping[str, str],
    project_folder: str | None = None,
) -> Process:
    if _started_early and python == sys.executable and not variables:
        return _started_early.pop()
    return Process(python, extra_path, variables, project_folder)


def has_early_worker() -> bool:
    return bool(_started_early)


@contextmanager
def started_early() -> Generator[None]:
    """Lets the first worker import JAX while the command is still loading."""
    _started_early.append(Process(sys.executable, for_one_job=True))
    try:
        yield
    finally:
        while _started_early:
            _started_early.pop().close()
