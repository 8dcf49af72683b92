"""Compares two programs' records. The gate, `diff` and the Python API all come here."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from msgspec import structs

from ..ir.walks import RESHARDS
from ..passes.report import CollectiveFact, Effect, Report, bytes_in_a_step
from ..support.errors import BadInput
from ..support.names import dotted, natural_order
from . import decisions, format1, formats
from .difference import DEFAULT_MARGIN, Change, Difference, Estimate, ShardingChange
from .record import CollectiveRow, Record, Summary, TensorRow, at_each_call_site
from .renames import Names, common_names, renamed_axes, with_axes_renamed

# Below these, a change is a few small temporaries, whatever share of a small program it is.
_LEAST_BYTES, _LEAST_FLOPS, _LEAST_ELEMENTS, _LEAST_TRIPS = 1 << 20, 1e6, 1e5, 100
_DETAILS = ("runs_as", "group_size", "asynchronous", *Effect.__struct_fields__)


@dataclass(frozen=True)
class Side:
    """A record, and its collectives in the form that is shown."""

    label: str
    record: Record
    facts: Sequence[CollectiveFact]
    host_transfers: Sequence[CollectiveFact]

    @classmethod
    def of_report(cls, label: str, report: Report, beside_format: int = formats.FORMAT) -> "Side":
        """Beside a golden of format 2, loops and branches are named by their constants."""
        record, facts = Record.of(report, beside_format), at_each_call_site(report)
        if beside_format == 2:
            facts = [_without_tests(fact) for fact in facts]
            flops = tuple(report.work.conditional_flops.items()) if report.work else ()
            summary = structs.replace(record.summary, conditional_flops=flops)
            record = structs.replace(record, summary=summary)
        return cls(label, record, facts, report.host_transfers)

    @classmethod
    def of_record(cls, label: str, record: Record) -> "Side":
        tables = record.collectives, record.host_transfers
        return cls(label, record, *([row.as_fact() for row in each.elements()] for each in tables))


def _without_tests(fact: CollectiveFact) -> CollectiveFact:
    (site,) = fact.call_sites
    conditions = tuple(each.without_test() for each in site.conditions)
    return replace(fact, call_sites=(replace(site, conditions=conditions),))


@dataclass(frozen=True)
class _NamedRow:
    fact: CollectiveFact
    row: CollectiveRow
    """With the names that both sides share."""
    is_older: bool
    """Whether its side has an older format than the other."""


Likeness = Callable[[_NamedRow], Hashable | None]


def _place(entry: _NamedRow) -> Hashable:
    return entry.row.scope, entry.row.phase, entry.row.kind, entry.row.argument


def _traffic(entry: _NamedRow) -> Hashable:
    return entry.row.kind, entry.row.axes, entry.row.types, entry.row.argument


# These pair a removed collective with an added one, to show them as one change. What one leaves
# unpaired is tried by the next.
_LIKENESSES: tuple[Likeness, ...] = (
    lambda entry: (_place(entry), _traffic(entry)),
    lambda entry: (
        (entry.row.phase, entry.row.kind, entry.row.argument) if entry.row.argument else None
    ),
    lambda entry: (_place(entry), *(type.partition("[")[2] for type in entry.fact.results)),
    _traffic,
)
# These say so little that they pair only collectives for which there is no other candidate.
_WEAK_LIKENESSES: tuple[Likeness, ...] = (lambda entry: (_place(entry), entry.fact.source), _place)


def compare_reports(
    before: Report | Record,
    after: Report | Record,
    labels: tuple[str, str],
    margin: float = DEFAULT_MARGIN,
) -> Difference:
    """Compares two programs. Either may be a golden's record."""
    found = compare(_side(labels[0], before, after), _side(labels[1], after, before), margin)
    reports = [each for each in (before, after) if isinstance(each, Report)]
    old, new = (
        each.totals.estimated_seconds if isinstance(each, Report) else None
        for each in (before, after)
    )
    notes = [note for report in reports for note in notes_on(report)]
    for number in (each.summary.format for each in (before, after) if isinstance(each, Record)):
        if lacking := formats.describe_lacking(number):
            notes.append(f"a golden of format {number} does not record {lacking}")
    return replace(found, seconds=(old, new), notes=tuple(dict.fromkeys(notes)))


def _side(label: str, program: Report | Record, other: Report | Record) -> Side:
    if isinstance(program, Report):
        format = other.summary.format if isinstance(other, Record) else formats.FORMAT
        return Side.of_report(label, program, format)
    if isinstance(other, Record):
        if (program.summary.format == 1) != (other.summary.format == 1):
            raise BadInput("the two goldens have different formats; compare each with its target")
    elif program.summary.format == 1:
        program = format1.migrated(program, other, Record.of(other, beside_format=1))
    return Side.of_record(label, program)


