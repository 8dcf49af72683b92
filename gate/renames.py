"""Sees through renamed parameters and axes, and scopes that were renamed, added or removed.

A name is taken as renamed only if a new one stands at its place in the program's order. What the
name covers plays no part, so a rename cannot hide a collective that moved or a swapped sharding.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from msgspec.structs import replace

from ..ir.formulas import BEFORE_DRAWS
from .decisions import with_parameters_renamed, with_tests_rewritten, without_details
from .ranges import unfold_names
from .record import CollectiveRow, Record, Summary, TensorRow, split_name

ScopePath = tuple[str, ...]


@dataclass(frozen=True)
class Names:
    """Translates one side's names into a form that both sides share."""

    parameters: dict[str, str]
    scopes: dict[str, str]
    has_tests: bool = True
    """False if the sides describe their branches and loops in ways that cannot be compared."""
    has_draws: bool = True
    """False if one side does not name the random draws of its tests."""

    def place(self, text: str) -> str:
        """Translates a text that names branches and loops."""
        if not self.has_tests:
            return without_details(text)
        return with_tests_rewritten(text, self._test)

    def _test(self, test: str) -> str:
        compared = test if self.has_draws else test.partition(BEFORE_DRAWS)[0]
        return with_parameters_renamed(compared, self.parameters)

    def argument(self, name: str) -> str:
        parameter, path = split_name(name)
        return name and self.parameters.get(parameter, parameter) + path

    def scope(self, scope: str) -> str:
        return self.scopes.get(scope, scope)


def common_names(before: Summary, after: Summary) -> tuple[Names, Names]:
    parameters = _renames(unfold_names(before.parameters), unfold_names(after.parameters))
    if before.scopes == after.scopes:
        return Names(parameters, {}), Names({}, {})
    old, new = _common_scopes(unfold_names(before.scopes), unfold_names(after.scopes))
    return Names(parameters, old), Names({}, new)


def renamed_axes(before: Summary, after: Summary) -> dict[str, str]:
    return _renames(list(dict(before.mesh)), list(dict(after.mesh)))


def with_axes_renamed(record: Record, renames: dict[str, str]) -> Record:
    def axes(names: Iterable[str]) -> tuple[str, ...]:
        parts = (name.partition(":(") for name in names)
        return tuple(renames.get(name, name) + mark + rest for name, mark, rest in parts)

    def collective(row: CollectiveRow) -> CollectiveRow:
        before, words, order = row.groups.partition("ordered by ")
        return replace(
            row, axes=axes(row.axes), groups=before + words + ",".join(axes(order.split(",")))
        )

    def tensor(row: TensorRow) -> TensorRow:
        sharding = "?" if row.sharding == "?" else tuple(map(axes, row.sharding))
        return replace(row, sharding=sharding, unreduced=axes(row.unreduced))

    mesh = tuple((renames.get(name, name), size) for name, size in record.summary.mesh)
    return replace(
        record,
        summary=replace(record.summary, mesh=mesh),
        collectives=Counter(map(collective, record.collectives.elements())),
        arguments=Counter(map(tensor, record.arguments.elements())),
        results=Counter(map(tensor, record.results.elements())),
    )


def _renames(before: Sequence[str], after: Sequence[str]) -> dict[str, str]:
    """Pairs the names that are gone with new ones that stand between the same neighbours."""
    if before == after:
        return {}
    gone, new = set(before) - set(after), set(after) - set(before)
    renames: dict[str, str] = {}
    for _, start, end, first, last in SequenceMatcher(None, before, after, False).get_opcodes():
        old_names = [name for name in before[start:end] if name in gone]
        new_names = [name for name in after[first:last] if name in new]
        if len(old_names) == len(new_names):
            renames.update(zip(old_names, new_names, strict=True))
    return renames


def _common_scopes(before: list[str], after: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Maps each side's scopes to what is left of them without the parts that the other lacks."""
    old = {scope: tuple(scope.split("/")) for scope in before}
    new = {scope: tuple(scope.split("/")) for scope in after}
    renames = _renames(_parts(old.values()), _parts(new.values()))
    old = {scope: tuple(renames.get(part, part) for part in path) for scope, path in old.items()}
    shared = set(_parts(old.values())) & set(_parts(new.values()))
    old, new = (
        {scope: tuple(part for part in path if part in shared) for scope, path in side.items()}
        for side in (old, new)
    )
    # A name that both sides have may still be new, or gone, in one place.
    new = _within(new, old.values())
    old = _within(old, new.values())
    return _joined(old), _joined(new)


def _parts(paths: Iterable[ScopePath]) -> list[str]:
    return list(dict.fromkeys(part for path in paths for part in path))


def _within(paths: dict[str, ScopePath], others: Iterable[ScopePath]) -> dict[str, ScopePath]:
    """Drops each part that leads out of the tree that `others` form."""
    known = {other[:length] for other in others for length in range(len(other) + 1)}
    reduced: dict[str, ScopePath] = {}
    for scope, path in paths.items():
        kept: ScopePath = ()
        for part in path:
            if (*kept, part) in known:
                kept = (*kept, part)
        reduced[scope] = kept
    return reduced


def _joined(paths: dict[str, ScopePath]) -> dict[str, str]:
    return {scope: "/".join(path) for scope, path in paths.items()}
