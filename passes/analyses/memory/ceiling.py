"""What a step's temporaries need if XLA fuses nothing, and copies an op's operand and result.

The estimate follows the choices that XLA usually makes, so a new kind of program can be far above
it. This counts on none of those choices, and a limit on memory passes only if it is above this.
"""

from itertools import accumulate

from ....ir.graph import Body, Op, Value
from ....ir.program import Program
from ....ir.walks import before_loop
from .loop_state import is_rolled_threefry
from .op_kinds import ELEMENTWISE, EXPANDING, is_view, scratch_types

_KEEP_THE_LAYOUT = ELEMENTWISE | EXPANDING | {"return"}
_SMALL_BUFFERS = 1 / 64
"""Room for the indices, flags and alignment that XLA adds."""


def most_temporaries(program: Program) -> int:
    """The bytes beside the step's arguments, results and constants."""
    relaid = (
        value.type.bytes
        for op in program.ops
        if op.kind not in _KEEP_THE_LAYOUT
        for value in (*op.operands, *op.results)
    )
    most = _unfused_peak(program.functions[0].body) + 2 * max(relaid, default=0)
    return most + int(most * _SMALL_BUFFERS)


def _unfused_peak(body: Body) -> int:
    """Each result is stored from its op to its last reader, in the program's order."""
    owners: dict[Value, Value] = {}
    first: dict[Value, int] = {}
    last: dict[Value, int] = {}
    changes = [0] * (len(body.ops) + 1)
    for time, op in enumerate(body.ops):
        if op.kind == "return":
            # A result goes straight to its own memory, or to that of the loop's state.
            for value in op.operands:
                if (owner := owners.get(value, value)) in first and last[owner] == first[owner]:
                    del first[owner]
        inner_ops = (inner for each in op.bodies for inner in each.walk())
        for reader in (op, *inner_ops):
            for value in reader.operands:
                last[owners.get(value, value)] = time
        for result in op.results:
            if source := _shares_memory_with(op, result):
                owners[result] = owners.get(source, source)
            elif op.kind not in EXPANDING:
                first[result] = last[result] = time
        during = sum(type.bytes for type in scratch_types(op))
        if op.bodies and not (op.kind == "while" and is_rolled_threefry(op)):
            during += max(map(_unfused_peak, op.bodies))
        changes[time] += during
        changes[time + 1] -= during
    for value, time in first.items():
        changes[time] += value.type.bytes
        changes[last[value] + 1] -= value.type.bytes
    return max(accumulate(changes))


def _shares_memory_with(op: Op, result: Value) -> Value | None:
    if op.kind == "while":
        return before_loop(result)
    is_alias = (is_view(op) and op.kind != "transpose") or op.kind == "optimization_barrier"
    return op.operands[result.index] if is_alias and result.index < len(op.operands) else None
