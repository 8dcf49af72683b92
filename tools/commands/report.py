"""Show the collectives, shardings and findings of a program. The default stage is `partitioned`."""

import argparse
import threading
from importlib import import_module

from ...passes.options import CheckOptions
from ..arguments import add_options, add_target, chosen, request_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=("table", "json", "html"), default="table")
    parser.add_argument("-o", "--output", metavar="PATH", help="default: standard output")
    add_target(parser)
    add_options(parser, CheckOptions)


def run(arguments: argparse.Namespace) -> int:
    from ...lowering.worker import Workers
    from .. import service
    from ..output import as_json, progress, write_result

    request, checks = request_from(arguments), chosen(arguments, CheckOptions())
    with Workers() as workers:
        if arguments.format != "json":
            # Loads the renderer while the worker is busy, and not before it has been started.
            name = f"..render.{arguments.format}"
            threading.Timer(0.02, import_module, (name, __package__)).start()
        with progress(f"analysing {request.target}"):
            reports = service.reports(workers, request, checks)
        if arguments.format == "json":
            text = as_json(*reports)
        elif arguments.format == "html":
            from ..render.html import report_page

            text = report_page(reports)
        else:
            from ..render.table import report_text

            text = "\n".join(report_text(each, arguments.output is None) for each in reports)
        write_result(text, arguments.output)
    return 0
