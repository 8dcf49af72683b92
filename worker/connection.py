"""The command's end of one worker."""

import os
import re
import signal
import threading
from contextlib import suppress
from typing import Self

from ..support import package
from ..support.errors import BadInput, CompilerFailure, ShardcheckError
from .environments import Environment
from .launch import Process, launch
from .protocol import Exit, Order, Reply, decode, encode, receive, send, stream_of
from .twin import Twin, ask_for_twins

_NOISE = re.compile(
    r"^\s*@ +0x|\*\*\* (Check fail|Begin stack|End stack)|GSPMD sharding propagation is|libtpu"
    r"|^Fatal Python error: |^Extension modules: "
)
_FRAME = re.compile(r'  File "(.*)", line \d+ in ')
_LOG_LINES = 30


class Connection:
    def __init__(self, process: Process | Twin) -> None:
        self._process = process
        self.is_reusable = self._process.is_reusable
        self._channel = stream_of(self._process.socket)
        self._log_start = 0

    @classmethod
    def to_new_worker(cls, environment: Environment, variables: dict[str, str]) -> Self:
        folder = environment.project_folder
        return cls(launch(environment.python, environment.extra_path, variables, folder))

    def to_twins(self, count: int) -> "list[Connection]":
        """Call it once, when the worker has replied with a journal's plan."""
        return list(map(Connection, ask_for_twins(self._process.socket, count)))

    def prepare(self, order: Order) -> None:
        """Sends an order that has no job, and does not wait."""
        with suppress(OSError):
            send(self._channel, encode(order))

    def run(self, order: Order, timeout: float) -> Reply:
        self._log_start = os.fstat(self._process.log.fileno()).st_size
        try:
            self._process.socket.settimeout(min(timeout, threading.TIMEOUT_MAX / 2))
            send(self._channel, encode(order))
            data = receive(self._channel)
        except TimeoutError:
            message = f"timed out after {timeout:g} s; --timeout allows more"
            raise CompilerFailure(message + self._log()) from None
        except OSError:
            data = None
        return decode(data) if data else Reply(Exit(self._process.exit_code()))

    def error_for(self, exit: Exit) -> ShardcheckError:
        """Describes the end of the last job's process, with what it logged."""
        log = self._log()
        if exit.code < 0:
            return CompilerFailure(f"the compiler crashed ({signal.strsignal(-exit.code)}){log}")
        # XLA exits like this on a flag that it does not know, and user code can call os._exit.
        failure = BadInput if not log or "XLA_FLAGS" in log else CompilerFailure
        return failure(f"the worker exited with status {exit.code} before it had a result{log}")

    def has_outlived(self, exit: Exit) -> bool:
        """Whether only the job's own process crashed, so that the worker can take another job."""
        return exit.code < 0 and not self._process.has_ended()

    def _log(self) -> str:
        descriptor, start = self._process.log.fileno(), self._log_start
        text = os.pread(descriptor, os.fstat(descriptor).st_size - start, start)
        lines = text.decode(errors="replace").splitlines()
        lines = [line[:2000] for line in lines if line.strip() and not _is_noise(line)]
        return "".join(f"\n{line}" for line in lines[-_LOG_LINES:])

    def interrupt(self) -> None:
        """Ends the worker from another thread than the one that waits for it, and closes it."""
        self._process.terminate()

    def close(self) -> None:
        with suppress(OSError):
            self._channel.close()
        self._process.close()


def _is_noise(line: str) -> bool:
    """Whether a line of the log is left out of an error. Of a stack, the user's frames stay."""
    if frame := _FRAME.match(line):
        return frame[1].startswith("<") or package.contains(frame[1])
    return bool(_NOISE.search(line))
