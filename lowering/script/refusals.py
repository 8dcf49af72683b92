"""Refuses what a script's Python does past the overlay: raw writes, and connections.

Audit hooks see a call however its function was reached, and they work on every system.
"""

import errno
import os
import socket
from typing import Any

from ...support import audit
from .overlay import Overlay, is_special
from .redirect import WRITING_FLAGS
from .threads import real_system

_CHANGED_PATHS = {
    **dict.fromkeys(("os.remove", "os.rmdir", "os.mkdir", "os.truncate"), slice(1)),
    **dict.fromkeys(("os.chmod", "os.chown", "os.utime"), slice(1)),
    **dict.fromkeys(("os.setxattr", "os.removexattr"), slice(1)),
    **dict.fromkeys(("os.rename", "os.link"), slice(2)),
    "os.symlink": slice(1, 2),
}
"""Which arguments of each event are paths that it changes."""
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn")
_LOCAL_NAMES = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


class Refusals:
    def __init__(self, overlay: Overlay, *, allow_network: bool, allow_programs: bool) -> None:
        self._overlay = overlay
        self.has_refused_network = False
        self._checks: dict[str, audit.Listener] = {
            "open": self._open,
            "os.exec": self._replace_process,
            **dict.fromkeys(_CHANGED_PATHS, self._change),
        }
        if not allow_network:
            self._checks |= dict.fromkeys(("socket.connect", "socket.sendto"), self._connect)
            self._checks |= dict.fromkeys(
                ("socket.getaddrinfo", "socket.gethostbyname"), self._look_up
            )
        if not allow_programs:
            self._checks |= dict.fromkeys(_STARTS_A_PROGRAM, self._start_program)
        self._process = os.getpid()

    def install(self) -> None:
        """Applies to each thread that is not exempt, until `lift`."""
        audit.listen(self._checks, self._check)

    def lift(self) -> None:
        audit.stop_listening(self._check)

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not real_system.applies:
            with real_system.granted():
                self._checks[event](event, arguments)

    def _open(self, _: str, arguments: tuple[Any, ...]) -> None:
        path, _mode, flags = arguments
        if flags & WRITING_FLAGS:
            self._refuse_unless_scratch(path)

    def _change(self, event: str, arguments: tuple[Any, ...]) -> None:
        for path in arguments[_CHANGED_PATHS[event]]:
            self._refuse_unless_scratch(path)

    def _refuse_unless_scratch(self, path: Any) -> None:
        if isinstance(path, int):
            return
        text = os.path.abspath(os.fsdecode(path))
        if not (self._overlay.owns(text) or is_special(text)):
            raise PermissionError(errno.EACCES, "shardcheck lets no script change this", text)

    def _connect(self, _: str, arguments: tuple[Any, ...]) -> None:
        connection, address = arguments
        if connection.family in (socket.AF_INET, socket.AF_INET6):
            self._refuse_network(address[0])
        elif connection.family == socket.AF_UNIX:
            # A service, such as a database, would make changes on the script's behalf.
            path = os.fsdecode(address)
            if "\0" not in path and not (self._overlay.owns(path) or is_special(path)):
                self._refuse_network(path)

    def _look_up(self, _: str, arguments: tuple[Any, ...]) -> None:
        if arguments[0] not in (*_LOCAL_NAMES, socket.gethostname()):
            self._refuse_network(arguments[0])

    def _refuse_network(self, host: object) -> None:
        self.has_refused_network = True
        raise PermissionError(errno.EACCES, f"shardcheck lets no script connect to {host}")

    def _start_program(self, *_: object) -> None:
        raise PermissionError(
            errno.EACCES, "without Linux's Landlock, shardcheck lets no script start a program"
        )

    def _replace_process(self, *_: object) -> None:
        if os.getpid() == self._process:
            raise PermissionError(errno.EACCES, "give shardcheck the script that this one executes")
        if "os.system" in self._checks:
            self._start_program()
