"""Finds the arrays that a branch's test may read in full, since no model's data is in them.

A schedule is made from constants, random bits and small arguments alone, as a `linspace` is.
"""

from .graph import Value
from .idioms import MOST_VALUES, UNCHANGED, ConstantOf, is_random
from .program import Program
from .walks import trace_back

_REARRANGING = ("reshape", "broadcast_in_dim")


def is_schedule(
    value: Value, program: Program, constant_of: ConstantOf, most_elements: int = 1
) -> bool:
    """`most_elements` is the size of the largest argument that it may be made from."""
    tables = {port.value for port in program.arguments[: len(program.constant_arguments)]}
    pending, seen = [value], {value}
    for each in pending:
        source = trace_back(each, UNCHANGED)
        op = source.op
        if source in tables or is_random(source, constant_of):
            continue
        if op is None:
            if source.type.elements > most_elements:
                return False
        elif op.bodies or op.kind == "custom_call" or len(pending) > MOST_VALUES:
            return False
        else:
            pending += (operand for operand in op.operands if operand not in seen)
            seen.update(op.operands)
    return True


def rearrangement(value: Value) -> str:
    """Describes the reshapes, transposes and repeats of an array that `UNCHANGED` looks through."""
    steps: list[object] = []
    source = trace_back(value, UNCHANGED)
    while source.type.elements > 1 and (value := trace_back(value, frozenset())) is not source:
        op = value.op
        assert op, "only an op leads on to the source"
        before = op.operands[0]
        if op.kind == "transpose":
            steps.append(op.permutation)
        elif op.kind in _REARRANGING and _long_sizes(value) != _long_sizes(before):
            steps.append((value.type.shape, before.type.shape))
        value = before
    return repr(steps) if steps else ""


def _long_sizes(value: Value) -> list[int | None]:
    return [size for size in value.type.shape if size != 1]
