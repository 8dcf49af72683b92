"""Stops a compile on the CPU before any code is generated, and keeps its module."""

import re
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from ..ir import bindings

_BEFORE_SCHEDULING, _AFTER_SCHEDULING = 0, 1
_CALLBACK = "shardcheck"
_ONE_AT_A_TIME = threading.Lock()

is_last_compile = False
"""Set by a process that compiles nothing else and ends soon. Its compile is left standing, since
XLA would take a twentieth of a report's time to drop it."""


def module_before_scheduling(compile: Callable[[], object], name: str) -> bytes | None:
    """The proto of the module called `name`; None if the first callback's pass was not enabled."""
    outcome = Future[bytes | None]()
    prefix = re.split(r"\W", name, maxsplit=1, flags=re.ASCII)[0].encode()

    def stop(point: int, hlo: bytes) -> None:
        if prefix in hlo[: len(prefix) + 8] and not outcome.done():
            outcome.set_result(hlo if point == _BEFORE_SCHEDULING else None)
            if is_last_compile and point == _BEFORE_SCHEDULING:
                threading.Event().wait()
            raise InterruptedError

    def run() -> None:
        transforms = bindings.transforms()
        with _ONE_AT_A_TIME:
            # The second callback keeps XLA from emitting code if the first is never called.
            for point in (_BEFORE_SCHEDULING, _AFTER_SCHEDULING):
                transforms.register_xla_transform(_CALLBACK, point, partial(stop, point))
            try:
                compile()
                outcome.set_result(None)
            except BaseException as error:
                if not outcome.done():
                    outcome.set_exception(error)
            finally:
                for point in (_BEFORE_SCHEDULING, _AFTER_SCHEDULING):
                    transforms.clear_xla_transform(_CALLBACK, point)

    if is_last_compile:
        threading.Thread(target=run, daemon=True).start()
    else:
        run()
    return outcome.result()
