"""The rule settings that `lint` takes from shardcheck.toml."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ..passes.options import CheckOptions
from ..support.errors import BadInput
from ..support.settings_file import convert, read_toml

CONFIG_NAME = "shardcheck.toml"
# Policies and topologies are left to the gate: they describe a case, and not any target.
_FOR_ANY_TARGET = (
    "min_bytes",
    "select",
    "ignore",
    "warn",
    "error",
    "local_kernel",
    "plugin",
    "supported",
)


def lint_defaults(config: str | None) -> CheckOptions:
    path = Path(config or CONFIG_NAME)
    if config is None and not path.is_file():
        return CheckOptions()

    table: Any = read_toml(path).get("defaults", {})
    if type(table) is not dict:
        raise BadInput(f"{path}: `defaults` must be a table")
    wanted: dict[str, Any] = {}
    for key, value in cast(dict[str, Any], table).items():
        if (name := key.replace("-", "_")) in _FOR_ANY_TARGET:
            is_list = isinstance(getattr(CheckOptions, name), tuple)
            wanted[key] = [value] if is_list and isinstance(value, str) else value
    return beside(path.parent, convert(wanted, CheckOptions, f"{path}: [defaults]"))


def beside(folder: Path, checks: CheckOptions) -> CheckOptions:
    """Returns `checks` with the files that it names taken as relative to `folder`."""

    def locate(name: str) -> str:
        return str(folder / name) if (folder / name).is_file() else name

    return replace(
        checks,
        plugin=tuple(map(locate, checks.plugin)),
        supported=checks.supported and locate(checks.supported),
        hardware=checks.hardware and locate(checks.hardware),
    )
