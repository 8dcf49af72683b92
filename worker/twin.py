"""A fork of a worker that serves orders of its own, and so has the worker's imports for free."""

import os
import socket
import tempfile
from contextlib import suppress

from ..support import native_log
from .launch import wait_for_close
from .sharing.replay import STRAYED


class Twin:
    """The command's end of it. It is not the command's child, and ends when its socket closes."""

    is_reusable = True

    def __init__(self, workers_socket: socket.socket) -> None:
        self.socket, theirs = socket.socketpair()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        # If the worker has gone, the twin's first order finds the socket closed.
        with theirs, suppress(OSError):
            socket.send_fds(workers_socket, [b"+"], [theirs.fileno(), self.log.fileno()])

    def has_ended(self) -> bool:
        """It is asked only after a reply, which shows that it is there."""
        return False

    def exit_code(self) -> int:
        """The real one is not known. With this one, its job runs again in a plain worker."""
        return STRAYED

    def terminate(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.terminate()
        wait_for_close(self.socket)
        self.socket.close()
        self.log.close()


def ask_for_twins(workers_socket: socket.socket, count: int) -> list[Twin]:
    """Called in the command, while the worker is in `fork_twins`."""
    twins = [Twin(workers_socket) for _ in range(count)]
    with suppress(OSError):
        workers_socket.sendall(b".")
    return twins


def fork_twins(command: socket.socket) -> socket.socket | None:
    """Returns its own socket in each twin, and None in the worker."""
    while descriptors := socket.recv_fds(command, 1, 2)[1]:
        if not os.fork():
            return _become_twin(*descriptors)
        for each in descriptors:
            os.close(each)
    return None


def _become_twin(channel: int, log: int) -> socket.socket:
    os.setsid()
    for output in (1, 2):
        os.dup2(log, output)
    native_log.worker_log = log
    for each in (channel, log):
        os.set_inheritable(each, False)
    return socket.socket(fileno=channel)
