"""A fork of the worker, which answers one order and ends."""

import os
import select
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from . import heap
from .protocol import Exit, Order, Reply, decode, encode, receive, send, stream_of
from .shared_pages import copy_shared_pages

_POLL_SECONDS = 0.2


class Fork:
    def __init__(
        self, answer: Callable[[Order], bytes], command: socket.socket, *, is_ahead: bool
    ) -> None:
        """One that `is_ahead` of its order uses the wait to take its page faults."""
        self._command = command
        self._status: int | None = None
        self._socket, theirs = socket.socketpair()
        if not (process := os.fork()):
            try:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                os.close(command.fileno())
                self._socket.close()
                if is_ahead:
                    _prepare_memory(until=lambda: bool(select.select([theirs], [], [], 0)[0]))
                with stream_of(theirs) as stream:
                    if order := receive(stream):
                        send(stream, answer(decode(order)))
            finally:
                os._exit(0)
        self._process = process
        theirs.close()

    def reply_to(self, order: bytes) -> bytes:
        """Returns the encoded reply. Raises ConnectionError if the command goes away first."""
        with stream_of(self._socket) as stream:
            send(stream, order)
            while not (ready := self._readable()) and not self.has_ended():
                pass
            if self._command in ready:
                raise ConnectionError
            reply = receive(stream) if ready else None
        return reply or encode(Reply(Exit(self._exit_code())))

    def has_ended(self) -> bool:
        if self._status is None:
            ended, status = os.waitpid(self._process, os.WNOHANG)
            self._status = status if ended else None
        return self._status is not None

    def end(self) -> None:
        with suppress(OSError):
            if not self.has_ended():
                os.kill(self._process, signal.SIGKILL)
                self._exit_code()
        self._socket.close()

    def _readable(self) -> list[socket.socket]:
        # Polled, since a process that the user's code forked may keep the socket open.
        return select.select([self._command, self._socket], [], [], _POLL_SECONDS)[0]

    def _exit_code(self) -> int:
        if self._status is None:
            self._status = os.waitpid(self._process, 0)[1]
        return os.waitstatus_to_exitcode(self._status)


def _prepare_memory(*, until: Callable[[], bool]) -> None:
    copy_shared_pages(until=until)
    heap.grow(until=until)
