"""Matching and folding the names of scopes and arguments."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, product
from typing import Generic, TypeVar

from .errors import BadInput

T = TypeVar("T")

RANGE = re.compile(r"\{([0-9]{1,9}(?:(?:\.\.|,)[0-9]{1,9})+)\}")
"""Numbers as `format_numbers` writes several."""
_LONGEST_RANGE_IN_GLOB = 100_000
_NUMBER = re.compile(r"(?<!\d)(?:0|[1-9]\d{0,8})(?!\d)")
_SUBSCRIPT = re.compile(r"""\[['"]?([^\]'"]*)['"]?\]""")
_EQUINOX_GROUP = re.compile(r"^dynamic_(?:no)?donate\['(?:fun|first|rest)'\]\.")
_HOLE = "\0"
_NUMBERS_TRIED = 4


def matches(name: str | None, glob: str) -> bool:
    """Whether an argument's or a result's name matches a glob.

    Only `*`, `?` and ranges such as `{0..3,8}` are special. `params['mlp'][0]` also matches
    `params.mlp.0` and `mlp.0`.
    """
    if name is None:
        return False
    ending = _compiled(glob, r"(?:.*\.)?")
    return bool(
        _compiled(glob).fullmatch(name) or any(map(ending.fullmatch, (dotted(name), plain(name))))
    )


def matches_whole(text: str, glob: str) -> bool:
    return bool(_compiled(glob).fullmatch(text))


def dotted(name: str) -> str:
    """Writes `params['mlp'][0]` as `params.mlp.0`."""
    return _SUBSCRIPT.sub(lambda match: f".{match[1]}", name)


def plain(name: str) -> str:
    """The name as people write it in a glob: dotted, and without what Flax or Equinox add."""
    own = name.removesuffix(".value") if name.count(".") + name.count("[") > 1 else name
    return dotted(_EQUINOX_GROUP.sub("", own))


def occurs_in(text: str, glob: str) -> bool:
    """Whether the glob matches any part of `text`."""
    return bool(_compiled(glob.strip("*")).search(text))


def in_scope(scope: str, glob: str) -> bool:
    """Whether `scope` matches the glob, or lies inside a scope that does."""
    return bool(_compiled(glob, "", "(?:/.*)?").fullmatch(scope))


@lru_cache(maxsize=256)
def _compiled(glob: str, before: str = "", after: str = "") -> re.Pattern[str]:
    parts = RANGE.split(re.sub(r"\*+", "*", glob))
    parts[::2] = (re.escape(text).replace(r"\*", ".*").replace(r"\?", ".") for text in parts[::2])
    parts[1::2] = map(_range_pattern, parts[1::2])
    return re.compile(before + "".join(parts) + after, re.DOTALL)


def _range_pattern(text: str) -> str:
    """Matches a whole number in the range, or the range's own text, which a name may contain."""
    try:
        numbers = "|".join(map(str, parse_numbers(text, _LONGEST_RANGE_IN_GLOB)))
    except ValueError as error:
        raise BadInput(str(error)) from None
    return rf"(?:(?<!\d)(?:{numbers})(?!\d)|\{{{re.escape(text)}\}})"


@dataclass(frozen=True)
class Folded(Generic[T]):
    """Items that differ only in a layer's number, equally many for each number."""

    items: list[T]
    templates: tuple[str, ...]
    numbers: list[int]

    @property
    def names(self) -> tuple[str, ...]:
        """The names with their range of numbers, as in `layer{0..27}/mlp`."""
        return tuple(name.replace(_HOLE, format_numbers(self.numbers)) for name in self.templates)

    @property
    def each(self) -> int:
        """How many items there are for each number."""
        return len(self.items) // max(len(self.numbers), 1)


def fold(
    items: Iterable[T], names: Callable[[T], Sequence[str]], rest: Callable[[T], Hashable]
) -> list[Folded[T]]:
    """Groups items whose `rest` is equal and whose `names` differ in one number, losing nothing."""
    options = [(item, rest(item), _templates(tuple(names(item)))) for item in items]
    reach: dict[Hashable, set[int | None]] = defaultdict(set)
    for _, key, candidates in options:
        for templates, number in candidates:
            reach[key, templates].add(number)
    groups: dict[tuple[Hashable, tuple[str, ...]], list[tuple[int | None, T]]] = defaultdict(list)
    for item, key, candidates in options:
        templates, number = max(candidates, key=lambda each: len(reach[key, each[0]]))
        groups[key, templates].append((number, item))
    folded: list[Folded[T]] = []
    for (_, templates), members in groups.items():
        counts = Counter(number for number, _ in members)
        for count in dict.fromkeys(counts.values()):
            numbers = sorted(n for n in counts if counts[n] == count and n is not None)
            folded.append(
                Folded([item for n, item in members if counts[n] == count], templates, numbers)
            )
    return folded


@lru_cache(maxsize=65536)
def _templates(names: tuple[str, ...]) -> list[tuple[tuple[str, ...], int | None]]:
    """The names as they are, then each way to take one number out of some of them."""
    choices = [[None, *_numbers_to_try(name)] for name in names]
    found: list[tuple[tuple[str, ...], int | None]] = [(names, None)]
    for chosen in product(*choices):
        if len(numbers := {int(match[0]) for match in chosen if match}) == 1:
            templates = tuple(
                f"{name[: match.start()]}{_HOLE}{name[match.end() :]}" if match else name
                for name, match in zip(names, chosen, strict=True)
            )
            found.append((templates, numbers.pop()))
    return found


def _numbers_to_try(name: str) -> list[re.Match[str]]:
    """The first few and the last few. Optax puts many indices before a layer's number."""
    numbers = list(_NUMBER.finditer(name))
    return numbers[:_NUMBERS_TRIED] + numbers[_NUMBERS_TRIED:][-_NUMBERS_TRIED:]


def format_numbers(numbers: Sequence[int]) -> str:
    """Writes sorted numbers as ranges: `3`, or `{0..5,8}`."""
    runs = [list(run) for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    text = ",".join(
        f"{run[0][1]}..{run[-1][1]}" if len(run) > 1 else str(run[0][1]) for run in runs
    )
    return text if len(numbers) == 1 else f"{{{text}}}"


def parse_numbers(text: str, most: int) -> list[int]:
    """Reads `0..5,8`. Raises ValueError for an empty range, or more than `most` numbers."""
    ends = [part.split("..") for part in text.split(",")]
    runs = [range(int(each[0]), int(each[-1]) + 1) for each in ends]
    if not all(runs) or sum(map(len, runs)) > most:
        raise ValueError(f"the range {{{text}}} is empty, or longer than {most:,}")
    return [number for run in runs for number in run]


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts `layer2` before `layer10`."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", text)]
