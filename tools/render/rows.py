"""A report's contents as rows of plain text, with equal layers folded. Every format uses these."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...passes.finding import Finding, Severity
from ...passes.report import CollectiveFact, Report, Tensor, bytes_in_a_step, seconds_in_a_step
from ...support.names import fold, plain
from ...support.text import plural, printable
from ...support.units import format_bytes, format_seconds
from .costs import doubts_of_peak, peak_parts, work_lines
from .labels import argument_of, axes_of, frequency_of, kind_of, overlap_of, source_of, types_of

_SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class FoldedCollectives:
    facts: list[CollectiveFact]
    scope: str
    argument: str
    reason: str

    @property
    def first(self) -> CollectiveFact:
        return self.facts[0]

    @property
    def total_bytes(self) -> int:
        return bytes_in_a_step(self.facts)

    @property
    def total_seconds(self) -> float:
        return seconds_in_a_step(self.facts)

    @property
    def count(self) -> str:
        """The number of ops, times how often each runs if that is not once."""
        times = frequency_of(self.first)
        return str(len(self.facts)) if times == "1" else f"{len(self.facts)} x {times}"

    @property
    def place(self) -> str:
        return f"{self.scope} {self.marks}".strip()

    @property
    def marks(self) -> str:
        """The row's phase and whether it is in a loop, as in `(backward, loop)`."""
        phases = dict.fromkeys(site.phase for site in self.first.call_sites)
        marks = [" and ".join(phases)] if "backward" in phases else []
        if self.first.in_loop:
            marks.append("loop")
        return f"({', '.join(marks)})" if marks else ""


@dataclass(frozen=True)
class FindingRow:
    """Findings that differ only in a layer's number."""

    findings: list[Finding]
    message: str
    scope: str

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def remark(self) -> str:
        remarks = [f"{len(self.findings)} times"] if len(self.findings) > 1 else []
        if self.scope:
            # The message of a merged finding names the scopes of the others.
            is_merged = any(at.scope != self.first.scope for at in self.first.seen_at)
            remarks.append(f"this one in {self.scope}" if is_merged else f"in {self.scope}")
        return ", ".join(remarks)

    @property
    def lines(self) -> list[str]:
        return self.first.lines(self.message, self.remark)


def collective_rows(facts: Iterable[CollectiveFact]) -> list[FoldedCollectives]:
    def rest(fact: CollectiveFact) -> tuple[object, ...]:
        how = (
            fact.kind,
            tuple(fact.axes),
            types_of(fact),
            frequency_of(fact),
            fact.runs_as,
            fact.effect,
            fact.grouping,
            fact.in_loop,
        )
        phases = frozenset(site.phase for site in fact.call_sites)
        return *how, phases, source_of(fact), fact.inserted, overlap_of(fact)

    rows: list[FoldedCollectives] = []
    for group in fold(facts, lambda fact: (_scopes_of(fact), argument_of(fact)), rest):
        first, (scope, argument) = group.items[0], group.names
        reason = "; ".join(filter(None, [first.reason, *first.origins]))
        reason = reason.replace(argument_of(first), argument) if first.argument else reason
        rows.append(FoldedCollectives(group.items, scope, argument, reason))
    return rows


def _scopes_of(fact: CollectiveFact) -> str:
    """An op in a function is in the scope of each of its calls, and a combined op in several."""
    if len(fact.call_sites) == 1 and not fact.call_sites[0].is_combined:
        return fact.scope
    scopes: dict[str, None] = {}
    for site in fact.call_sites:
        names = [each.scope for each in site.members] if site.is_combined else [site.scope]
        scopes |= dict.fromkeys(filter(None, names))
    return ", ".join(each.names[0] for each in fold(scopes, lambda name: (name,), lambda _: None))


def costliest_first(folded: Iterable[FoldedCollectives]) -> list[FoldedCollectives]:
    """Sorts by time if there is hardware, and otherwise by bytes."""
    return sorted(folded, key=lambda row: (-row.total_seconds, -row.total_bytes))


def totals_by_kind(facts: Iterable[CollectiveFact]) -> dict[tuple[str, str], list[CollectiveFact]]:
    """Groups collectives by kind and axes, the costliest group first."""
    groups: dict[tuple[str, str], list[CollectiveFact]] = {}
    for fact in facts:
        groups.setdefault((kind_of(fact), axes_of(fact)), []).append(fact)
    costs = {key: (seconds_in_a_step(each), bytes_in_a_step(each)) for key, each in groups.items()}
    return {key: groups[key] for key in sorted(groups, key=costs.__getitem__, reverse=True)}


