"""Reads opt's input. Plain MLIR is read as mlir-opt reads it, and any other form as `report` does.

So several `module`s in one text stay one module, and a blank part of a split file is an empty one.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from jaxlib.mlir import ir

from ...ir import bindings, text_parts
from ...ir.errors import BadInput
from ...ir.module import Facts, Module
from ...ir.parsing import describe_diagnostics, is_binary
from ...ir.text_parts import Part
from ...lowering.files import file_name, read_modules
from ...lowering.options import Request
from .steps import Step


def parts_of(request: Request) -> list[Part | None]:
    """The parts that succeed or fail on their own. None stands for the whole of a binary file."""
    data, name = request.content or b"", file_name(request)
    if is_binary(data):
        return [None]
    text = text_parts.decode(data, name)
    text_parts.check_nesting(text, name)
    if all(line.lstrip().startswith("//") for line in text.splitlines() if line.strip()):
        raise BadInput(f"{name} holds no IR, so there is nothing to run passes on")
    return (
        [*text_parts.split_at_markers(text)] if request.compile.split_input_file else [Part(text)]
    )


def modules_in(part: Part | None, request: Request, context: ir.Context) -> list[Module]:
    name, described = file_name(request), request.compile.module or request.model.mesh
    if part is None:
        return read_modules(request, request.content or b"")
    whole = replace(request, compile=replace(request.compile, split_input_file=False))
    if part.is_hlo or described or text_parts.split_modules(part) != [part] or _has_dumps(part):
        return read_modules(whole, part.in_place.encode())
    try:
        return [Module(bindings.untyped.Module.parse(part.in_place, context), Facts(file=name))]
    except ir.MLIRError as error:
        message = describe_diagnostics(error, name)
        if text_parts.has_split_markers(part.text):
            message += "\nThe file has '// -----' lines: --split-input-file reads each part alone."
        raise BadInput(message) from error


def dialects_used_as_unknown(part: Part, steps: Sequence[Step]) -> list[str]:
    """sdy_opt lacks `interpreter` and stablehlo-opt lacks `sdy`, which their tests rely on."""
    is_stablehlos = bool(steps) and all(step.name.startswith("stablehlo-") for step in steps)
    return [
        dialect
        for dialect in ("interpreter", *["sdy"] * is_stablehlos)
        if f'"{dialect}.' in part.text and not re.search(rf"^[^/\n]*\s{dialect}\.", part.text, re.M)
    ]


def _has_dumps(part: Part) -> bool:
    """Whether it is whole dumps one after another, whose names clash."""
    names = re.findall(r"^(?:#loc\d* =|module @\S+)", part.text, re.MULTILINE)
    return len(set(names)) < len(names) and len(text_parts.split_concatenated(part)) > 1
