"""Tells the ops that need a sharding from those that only hand such a need on."""

from ...ir.graph import Op, Value
from ...ir.location import Location
from ...ir.walks import COPIES, ELEMENTWISE, trace_back
from .attribution import MOVES

ASKING_PRIMITIVES = {
    "sharding_constraint": "the sharding constraint",
    "reshard": "the reshard",
    "shard_map": "the shard_map",
}
"""The primitives with which a program asks for a sharding, as messages name them."""
# JAX primitives that work under any sharding, and so hand on a need from further down.
UNDEMANDING = frozenset(
    {"convert_element_type", "squeeze", "transpose", "broadcast_in_dim", "copy", "copy_p"}
    | {"name", "stop_gradient", "reduce_precision", "optimization_barrier", "pvary", "jit"}
    | {"remat", "remat2", "checkpoint", "closed_call", "while", "cond", ""}
)
_ARITHMETIC = frozenset(
    {"add", "sub", "mul", "div", "neg", "max", "min", "exp", "log", "tanh", "logistic", "sqrt"}
    | {"rsqrt", "square", "integer_pow", "abs", "sin", "cos"}
)


def hands_on_need(op: Op, made_by: Location | None) -> bool:
    """Whether `op` works under any sharding. `made_by` is where its operand was computed."""
    if op.kind in MOVES and op.location == made_by:
        return True
    if op.location.primitive in UNDEMANDING:
        return op.kind in MOVES or op.kind in ELEMENTWISE
    return scaled_operand(op) is not None or _only_changes_unit_dimensions(op)


def scaled_operand(op: Op) -> Value | None:
    """The one tensor in which `op` is elementwise, if it has only broadcast scalars beside it."""
    if op.kind not in ELEMENTWISE or op.location.primitive not in _ARITHMETIC:
        return None
    origins = {trace_back(v, COPIES | {"broadcast_in_dim", "convert"}): v for v in op.operands}
    tensors = [operand for origin, operand in origins.items() if origin.type.elements > 1]
    return None if len(tensors) > 1 else (tensors or op.operands)[0]


def _only_changes_unit_dimensions(op: Op) -> bool:
    if op.kind != "reshape" or op.location.primitive != "reshape":
        return False
    before, after = ([n for n in v.type.shape if n != 1] for v in (op.operands[0], op.results[0]))
    return before == after
