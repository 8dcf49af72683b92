"""Notes a job's imports of installed packages, as far as they are safe to share."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ...lowering.jax_internals import BACKEND_STARTED, running_cpu_client
from ...lowering.script.events import FILE_CHANGED, SANDBOX_STARTED
from ...support import audit, package
from ...support.installed import is_users
from .handles import shared_handles
from .interception import intercept_imports
from .journal import Begun, Entry, note
from .observations import OBSERVED_EVENTS, Observer
from .plan import Import, Plan
from .preamble import Preamble, values_of
from .state import changes, current_state

_CHANGES_A_FILE = ("os.remove", "os.rename", "os.rmdir", "os.truncate")
_EVENTS = (
    "open",
    *_CHANGES_A_FILE,
    "socket.connect",
    FILE_CHANGED,
    SANDBOX_STARTED,
    BACKEND_STARTED,
)
_PLAIN_VALUES = (str, int, float, type(None))


class Recording:
    """Stops for good at the first import that a forked job could not inherit."""

    def __init__(self, journal: str | None = None) -> None:
        self._journal = open(journal, "ab", buffering=0) if journal else None  # noqa: SIM115
        self._imports: list[Import] = []
        self._base = current_state()
        self._has_stopped: bool = False
        self._is_importing: bool = False
        self._is_script = False
        self._temporary = ""
        self._observer, self._preamble = Observer(), Preamble()
        intercept_imports(self._import)
        audit.listen({*_EVENTS, *OBSERVED_EVENTS}, self._audit)
        self._note("running")

    @property
    def plan(self) -> Plan:
        return Plan(tuple(self._imports), self._is_script)

    def _note(self, entry: Entry) -> None:
        if self._journal:
            note(self._journal, entry)

    def _import(self, name: str, load: Callable[[], Any]) -> Any:
        try:
            return self._record(name, load)
        finally:
            self._note("done" if self._has_stopped else "running")

    def _record(self, name: str, load: Callable[[], Any]) -> Any:
        self._has_stopped |= bool(running_cpu_client()) or self._is_importing
        if self._has_stopped or (taken := self._preamble.names_taken()) is None:
            self._has_stopped = True
            self._note("done")
            return load()
        settings, known = changes(self._base, current_state()), set(sys.modules)
        values, handles = values_of(taken), shared_handles()
        threads, start = threading.active_count(), time.perf_counter()
        self._temporary, self._is_importing = tempfile.gettempdir(), True
        folder, arguments = os.getcwd(), tuple(sys.argv)
        planned = Import(name, settings, {}, folder, arguments, 0, taken)
        is_plain = all(isinstance(value, _PLAIN_VALUES) for value in settings.values())
        self._note(Begun(planned) if is_plain else "done")
        # A script's temporary folder is a new one on each run.
        ignored = (self._temporary,) if self._is_script else ()
        try:
            with self._observer.watching(planned.observations, ignored):
                module = load()
        except BaseException:
            # The lookup of an optional module leaves nothing behind. Half an import does.
            self._has_stopped |= set(sys.modules) != known
            raise
        finally:
            self._is_importing = False
        self._has_stopped |= (
            threading.active_count() > threads
            or bool(running_cpu_client())
            or bool(shared_handles() - handles)
            or list(map(id, values)) != list(map(id, values_of(taken)))
            or sys.argv is not self._observer.arguments
            or (os.getcwd(), tuple(sys.argv)) != (folder, arguments)
            or _has_users_code(sys.modules.keys() - known)
            or not is_plain
        )
        if not self._has_stopped:
            self._imports.append(replace(planned, seconds=time.perf_counter() - start))
            self._note(self._imports[-1])
        return module

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A job would miss the effects of an import that it inherits, so it must have none."""
        if event == SANDBOX_STARTED:
            self._is_script = True
            self._note("script")
        elif event == BACKEND_STARTED:
            self._note("done")
        if not self._is_importing:
            return
        self._observer.audit(event, arguments)
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write or event in _CHANGES_A_FILE:
            path = "" if isinstance(arguments[0], int) else os.fsdecode(arguments[0])
            is_harmless = path.startswith((self._temporary, os.devnull)) or "__pycache__" in path
            self._has_stopped |= bool(path) and not is_harmless
        elif event in ("socket.connect", FILE_CHANGED):
            self._has_stopped = True


def _has_users_code(names: Iterable[str]) -> bool:
    specs = (vars(sys.modules[name]).get("__spec__") for name in names if _is_module(name))
    files = (spec.origin for spec in specs if spec and spec.has_location)
    return any(is_users(file) and not package.contains(file) for file in files)


def _is_module(name: str) -> bool:
    return isinstance(sys.modules[name], type(sys))
