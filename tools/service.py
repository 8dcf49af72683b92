"""What commands ask of a target: answered from the cache if it can be, else by a worker."""

from dataclasses import replace
from pathlib import Path

import msgspec

from ..ir.errors import BadInput
from ..lowering import cache
from ..lowering.keys import request_key
from ..lowering.options import Request
from ..lowering.targets import resolve
from ..lowering.worker import Workers
from ..passes.options import CheckOptions
from ..passes.report import Report
from .dump import Dump, DumpStyle


def reports(workers: Workers, request: Request, checks: CheckOptions) -> list[Report]:
    """One report for each module of the target."""
    request = resolve(request)
    name = report_key(request, checks)
    data = cache.remember(
        name and request_key(request, name),
        lambda: workers.call_encoded(request, "tools.jobs:report", (checks, name)),
    )
    found = msgspec.msgpack.decode(data, type=list[Report])
    return [replace(each, module=request.target) for each in found] if request.config else found


def only_report(workers: Workers, request: Request, checks: CheckOptions, remedy: str) -> Report:
    """`remedy` says how the caller's user picks one of several modules."""
    report, *more = reports(workers, request, checks)
    if more:
        names = ", ".join(each.module for each in (report, *more))
        raise BadInput(f"{request.target} has several modules; {remedy}: {names}")
    return report


def dump(workers: Workers, request: Request, style: DumpStyle = "locations") -> Dump:
    request = resolve(request)
    data = cache.remember(
        request_key(request, "dump", style),
        lambda: workers.call_encoded(request, "tools.jobs:dump", style),
    )
    return msgspec.msgpack.decode(data, type=Dump)


def report_key(request: Request, checks: CheckOptions) -> str | None:
    """What a report depends on besides the IR; None with users' passes, whose code is unknown."""
    from .plugins import installed_plugins

    if checks.plugin or request.compile.pipeline or installed_plugins():
        return None
    paths = (Path(request.folder, name) for name in (checks.supported, checks.hardware) if name)
    return cache.key(checks, *(path.read_bytes() for path in paths if path.is_file()))