def notes_on(report: Report) -> list[str]:
    """What a comparison of this program cannot vouch for."""
    unknown = (each.message for each in report.findings if each.rule == "unknown-collective")
    notes = [*report.caveats, *unknown]
    if report.is_backend_assumed and report.backend_dependent_ops:
        ops = ", ".join(dict.fromkeys(each.op for each in report.backend_dependent_ops))
        notes.append(
            f"these are the CPU's collectives; other back ends partition {ops} differently"
        )
    return notes


def compare(before: Side, after: Side, margin: float = DEFAULT_MARGIN) -> Difference:
    check_margin(margin)
    if not (renames := renamed_axes(before.record.summary, after.record.summary)):
        return _compare(before, after, margin)
    renamed = Side.of_record(before.label, with_axes_renamed(before.record, renames))
    found = _compare(renamed, after, margin)
    meshes = dict(before.record.summary.mesh), found.meshes[1]
    found = replace(found, meshes=meshes, renamed_axes=renames)
    if found.only_saves or not found.differs:
        return found
    # Another mesh may only look like a rename, so the reading that explains more is shown.
    return min(_compare(before, after, margin), found, key=_count_of_changes)


def _count_of_changes(difference: Difference) -> int:
    lists = difference.added, difference.removed, difference.changed, difference.shardings
    return sum(map(len, lists))


def _compare(before: Side, after: Side, margin: float) -> Difference:
    lacking = formats.lacking_in(min(side.record.summary.format for side in (before, after)))
    old, new = (formats.without(side.record.summary, lacking) for side in (before, after))
    old_names, new_names = common_names(old, new)
    if formats.BRANCH_TESTS in lacking and any(map(_has_tests, (before, after))):
        # Two goldens, of which one has only the constants and the other only the tests.
        old_names, new_names = (replace(each, has_tests=False) for each in (old_names, new_names))
    if formats.DRAWS in lacking:
        old_names, new_names = (replace(each, has_draws=False) for each in (old_names, new_names))
    removed = _entries(before, old_names, lacking, is_older=old.format < new.format)
    added = _entries(after, new_names, lacking, is_older=new.format < old.format)
    tests = decisions.changed_tests(
        _places(old, old_names, removed), _places(new, new_names, added)
    )
    same, removed, added = _pair(removed, added, lambda entry: entry.row.meaning())
    for absent in _absent_fields([*removed, *added], lacking):
        pairs, removed, added = _pair(removed, added, partial(_meaning_without, absent))
        same += pairs
    if formats.SCOPES_OF_SLICES in lacking:
        pairs, removed, added = _pair_with_outer_scopes(removed, added)
        same += pairs
    changed: list[Change] = []
    for likeness in _LIKENESSES + _WEAK_LIKENESSES:
        key = _if_unique(likeness, removed, added) if likeness in _WEAK_LIKENESSES else likeness
        pairs, removed, added = _pair(removed, added, key)
        changed += (Change(a.fact, b.fact, _details(a.row, b.row)) for a, b in pairs)
    arguments = (
        structs.replace(row, name=old_names.argument(row.name)) for row in before.record.arguments
    )
    shardings = [
        *_sharding_changes(arguments, after.record.arguments, lacking),
        *_sharding_changes(before.record.results, after.record.results, lacking),
    ]
    peak = _estimate(old.peak_bytes, new.peak_bytes, margin, _LEAST_BYTES)
    flops = _estimate(old.flops, new.flops, margin, _LEAST_FLOPS)

    def by_place(field: str, least: float) -> dict[str, Estimate]:
        was = _totals_by_place(getattr(old, field), old_names, tests)
        now = _totals_by_place(getattr(new, field), new_names, {})
        return {key: _estimate(was[key], now[key], margin, least) for key in [*was, *now]}

    conditional = by_place("conditional_flops", _LEAST_FLOPS)
    by_precision = _with_moves_marked(by_place("flops_by_precision", _LEAST_FLOPS))
    kernels = by_place("kernel_elements", _LEAST_ELEMENTS)
    trips = by_place("loop_trips", _LEAST_TRIPS)
    tables = conditional, by_precision, kernels, trips
    estimates = [peak, flops, *(each for table in tables for each in table.values())]
    has_grown = any(each.has_grown for each in estimates)
    fails = any((added, removed, changed, shardings, tests, _exact(old) != _exact(new), has_grown))
    saves = any(each.has_shrunk for each in estimates)
    return Difference(
        labels=(before.label, after.label),
        differs=fails or saves,
        only_saves=saves and not fails,
        bytes_before=old.bytes_sent,
        bytes_after=new.bytes_sent,
        unchanged=len(same),
        added=[entry.fact for entry in added],
        removed=[entry.fact for entry in removed],
        changed=changed,
        shardings=shardings,
        meshes=(dict(old.mesh), dict(new.mesh)),
        device_orders=(old.device_order, new.device_order),
        peak_bytes=peak,
        flops=flops,
        bytes_by_axes=_bytes_by_axes(before.facts, after.facts),
        conditional_flops=conditional,
        offloaded_bytes=(old.offloaded_bytes, new.offloaded_bytes),
        flops_by_precision=by_precision,
        kernel_elements=kernels,
        loop_trips=trips,
        compiler_options=(old.compiler_options, new.compiler_options),
        has_host_transfers=any(_host_transfers(side, lacking) for side in (before, after)),
        changed_tests=tuple(tests.items()),
    )


