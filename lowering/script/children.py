"""Looks after the processes that a script starts, and leaves nothing of theirs behind."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from signal import SIGKILL
from typing import Any

from ..jax_internals import running_cpu_client
from .imports import replace_on_import

_TRACKER = "from multiprocessing.resource_tracker import main"


class Children:
    def __init__(self) -> None:
        self._spared = _children()
        self._have_ended = False
        replace_on_import(
            {
                "multiprocessing.process": {"BaseProcess.start": self._start_unless_ended},
                "multiprocessing.util": {"spawnv_passfds": self._spawn},
            }
        )

    def end(self) -> None:
        self._have_ended = True
        for child in _children() - self._spared:
            with suppress(ProcessLookupError):
                os.kill(child, SIGKILL)

    def _start_unless_ended(self, start: Callable[[Any], None], process: Any) -> None:
        if self._have_ended:
            threading.Event().wait()  # A pool is replacing the workers that it has just lost.
        start(process)

    def _spawn(self, spawn: Callable[..., int], python: Any, words: list[Any], passed: Any) -> int:
        if any(isinstance(word, str) and word.startswith(_TRACKER) for word in words):
            # The resource tracker outlives the others, and then frees their shared memory.
            tracker = spawn(python, _starting_with("os.setsid()", words), passed)
            self._spared.add(tracker)
            return tracker
        if client := running_cpu_client():
            # A data loader imports the script again, and so may build its mesh again.
            devices = f"os.environ['JAX_NUM_CPU_DEVICES'] = '{client.device_count()}'"
            words = _starting_with(devices, words)
        return spawn(python, words, passed)


def _starting_with(statement: str, words: list[Any]) -> list[Any]:
    """Puts a statement, which may use `os`, before the code of `python -c`."""
    return [
        f"import os; {statement}; {word}" if option == "-c" else word
        for option, word in pairwise([None, *words])
    ]


def _children() -> set[int]:
    """The processes that this one has started, where Linux lists them."""
    found: set[int] = set()
    # With the name in the pattern, `glob` would list the folder of each of hundreds of threads.
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # The thread has ended.
            found.update(map(int, (thread / "children").read_bytes().split()))
    return found
