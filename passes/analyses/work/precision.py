"""The type and the precision that a matmul runs in, as in `bf16` or `f32 highest`."""

from collections import Counter, defaultdict

from ....ir.graph import Op
from ....ir.location import Location
from ....ir.program import Program
from .flops import MAY_COMPUTE, flops_of, operand_dtype


def split_by_type(program: Program, op: Op, flops: int) -> dict[str, int]:
    """Returns the `flops` of `op` under the type that it runs in.

    The CPU's final module has widened narrow types, which no accelerator does. There the op takes
    the types of the ops that it was lowered from, in proportion to their FLOPs.
    """
    if program.stage == "optimized" and program.backend == "cpu" and program.read_lowered:
        lowered = program.read_lowered().analysis(_flops_by_origin)
        if written := lowered.get(_origin(op.location)) or lowered.get(op.kind):
            return {type: flops * part // written.total() for type, part in written.items()}
    return {_type_of(op): flops}


def _type_of(op: Op) -> str:
    return " ".join(filter(None, (operand_dtype(op), op.precision)))


def _origin(location: Location) -> object:
    return location.scope, location.primitive, location.is_backward, location.source


def _flops_by_origin(program: Program) -> dict[object, Counter[str]]:
    """Also by kind, for the ops whose location XLA loses."""
    found: dict[object, Counter[str]] = defaultdict(Counter)
    for op in program.ops_of(MAY_COMPUTE):
        if flops := (flops_of(op) or 0) * program.loops.frequency(op).times:
            for key in (_origin(op.location), op.kind):
                found[key][_type_of(op)] += flops
    return found
