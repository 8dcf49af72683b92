"""Migrates a record of golden format 1, which has fewer facts, for a comparison with a program.

Each old row that the program still matches takes the facts that it lacks from the program. So the
golden passes and fails on what it recorded, and on nothing else.
"""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator

from msgspec.structs import replace

from ..ir.types import TensorType
from ..lowering.options import AS_FOR_FORMAT_1, CompileOptions
from ..passes.report import CollectiveFact, Report
from ..support.names import dotted, natural_order
from .record import CollectiveRow, Record, TensorRow, split_name, types_of

# Format 1 took these parts of a scope for JAX's own, wherever they stood.
_HIDDEN_SCOPE = re.compile(r".*->.*|while|body|cond|body_pred|scan")

Traits = Iterable[tuple[str, Hashable]]
"""Names, each beside one of the things that are known of it."""


def migrated(old: Record, report: Report, current: Record) -> Record:
    """Converts a record of format 1 so that it can be compared with `current`, that of `report`."""
    candidates: dict[CollectiveRow, list[CollectiveFact]] = defaultdict(list)
    for fact in report.collectives:
        candidates[_as_recorded(fact)].append(fact)
    now = [row for row, facts in candidates.items() for _ in facts]
    rows, arguments = _with_current_names(old, now, current, report.scopes)
    templates = {(row.kind, row.axes): row for row in current.collectives}

    collectives = Counter(map(CollectiveRow.of, report.unknown_collectives))
    bytes_sent = report.totals.bytes_sent
    for row in rows:
        if partners := candidates.get(_comparable(row)):
            fact = partners.pop()
            collectives.update(CollectiveRow.of(fact.at(site)) for site in fact.call_sites)
        else:
            collectives[_filled_in(row, templates.get((row.kind, row.axes), row))] += 1
            bytes_sent += row.as_fact().total_bytes
    bytes_sent -= sum(fact.total_bytes for facts in candidates.values() for fact in facts)
    return Record(
        replace(current.summary, mesh=old.summary.mesh, bytes_sent=max(bytes_sent, 0)),
        collectives,
        _completed(arguments, current.arguments),
        _completed(old.results.elements(), current.results),
        current.host_transfers,
    )


def _as_recorded(fact: CollectiveFact) -> CollectiveRow:
    """The row that format 1 has for the collective, whatever its number of call sites."""
    is_static = not any(site.conditions for site in fact.call_sites)
    row = CollectiveRow(
        kind=fact.kind,
        axes=tuple(fact.axes),
        types=types_of(fact),
        scope=_scope_as_recorded(fact.scope),
        argument=(fact.argument or "") if fact.argument_is_exact else "",
        phase=fact.phase,
        in_loop=fact.in_loop,
        executions=(fact.executions or 0) if is_static else "?",
        bytes=_bytes_as_recorded(fact),
    )
    return _comparable(row)


def _comparable(row: CollectiveRow) -> CollectiveRow:
    return replace(row, argument=dotted(row.argument))


def _scope_as_recorded(scope: str) -> str:
    if ";" in scope:
        scope = scope.partition(";")[0].rpartition("/")[0]
    parts: list[str] = []
    for part in scope.split("/"):
        if not _HIDDEN_SCOPE.fullmatch(part) and parts[-1:] != [part]:
            parts.append(part)
    return "/".join(parts)


def _bytes_as_recorded(fact: CollectiveFact) -> int:
    """Returns a collective's bytes as format 1 counted them: whole buffers, and no fusion."""
    operands, results = (
        [TensorType.parse(text).bytes for text in side] for side in (fact.operands, fact.results)
    )
    size = fact.group_size
    if size <= 1:
        return 0
    if fact.kind in ("collective_permute", "collective_broadcast"):
        return sum(results)
    moved = operands[0] if fact.kind == "ragged_all_to_all" else max(sum(operands), sum(results))
    return moved * (size - 1) * (2 if fact.kind == "all_reduce" else 1) // size


def _filled_in(row: CollectiveRow, like: CollectiveRow) -> CollectiveRow:
    """Takes the missing facts from a similar row, so that only true differences are shown."""
    recorded = ("types", "scope", "argument", "phase", "in_loop", "executions", "bytes")
    return replace(like, **{name: getattr(row, name) for name in recorded})


def _completed(old: Iterable[TensorRow], current: Iterable[TensorRow]) -> Counter[TensorRow]:
    by_name = {dotted(row.name): row for row in current}
    completed = Counter[TensorRow]()
    for row in old:
        like = by_name.get(dotted(row.name), row)
        recorded = ("name", "type", "sharding", "unreduced")
        completed[replace(like, **{name: getattr(row, name) for name in recorded})] += 1
    return completed


def _with_current_names(
    old: Record, now: list[CollectiveRow], current: Record, scopes: Iterable[str]
) -> tuple[list[CollectiveRow], list[TensorRow]]:
    """Renames what is gone to what is new and in every other way equal; format 1 has no order."""
    rows = list(map(_comparable, old.collectives.elements()))
    arguments = list(old.arguments.elements())
    for by_scope in (True, False):
        pairs = _pairs(
            _of_parameters(rows, arguments, by_scope),
            _of_parameters(now, current.arguments.elements(), by_scope),
        )
        rows = [replace(row, argument=_renamed(row.argument, pairs)) for row in rows]
        arguments = [replace(row, name=_renamed(row.name, pairs)) for row in arguments]
    # A collective that leaves a scope which still exists has moved.
    staying, known = {"", *map(_scope_as_recorded, scopes)}, {row.scope for row in rows}
    pairs = _pairs(
        ((row.scope, replace(row, scope="")) for row in rows if row.scope not in staying),
        ((row.scope, replace(row, scope="")) for row in now if row.scope not in known),
    )
    return [replace(row, scope=pairs.get(row.scope, row.scope)) for row in rows], arguments


def _renamed(name: str, pairs: dict[str, str]) -> str:
    parameter, path = split_name(name)
    return name and pairs.get(parameter, parameter) + path


def _of_parameters(
    rows: Iterable[CollectiveRow], arguments: Iterable[TensorRow], by_scope: bool
) -> Iterator[tuple[str, Hashable]]:
    for tensor in arguments:
        parameter, path = split_name(tensor.name)
        yield parameter, (dotted(path), tensor.type, tensor.sharding, tensor.unreduced)
    for row in rows:
        if row.argument:
            parameter, path = split_name(row.argument)
            yield parameter, replace(row, argument=path, scope=row.scope if by_scope else "")


def _pairs(before: Traits, after: Traits) -> dict[str, str]:
    old, new = _by_name(before), _by_name(after)
    candidates: dict[Hashable, list[str]] = defaultdict(list)
    for name in sorted(new.keys() - old.keys(), key=natural_order, reverse=True):
        candidates[new[name]].append(name)
    gone = sorted(old.keys() - new.keys(), key=natural_order)
    return {name: candidates[old[name]].pop() for name in gone if candidates[old[name]]}


def _by_name(traits: Traits) -> dict[str, Hashable]:
    counted: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for name, trait in traits:
        counted[name][trait] += 1
    return {name: frozenset(each.items()) for name, each in counted.items()}


def as_compiled_for_format_1(options: CompileOptions) -> CompileOptions:
    """Returns the options that compile a program as it was compiled for a golden of format 1."""
    return dataclasses.replace(options, xla_option=(*options.xla_option, AS_FOR_FORMAT_1))
