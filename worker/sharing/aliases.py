"""Keeps `from a import f` true to `a.f`, when a job replaces that before it imports the package.

Simulated devices and a script's sandbox replace functions of JAX and of `os`. A package that was
imported ahead of the job would keep the originals.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

Namespace = dict[str, Any]
_PUBLIC_HOMES = {"posix": ("os",), "_io": ("io", "builtins"), "io": ("io", "builtins")}


@dataclass(frozen=True)
class Alias:
    namespace: Namespace
    name: str
    function: object
    homes: list[tuple[Namespace, str]]
    """Where the function's own package has it."""

    def follow_replacement(self) -> None:
        for namespace, name in self.homes:
            if (current := namespace.get(name, self.function)) is not self.function:
                self.namespace[self.name] = current
                return


def aliases_in(groups: Sequence[Mapping[str, object]]) -> list[list[Alias]]:
    """Returns, for each group of modules, their names for the functions of other packages."""
    homes: dict[int, list[tuple[Namespace, str]]] = defaultdict(list)
    for namespace, name, function, is_own in _functions(dict(sys.modules)):
        if is_own:
            homes[id(function)].append((namespace, name))
    return [
        [
            Alias(namespace, name, function, homes[id(function)])
            for namespace, name, function, is_own in _functions(modules)
            if not is_own
        ]
        for modules in groups
    ]


def _functions(modules: Mapping[str, object]) -> Iterator[tuple[Namespace, str, object, bool]]:
    """Yields each global function, and whether the module is of the package that defines it."""
    for module_name, module in modules.items():
        package = module_name.partition(".")[0]
        namespace: Namespace = vars(module) if type(module) is ModuleType else {}
        for name, value in list(namespace.items()):
            if type(value) in (FunctionType, BuiltinFunctionType):
                home = str(value.__module__).partition(".")[0]
                yield namespace, name, value, package in _PUBLIC_HOMES.get(home, (home,))
