"""Steps along the data flow, through loops and branches."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from .graph import Op, Value

COPIES = frozenset(
    {"copy", "optimization_barrier", "async_done", "sharding_constraint", "reshard", "domain"}
    | {"propagation_barrier", "data_flow_edge", "func_data_flow_edge", "add_dependency"}
)
"""Ops whose n-th result is their n-th operand."""

LAYOUT = COPIES | {
    "reshape",
    "transpose",
    "bitcast",
    "convert",
    "slice",
    "dynamic_slice",
    "all_slice",
    "pad",
    "broadcast_in_dim",
    "to_local",
    "to_global",
}
"""Ops that only select or rearrange the elements of one operand."""

TOP_K_CALLS = ("TopK", "ApproxTopK", "PartialReduce", "mhlo.topk")
"""The custom calls that find the largest elements."""

ELEMENTWISE = frozenset(
    """abs add and atan2 cbrt ceil clamp compare complex cosine count_leading_zeros divide erf
    exponential exponential_minus_one floor imag is_finite log log_plus_one logistic maximum minimum
    multiply negate not or popcnt power real reduce_precision remainder round_nearest_afz
    round_nearest_even rsqrt select shift_left shift_right_arithmetic shift_right_logical sign sine
    sqrt stochastic_convert subtract tan tanh uniform_dequantize uniform_quantize xor
    """.split()  # noqa: SIM905
)
"""Ops whose result's elements each come from the same place in the operands."""

RESHARDS = frozenset({"all_gather", "all_to_all", "collective_permute", "collective_broadcast"})
"""Collectives that move elements and compute nothing."""

MAY_BE_MATMULS = ("dot_general", "convolution", "ragged_dot", "scaled_dot", "custom_call")
_KERNELS = ("__cublas$", "__cudnn$conv", "__onednn$matmul", "tpu_custom_call", "mosaic_gpu")


def is_matmul(op: Op) -> bool:
    """Whether `op` is a dot, a convolution or a kernel that a back end runs for one."""
    if op.kind == "custom_call":
        return op.target.startswith(_KERNELS)
    return op.kind in MAY_BE_MATMULS


def data_operand(value: Value) -> Value | None:
    """The operand that a layout op or a collective made `value` from."""
    op = value.op
    if op is None or not op.operands:
        return None
    return op.operands[value.index if len(op.operands) == len(op.results) else 0]


def through_copies(value: Value) -> Value:
    while value.op and value.op.kind in COPIES and (operand := data_operand(value)):
        value = operand
    return value


def is_carried_unchanged(loop: Op, index: int) -> bool:
    body = loop.bodies[1]
    return through_copies(body.results[index]) is body.arguments[index]


def before_loop(value: Value) -> Value | None:
    """What went into the loop, if `value` is an argument or result that the loop never changes."""
    loop = value.op or value.body.owner
    if loop and loop.kind == "while" and is_carried_unchanged(loop, value.index):
        return loop.operands[value.index]
    return None


def trace_back(value: Value, kinds: frozenset[str]) -> Value:
    """Follows `value` back through ops of `kinds`, and through loops that only carry it."""
    while True:
        earlier = data_operand(value) if value.op and value.op.kind in kinds else before_loop(value)
        if earlier is None:
            return value
        value = earlier


def sources(value: Value) -> list[Value]:
    """The values that become `value` at the edge of a loop or a branch."""
    owner = value.op or value.body.owner
    if owner and owner.kind == "while":
        return [owner.operands[value.index], owner.bodies[1].results[value.index]]
    if owner and owner.kind == "case":
        return [branch.results[value.index] for branch in owner.bodies]
    return []


def continuations(value: Value, user: Op) -> list[Value] | None:
    """The values that `value` becomes if `user` only hands it on; None if `user` uses it."""
    owner = user.body.owner if user.kind == "return" else user
    if owner is None or owner.kind not in ("while", "case") or user.kind == "case":
        return None
    if owner.kind == "while" and user.body is owner.bodies[0]:
        return None
    places = [index for index, operand in enumerate(user.operands) if operand is value]
    targets = [owner.results, *(body.arguments for body in owner.bodies if body.arguments)]
    return [values[index] for values in targets for index in places]


def results_from(value: Value, user: Op) -> list[Value]:
    """The results of `user` that contain data from its operand `value`."""
    if user.kind in COPIES and len(user.operands) == len(user.results):
        return [out for into, out in zip(user.operands, user.results, strict=True) if into is value]
    return list(user.results)


def uses(values: Iterable[Value], passes: Callable[[Op], bool]) -> Iterator[tuple[Value, Op]]:
    """The nearest ops downstream that `passes` does not step over, each with its operand."""
    queue = deque(values)
    seen = set(queue)
    while queue:
        value = queue.popleft()
        for user in dict.fromkeys(value.users):
            following = continuations(value, user)
            if following is None:
                if user.kind == "return" or not passes(user):
                    yield value, user
                    continue
                following = results_from(value, user)
            for result in following:
                if result not in seen:
                    seen.add(result)
                    queue.append(result)


def is_layout(op: Op) -> bool:
    return op.kind in LAYOUT
