"""Tells whether a program is still in its preamble, where it only imports and sets variables.

A shared import really runs before all of the program's code. That changes nothing only if the code
before it neither uses a package nor changes what one could read. So the source is judged, and
anything that is not known to be harmless ends the preamble.
"""

import ast
import inspect
import sys
import threading
from collections.abc import Iterable
from importlib.util import resolve_name
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any

from ...support.installed import is_installed, is_users
from .observations import callers

Names = frozenset[tuple[str, str]]
"""What `from module import name` has taken: each module and name, which may be `*`."""
_Position = tuple[float, float]

_END: _Position = (float("inf"), 0)
# A plan has the variables and JAX's settings, so a program may use those freely.
_HARMLESS = frozenset(
    {"os.environ", "os.getenv", "jax.config.update", "sys.argv", "sys.platform", "sys.version_info"}
    | {f"os.environ.{method}" for method in ("get", "setdefault", "update", "pop")}
    | {f"os.path.{function}" for function in ("join", "dirname", "abspath", "expanduser")}
    | {"dataclasses.dataclass", "dataclasses.field", "typing.TYPE_CHECKING"}
    | {"str", "int", "__name__", "__file__"}
)
_IS_MAIN = "__name__ == '__main__'"


class Preamble:
    def __init__(self) -> None:
        self._judged = set(sys.modules)
        self._trees: dict[str, ast.Module] = {}
        self._taken: set[tuple[str, str]] = set()
        self._has_ended = False

    def names_taken(self) -> Names | None:
        """Called during an import. Returns None if the program is past its preamble."""
        self._has_ended = self._has_ended or not self._is_harmless_so_far()
        return None if self._has_ended else frozenset(self._taken)

    def _is_harmless_so_far(self) -> bool:
        if threading.current_thread().name != "MainThread":
            return False
        frames = list(filter(_is_of_a_program, callers()))
        # Below the outermost, an installed frame is a lazy package at work for an import.
        running = [f for f in frames if f is frames[-1] or not is_installed(f.f_code.co_filename)]
        for frame in running:
            if frame.f_code.co_name != "<module>":
                return False
            if not self._is_harmless(frame.f_code.co_filename, frame.f_globals, _position(frame)):
                return False
        for name in sys.modules.keys() - self._judged:
            module = sys.modules[name]
            namespace: dict[str, Any] = vars(module) if inspect.ismodule(module) else {}
            if any(namespace is frame.f_globals for frame in running):
                continue
            self._judged.add(name)
            file = namespace.get("__file__")
            is_own = isinstance(file, str) and is_users(file) and not name.startswith("shardcheck.")
            if is_own and not self._is_harmless(str(file), namespace, _END):
                return False
        return True

    def _is_harmless(self, file: str, namespace: dict[str, Any], end: _Position) -> bool:
        try:
            if file not in self._trees:
                self._trees[file] = ast.parse(Path(file).read_bytes())
            judge = _Judge(namespace, end)
            is_harmless = judge.allows_all(self._trees[file].body)
        except (OSError, SyntaxError, ValueError, ImportError, RecursionError):
            return False
        self._taken |= judge.taken
        return is_harmless


def values_of(names: Names) -> list[object]:
    """What the names stand for now. An import that changes one cannot be shared."""
    values: list[object] = []
    for module, name in sorted(names):
        namespace: dict[str, Any] = getattr(sys.modules.get(module), "__dict__", {})
        values += namespace.values() if name == "*" else [namespace.get(name)]
    return values


def _is_of_a_program(frame: FrameType) -> bool:
    top = str(frame.f_globals.get("__name__")).partition(".")[0]
    file = frame.f_code.co_filename
    # The worker's own start is a `-c` command.
    is_plumbing = top == "shardcheck" or file == "<string>" or file.startswith("<frozen ")
    return not is_plumbing and (is_users(file) or is_installed(file))


def _position(frame: FrameType) -> _Position:
    line, _, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return _END if line is None or column is None else (line, column)


