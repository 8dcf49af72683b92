"""Notes what a package looks at while it is imported: files, the current folder and `sys.argv`.

The import can be shared only with a job that would show it the same.
"""

import functools
import os
import stat
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, Literal, cast

from ...support.file_changes import Listed, Lookup, Probed
from ...support.installed import is_installed, is_users

Aspect = Literal["status", "content", "names", "folder", "program", "arguments", "has argument"]
Question = tuple[Aspect, str]
Observations = dict[Question, object]

OBSERVED_EVENTS = ("open", "os.listdir", "os.scandir", "tempfile.mkdtemp", "tempfile.mkstemp")
_LOOKUPS: dict[Aspect, Callable[[str], Lookup]] = {
    "status": Probed,
    "content": str,
    "names": Listed,
}
_NOT_STORED = ("/proc/", "/sys/", "/dev/")
# These search `sys.path`, read source for tracebacks, or pick a name, whichever package calls them.
_PLUMBING = frozenset(
    {"importlib", "importlib_metadata", "pkg_resources", "pkgutil", "zipimport"}
    | {"inspect", "linecache", "tempfile"}
)
_OVERLAY = "shardcheck.lowering.script.overlay"
_READS_OF_A_LIST = (
    "__iter__",
    "__len__",
    "__eq__",
    "__add__",
    "__repr__",
    "copy",
    "count",
    "index",
)


def are_still_true(observations: Observations) -> bool:
    return all(_answer(*question) == answer for question, answer in observations.items())


def as_lookups(observations: Observations) -> Iterator[Lookup]:
    """Yields what `--watch` must watch for an import that a job does not make itself."""
    for kind, subject in observations:
        if kind in _LOOKUPS:
            yield _LOOKUPS[kind](os.path.abspath(subject))


def _answer(kind: Aspect, subject: str) -> object:
    if kind == "has argument":
        return subject in sys.argv
    if kind in ("program", "arguments"):
        return tuple(sys.argv[:1] if kind == "program" else sys.argv)
    if kind == "folder":
        return os.getcwd()
    try:
        if kind == "names":
            return sorted(os.listdir(subject))
        status = os.stat(subject)
    except (OSError, ValueError):
        return None
    if kind == "status" and not stat.S_ISREG(status.st_mode):
        return stat.S_IFMT(status.st_mode)
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


class Observer:
    def __init__(self) -> None:
        self._questions: set[Question] | None = None
        self._made: list[str] = []
        self.arguments = sys.argv = _watched_list(self._ask)(sys.argv)

    @contextmanager
    def watching(self, observations: Observations, ignored: tuple[str, ...]) -> Generator[None]:
        """Fills `observations` after the block. It leaves out paths that start with `ignored`."""
        self._questions = questions = set[Question]()
        try:
            with ExitStack() as stack:
                for name in ("stat", "lstat", "access", "getcwd"):
                    stack.enter_context(self._watching_function(name))
                yield
        finally:
            self._questions = None
        ignored = (*ignored, *self._made)
        observations |= {
            each: _answer(*each) for each in questions if not each[1].startswith(ignored)
        }

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._ask_of_path("content", arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            self._ask_of_path("names", arguments[0] or os.curdir)
        elif event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
            self._made.append(os.fsdecode(arguments[0]))

    @contextmanager
    def _watching_function(self, name: str) -> Generator[None]:
        """Python raises no audit event for these."""
        original = getattr(os, name)

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if name != "getcwd":
                self._ask_of_path("status", args[0] if args else kwargs.get("path"))
            elif _is_asked_by_a_package():
                self._ask("folder", "")
            return original(*args, **kwargs)

        # Like a built-in function, it must stay unbound in a class.
        replacement = staticmethod(watched)
        for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in abilities:
                abilities.add(replacement)
        setattr(os, name, replacement)
        try:
            yield
        finally:
            if getattr(os, name) is replacement:
                setattr(os, name, original)

    def _ask_of_path(self, kind: Aspect, path: Any) -> None:
        if self._questions is None or not isinstance(path, str | bytes | os.PathLike):
            return
        text = os.fsdecode(cast("os.PathLike[str]", path))
        if is_users(text) and not text.startswith(_NOT_STORED) and _is_asked_by_a_package():
            self._ask(kind, text)

    def _ask(self, kind: Aspect, subject: str) -> None:
        if self._questions is not None:
            self._questions.add((kind, subject))


def _is_asked_by_a_package() -> bool:
    for frame in callers():
        top = str(frame.f_globals.get("__name__")).partition(".")[0]
        if top in _PLUMBING or frame.f_globals.get("__name__") == _OVERLAY:
            return False
        if top != "shardcheck" and is_installed(frame.f_code.co_filename):
            return True
    return False


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while frame:
        yield frame
        frame = frame.f_back


def _watched_list(ask: Callable[[Aspect, str], None]) -> type[list[str]]:
    def item(words: list[str], index: Any) -> Any:
        ask("program" if index == 0 else "arguments", "")
        return list[str].__getitem__(words, index)

    def contains(words: list[str], word: Any) -> bool:
        ask("has argument", str(word))
        return list[str].__contains__(words, word)

    def as_plain_list(words: list[str], _: int) -> tuple[object, ...]:
        return list, (words.copy(),)

    def reading(name: str) -> Callable[..., Any]:
        def read(words: list[str], *args: Any) -> Any:
            ask("arguments", "")
            return getattr(list, name)(words, *args)

        return read

    methods = {name: reading(name) for name in _READS_OF_A_LIST}
    special = {"__getitem__": item, "__contains__": contains, "__reduce_ex__": as_plain_list}
    return type("list", (list,), methods | special)
