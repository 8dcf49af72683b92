"""Writes equal layers as one name, `layer{0..27}/mlp`, and reads them back exactly."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from ..support.names import RANGE, fold, parse_numbers

T = TypeVar("T")

MAX_ITEMS = 1_000_000
# A name's own brace is doubled. NUL is spelled out, since folding uses it.
_SPECIAL = re.compile(r"\{\{|\{nul\}|" + RANGE.pattern)
_LITERALS = {"{{": "{", "{nul}": "\0"}


def collapse(
    items: Iterable[T], names: Callable[[T], Sequence[str]], rest: Callable[[T], Hashable]
) -> list[tuple[T, tuple[str, ...], int]]:
    """For each group: one of its items, its names, and how many items each number has."""

    def escaped(item: T) -> list[str]:
        return [name.replace("{", "{{").replace("\0", "{nul}") for name in names(item)]

    return [(group.items[0], group.names, group.each) for group in fold(items, escaped, rest)]


def expand(names: Sequence[str]) -> list[tuple[str, ...]]:
    """The names for each number. Raises ValueError for ranges that `collapse` cannot have made."""
    ranges = {match[1] for name in names for match in _SPECIAL.finditer(name) if match[1]}
    if len(ranges) > 1:
        raise ValueError(f"the ranges in {' and '.join(names)} differ")
    numbers = parse_numbers(ranges.pop(), MAX_ITEMS) if ranges else [0]
    return [tuple(_with_number(name, number) for name in names) for number in numbers]


def fold_names(names: Iterable[str]) -> tuple[str, ...]:
    """Folds the distinct names, and keeps the order in which each group first occurs."""
    groups = collapse(dict.fromkeys(names), lambda name: (name,), lambda _: None)
    return tuple(folded for _, (folded,), _ in groups)


def unfold_names(folded: Iterable[str]) -> list[str]:
    names: list[str] = []
    for each in folded:
        names += (name for (name,) in expand([each]))
        if len(names) > MAX_ITEMS:
            raise ValueError(f"it lists more than {MAX_ITEMS:,} names")
    return names


def _with_number(name: str, number: int) -> str:
    return _SPECIAL.sub(lambda match: _LITERALS.get(match[0], str(number)), name)
