"""Notices when the user's code changes a package's globals between two imports.

After `library.config.FLASH = True`, a later import of `library.layers` may read that value. An
import that was made ahead of the job did not see it, and so cannot be shared.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import is_
from types import ModuleType
from typing import Any

from ...support.installed import is_installed
from .observations import callers

Container = dict[Any, Any] | list[Any] | set[Any]


def containers_in(modules: Iterable[object]) -> list[Container]:
    """Returns the modules' namespaces, and the collections and objects' attributes among them."""
    namespaces = namespaces_of(modules)
    found = [*namespaces, *(each for names in namespaces for each in _containers_among(names))]
    return list({id(each): each for each in found}.values())


def namespaces_of(modules: Iterable[object]) -> list[dict[str, Any]]:
    """Leaves out the user's script, which `multiprocessing` adds under a second name."""
    namespaces = (vars(each) for each in modules if isinstance(each, ModuleType))
    return [each for each in namespaces if each.get("__name__") != "__main__"]


def _containers_among(namespace: dict[str, Any]) -> Iterator[Container]:
    for name, value in list(namespace.items()):
        if name.startswith("__") or value is sys.modules or value is sys.path:
            continue
        if type(value) in (dict, list, set):
            yield value
        elif not callable(value) and not issubclass(type(value), ModuleType):
            # A plain `getattr` could wake a lazy object.
            with suppress(AttributeError, TypeError):
                yield object.__getattribute__(value, "__dict__")


class PackageGlobals:
    """The globals of the packages that a job has imported so far."""

    def __init__(self) -> None:
        self._containers: list[Container] = []
        self._copies: list[Container] = []

    def remember(self, new: Iterable[Container]) -> None:
        """Called after each import, with the containers that it added."""
        self._containers += new
        self._copies = [each.copy() for each in self._containers] if returns_to_user() else []

    def have_changed(self) -> bool:
        return any(map(differs, self._copies, self._containers))


def differs(old: Container, new: Container) -> bool:
    if len(old) == len(new) and all(map(is_, _values(old), _values(new))):
        return False
    return _settings(old) != _settings(new)


def _values(container: Container) -> Iterable[object]:
    return container.values() if isinstance(container, dict) else container


def _settings(container: Container) -> list[tuple[int, int]]:
    """Returns the identities of its entries, less those that only defining or importing adds.

    A library registers the user's classes, and a lazy package gains its submodules.
    """
    entries = (
        container.items() if isinstance(container, dict) else zip(container, container, strict=True)
    )
    return [
        (id(key), id(value))
        for key, value in list(entries)
        if not isinstance(key, type) and not issubclass(type(value), ModuleType)
    ]


def returns_to_user() -> bool:
    """Whether the user's code made this import. An installed program is spared the comparisons."""
    for frame in callers():
        top = str(frame.f_globals.get("__name__")).partition(".")[0]
        file = frame.f_code.co_filename
        is_plumbing = top in sys.stdlib_module_names or top == "shardcheck" or file.startswith("<")
        if not is_plumbing and not is_installed(file):
            return True
    return False
