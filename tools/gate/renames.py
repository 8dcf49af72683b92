"""Sees through a renamed parameter, which changes its arguments' names and nothing else."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable

from msgspec.structs import replace

from .record import Record

_PARAMETER = re.compile(r"\w*")


def with_current_names(held: Record, current: Record) -> Record:
    """Renames each parameter that is gone to a new one with the same shardings and collectives."""
    old, new = _traits(held), _traits(current)
    candidates: dict[Hashable, list[str]] = defaultdict(list)
    for name in sorted(new.keys() - old.keys()):
        candidates[new[name]].append(name)
    gone = sorted(old.keys() - new.keys())
    renames = {name: candidates[old[name]].pop(0) for name in gone if candidates[old[name]]}

    def renamed(name: str) -> str:
        parameter, path = _split(name)
        return name and renames.get(parameter, parameter) + path

    return Record(
        held.mesh,
        Counter(
            replace(row, argument=renamed(row.argument)) for row in held.collectives.elements()
        ),
        Counter(replace(row, name=renamed(row.name)) for row in held.arguments.elements()),
        held.results,
    )


def _traits(record: Record) -> dict[str, Hashable]:
    """For each parameter, all that is known of it but its name."""
    traits: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for tensor, count in record.arguments.items():
        parameter, path = _split(tensor.name)
        traits[parameter][replace(tensor, name=path)] += count
    for collective, count in record.collectives.items():
        if collective.argument:
            parameter, path = _split(collective.argument)
            traits[parameter][replace(collective, argument=path)] += count
    return {parameter: frozenset(each.items()) for parameter, each in traits.items()}


def _split(name: str) -> tuple[str, str]:
    """`params['w']` is the parameter `params` and the path `['w']`."""
    path = _PARAMETER.sub("", name, count=1)
    return name.removesuffix(path), path
