"""Keeps moves to the host's memory in a program that the CPU partitions.

XLA's CPU compiler removes placement annotations before it partitions. A copy with the same
attribute is partitioned as if it were not there, and stays.
"""

from typing import Any

from jaxlib.mlir import ir

from ...ir import bindings
from ...ir.bindings import untyped
from ...ir.graph import PLACEMENT_ATTRIBUTE, PLACEMENT_CALL
from ...ir.mlir.attributes import FRONTEND_ATTRIBUTES, value_of
from ...ir.mlir_symbols import descendants
from ...ir.types import DEVICE_MEMORY


def with_offloading_as_copies(mlir: ir.Module) -> ir.Module:
    copy = bindings.copy_of(mlir)
    for call in [op for op in descendants(copy.operation) if _moves_to_host(op)]:
        (result,) = call.results
        with copy.context, call.location, untyped.InsertionPoint(call):
            attributes = {FRONTEND_ATTRIBUTES: call.attributes[FRONTEND_ATTRIBUTES]}
            moved = untyped.Operation.create(
                "mhlo.copy", [result.type], [call.operands[0]], attributes
            )
        call.operands[0] = moved.result
    return copy


def _moves_to_host(op: Any) -> bool:
    if value_of(op.attributes, "call_target_name") != PLACEMENT_CALL:
        return False
    return value_of(op.attributes[FRONTEND_ATTRIBUTES], PLACEMENT_ATTRIBUTE) != DEVICE_MEMORY