def _with_moves_marked(flops: dict[str, Estimate]) -> dict[str, Estimate]:
    """Work that moves to another type or precision has no margin, however small its share."""
    gains = {key: (each.after or 0) - (each.before or 0) for key, each in flops.items()}
    fallen = [key for key, gain in gains.items() if gain < 0]
    risen = [key for key, gain in gains.items() if gain > 0]
    marked = dict(flops)
    for fell, rose in product(fallen, risen):
        is_same_place = fell.partition(" in ")[2] == rose.partition(" in ")[2]
        is_move = gains[rose] == -gains[fell] or min(-gains[fell], gains[rose]) > _LEAST_FLOPS
        if is_same_place and is_move:
            marked[fell] = replace(flops[fell], has_shrunk=True)
            marked[rose] = replace(flops[rose], has_grown=True)
    return marked


def _exact(summary: Summary) -> Hashable:
    """The facts that have no margin."""
    # An axis of size 1 moves nothing. A sharding that gains or loses one still differs.
    axes = tuple((name, size) for name, size in summary.mesh if size > 1)
    sizes = summary.bytes_sent, summary.offloaded_bytes
    return axes, summary.device_order, sizes, summary.compiler_options


def _has_tests(side: Side) -> bool:
    sites = (site for fact in side.facts for site in fact.call_sites)
    places = (place for place, _ in side.record.summary.conditional_flops)
    conditions = [each for site in sites for each in site.conditions]
    conditions += (each for place in places for each in decisions.conditions_in(place))
    return any(each.test for each in conditions)


def _places(summary: Summary, names: Names, entries: Iterable[_NamedRow]) -> list[str]:
    """Every text that may name a branch or a loop."""
    tables = summary.flops_by_precision, summary.kernel_elements, summary.loop_trips
    places = [names.place(place) for table in tables for place, _ in table]
    return places + sorted(str(entry.row.executions) for entry in entries)


def _totals_by_place(
    amounts: Iterable[tuple[str, int]], names: Names, new_tests: dict[str, str]
) -> Counter[str]:
    """Work under a test that changed is listed under the new one, since it did not go away."""
    totals = Counter[str]()
    for place, amount in amounts:
        key = decisions.CONDITION.sub(lambda m: new_tests.get(m[0], m[0]), names.place(place))
        totals[key] += amount
    return totals


def _pair_with_outer_scopes(
    before: Sequence[_NamedRow], after: Sequence[_NamedRow]
) -> tuple[list[tuple[_NamedRow, _NamedRow]], list[_NamedRow], list[_NamedRow]]:
    """Pairs the reshards in loops that an older golden has in a scope around today's."""
    pairs: list[tuple[_NamedRow, _NamedRow]] = []
    for scope in {each.row.scope for each in (*before, *after) if each.is_older}:

        def key(entry: _NamedRow, scope: str = scope) -> Hashable:
            row = entry.row
            is_inside = not entry.is_older and f"{row.scope}/".startswith(scope and f"{scope}/")
            if row.in_loop and row.kind in RESHARDS and (row.scope == scope or is_inside):
                return structs.replace(row, scope="").meaning()
            return None

        found, before, after = _pair(before, after, key)
        pairs += found
    return pairs, list(before), list(after)


def check_margin(margin: float) -> None:
    if not margin >= 0:
        raise BadInput(f"the margin is a share such as 0.1, and cannot be {margin}")


def _host_transfers(side: Side, lacking: dict[str, str]) -> Sequence[CollectiveFact]:
    return () if "host_transfers" in lacking else side.host_transfers


