"""Runs a command again whenever something that it read changes."""

import gc
import os
import signal
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import NoReturn

from ..support import cache, package
from ..support.errors import BadInput, ShardcheckError
from ..support.file_changes import Input, Revision, WatchedFiles, is_newer, path_of
from ..support.files_read import FilesRead
from ..support.installed import is_users
from ..support.project_files import ProjectFiles
from ..support.terminal import say
from ..support.text import some_of
from ..worker.pool import Pool, Workers
from . import output
from .watch_history import History

_FILES_NAMED = 3
# Stopping a run loses the imported packages, so an edit stops only one that seems to be stuck.
_LEAST_PATIENCE_SECONDS = 5.0
_PATIENCE_IN_RUNS = 3


class _PackageChanged(BaseException):
    """Ends a run whose imports are out of date. A command must not take it for a case's error."""


def watch(program: str, run: Callable[[Namespace], int], arguments: Namespace) -> NoReturn:
    """Runs the command until a signal ends it. It starts anew if an installed package changes."""
    if getattr(arguments, "update", False):
        raise BadInput("--watch with --update would accept every edit unseen; use one of them")
    if "-" in (getattr(arguments, "target", None), getattr(arguments, "other", None)):
        raise BadInput("--watch cannot read standard input again; save the IR to a file")
    gc.enable()
    output.json_on_one_line = True
    watcher = _Watcher(program, run, arguments)
    while True:
        try:
            with Workers.kept() as pool:
                watcher.run_until_a_package_changes(pool)
        except _PackageChanged:
            break
        except KeyboardInterrupt:
            if not watcher.has_stopped_the_run:
                raise
            say("stopped this run, as your files have changed; starting again")
    say("starting again, as an installed package has changed")
    os.execv(sys.executable, sys.orig_argv)


class _Watcher:
    def __init__(self, program: str, run: Callable[[Namespace], int], arguments: Namespace) -> None:
        self.has_stopped_the_run = False
        self._program, self._command, self._arguments = program, run, arguments
        # The gate and diff print tables of differences themselves.
        self._history = History(shows_tables=program.endswith(("report", "lint")))
        self._own_reads, self._watched = FilesRead(), WatchedFiles()
        self._patience = _LEAST_PATIENCE_SECONDS
        self._only_read: set[str] = set()
        """The project's files that some run has read, and that the last one did not write."""

    def run_until_a_package_changes(self, pool: Pool) -> NoReturn:
        self.has_stopped_the_run, self._watched = False, WatchedFiles()
        while True:
            self._run(pool)
            say("watching for changes; Ctrl-C ends it")
            changed = self._watched.wait()
            names = [
                each.name if isinstance(each, Revision) else os.path.relpath(each)
                for each in changed
            ]
            say(f"changed: {some_of(names, _FILES_NAMED)}")
            paths = {each for each in changed if isinstance(each, str)}
            if any(not is_users(path) or package.contains(path) for path in paths):
                raise _PackageChanged
            if paths - pool.files - self._own_reads.paths():
                # Python did not see who read it, so it may have been a shared import.
                pool.forget_imports()

    def _run(self, pool: Pool) -> None:
        start, pool.reports = time.time_ns(), {}
        inputs: set[Input] = set()
        if base := getattr(self._arguments, "base", None):
            inputs.add(Revision(base))
            self._watched.add(inputs, start)
        with closing(ProjectFiles(os.getcwd())) as project, ThreadPoolExecutor(1) as thread:
            # Checking a framework's thousands of files takes a while, so it runs beside the job.
            has_changed = thread.submit(self._watched.has_installed_change)
            pool.confirm_packages = partial(_raise_if, has_changed)
            try:
                with _each_second(lambda: self._stop_if_outdated(project, start)):
                    self._command(self._arguments)
            except ShardcheckError as error:
                say(f"{self._program}: error: {error}")
                # A job that crashed has not said which modules it imported.
                inputs.update(project.modules)
            sys.stdout.flush()
        self._patience = max(self._patience, _PATIENCE_IN_RUNS * _seconds_since(start))
        self._history.show_changes(pool.reports)
        pool.get_ready()
        inputs.update(pool.files, self._own_reads.paths(), self._read_in(project))
        self._watched.keep_only(inputs)
        self._watched.add(filter(_outlasts_the_run, inputs), start)

    def _read_in(self, project: ProjectFiles) -> Iterable[str]:
        """Returns the files that were read and not written, as a program's own output would be.

        Those of earlier runs stay, since a shared import does not read its files again. If one of
        them was written, that was more likely the user.
        """
        earlier = self._only_read
        self._only_read = (earlier | project.read) - project.written
        return earlier | self._only_read

    def _stop_if_outdated(self, project: ProjectFiles, start: int) -> None:
        project.update()
        if self.has_stopped_the_run or _seconds_since(start) < self._patience:
            return
        if any(is_newer(path, start) for path in (*project.modules, *self._watched.own_files())):
            # A slow program that writes a module of its own must get to its end at last.
            self._patience *= 2
            self.has_stopped_the_run = True
            raise KeyboardInterrupt


def _raise_if(has_a_package_changed: Future[bool]) -> None:
    if has_a_package_changed.result():
        raise _PackageChanged


@contextmanager
def _each_second(action: Callable[[], None]) -> Generator[None]:
    """Calls `action` in the main thread, so that it can interrupt the block."""
    signal.signal(signal.SIGALRM, lambda _number, _frame: action())
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _seconds_since(start_ns: int) -> float:
    return (time.time_ns() - start_ns) / 1e9


def _outlasts_the_run(input: Input) -> bool:
    """Whether an input is worth watching. The cache and the folder of temporary files are not."""
    if isinstance(input, Revision):
        return True
    path, scratch = path_of(input), tempfile.gettempdir()
    return path != scratch and not path.startswith(str(cache.folder()))
