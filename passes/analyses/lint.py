"""Runs the selected rules."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace

from ...ir.module import Module
from ...ir.program import Program
from ...support.errors import BadInput, unknown
from ..base import Analysis, Rule
from ..diagnosis import SymptomRule, costliest_first, diagnose
from ..finding import Finding
from ..options import DEFAULT_MIN_BYTES, CheckOptions
from ..registry import passes
from ..report import not_run_notes
from ..symptom import Symptom

# These have nothing to check until the option is given.
_NEEDS_OPTION = {
    "unsupported-op": "supported",
    "ring-order": "topology",
    "out-of-memory": "hardware",
}


@dataclass(frozen=True)
class LintOutcome:
    findings: list[Finding]
    ran: list[str]
    not_run: dict[str, str]
    """The rules that could not judge the program, each with its reason."""


@dataclass(frozen=True)
class Lint(Analysis):
    """Prints the findings of every rule, and their number.

    A rule's own name, such as `-gather-then-slice`, runs that rule alone.
    """

    name = "lint"
    min_bytes: int = DEFAULT_MIN_BYTES

    def lines(self, module: Module) -> Iterator[str]:
        outcome = lint(module.program, CheckOptions(min_bytes=self.min_bytes))
        yield from not_run_notes(outcome.not_run)
        yield from finding_lines(outcome.findings)


def finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    listed = list(findings)
    for finding in listed:
        yield from replace(finding, source=finding.source or "?").lines()
    yield f"total findings: {len(listed)}"


def lint(program: Program, options: CheckOptions) -> LintOutcome:
    available = passes(Rule)
    select, ignore, warn, error = (
        _rule_names(given, available)
        for given in (options.select, options.ignore, options.warn, options.error)
    )
    demanded = select | warn | error
    findings: list[Finding] = []
    symptoms: list[Symptom] = []
    ran: list[str] = []
    not_run: dict[str, str] = {}
    for name, kind in available.items():
        if name in ignore or (select and name not in select):
            continue
        if missing := _missing_option(name, program, options):
            if name in demanded:
                raise BadInput(f"the rule {name} needs {missing}")
            continue
        shared = (field.name for field in fields(kind) if hasattr(options, field.name))
        rule = kind(**{field: getattr(options, field) for field in shared})
        if reason := rule.why_not(program):
            if name in demanded:
                raise BadInput(f"the rule {name} cannot run: {reason}")
            not_run[name] = reason
            continue
        ran.append(name)
        if isinstance(rule, SymptomRule):
            symptoms += rule.symptoms(program)
        else:
            found = (replace(each, occurrences=each.seen_at) for each in rule.check(program))
            findings += (_raised(each, name in warn, name in error) for each in found)
    if options.forbid_gather and "argument-gathered" not in ran:
        raise BadInput("--forbid-gather needs the rule argument-gathered, which did not run")
    # A rule whose severity the user raised must keep findings of its own.
    merged = diagnose(program, symptoms, kept_apart=warn | error)
    findings += (_raised(each, each.rule in warn, each.rule in error) for each in merged)
    return LintOutcome(costliest_first(findings), ran, not_run)


def _missing_option(rule: str, program: Program, options: CheckOptions) -> str | None:
    if rule == "slow-link-traffic":
        return None if options.hardware or program.slices > 1 else "--hardware or --slices"
    option = _NEEDS_OPTION.get(rule)
    return f"--{option}" if option and not getattr(options, option) else None


def _raised(finding: Finding, to_warning: bool, to_error: bool) -> Finding:
    if to_error:
        return replace(finding, severity="error")
    if to_warning and finding.severity == "note":
        return replace(finding, severity="warning")
    return finding


def _rule_names(given: Iterable[str], available: dict[str, type[Rule]]) -> set[str]:
    names = {name.strip() for listed in given for name in listed.split(",")}
    for name in sorted(names - available.keys()):
        raise unknown("rule", name, available)
    return names
