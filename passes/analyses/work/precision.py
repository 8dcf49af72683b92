"""The type and the precision that a matmul runs in, as in `bf16` or `f32 highest`."""

from collections import Counter, defaultdict

from ....ir.graph import Op
from ....ir.program import Program
from ...footprint import algorithm_in
from ..attribution import origin_key
from .flops import MAY_COMPUTE, flops_of, operand_dtype


def split_by_type(program: Program, op: Op, flops: int) -> dict[str, int]:
    """Returns the `flops` of `op` under the type that it runs in.

    The CPU's final module has widened narrow types, which no accelerator does, and Shardy drops a
    dot's algorithm. There the op takes the types of the ops that it was lowered from, in proportion
    to their FLOPs.
    """
    is_widened = program.stage == "optimized" and program.backend == "cpu"
    if program.read_lowered and (is_widened or program.may_have_dot_algorithms):
        lowered = program.read_lowered().analysis(_flops_by_origin)
        written = lowered.get(origin_key(op.location)) or lowered.get(op.kind)
        if written and (is_widened or (not op.precision and any(map(algorithm_in, written)))):
            return {type: flops * part // written.total() for type, part in written.items()}
    return {_type_of(op): flops}


def _type_of(op: Op) -> str:
    return " ".join(filter(None, (operand_dtype(op), op.precision)))


def _flops_by_origin(program: Program) -> dict[object, Counter[str]]:
    """Also by kind, for the ops whose location XLA loses."""
    found: dict[object, Counter[str]] = defaultdict(Counter)
    for op in program.ops_of(MAY_COMPUTE):
        if flops := (flops_of(op) or 0) * program.loops.frequency(op).times:
            for key in (origin_key(op.location), op.kind):
                found[key][_type_of(op)] += flops
    return found
