"""Adds up what a step moves from a device's memory to the host's."""

from ....ir.program import Program
from ....ir.types import DEVICE_MEMORY
from ...conditions import costliest_path
from ..decisions import Conditions
from ..memory.opaque import destination


def offloaded_bytes(program: Program) -> int:
    """For one device. `host_transfers` lists each move, and the moves back."""
    conditions = program.analysis(Conditions)
    return costliest_path(
        (conditions.of(op), program.loops.frequency(op).times * op.results[0].type.bytes)
        for op in program.ops_of(["custom_call", "copy"])
        if destination(op) not in (None, DEVICE_MEMORY)
    )