class _Judge:
    """Reads a module's statements up to a position, on all their branches."""

    def __init__(self, namespace: dict[str, Any], end: _Position) -> None:
        self.taken: set[tuple[str, str]] = set()
        self._namespace, self._end = namespace, end
        self._constants: set[str] = set()
        self._imported: dict[str, str] = {}
        """What each name stands for, as `environ` does for `os.environ`."""

    def allows_all(self, statements: Iterable[ast.stmt]) -> bool:
        return all(self._allows(each) for each in statements if _start(each) <= self._end)

    def _allows(self, statement: ast.stmt) -> bool:
        match statement:
            case ast.Pass():
                return True
            case ast.Import(names):
                for each in names:
                    top = each.name.partition(".")[0]
                    self._bind(each.asname or top, each.name if each.asname else top)
                return True
            case ast.ImportFrom():
                self._take_names(statement)
                return True
            case ast.Expr(value):
                return self._is_plain(value)
            case ast.Assign(targets, value):
                return self._is_plain(value) and all(map(self._assigns, targets))
            case ast.AugAssign(target, _, value):
                return self._is_plain(value) and self._is_plain(target)
            case ast.AnnAssign(target, annotation, value):
                is_plain = value is None or (self._is_plain(value) and self._assigns(target))
                return is_plain and not _has_call(annotation)
            case ast.If(test, body, orelse):
                if ast.unparse(test) == _IS_MAIN and self._namespace["__name__"] != "__main__":
                    return self.allows_all(orelse)
                return self._is_plain(test) and self.allows_all([*body, *orelse])
            case ast.Try(body, handlers, orelse, last):
                handling = [each for handler in handlers for each in handler.body]
                return self.allows_all([*body, *handling, *orelse, *last])
            case ast.FunctionDef(name, parameters, returns=returns, decorator_list=[]):
                self._bind(name, "a function")
                defaults = filter(None, (*parameters.defaults, *parameters.kw_defaults))
                return all(map(self._is_plain, defaults)) and not _has_call(parameters, returns)
            case ast.ClassDef(bases=[], keywords=[], body=body, decorator_list=decorators):
                return all(map(self._is_plain, decorators)) and self.allows_all(body)
            case _:
                return False

    def _take_names(self, statement: ast.ImportFrom) -> None:
        relative = "." * statement.level + (statement.module or "")
        module = resolve_name(relative, self._namespace.get("__package__"))
        for each in statement.names:
            self._bind(each.asname or each.name, f"{module}.{each.name}")
            # The import that is running takes its names only afterwards.
            if _start(statement) < self._end:
                self.taken.add((module, each.name))

    def _bind(self, name: str, meaning: str) -> None:
        self._imported[name] = meaning
        self._constants = set() if name == "*" else self._constants - {name}

    def _meaning(self, node: ast.AST) -> str:
        first, dot, rest = ast.unparse(node).partition(".")
        return self._imported.get(first, first) + dot + rest

    def _assigns(self, target: ast.expr) -> bool:
        if isinstance(target, ast.Name):
            self._constants.add(target.id)
            return True
        is_variable = (
            isinstance(target, ast.Subscript) and self._meaning(target.value) == "os.environ"
        )
        return is_variable and self._is_plain(target)

    def _is_plain(self, node: ast.AST) -> bool:
        """Whether it is made of literals, of names for those, and of what is harmless."""
        match node:
            case ast.Name(name) if name in self._constants:
                return True
            case ast.Name() | ast.Attribute():
                return self._meaning(node) in _HARMLESS
            case ast.Call(function) if self._meaning(function) not in _HARMLESS:
                return False
            case _:
                return all(map(self._is_plain, ast.iter_child_nodes(node)))


def _start(statement: ast.stmt) -> _Position:
    """A definition's own line comes after its decorators, which run first."""
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return (decorators[0].lineno, 0) if decorators else (statement.lineno, statement.col_offset)


def _has_call(*nodes: ast.AST | None) -> bool:
    return any(
        isinstance(each, ast.Call) for node in filter(None, nodes) for each in ast.walk(node)
    )
