"""What a step's temporaries need if XLA fuses nothing, and copies each array that it might.

The estimate follows the choices that XLA usually makes, so a new kind of program can be far above
it. This counts on none of those choices, and a limit on memory passes only if it is above this.
"""

from itertools import accumulate

from ....ir.graph import Body, Op, Value
from ....ir.program import Program
from ....ir.walks import MAY_BE_MATMULS, before_loop
from .loop_state import is_rolled_threefry
from .op_kinds import ELEMENTWISE, EXPANDING, VIEWS, is_view, scratch_types
from .possible_copies import possible_copies

_ANY_LAYOUT = ELEMENTWISE | EXPANDING | {"return", "optimization_barrier"}
_MAY_SHARE = VIEWS | {"optimization_barrier", "while"}
_WORKSPACE = 32 << 20
"""What XLA gives cuBLAS on an H100."""
_SMALL_BUFFERS = 1 / 64
"""Room for the indices, flags and alignment that XLA adds."""


def most_temporaries(program: Program) -> int:
    """The bytes beside the step's arguments, results and constants."""
    relaid = _may_be_relaid(program)
    entry = program.functions[0].body
    most = _unfused_peak(entry, relaid) + max((each.type.bytes for each in relaid), default=0)
    # XLA may make the copies of all arguments at the start.
    most += sum(each.type.bytes for each in entry.arguments if each in relaid)
    has_matmuls = any(kind in program.kinds for kind in MAY_BE_MATMULS)
    return most + int(most * _SMALL_BUFFERS) + (_WORKSPACE if has_matmuls else 0)


def _may_be_relaid(program: Program) -> set[Value]:
    """The arrays that some op may need, or may write, in another layout."""
    relaid = set[Value]()
    for op in program.ops:
        if op.kind in _ANY_LAYOUT or _is_alias(op):
            continue
        for value in (*op.operands, *op.results):
            # A matmul reads a matrix of 16 bits or more by rows or by columns.
            if op.kind != "dot_general" or len(value.type.shape) > 2 or value.type.bits < 16:
                relaid.add(_owner(value))
    return relaid


def _unfused_peak(body: Body, relaid: set[Value]) -> int:
    """Each result is stored from its op to its last reader, in the program's order."""
    first: dict[Value, int] = {}
    last: dict[Value, int] = {}
    returned = set[Value]()
    changes = [0] * (len(body.ops) + 1)
    for time, op in enumerate(body.ops):
        read = list(map(_owner, op.operands))
        for inner_body in op.bodies:
            read += (_owner(value) for inner in inner_body.walk() for value in inner.operands)
        if op.kind == "return":
            returned = {each for each in read if last.get(each) == first.get(each)}
        for value in read:
            last[value] = time
        for result in op.results:
            if _owner(result) is result and (op.kind not in EXPANDING or result in relaid):
                first[result] = last[result] = time
        if op.kind in _ANY_LAYOUT:
            continue
        during = _scratch_bytes(op)
        if op.bodies and not (op.kind == "while" and is_rolled_threefry(op)):
            during += max(_unfused_peak(each, relaid) for each in op.bodies)
        changes[time] += during
        changes[time + 1] -= during
    for value, time in first.items():
        # What is only returned goes straight to the result's memory, or to the loop's state.
        size = value.type.bytes * ((value not in returned) + (value in relaid))
        changes[time] += size
        changes[last[value] + 1] -= size
    return max(accumulate(changes))


def _scratch_bytes(op: Op) -> int:
    if op.kind == "rng_bit_generator":
        # XLA makes 32 bits for each element, however narrow, and then joins the words.
        return 2 * 4 * op.results[-1].type.elements
    types = [*scratch_types(op), *(each.type for each in possible_copies(op))]
    return sum(type.bytes for type in types)


def _is_alias(op: Op) -> bool:
    return (is_view(op) and op.kind != "transpose") or op.kind == "optimization_barrier"


def _owner(value: Value) -> Value:
    """The value whose memory `value` shares."""
    while True:
        op = value.op
        if op and op.kind not in _MAY_SHARE:
            return value
        if op and _is_alias(op) and value.index < len(op.operands):
            value = op.operands[value.index]
        elif earlier := before_loop(value):
            value = earlier
        else:
            return value
