"""A golden file: what a program was, under each JAX release that made it different."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from ..passes.report import Report
from ..support.atomic import write_atomically
from ..support.errors import BadInput
from ..support.locks import locked
from ..support.release import release_numbers
from ..support.text import decode
from .difference import DEFAULT_MARGIN
from .problems import Problem

T = TypeVar("T")

MARK = "A shardcheck golden."
_MERGE_MARKER = re.compile(r"^(?:<{7}|={7}|>{7})(?: |$)", re.MULTILINE)


@dataclass(frozen=True)
class Observation:
    report: Report
    text: str = ""
    """The normalised IR, if a golden needs it."""
    margin: float = DEFAULT_MARGIN


@dataclass(frozen=True)
class Stored(Generic[T]):
    records: dict[str, T]
    """By JAX release, oldest first."""
    config: str = ""
    """The shardcheck.toml that wrote it, relative to the golden; empty if that is not known."""


@dataclass(frozen=True)
class Outcome:
    problem: Problem | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Golden(ABC, Generic[T]):
    """A release is compared with the newest record that is not newer, or else with the oldest."""

    path: Path
    config: str = ""
    """What an update writes as the golden's owner."""
    suffix: ClassVar[str]
    format: ClassVar[int]

    @abstractmethod
    def content(self, seen: Observation) -> T: ...

    @abstractmethod
    def parse(self, text: str) -> Stored[T]: ...

    @abstractmethod
    def render(self, stored: Stored[T]) -> str:
        """Writes the first record whole, and the others as their differences from it."""

    @abstractmethod
    def compare(self, record: T, seen: Observation, label: str) -> Outcome: ...

    @abstractmethod
    def format_of(self, record: T) -> int: ...

    @abstractmethod
    def describe_lacking(self, format: int) -> str:
        """Names the facts that an older format does not record."""

    def can_share(self, first: T, second: T, margin: float) -> bool:
        """Whether two releases' records are so alike that one serves for both."""
        return first == second

    def read(self) -> Stored[T]:
        """A missing file has no records."""
        try:
            text = decode(self.path.read_bytes(), str(self.path))
        except FileNotFoundError:
            return Stored({})
        except OSError as error:
            raise BadInput(f"cannot read {self.path}: {error.strerror}") from None
        if marker := _MERGE_MARKER.search(text):
            line = text.count("\n", 0, marker.start()) + 1
            raise BadInput(
                f"{self.path}:{line}: a merge marker; keep either side, or delete the file, "
                "and then update it"
            )
        stored = self.parse(text)
        return replace(stored, records=_in_order(stored.records))

    def has_format_1_for(self, release: str) -> bool:
        records = self.read().records
        return bool(records) and self.format_of(records[serving(records, release)]) == 1

    def check(self, seen: Observation) -> Outcome:
        if not (records := self.read().records):
            return Outcome(Problem(f"the golden {self.path} is missing"))
        release = serving(records, seen.report.jax)
        label = f"{self.path} (JAX {release})" if release != seen.report.jax else str(self.path)
        outcome = self.compare(records[release], seen, label)
        if (format := self.format_of(records[release])) == self.format:
            return outcome
        note = (
            f"{self.path} has format {format}; an update would add {self.describe_lacking(format)}"
        )
        return replace(outcome, notes=(*outcome.notes, note))

    def update(self, seen: list[Observation], *, forget_others: bool = False) -> list[str] | None:
        """Returns the other releases, whose records stay as they were; None if nothing changed."""
        try:
            with _locked(self.path.parent):
                old = self.read()
                records = self._merged({} if forget_others else old.records, seen)
                if old == Stored(records, self.config):
                    return None
                write_atomically(self.path, self.render(Stored(records, self.config)).encode())
        except OSError as error:
            raise BadInput(f"cannot write {self.path}: {error.strerror}") from None
        updated = {each.report.jax for each in seen}
        kept = [name for name in old.records if name not in updated]
        return kept if len(records) > 1 and not forget_others else []

    def _merged(self, old: dict[str, T], seen: list[Observation]) -> dict[str, T]:
        new, margin = {each.report.jax: self.content(each) for each in seen}, seen[0].margin
        if not old:
            return self._without_repeats(new, margin)
        kept = dict(old)
        for each in seen:
            name = serving(kept, each.report.jax)
            is_old = self.format_of(kept[name]) < self.format
            if is_old and self.compare(kept[name], each, "") == Outcome():
                kept[name] = new[each.report.jax]

        def is_served(release: str) -> bool:
            if release in kept:
                return kept[release] == new[release]
            return self.can_share(kept[serving(kept, release)], new[release], margin)

        return kept if all(map(is_served, new)) else self._without_repeats(kept | new, margin)

    def _without_repeats(self, records: dict[str, T], margin: float) -> dict[str, T]:
        distinct: list[tuple[str, T]] = []
        for name, record in _in_order(records).items():
            if not distinct or not self.can_share(distinct[-1][1], record, margin):
                distinct.append((name, record))
        return dict(distinct)

    def check_format(self, number: object, line: int | None = None) -> None:
        place = f"{self.path}:{line}" if line else self.path
        if type(number) is not int or number < 1:
            raise BadInput(
                f"{place}: not a golden, as it states no format; if the file is your own, rename "
                "the case, and otherwise delete it and update"
            )
        if number > self.format:
            raise BadInput(
                f"{place}: format {number} is newer than {self.format}, the newest that this "
                "shardcheck reads; upgrade shardcheck"
            )


def serving(records: dict[str, T], release: str) -> str:
    earlier = [name for name in records if release_numbers(name) <= release_numbers(release)]
    return release if release in records else (earlier or list(records)[:1])[-1]


def is_golden(path: Path) -> bool:
    """Other files in the folder are the user's own, and are left alone."""
    with suppress(OSError), path.open("rb") as file:
        return MARK.encode() in file.readline(200)
    return False


def _in_order(records: dict[str, T]) -> dict[str, T]:
    return {name: records[name] for name in sorted(records, key=release_numbers)}


@contextmanager
def _locked(folder: Path) -> Generator[None]:
    """Runs under two releases may update one golden at once."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder) as has_lock:
        # Without the lock, as on NFS, such a file may be another run's write in progress.
        for leftover in filter(is_golden, folder.glob(".*.partial")) if has_lock else ():
            leftover.unlink()
        yield
