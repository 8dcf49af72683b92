"""Notes the files that this process reads or looks for, so that `--watch` knows what to watch."""

import functools
import os
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from . import audit
from .file_changes import Listed, Lookup, Probed, is_newer, path_of
from .installed import is_users

_WRITING = os.O_WRONLY | os.O_RDWR
_STATUS_FUNCTIONS = ("stat", "getsize", "getmtime", "getctime")
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
# These go through folders to find modules, or for `--watch` itself, and not for the program's data.
_SEARCHERS = (
    "importlib",
    "_frozen_importlib",
    "pkgutil",
    "pkg_resources",
    "shardcheck.support.file_changes",
    "shardcheck.support.project_files",
    "shardcheck.worker.sharing.replay",
)


class FilesRead:
    def __init__(self) -> None:
        self._read: set[str] = set()
        self._listed: set[str] = set()
        self._probed: set[str] = set()
        self._written: set[str] = set()
        self._may_be_written: set[str] = set()
        self._start = time.time_ns()
        audit.listen(("open", "os.listdir", "os.scandir", "os.rename", "os.mkdir"), self._audit)
        self._intercept_stat()

    def paths(self) -> set[Lookup]:
        """Returns what was opened, listed or tested for, and modules with their folders."""
        modules = (vars(each) for each in list(sys.modules.values()) if type(each) is type(sys))
        read = self._read | self._may_be_written | {os.path.abspath(entry) for entry in sys.path}
        for module in modules:
            if isinstance(file := module.get("__file__"), str):
                read |= {file, os.path.dirname(file)}
        # What the program changes itself would start it again for ever.
        written = {path for path in self._written if "__pycache__" not in path}
        written |= {path for path in self._may_be_written if is_newer(path, self._start)}
        listed = self._listed - set(map(os.path.dirname, written))
        found: set[Lookup] = {*(read - written)}
        found.update(Listed(path) for path in listed - written if is_users(path))
        found.update(Probed(path) for path in self._probed - read - written if is_users(path))
        return {each for each in found if _is_an_ordinary_path(path_of(each))}

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (_WRITING | os.O_CREAT | os.O_TRUNC) == os.O_RDWR:
            _note(self._may_be_written, arguments[0])
        elif event == "open":
            _note(self._written if arguments[2] & _WRITING else self._read, arguments[0])
        elif event in ("os.listdir", "os.scandir") and not _is_a_search():
            _note(self._listed, arguments[0] or ".")
        elif event == "os.rename":
            _note(self._written, arguments[1])
        elif event == "os.mkdir" and not os.path.lexists(arguments[0]):
            _note(self._written, arguments[0])

    def _intercept_stat(self) -> None:
        """Notes calls of `os.stat`, since `exists`, `isfile` and the like raise no audit event."""
        stat = os.stat

        @functools.wraps(stat)
        def noting(path: Any, **options: Any) -> os.stat_result:
            if options.get("dir_fd") is None and not _is_a_search():
                _note(self._read if _asks_for_status() else self._probed, path)
            return stat(path, **options)

        # As a static method it stays unbound in a class, like the built-in function.
        os.stat = staticmethod(noting)
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if stat in abilities:
                abilities.add(os.stat)


def _note(paths: set[str], path: Any) -> None:
    if not isinstance(path, int):
        paths.add(os.path.abspath(os.fsdecode(path)))


def _is_an_ordinary_path(path: str) -> bool:
    return not path.startswith(_NOT_FILES) and "__pycache__" not in path and "\0" not in path


def _is_a_search() -> bool:
    """Whether one of `_SEARCHERS` made the current call, with none of a program's code between."""
    return any(_module_of(frame).startswith(_SEARCHERS) for frame in _library_frames())


def _asks_for_status() -> bool:
    """Whether the program called `stat` for a size or a time, and not to see if a file exists."""
    frames = [each for each in _library_frames() if not _module_of(each).startswith("shardcheck")]
    return not frames or frames[-1].f_code.co_name in _STATUS_FUNCTIONS


def _library_frames() -> Iterator[FrameType]:
    """Yields the callers, up to the first that is a program or a package."""
    frame = sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while frame := frame.f_back:
        module = _module_of(frame)
        top = module.partition(".")[0]
        is_library = top == "shardcheck" or top in sys.stdlib_module_names
        if not is_library and not module.startswith(_SEARCHERS):
            return
        yield frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
