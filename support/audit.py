"""Hands Python's audit events to those who listen for them.

A hook cannot be removed, and runs even on each call of `id`. So a process gets only one, and it is
a plain function: a bound method costs three times as much.
"""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]
_listeners: dict[str, tuple[Listener, ...]] = {}


def listen(events: Iterable[str], listener: Listener) -> None:
    _add_hook()
    for event in events:
        _listeners[event] = (*_listeners.get(event, ()), listener)


def stop_listening(listener: Listener) -> None:
    for event, listeners in list(_listeners.items()):
        _listeners[event] = tuple(each for each in listeners if each != listener)


@functools.cache
def _add_hook() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
