"""A difference as text for a terminal, or as Markdown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...gate.difference import Change, Difference, Estimate
from ...gate.record import CollectiveRow
from ...passes.report import CollectiveFact
from ...support.names import fold, plain
from ...support.text import markdown
from ...support.units import format_bytes, format_flops, format_seconds
from . import labels, rows
from .table import COLLECTIVE_HEADERS, MOVABLE, collective_cells
from .terminal import Page

SHARDING_HEADERS = ("count", "name", "before", "after")
_MOVABLE = {"also changed": "also changed: ", **MOVABLE, "change": ""}


class _Table(NamedTuple):
    title: str
    headers: Sequence[str]
    cells: list[list[str]]
    footnote: str = ""


@dataclass(frozen=True)
class MarkedRow:
    """`+` is added and `-` removed; a changed collective is a `~` row and then a `>` row."""

    mark: str
    row: rows.FoldedCollectives
    details: str = ""

    @property
    def is_before(self) -> bool:
        return self.mark in ("-", "~")


def headline(difference: Difference) -> str:
    """The change in bytes sent, and before it any change of the mesh, a test, memory or work."""
    parts = _causes(difference)
    parts += [
        f"{_change(estimate.before or 0, estimate.after or 0, format)} {what}"
        for what, estimate, format in _estimates(difference)
        if estimate.after is not None and (estimate.has_grown or estimate.has_shrunk)
    ]
    before, after = difference.bytes_before, difference.bytes_after
    if before != after:
        ends = f"{format_bytes(before)} -> {format_bytes(after)}"
        parts.append(f"{_change(before, after, format_bytes)} sent by a device in a step: {ends}")
    else:
        parts.append(f"a device sends the same {format_bytes(after)} a step")
    text = "; ".join(parts)
    return text[0].upper() + text[1:]


def _causes(difference: Difference) -> list[str]:
    """The changes that no figure shows."""
    old, new = (
        [(renames.get(axis, axis), size) for axis, size in mesh.items() if size > 1]
        for mesh, renames in zip(difference.meshes, (difference.renamed_axes, {}), strict=True)
    )
    causes: list[str] = []
    if old != new and sorted(old) == sorted(new):
        causes.append("the mesh's axes changed order, so other devices talk to each other")
    elif old == new and len(set(difference.device_orders)) > 1:
        causes.append("the device order changed")
    for kind in dict.fromkeys(_decider(test) for test, _ in difference.changed_tests):
        causes.append(f"the test of a {kind} changed")
    return causes


def _decider(condition: str) -> str:
    return "loop" if condition.startswith("while") else "branch"


def subject(difference: Difference) -> str:
    return "Collectives and host transfers" if difference.has_host_transfers else "Collectives"


def summary(difference: Difference) -> list[str]:
    counts = (difference.added, difference.removed, difference.changed)
    lines = [
        "{} -> {}".format(*difference.labels),
        f"{subject(difference)}: "
        + "{:,} added, {:,} removed, {:,} changed, ".format(*map(len, counts))
        + f"{difference.unchanged:,} the same",
    ]
    pairs: dict[str, Sequence[str]] = {
        f"Sent over {axes}": [format_bytes(side) for side in sent]
        for axes, sent in difference.bytes_by_axes.items()
    }
    for what, estimate, format in _estimates(difference):
        sides = (estimate.before, estimate.after)
        pairs[what[0].upper() + what[1:]] = ["?" if n is None else format(n) for n in sides]
    pairs["Moved to the host"] = list(map(format_bytes, difference.offloaded_bytes))
    pairs["Mesh"] = [rows.format_mesh(mesh) for mesh in difference.meshes]
    pairs["Device order"] = [order or "0,1,2,..." for order in difference.device_orders]
    pairs["Compiler options"] = [" ".join(each) or "none" for each in difference.compiler_options]
    lines += [f"{what}: {old} -> {new}" for what, (old, new) in pairs.items() if old != new]
    lines += [f"Test of a {_decider(old)}: {old} -> {new}" for old, new in difference.changed_tests]
    if difference.renamed_axes and difference.differs:
        renames = ", ".join(f"{old} -> {new}" for old, new in difference.renamed_axes.items())
        lines.append(f"Renamed axes, shown under their new names: {renames}")
    if None not in difference.seconds:
        times = (format_seconds(seconds or 0) for seconds in difference.seconds)
        lines.append("Estimated time: {} -> {}".format(*times))
    if not difference.differs:
        lines.append("No differences")
    return lines + [f"note: {note}" for note in difference.notes]


def _estimates(difference: Difference) -> list[tuple[str, Estimate, Callable[[float], str]]]:
    """The totals, and those of their parts that changed by more than the margin."""
    parts = [
        *(
            (f"matmul work of type {type}", estimate, format_flops)
            for type, estimate in _by_precision(difference).items()
        ),
        *(
            (f"elements of {name}", estimate, _format_count)
            for name, estimate in difference.kernel_elements.items()
        ),
        *(
            (f"trips in {place}", estimate, _format_count)
            for place, estimate in difference.loop_trips.items()
        ),
    ]
    return [
        ("peak memory", difference.peak_bytes, format_bytes),
        ("matmul work", difference.flops, format_flops),
        *(
            (f"matmul work in {place}", estimate, format_flops)
            for place, estimate in difference.conditional_flops.items()
        ),
        *(part for part in parts if part[1].has_grown or part[1].has_shrunk),
    ]


def _by_precision(difference: Difference) -> dict[str, Estimate]:
    """Empty if all matmuls have one type, since the totals then say the same."""
    types = {key.partition(" in ")[0] for key in difference.flops_by_precision}
    totals = [difference.flops, *difference.conditional_flops.values()]
    is_shown = any(each.has_grown or each.has_shrunk for each in totals)
    return {} if len(types) == 1 and is_shown else difference.flops_by_precision


def _format_count(count: float) -> str:
    return f"{count:,.0f}"


def _change(before: float, after: float, format: Callable[[float], str]) -> str:
    share = f" ({(after - before) / before:+.1%})" if before else ""
    return f"{'+' if after > before else '-'}{format(abs(after - before))}{share}"


def marked_rows(difference: Difference) -> list[MarkedRow]:
    """Those that move the most bytes come first."""
    blocks = [
        [MarkedRow(mark, row)]
        for mark, facts in (("+", difference.added), ("-", difference.removed))
        for row in rows.collective_rows(facts)
    ]
    for group in fold(difference.changed, _names, _rest):
        old, new = [each.before for each in group.items], [each.after for each in group.items]
        if old[0].inserted is None:
            # A golden does not record who wrote a collective, which must not look like a change.
            new = [replace(each, inserted=None) for each in new]
        names = group.names
        blocks.append(
            [
                MarkedRow("~", rows.FoldedCollectives(old, names[0], names[1], "")),
                MarkedRow(
                    ">",
                    rows.FoldedCollectives(new, names[2], names[3], new[0].reason or ""),
                    "; ".join(group.items[0].details),
                ),
            ]
        )

    def weight(block: list[MarkedRow]) -> int:
        return abs(block[0].row.total_bytes - sum(each.row.total_bytes for each in block[1:]))

    return [row for block in sorted(blocks, key=weight, reverse=True) for row in block]


def _names(change: Change) -> list[str]:
    facts = change.before, change.after
    return [name for fact in facts for name in (fact.scope, labels.argument_of(fact))]


def _rest(change: Change) -> object:
    def unnamed(fact: CollectiveFact) -> object:
        return CollectiveRow.of(replace(fact, scope="", argument=None)), labels.source_of(fact)

    return unnamed(change.before), unnamed(change.after)


def sharding_cells(difference: Difference) -> list[list[str]]:
    groups = fold(
        difference.shardings,
        lambda each: (plain(each.name),),
        lambda each: (each.before, each.after),
    )
    return [
        [str(len(g.items)), g.names[0], g.items[0].before or "absent", g.items[0].after or "absent"]
        for g in groups
    ]


def _tables(difference: Difference) -> list[_Table]:
    marked = marked_rows(difference)
    tables = [
        _Table(
            f"{subject(difference)} (+ added, - removed, ~ before, > after)",
            ("", *COLLECTIVE_HEADERS, "also changed"),
            [[each.mark, *collective_cells(each.row), each.details] for each in marked],
            labels.footnote(each.row.first for each in marked),
        ),
        _Table(
            "Shardings",
            ("count", "name", "change"),
            [
                [count, name, f"{old} -> {new}"]
                for count, name, old, new in sharding_cells(difference)
            ],
        ),
    ]
    return [table for table in tables if table.cells]


def as_text(difference: Difference, to_screen: bool = False) -> str:
    page = Page(to_screen)
    page.paragraph(headline(difference), "bold")
    for line in summary(difference):
        page.paragraph(line)
    for table in _tables(difference):
        page.section(table.title)
        page.table(table.headers, table.cells, _MOVABLE)
        if table.footnote:
            page.paragraph(f"  {table.footnote}", "dim")
    return str(page)


def as_markdown(difference: Difference) -> str:
    lines = [f"**{markdown(headline(difference))}**", ""]
    lines += [f"- {markdown(line)}" for line in summary(difference)]
    for title, headers, cells, footnote in _tables(difference):
        kept = [index for index in range(len(headers)) if any(row[index] for row in cells)]
        header, *body = ([markdown(row[index]) for index in kept] for row in (headers, *cells))
        lines += ["", markdown(title), ""]
        lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(kept), *body)]
        if footnote:
            lines += ["", markdown(footnote)]
    return "\n".join(lines) + "\n"
