"""Waits for a change to what a program has read."""

import os
import subprocess
import time
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass
from itertools import islice
from stat import S_ISDIR
from typing import cast

from .installed import is_users

_POLL_SECONDS = 0.01
_REST_PER_CHECK = 20
"""A poll waits at least this many times as long as it took, so a large project costs little."""
_SETTLING_SECONDS = 0.02
# Folders and the thousands of installed files take longer to check, and seldom change.
_POLL_OF_ALL_SECONDS = 1
_IMPORTABLE = (".py", ".so", ".dist-info", ".pth")
# A package shows a module early, and a folder of data can have millions of entries.
_ENTRIES_SEARCHED = 100


@dataclass(frozen=True)
class Listed:
    """A folder whose entries were listed."""

    path: str


@dataclass(frozen=True)
class Probed:
    """A path that was tested for, as by `os.path.exists`."""

    path: str


@dataclass(frozen=True)
class Revision:
    """A git revision, such as HEAD, which can come to name another commit."""

    name: str


Lookup = str | Listed | Probed
"""A plain path is a file that was read, or a folder that modules are imported from."""
Input = Lookup | Revision


def path_of(lookup: Lookup) -> str:
    return lookup if isinstance(lookup, str) else lookup.path


class WatchedFiles:
    """Remembers the state of each input, and waits for one to differ."""

    def __init__(self) -> None:
        self._seen: dict[Input, Hashable] = {}

    def add(self, inputs: Iterable[Input], read_since_ns: int) -> None:
        """Watches these too. A file that is newer than `read_since_ns` counts as changed."""
        for each in set(inputs) - self._seen.keys():
            self._seen[each] = _state_as_read(each, read_since_ns)

    def keep_only(self, inputs: Container[Input]) -> None:
        self._seen = {each: state for each, state in self._seen.items() if each in inputs}

    def wait(self) -> list[str | Revision]:
        """Returns the paths and revisions that changed, once they have stopped changing.

        Beside an edit it may miss an installed file, so ask `has_installed_change` afterwards.
        """
        own_files = self.own_files()
        not_installed = [each for each in self._seen if not _is_installed(each)]
        # An editor saves in several steps, and an installer in thousands.
        settled, changed = None, self._first_changes(own_files) | self._changes(not_installed)
        while changed != settled:
            is_installing = any(map(_is_installed, changed))
            time.sleep(1 if is_installing else _SETTLING_SECONDS)
            watched = self._seen if is_installing else {*own_files, *changed}
            settled, changed = changed, self._changes(watched)
        names = {
            name for each, now in changed.items() for name in _named(each, self._seen[each], now)
        }
        self._seen |= changed
        return sorted(names, key=str)

    def has_installed_change(self) -> bool:
        return bool(self._changes(filter(_is_installed, list(self._seen))))

    def _first_changes(self, own_files: list[str]) -> dict[Input, Hashable]:
        while not (changed := self._changes(self._seen)):
            deadline = time.monotonic() + _POLL_OF_ALL_SECONDS
            while (start := time.monotonic()) < deadline:
                if changed := self._changes(own_files):
                    return changed
                time.sleep(max(_POLL_SECONDS, _REST_PER_CHECK * (time.monotonic() - start)))
        return changed

    def own_files(self) -> list[str]:
        """The user's files that were read or tried, without folders and installed files."""
        paths = (each for each in self._seen if isinstance(each, str))
        return [path for path in paths if is_users(path) and not os.path.isdir(path)]

    def _changes(self, inputs: Iterable[Input]) -> dict[Input, Hashable]:
        states = ((each, _state(each)) for each in inputs)
        return {each: now for each, now in states if now != self._seen[each]}


def _is_installed(input: Input) -> bool:
    return isinstance(input, str) and not is_users(input)


def is_newer(path: str, since_ns: int) -> bool:
    """Whether `path` is a file that has changed since then."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    return not S_ISDIR(status.st_mode) and _time_of_change(path, status) > since_ns


def _time_of_change(path: str, status: os.stat_result) -> int:
    """Returns the ctime, which no editor can set back, or the mtime of an installed file.

    uv links one file into many environments, and each new link changes its ctime.
    """
    return status.st_ctime_ns if is_users(path) else status.st_mtime_ns


def _state(input: Input) -> Hashable:
    """Returns a value that changes when the input does. A folder's is a set of paths."""
    if isinstance(input, Revision):
        command = ["git", "rev-parse", "--verify", "--end-of-options", input.name]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    if isinstance(input, Probed):
        return os.path.exists(input.path)
    try:
        if isinstance(input, Listed):
            return frozenset(each.path for each in _entries(input.path))
        status = os.stat(input)
        if S_ISDIR(status.st_mode):
            return frozenset(each.path for each in _entries(input) if _is_importable(each))
        return status.st_ino, status.st_size, _time_of_change(input, status)
    except OSError:
        return None


def _state_as_read(input: Input, since_ns: int) -> Hashable:
    """Returns the state without what is newer than `since_ns`, which the run may have missed."""
    state = _state(input)
    if paths := _paths_in(state):
        return frozenset(path for path in paths if not is_newer(path, since_ns))
    if not isinstance(input, Revision) and is_newer(path_of(input), since_ns):
        return "unknown"
    return state


def _named(input: Input, before: Hashable, after: Hashable) -> Iterable[str | Revision]:
    """Returns what to call a change: for a folder, the entries that came or went."""
    if isinstance(input, Revision):
        return [input]
    return _paths_in(before) ^ _paths_in(after) or [path_of(input)]


def _paths_in(state: object) -> frozenset[str]:
    return cast(frozenset[str], state) if isinstance(state, frozenset) else frozenset()


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """Lists a folder, without what editors and Python leave there."""
    with os.scandir(folder) as entries:
        return [
            each
            for each in entries
            if not each.name.startswith((".", "#", "__pycache__")) and not each.name.endswith("~")
        ]


def _is_importable(entry: os.DirEntry[str]) -> bool:
    if entry.name.endswith(_IMPORTABLE):
        return True
    if not (entry.name.isidentifier() and entry.is_dir()):
        return False
    if not is_users(entry.path):
        return True
    try:
        with os.scandir(entry.path) as inside:
            return any(each.name.endswith(".py") for each in islice(inside, _ENTRIES_SEARCHED))
    except OSError:
        return False