def tensor_rows(tensors: Iterable[Tensor]) -> list[tuple[str, list[Tensor]]]:
    groups = fold(tensors, lambda tensor: (plain(tensor.name),), lambda tensor: tensor.layout)
    return [(group.names[0], group.items) for group in groups]


def largest_first(
    folded: Iterable[tuple[str, list[Tensor]]],
) -> list[tuple[str, list[Tensor], int]]:
    """Adds to each row of tensors its bytes on one device, and sorts by them."""
    sized = [(name, alike, sum(t.bytes_per_device for t in alike)) for name, alike in folded]
    return sorted(sized, key=lambda row: -row[2])


def repeated_results(count: int) -> str:
    return f"Not repeated: {plural(count, 'result')} with the type and sharding of an argument."


def folded_findings(findings: Iterable[Finding]) -> list[FindingRow]:
    """Errors come first and notes last. Within a severity, findings keep their order."""
    groups = fold(
        sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity)),
        lambda finding: (finding.message, finding.scope),
        lambda finding: (finding.rule, finding.severity, finding.source, finding.advice),
    )
    return [FindingRow(group.items, *group.names) for group in groups]


def folded_finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    for row in folded_findings(findings):
        yield from map(printable, row.lines)


def severities(findings: Iterable[Finding]) -> dict[str, int]:
    counts = Counter(finding.severity for finding in findings)
    return {severity: counts[severity] for severity in _SEVERITIES}


def tally(findings: Iterable[Finding]) -> str:
    return ", ".join(plural(count, severity) for severity, count in severities(findings).items())


def format_mesh(mesh: dict[str, int]) -> str:
    return ",".join(f"{name}={size}" for name, size in mesh.items()) or "none"


def heading(report: Report) -> str:
    return f"{report.module}: {setting(report)}"


def setting(report: Report) -> str:
    backend = report.backend and f"for {report.backend}"
    parts = [f"stage {report.stage}", report.partitioner, backend, f"JAX {report.jax}"]
    mesh = f"mesh {format_mesh(report.mesh)} ({plural(report.devices, 'device')})"
    return ", ".join(part for part in (*parts, mesh) if part)


def summary(report: Report) -> list[str]:
    totals = report.totals
    count = plural(len(report.collectives), "collective")
    sent = format_bytes(totals.bytes_sent)
    lines = [f"{count}; a device sends {'at least ' if totals.is_lower_bound else ''}{sent} a step"]
    if totals.estimated_seconds is not None:
        time = format_seconds(totals.estimated_seconds)
        lines[0] += f", an estimated {time} on {report.hardware} with no overlap"
    return [*lines, *memory_lines(report), *work_lines(report)]


def memory_lines(report: Report) -> list[str]:
    peak = report.peak
    if peak is None:
        sizes = map(format_bytes, (report.totals.argument_bytes, report.totals.result_bytes))
        return ["A device has {} of arguments and {} of results".format(*sizes)]
    how = "is about" if peak.is_estimate else "is, by XLA's count,"
    line = f"Peak memory {how} {format_bytes(peak.bytes)} a device: {peak_parts(peak)}"
    return [line, *(f"note: {doubt}" for doubt in doubts_of_peak(peak))]


def backend_lines(report: Report) -> list[str]:
    groups = fold(
        report.backend_dependent_ops,
        lambda op: (op.scope,),
        lambda op: (op.op, op.source, *op.axes),
    )
    lines: list[str] = []
    for group in groups:
        op = group.items[0]
        where = " ".join(filter(None, (group.names[0], op.source)))
        lines.append(
            f"{len(group.items)} x {op.op} over {','.join(op.axes)}, {where}: {op.difference}"
        )
    return lines


def matmul_lines(report: Report) -> list[str]:
    """Lists the collective matmuls, and the missed ones where the compiler could make them."""
    is_asked = report.stage == "optimized" or report.backend not in (None, "cpu")
    missed = report.missed_collective_matmuls if is_asked or report.collective_matmuls else []
    lines: list[str] = []
    for label, entries in (("", report.collective_matmuls or []), ("not overlapped: ", missed)):
        for group in fold(entries, lambda e: (e.scope,), lambda e: (e.pattern, *e.axes, e.source)):
            first = group.items[0]
            where = " ".join(filter(None, (group.names[0], first.source)))
            lines.append(
                f"{label}{len(group.items)} x {first.pattern} over {','.join(first.axes)}, {where}"
            )
    if is_asked and report.cannot_tell:
        lines.append(f"cannot tell: {report.cannot_tell}")
    elif is_asked and not report.collective_matmuls:
        lines.insert(0, "none")
    return lines
