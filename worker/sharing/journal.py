"""Lets a worker make a job's imports while that job is still running.

The job notes each import in a file as soon as it is known to be safe to share. The other cases of
its program then need not import the packages once to learn of them, and again to share them.
"""

import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Literal

from .plan import Import

Entry = Import | Literal["script", "importing", "running", "done"]

_POLL_SECONDS = 0.01
_PATIENCE_SECONDS = 1
"""A job that runs its own code for longer keeps no other waiting."""


def note(journal: IO[bytes], entry: Entry) -> None:
    """Adds an entry to the end of a file that has no buffer."""
    # A job may have closed the descriptor. The command notes its end all the same.
    with suppress(OSError):
        journal.seek(0, os.SEEK_END)
        journal.write(pickle.dumps(entry))


class JournalReader:
    def __init__(self, path: str, *, until: Callable[[], bool]) -> None:
        self.is_of_a_script = False
        self._path, self._until = path, until

    def imports(self) -> Iterator[Import]:
        """Yields each import as it is noted."""
        with open(self._path, "rb") as file:
            entry: Entry = "importing"
            while entry != "done":
                entry = self._next(file, is_importing=entry == "importing")
                self.is_of_a_script |= entry == "script"
                if isinstance(entry, Import):
                    yield entry

    def _next(self, file: IO[bytes], *, is_importing: bool) -> Entry:
        start, deadline = file.tell(), time.monotonic() + _PATIENCE_SECONDS
        while not self._until():
            with suppress(EOFError, pickle.UnpicklingError):
                return pickle.load(file)
            if not is_importing and time.monotonic() > deadline:
                break
            file.seek(start)
            time.sleep(_POLL_SECONDS)
        return "done"
