"""Lets a worker make a job's imports while that job is still running.

The job notes each import in a file as it begins, and again once it is known to be safe to share.
The other cases of its program then need not import the packages once to learn of them, and again
to share them.
"""

import math
import os
import pickle
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import IO, Literal, NamedTuple

from .plan import Import


class Begun(NamedTuple):
    planned: Import
    """It has no observations yet."""


Entry = Begun | Import | Literal["script", "running", "done"]

_POLL_SECONDS = 0.01
_PATIENCE_SECONDS = 1
"""A job that runs its own code for longer keeps no other waiting."""
_SLOW_IMPORT_SECONDS = 0.25


def note(journal: IO[bytes], entry: Entry) -> None:
    """Adds an entry to the end of a file that has no buffer."""
    # A job may have closed the descriptor. The command notes its end all the same.
    with suppress(OSError):
        journal.seek(0, os.SEEK_END)
        journal.write(pickle.dumps(entry))


class JournalReader:
    def __init__(self, path: str, *, is_eager: bool, until: Callable[[], bool]) -> None:
        self.is_of_a_script = False
        self._path, self._is_eager, self._until = path, is_eager, until

    def imports(self) -> Iterator[Import]:
        """Yields each import as it is found safe or, if eager, as it turns out to be slow.

        Raises ImportError if one that it has yielded is not safe.
        """
        with open(self._path, "rb") as file:
            entry = self._next(file)
            while entry not in (None, "done"):
                self.is_of_a_script |= entry == "script"
                if isinstance(entry, Begun):
                    entry = yield from self._made(entry.planned, file)
                else:
                    entry = self._next(file, _PATIENCE_SECONDS)

    def _made(self, begun: Import, file: IO[bytes]) -> Generator[Import, None, Entry]:
        """Yields the import if it is to be made, and returns the entry that ends it."""
        verdict = self._next(file, _SLOW_IMPORT_SECONDS if self._is_eager else math.inf)
        if isinstance(verdict, Import):
            yield verdict
        elif verdict is None:
            yield (early := replace(begun, seconds=_SLOW_IMPORT_SECONDS))
            if not isinstance(verdict := self._next(file), Import):
                raise ImportError(f"{begun.name} cannot be shared")
            early.observations.update(verdict.observations)
        return verdict

    def _next(self, file: IO[bytes], seconds: float = math.inf) -> Entry | None:
        """Returns None if there is no entry within that time."""
        start, deadline = file.tell(), time.monotonic() + seconds
        while not self._until():
            with suppress(EOFError, pickle.UnpicklingError):
                return pickle.load(file)
            file.seek(start)
            if time.monotonic() > deadline:
                return None
            time.sleep(_POLL_SECONDS)
        return "done"
