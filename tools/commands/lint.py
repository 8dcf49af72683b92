"""Show a program's findings, and fail if any is a warning or an error."""

import argparse

from ...gate.checking import unjudged_policies
from ...gate.lint_defaults import lint_defaults
from ...gate.uncheckable import OUT_OF_MEMORY, require_own_peak
from ...lowering.files.failures import raise_if_any
from ...lowering.resolving import resolve
from ...passes.finding import Finding
from ...passes.options import CheckOptions
from ...support.errors import BadInput
from ...support.terminal import progress, say
from ...support.text import plural
from ...worker import service
from ...worker.pool import Workers
from ..arguments import add_format, add_options, add_target, chosen, request_from
from ..output import as_json, write_result
from ..render.rows import folded_finding_lines, folded_findings, tally

_MOST_NOTES = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_format(parser, "json")
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="take rule settings from this file's [defaults] (default: ./shardcheck.toml, if any)",
    )
    parser.add_argument(
        "--all", action="store_true", help=f"print every note, not only the first {_MOST_NOTES}"
    )
    add_target(parser)
    add_options(parser, CheckOptions)


def run(arguments: argparse.Namespace) -> int:
    request, checks = request_from(arguments), chosen(arguments, lint_defaults(arguments.config))
    with Workers() as workers, progress(f"analysing {request.target}"):
        reports, failures = service.reports_and_failures(workers, resolve(request), checks)
    if not all(report.rules for report in reports):
        raise BadInput("no rule is left to run, so nothing was checked")
    findings = [finding for report in reports for finding in report.findings]
    notes = list(dict.fromkeys(note for report in reports for note in report.notes))
    if arguments.format == "json":
        result: dict[str, object] = {"findings": findings, "notes": notes}
        if failures:
            result["failures"] = failures
        write_result(as_json(result), None)
    else:
        write_result(_text(findings, arguments.all), None)
        for note in notes:
            say(f"note: {note}")
    raise_if_any(failures)
    if not any(finding.severity == "error" for finding in findings):
        for report in reports:
            if unjudged := unjudged_policies(checks, report):
                raise BadInput(unjudged.summary)
            if OUT_OF_MEMORY in report.rules_not_run:
                require_own_peak(report)
    return int(any(finding.severity != "note" for finding in findings))


def _text(findings: list[Finding], shows_all: bool) -> str:
    shown = findings
    if not shows_all:
        notes = folded_findings(each for each in findings if each.severity == "note")
        shown = [each for each in findings if each.severity != "note"]
        shown += [each for row in notes[:_MOST_NOTES] for each in row.findings]
    lines = list(folded_finding_lines(shown))
    if left_out := len(findings) - len(shown):
        lines.append(f"--all also shows {plural(left_out, 'more note')}.")
    return "".join(f"{line}\n" for line in (*lines, tally(findings)))
