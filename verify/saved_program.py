# pyright: reportUnknownMemberType=false
"""Keeps a program beside its saved outputs, where it can serve as a reference function.

The outputs alone were rounded, and belong to one set of inputs.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..ir import bindings
from ..ir.facts import Facts
from ..ir.module import Module
from ..ir.parsing import parse_modules
from ..support.errors import BadInput
from .dtypes import Host
from .outputs import Output
from .references import SAVED_PROGRAM, OtherOutputs, arrays_in, places_of
from .running import ComparedProgram
from .unsharded import unsharded, without_prints


def program_to_save(program: ComparedProgram, inputs: Sequence[Host]) -> list[Output]:
    """Returns it as an array of bytes, unless it cannot run without the user's Python."""
    try:
        module = without_prints(program.module)
    except BadInput:
        return []
    record = {
        "ir": bindings.asm(module.mlir.operation, enable_debug_info=True),
        "partitioner": module.facts.partitioner,
        "partitions": module.facts.partitions,
        "kept": list(program.kept),
        "names": list(program.names),
        "inputs": _digest(inputs),
    }
    return [Output(SAVED_PROGRAM, np.frombuffer(json.dumps(record).encode(), np.uint8))]


def saved_program(
    path: str, inputs: Sequence[Host | None], names: Sequence[str]
) -> ComparedProgram | None:
    """Returns the program that a file's outputs came from; None if the file has none.

    Raises `BadInput` if it cannot stand for a function with these inputs and outputs.
    """
    if (array := arrays_in(path).get(SAVED_PROGRAM)) is None:
        return None
    try:
        record: dict[str, Any] = json.loads(array.tobytes())
        known = [each for each in inputs if each is not None]
        # Weights in another layout may give the same outputs, but not in the same program.
        if len(known) < len(inputs) or record["inputs"] != _digest(known):
            raise BadInput(f"the program in {path} had other arguments")
        places_of(names, record["names"], path)
        (parsed,) = parse_modules(record["ir"].encode(), path)
        partitioner, partitions = record["partitioner"], record["partitions"]
        facts = Facts(stage="lowered", partitioner=partitioner, partitions=partitions)
        module = unsharded(Module(parsed.mlir, facts))
        program = ComparedProgram(module, record["kept"], record["names"])
    except OtherOutputs:
        raise BadInput(f"the program in {path} has other names for its outputs") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise BadInput(f"the program in {path} is damaged") from None
    if (devices := module.program.devices) > jax.device_count():
        raise BadInput(f"the program in {path} needs --devices {devices}")
    return program


def _digest(inputs: Sequence[Host]) -> str:
    digest = hashlib.sha256()
    for each in inputs:
        digest.update(f"{each.dtype}{each.shape}".encode() + each.tobytes())
    return digest.hexdigest()
