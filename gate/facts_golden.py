"""The golden of collectives and shardings: TOML, with one line for each group of equal layers."""

import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec import Struct, structs

from ..passes.footprint import MemoryPeak
from ..support.errors import BadInput
from ..support.inline_toml import inline
from ..support.names import natural_order
from ..support.units import format_bytes
from . import format1, formats, ranges
from .comparison import Side, compare
from .golden import MARK, Golden, Observation, Outcome, Stored
from .keys import Table
from .problems import Problem, source_of
from .record import CollectiveRow, Record, Summary, TensorRow

Row = TypeVar("Row", CollectiveRow, TensorRow)

_FIRST_COLUMNS = ("kind", "runs_as", "axes", "group_size", "types")
_TABLES = ("mesh", "conditional_flops", "flops_by_precision", "kernel_elements", "loop_trips")
_BUFFERS_SHOWN = 3
_OWN_FORMAT = "recorded_in_format"
"""A release's record stays in its older format until there is an update under that release."""
# No program has this mesh, so the first record always states its own.
_BLANK = Summary(mesh=(("", 0),))


class _Rows(Struct, forbid_unknown_fields=True):
    collectives: tuple[CollectiveRow, ...] = ()
    arguments: tuple[TensorRow, ...] = ()
    results: tuple[TensorRow, ...] = ()
    host_transfers: tuple[CollectiveRow, ...] = ()


class _Document(Struct):
    jax: str
    mesh: dict[str, int]
    collectives: tuple[CollectiveRow, ...]
    arguments: tuple[TensorRow, ...]
    results: tuple[TensorRow, ...]
    host_transfers: tuple[CollectiveRow, ...] = ()
    config: str = ""
    from_jax: dict[str, Table] = {}


class FactsGolden(Golden[Record]):
    suffix = ".toml"
    format = formats.FORMAT

    def content(self, seen: Observation) -> Record:
        return Record.of(seen.report)

    def format_of(self, record: Record) -> int:
        return record.summary.format

    def describe_lacking(self, format: int) -> str:
        return formats.describe_lacking(format)

    def can_share(self, first: Record, second: Record, margin: float) -> bool:
        if self.format_of(first) != self.format_of(second) or self.format_of(first) == 1:
            return first == second
        if structs.replace(first, summary=second.summary) != second:
            return False
        return not compare(Side.of_record("", first), Side.of_record("", second), margin).differs

    def compare(self, record: Record, seen: Observation, label: str) -> Outcome:
        now = Side.of_report(f"now (JAX {seen.report.jax})", seen.report, self.format_of(record))
        if self.format_of(record) == 1:
            record = format1.migrated(record, seen.report, now.record)
        if record == now.record:
            return Outcome()
        found = compare(Side.of_record(label, record), now, seen.margin)
        if found.only_saves:
            note = f"it needs less memory or work than {label}; an update records the gain"
            return Outcome(notes=(note,))
        if not found.differs:
            return Outcome()
        suspects = [*found.added, *(change.after for change in found.changed)]
        suspects.sort(key=lambda fact: -fact.total_bytes)
        problem = Problem("differs from its golden.", evidence=found, source=source_of(*suspects))
        if found.peak_bytes.has_grown and seen.report.peak:
            return Outcome(problem, (_largest_buffers(seen.report.peak),))
        return Outcome(problem)

    def render(self, stored: Stored[Record]) -> str:
        (release, base), *others = stored.records.items()
        lines = [f"# {MARK} `bytes` is what a device sends in one execution."]
        header = {"format": self.format, "config": stored.config, "jax": release}
        lines += _assignments({key: value for key, value in header.items() if value})
        lines += [*_assignments(_table(base.summary, unlike=_BLANK)), *_arrays(base)]
        for release, record in others:
            lines += ["", f"[from_jax.{inline(release)}]"]
            lines += _assignments(_table(record.summary, unlike=base.summary))
            lines += _arrays(_without(base, record), "removed.")
            lines += _arrays(_without(record, base), "added.")
        return "\n".join(lines) + "\n"

    def parse(self, text: str) -> Stored[Record]:
        try:
            table = tomllib.loads(text)
            self.check_format(table.get("format"), _line_of("format", text))
            own = {key: table.pop(key) for key in list(table) if key in _Document.__struct_fields__}
            first = Summary(format=table.pop("format"), mesh=())
            summary = _summary(table | {"mesh": own.get("mesh", {})}, first)
            document = msgspec.convert(own, _Document)
            base = _record(summary, document)
            records = {document.jax: base}
            for release, section in document.from_jax.items():
                if release in records or (record := _applied(section, base)) is None:
                    raise ValueError(f"from_jax.{inline(release)} does not fit the lines above it")
                records[release] = record
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            cause = str(error).replace("`$.", "`")
            raise BadInput(f"{self.path}: {cause}; restore the file, or delete it") from None
        return Stored(records, document.config)