def _entries(
    side: Side, names: Names, lacking: dict[str, str], *, is_older: bool
) -> list[_NamedRow]:
    entries: list[_NamedRow] = []
    for fact in (*side.facts, *_host_transfers(side, lacking)):
        row = CollectiveRow.of(fact)
        if isinstance(row.executions, str):
            row = structs.replace(row, executions=names.place(row.executions))
        shared = {"scope": names.scope(row.scope), "argument": names.argument(row.argument)}
        entries.append(_NamedRow(fact, structs.replace(row, **shared), is_older))
    return entries


def _absent_fields(
    entries: Iterable[_NamedRow], lacking: dict[str, str]
) -> list[dict[str, object]]:
    """Each set of lacking fields that an older row leaves out, smallest first, with their defaults.

    An older format may have recorded a field for some rows, and it is compared for those.
    """
    defaults = formats.defaults_of(CollectiveRow, lacking).items()
    found = {
        tuple((name, value) for name, value in defaults if getattr(entry.row, name) == value)
        for entry in entries
        if entry.is_older
    }
    return [dict(each) for each in sorted(filter(None, found), key=len)]


def _meaning_without(absent: dict[str, object], entry: _NamedRow) -> Hashable:
    return (entry.row if entry.is_older else structs.replace(entry.row, **absent)).meaning()


def _estimate(before: float | None, after: float | None, margin: float, least: float) -> Estimate:
    if before is None or after is None:
        # A figure that was known and no longer is may be anything.
        return Estimate(before, after, has_grown=before is not None)
    allowed = max(before * margin, least if margin else 0)
    return Estimate(before, after, after - before > allowed, before - after > allowed)


def _bytes_by_axes(*sides: Sequence[CollectiveFact]) -> dict[str, tuple[int, int]]:
    groups: dict[str, tuple[list[CollectiveFact], ...]] = defaultdict(lambda: ([], []))
    for number, facts in enumerate(sides):
        for fact in facts:
            if fact.axes:
                groups[",".join(fact.axes)][number].append(fact)
    return {axes: (bytes_in_a_step(a), bytes_in_a_step(b)) for axes, (a, b) in groups.items()}


def _details(before: CollectiveRow, after: CollectiveRow) -> tuple[str, ...]:
    def shown(row: CollectiveRow, name: str) -> str:
        value = getattr(row, name)
        default = {"runs_as": row.kind, "offset": 0, "asynchronous": False}.get(name, "the default")
        return str(list(row.dimensions) if name == "dimensions" else value or default)

    return tuple(
        f"{name}: {shown(before, name)} -> {shown(after, name)}"
        for name in _DETAILS
        if getattr(before, name) != getattr(after, name)
    )


def _if_unique(likeness: Likeness, *sides: Sequence[_NamedRow]) -> Likeness:
    counts = [Counter(map(likeness, side)) for side in sides]
    return lambda entry: likeness(entry) if all(c[likeness(entry)] == 1 for c in counts) else None


def _pair(
    before: Sequence[_NamedRow], after: Sequence[_NamedRow], key: Likeness
) -> tuple[list[tuple[_NamedRow, _NamedRow]], list[_NamedRow], list[_NamedRow]]:
    """Returns the pairs with equal keys, and what is left of each side."""
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, entry in enumerate(before):
        waiting[key(entry)].append(index)
    waiting.pop(None, None)
    pairs: list[tuple[_NamedRow, _NamedRow]] = []
    left, unpaired = dict(enumerate(before)), list[_NamedRow]()
    for entry in after:
        if partners := waiting.get(key(entry)):
            pairs.append((left.pop(partners.popleft()), entry))
        else:
            unpaired.append(entry)
    return pairs, list(left.values()), unpaired


def _sharding_changes(
    before: Iterable[TensorRow], after: Iterable[TensorRow], lacking: dict[str, str]
) -> list[ShardingChange]:
    old, new = (_layouts(formats.without(row, lacking) for row in side) for side in (before, after))
    changes: list[ShardingChange] = []
    for key, (name, _) in (old | new).items():
        was, now = (side[key][1] if key in side else None for side in (old, new))
        if was != now:
            changes.append(ShardingChange(name, was, now))
    return changes


def _layouts(rows: Iterable[TensorRow]) -> dict[tuple[str, int], tuple[str, str]]:
    """Each name and layout. The keys `0` and `'0'` are one when dotted, so repeats are counted."""
    seen = Counter[str]()
    layouts: dict[tuple[str, int], tuple[str, str]] = {}
    for row in sorted(rows, key=lambda row: natural_order(row.name)):
        seen[name := dotted(row.name)] += 1
        layouts[name, seen[name]] = row.name, row.as_tensor().layout
    return layouts
