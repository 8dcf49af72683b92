"""Notices when the user's code changes a setting that lies deep in a package, before an import.

Examples are `library.config.model.flash = True` and `library.Layer.WIDTH = 8`. A framework has too
many such places to compare at each import, so a job compares them once, at its last shared one.
"""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from functools import cache
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, cast

from .package_globals import Container, differs, namespaces_of

_DEEPEST = 8
"""References from a module's namespace. An attribute takes two, with the object's `__dict__`."""
_HOLDERS = (dict, list, set, tuple, CellType, SimpleNamespace, Namespace)
# Their loggers, caches and registries change with every class or flag that the user defines.
_RESTLESS = sys.stdlib_module_names | {"absl", "jax", "jaxlib"}


def holders_in(groups: Iterable[Mapping[str, object]]) -> list[list[object]]:
    """Returns, for each group of modules, the objects in which it can keep a setting."""
    others = (sys.modules, sys.path, *namespaces_of(list(sys.modules.values())))
    seen: dict[int, object] = {id(each): each for each in others}
    return [_holders_below(modules, seen) for modules in groups]


def _holders_below(modules: Mapping[str, object], seen: dict[int, object]) -> list[object]:
    values = gc.get_referents(*namespaces_of(modules.values()))
    functions = [each for each in values if type(each) is FunctionType]
    values += [cell for each in functions for cell in each.__closure__ or ()]
    found: list[object] = []
    for _ in range(_DEEPEST):
        new = {id(v): v for v in values if _is_a_holder(v, modules) and id(v) not in seen}
        seen |= new
        found += [each for each in new.values() if type(each) is not tuple]
        values = gc.get_referents(*new.values())
    return found


def _is_a_holder(value: object, modules: Mapping[str, object]) -> bool:
    # `isinstance` could wake a lazy object.
    if issubclass(type(value), type):
        return _home(cast(type, value)) in modules
    return _has_settings(type(value))


@cache
def _has_settings(kind: type) -> bool:
    is_restless = _home(kind).partition(".")[0] in _RESTLESS or issubclass(kind, ModuleType)
    return not is_restless or issubclass(kind, _HOLDERS)


def _home(kind: type) -> str:
    return str(type.__dict__["__module__"].__get__(kind))


class NestedState:
    """What the holders held when the job was handed their modules."""

    def __init__(self) -> None:
        self._holders: list[object] = []
        self._copies: list[Container] = []

    def remember(self, holders: list[object]) -> None:
        self._holders += holders
        self._copies += [_contents(each).copy() for each in holders]

    def has_changed(self) -> bool:
        return any(map(differs, self._copies, map(_contents, self._holders)))


def _contents(holder: Any) -> Container:
    return cast(Container, holder) if type(holder) is dict else gc.get_referents(holder)