def _largest_buffers(peak: MemoryPeak) -> str:
    described = (
        f"{format_bytes(each.bytes)} of {each.type} ({each.source or each.name or each.category})"
        for each in peak.alive[:_BUFFERS_SHOWN]
    )
    return f"the largest buffers at the peak are now {', '.join(described)}"


def _line_of(key: str, text: str) -> int | None:
    return next((n for n, line in enumerate(text.split("\n"), 1) if line.startswith(key)), None)


def _table(summary: Summary, unlike: Summary) -> Table:
    """The keys in which `summary` differs from another. TOML has no None, so that is "?"."""
    table: Table = {}
    for key, value in structs.asdict(summary).items():
        if value != getattr(unlike, key):
            written = dict(value) if key in _TABLES else "?" if value is None else value
            table[_OWN_FORMAT if key == "format" else key] = written
    return table


def _summary(table: Table, base: Summary) -> Summary:
    """Reads back what `_table` wrote."""
    values = structs.asdict(base)
    for key, value in table.items():
        if key in _TABLES:
            value = tuple(msgspec.convert(value, dict[str, int]).items())
        if key not in (*Summary.__struct_fields__, _OWN_FORMAT):
            raise ValueError(f"unknown field `{key}`")
        values["format" if key == _OWN_FORMAT else key] = None if value == "?" else value
    summary = msgspec.convert(values, Summary)
    for folded in (summary.parameters, summary.scopes):
        ranges.unfold_names(folded)  # So that a damaged range is found as the file is read.
    return summary


def _assignments(table: Table) -> Iterator[str]:
    for key, value in table.items():
        if key == "scopes" and len(value) > 1:
            yield from (f"{key} = [", *(f"  {inline(scope)}," for scope in value), "]")
        else:
            yield f"{key} = {inline(value)}"


def _without(record: Record, other: Record) -> Record:
    return Record(
        record.summary,
        record.collectives - other.collectives,
        record.arguments - other.arguments,
        record.results - other.results,
        record.host_transfers - other.host_transfers,
    )


def _applied(section: Table, base: Record) -> Record | None:
    """The record that a `from_jax` section makes of `base`; None if it does not fit `base`."""
    sides = [msgspec.convert(section.pop(key, {}), _Rows) for key in ("removed", "added")]
    summary = _summary(section, base.summary)
    removed, added = (_record(summary, rows) for rows in sides)
    if _without(removed, base) != _record(summary, _Rows()):
        return None
    kept = _without(base, removed)
    return Record(
        summary,
        kept.collectives + added.collectives,
        kept.arguments + added.arguments,
        kept.results + added.results,
        kept.host_transfers + added.host_transfers,
    )


def _arrays(record: Record, prefix: str = "") -> Iterator[str]:
    for key, rows in (
        ("collectives", _folded(record.collectives, ("scope", "argument"))),
        ("host_transfers", _folded(record.host_transfers, ("scope", "argument"))),
        ("arguments", _folded(record.arguments, ("name",))),
        ("results", _folded(record.results, ("name",))),
    ):
        if rows:
            yield from (f"{prefix}{key} = [", *(f"  {row}," for row in rows), "]")
        elif not prefix and key != "host_transfers":
            yield f"{key} = []"


def _folded(rows: Counter[Row], named: tuple[str, ...]) -> list[str]:
    lines: list[tuple[object, ...]] = []
    for row, names, count in ranges.collapse(
        rows.elements(),
        lambda row: [getattr(row, key) for key in named],
        lambda row: structs.replace(row, **dict.fromkeys(named, "")),
    ):
        row = structs.replace(row, **dict(zip(named, names, strict=True)))
        if isinstance(row, CollectiveRow):
            row, count = structs.replace(row, count=count), 1
        is_backward = isinstance(row, CollectiveRow) and row.phase == "backward"
        table = msgspec.to_builtins(row)
        table = {key: table[key] for key in _FIRST_COLUMNS if key in table} | table
        lines += [(is_backward, natural_order(names[0]), inline(table))] * count
    return [str(line[-1]) for line in sorted(lines)]


def _record(summary: Summary, rows: _Rows | _Document) -> Record:
    return Record(
        summary,
        _unfolded(rows.collectives, ("scope", "argument")),
        _unfolded(rows.arguments, ("name",)),
        _unfolded(rows.results, ("name",)),
        _unfolded(rows.host_transfers, ("scope", "argument")),
    )


def _unfolded(rows: tuple[Row, ...], named: tuple[str, ...]) -> Counter[Row]:
    found, total = Counter[Row](), 0
    for row in rows:
        count = 1
        if isinstance(row, CollectiveRow):
            row, count = structs.replace(row, count=1), row.count
        expanded = ranges.expand([getattr(row, key) for key in named])
        if (total := total + count * len(expanded)) > ranges.MAX_ITEMS:
            raise ValueError(f"it lists more than {ranges.MAX_ITEMS:,} entries")
        for names in expanded:
            found[structs.replace(row, **dict(zip(named, names, strict=True)))] += count
    return found
