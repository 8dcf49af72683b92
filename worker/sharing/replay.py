"""Makes a plan's imports in the worker, and hands their modules to a job as it asks for them."""

import os
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NoReturn

from ...support import import_hooks
from ...support.installed import is_users
from .aliases import Alias, aliases_in
from .interception import intercept_imports, modules_added_since
from .observations import are_still_true
from .plan import Import, Plan, State
from .preamble import Preamble
from .state import apply, changes, current_state

STRAYED = 75
"""The exit code of a job that did not follow the plan."""
_exit = os._exit
_Added = tuple[Import, dict[str, Any], State]
"""An import, the modules that it added, and the settings that it changed."""


@dataclass(frozen=True)
class _Hidden:
    """What one import added."""

    planned: Import
    modules: dict[str, Any]
    attributes: list[tuple[Any, str, Any]]
    """Its submodules of packages that were there before it: the package, a name, the submodule."""
    effects: State
    aliases: list[Alias]


class Replay:
    def __init__(self, imports: Iterable[Import], *, is_of_a_script: bool) -> None:
        """Imports the packages in this process, which is then left as if it had not."""
        self._base = current_state()
        self._kept_until_exit = ExitStack()
        added = self._import_confined(imports) if is_of_a_script else self._import_all(imports)
        self.plan = Plan(tuple(planned for planned, _, _ in added), is_of_a_script)
        apply(changes(current_state(), _with(current_state(), self._base, {})))
        aliases = aliases_in([modules for _, modules, _ in added])
        self._waiting = deque[_Hidden]()
        for planned, modules, effects in reversed(added):
            self._waiting.appendleft(
                _Hidden(planned, modules, _hide(modules), effects, aliases.pop())
            )
        self._packages = {n.partition(".")[0] for each in self._waiting for n in each.modules}
        self._checked_folders: set[str] = set()
        self._random_state = random.getstate()
        self._preamble = Preamble()

    def _import_all(self, imports: Iterable[Import]) -> list[_Added]:
        added: list[_Added] = []
        for planned in imports:
            apply(changes(current_state(), _with(current_state(), self._base, planned.settings)))
            before, known = current_state(), set(sys.modules)
            _import_as_observed(planned)
            added.append((planned, modules_added_since(known), changes(before, current_state())))
        return added

    def _import_confined(self, imports: Iterable[Import]) -> list[_Added]:
        # It imports much that other targets do without.
        from ...lowering.script.sandbox import call_read_only, scratch_folder

        # Each job would import this for itself.
        import_module("...lowering.script.running", __package__)
        # A package may go on using the temporary files that it made.
        scratch = self._kept_until_exit.enter_context(scratch_folder())
        return call_read_only(lambda: self._import_all(imports), scratch)

    def start(self) -> None:
        """Called in a forked job, before it runs."""
        # A package may have seeded it, and Python seeds it anew in a fork.
        random.setstate(self._random_state)
        intercept_imports(self._import)

    def finish(self) -> None:
        """A package that the job did not import may still have changed JAX, so that is straying."""
        if self._waiting:
            _stray()

    def _import(self, name: str, load: Callable[[], Any]) -> Any:
        if not self._waiting:
            return load()
        if name != self._waiting[0].planned.name:
            return self._unplanned(load)
        hidden, taken = self._waiting.popleft(), self._preamble.names_taken()
        if (
            taken is None
            or not taken <= hidden.planned.spared_names
            or changes(self._base, current_state()) != hidden.planned.settings
            or not are_still_true(hidden.planned.observations)
            or self._is_shadowed()
        ):
            _stray()
        sys.modules.update(hidden.modules)
        for package, attribute, module in hidden.attributes:
            setattr(package, attribute, module)
        apply(hidden.effects)
        import_hooks.announce(hidden.modules)
        for alias in hidden.aliases:
            alias.follow_replacement()
        return sys.modules[name]

    def _unplanned(self, load: Callable[[], Any]) -> Any:
        """Only the lookup of a module that does not exist is no part of a plan."""
        guard = _Guard()
        sys.meta_path.insert(0, guard)
        try:
            return load()
        finally:
            sys.meta_path.remove(guard)

    def _is_shadowed(self) -> bool:
        """Whether the user now has a module with the name of a shared one."""
        folders = {entry for entry in sys.path if is_users(entry)} - self._checked_folders
        self._checked_folders |= folders
        return any(
            os.path.isfile(os.path.join(folder, *parts))
            for folder in filter(os.path.isdir, folders)
            for name in self._packages & {each.removesuffix(".py") for each in os.listdir(folder)}
            for parts in ([f"{name}.py"], [name, "__init__.py"])
        )


class _Guard:
    def find_spec(self, name: str, path: Any, target: object = None) -> None:
        if import_hooks.spec_from_other_finders(self, name, path):
            _stray()


def _import_as_observed(planned: Import) -> None:
    folder, arguments = os.getcwd(), sys.argv[:]
    os.chdir(planned.folder)
    # In place, since a package may keep the list.
    sys.argv[:] = planned.arguments
    if not are_still_true(planned.observations):
        _stray()
    import_module(planned.name)
    sys.argv[:] = arguments
    os.chdir(folder)


def _stray() -> NoReturn:
    _exit(STRAYED)


def _with(current: State, base: State, settings: State) -> State:
    """The base state with `settings`, and with the settings that packages have added to JAX."""
    defined = {key: value for key, value in current.items() if key[0] == "jax"}
    return defined | base | settings


def _hide(modules: dict[str, Any]) -> list[tuple[Any, str, Any]]:
    """Removes the modules, also from older packages, where `from a import b` would find them."""
    attributes: list[tuple[Any, str, Any]] = []
    for name, module in modules.items():
        sys.modules.pop(name, None)
        parent, _, attribute = name.rpartition(".")
        package = None if parent in modules else sys.modules.get(parent)
        if package is not None and vars(package).get(attribute) is module:
            delattr(package, attribute)
            attributes.append((package, attribute, module))
    return attributes
