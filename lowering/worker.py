"""The command's side of the workers, where JAX, users' code and native passes run."""

import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self, TypeVar, cast

import msgspec

from ..ir import errors
from ..ir.errors import BadInput, CompilerFailure
from .environments import Environment, environment_for
from .options import Request
from .protocol import Job, Reply, receive, send

T = TypeVar("T")

# Loads this very copy of shardcheck, which another release's environment does not have. The
# collector is off because a job ends soon, and it would otherwise take a tenth of the time.
_BOOTSTRAP = """
import gc, importlib.util, site, sys
gc.disable()
channel, output, package, *extra_path = sys.argv[1:]
del sys.argv[1:]
for folder in extra_path:
    site.addsitedir(folder)
spec = importlib.util.spec_from_file_location("shardcheck", package + "/__init__.py")
sys.modules["shardcheck"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["shardcheck"])
if extra_path:
    from shardcheck.lowering.rebuilt_packages import serve_imports_from
    serve_imports_from(extra_path)
from shardcheck.lowering.worker_process import serve
serve(int(channel), int(output))
"""
# Nothing probes for hardware, and XLA's warnings, which a rule reads, stay on.
_PINNED = {"JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu", "TF_CPP_MIN_LOG_LEVEL": "1"}
_NOISE = re.compile(
    r"^\s*@ +0x|\*\*\* (Check fail|Begin stack|End stack)|GSPMD sharding propagation is|libtpu"
)
_LOG_LINES = 30


class _Worker:
    def __init__(self, environment: Environment, variables: dict[str, str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._channel = cast(BinaryIO, self._socket.makefile("rwb"))
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        output, package = os.dup(2), Path(__file__).parent.parent
        arguments = map(str, (theirs.fileno(), output, package, *environment.extra_path))
        self._process = subprocess.Popen(
            [environment.python, "-P", "-c", _BOOTSTRAP, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=(theirs.fileno(), output),
            env=os.environ | variables | _PINNED,
            start_new_session=True,
        )
        theirs.close()
        os.close(output)

    def run(self, job: Job) -> Reply:
        start, timeout = os.fstat(self._log.fileno()).st_size, job.request.compile.timeout
        try:
            self._socket.settimeout(min(timeout, threading.TIMEOUT_MAX / 2))
            send(self._channel, msgspec.msgpack.encode(job))
            data = receive(self._channel)
        except TimeoutError:
            message = f"timed out after {timeout:g} s; --timeout allows more"
            raise CompilerFailure(message + self._log_since(start)) from None
        except OSError:
            data = None
        reply = (
            msgspec.msgpack.decode(data, type=Reply)
            if data
            else Reply(exit_code=self._process.wait())
        )
        if reply.exit_code is None:
            return reply
        if reply.exit_code < 0:
            cause = f"the compiler crashed ({signal.strsignal(-reply.exit_code)})"
            raise CompilerFailure(cause + self._log_since(start))
        log = self._log_since(start)
        # XLA exits like this on a flag that it does not know, and user code can call os._exit.
        failure = BadInput if data and (not log or "XLA_FLAGS" in log) else CompilerFailure
        raise failure(
            f"the worker exited with status {reply.exit_code} before it had a result{log}"
        )

    def _log_since(self, start: int) -> str:
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), size - start, start).decode(errors="replace")
        lines = [
            line[:2000] for line in text.splitlines() if line.strip() and not _NOISE.search(line)
        ]
        return "".join(f"\n{line}" for line in lines[-_LOG_LINES:])

    def stop(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def close(self) -> None:
        self.stop()
        with suppress(OSError):
            self._channel.close()
        self._socket.close()
        self._log.close()


class Workers:
    """Starts workers as calls need them, reuses them, and ends them all. Safe across threads."""

    def __init__(self) -> None:
        self._idle: dict[Environment, list[_Worker]] = {}
        self._busy: set[_Worker] = set()
        self._lock = threading.Lock()
        self._closed = False

    def call(self, request: Request, function: str, payload: object, result_type: type[T]) -> T:
        """Runs `function(request, payload)`, named as in `tools.jobs:report`, in a worker.

        The function's second annotation gives the type that `payload` is decoded to.
        """
        return msgspec.msgpack.decode(
            self.call_encoded(request, function, payload), type=result_type
        )

    def call_encoded(self, request: Request, function: str, payload: object) -> bytes:
        job = Job(function, request, msgspec.msgpack.encode(payload))
        environment = environment_for(request.compile.jax, cuda=request.compile.platform == "cuda")
        variables: dict[str, str] = {}
        while (reply := self._run(job, environment, variables)).restart_with:
            variables |= reply.restart_with
        if reply.error:
            raise getattr(errors, reply.error, BadInput)(reply.message)
        return reply.result

    def _run(self, job: Job, environment: Environment, variables: dict[str, str]) -> Reply:
        with self._lock:
            if self._closed:
                raise CompilerFailure("interrupted")
            idle = [] if variables else self._idle.setdefault(environment, [])
            worker = idle.pop() if idle else _Worker(environment, variables)
            self._busy.add(worker)
        reusable = False
        try:
            reply = worker.run(job)
            reusable = not variables
            return reply
        finally:
            with self._lock:
                self._busy.discard(worker)
                reusable = reusable and not self._closed
                if reusable:
                    idle.append(worker)
            if not reusable:
                worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            idle = [worker for workers in self._idle.values() for worker in workers]
            busy = list(self._busy)
            self._idle.clear()
        for worker in busy:
            worker.stop()
        for worker in idle:
            worker.close()
