"""Run passes on an IR file."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ...ir.errors import BadInput
from ...lowering.options import Request
from ..opt.command_line import parse_command_line
from ..opt.options import Outcome


def main(words: Sequence[str]) -> int:
    line = parse_command_line(words)

    from ...lowering.worker import Workers
    from ..output import say, write_result

    with Workers() as workers:
        outcome = workers.call(_read(line.request), "tools.opt.job:run", line.invocation, Outcome)
    for error in outcome.errors:
        is_located = error.startswith((line.request.target + ":", "<stdin>:"))
        say(error if is_located else f"shardcheck opt: error: {error}")
    write_result(outcome.analyses, None)
    if not outcome.status or line.output in (None, "-"):
        write_result(outcome.output, line.output)
    return outcome.status


def _read(request: Request) -> Request:
    from ...lowering.targets import read_file, resolve

    if not request.compile.timeout > 0:
        raise BadInput(f"--timeout must be more than 0, not {request.compile.timeout}")
    if not os.path.isdir(request.target):
        return replace(request, folder=os.getcwd(), content=read_file(request.target))
    request = resolve(replace(request, compile=replace(request.compile, stage="input")))
    if request.content is None:
        raise BadInput(f"{request.target} is a model, not IR; pipe dump-mlir into opt")
    return request
