"""Show a program's findings, and fail if any is a warning or an error."""

import argparse

from ..arguments import add_checks, add_target, checks_from, request_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("table", "json"), default="table")
    add_target(parser)
    add_checks(parser)


def run(arguments: argparse.Namespace) -> int:
    from ...ir.errors import BadInput
    from ...lowering.worker import Workers
    from .. import service
    from ..output import as_json, progress, say, write_result
    from ..render.rows import finding_lines, tally

    request, checks = request_from(arguments), checks_from(arguments)
    with Workers() as workers, progress(f"analysing {request.target}"):
        reports = service.reports(workers, request, checks)
    if not all(report.rules for report in reports):
        raise BadInput("no rule is left to run, so nothing was checked")
    findings = [finding for report in reports for finding in report.findings]
    notes = list(dict.fromkeys(note for report in reports for note in report.notes))
    if arguments.format == "json":
        write_result(as_json({"findings": findings, "notes": notes}), None)
    else:
        write_result(
            "".join(f"{line}\n" for line in (*finding_lines(findings), tally(findings))), None
        )
        for note in notes:
            say(f"note: {note}")
    return int(any(finding.severity != "note" for finding in findings))
