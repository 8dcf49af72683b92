"""The kinds of op, by what a back end does with their memory."""

import math

from ....ir.graph import PLACEMENT_ATTRIBUTE, Op, Value
from ....ir.types import TensorType
from ....ir.walks import COPIES, TOP_K_CALLS

ELEMENTWISE = frozenset(
    """abs acos acosh add and asin asinh atan2 atanh bitcast_convert cbrt ceil clamp compare complex
    convert cosh cosine count_leading_zeros divide erf exponential exponential_minus_one floor imag
    is_finite log log_plus_one logistic map maximum minimum multiply negate not or popcnt power real
    reduce_precision remainder round_nearest_afz round_nearest_even rsqrt select shift_left
    shift_right_arithmetic shift_right_logical sign sine sinh sqrt stochastic_convert subtract tan
    tanh xor""".split()  # noqa: SIM905
)

VIEWS = (COPIES - {"optimization_barrier"}) | {"reshape", "bitcast", "transpose"}
"""Ops that need no buffer. Layout assignment turns most transposes into bitcasts."""

EXPANDING = frozenset({"broadcast_in_dim", "iota", "constant"})
"""Ops that are computed again wherever they are needed."""

INDEXING = frozenset({"slice", "dynamic_slice", "pad", "concatenate", "reverse", "gather"})
"""Ops that fuse into their users, and read other elements than they write."""

FUSION_ROOTS = frozenset(
    {"reduce", "reduce_window", "select_and_scatter", "dynamic_update_slice", "scatter"}
)
"""Ops that take their producers into their kernel, and always write their results to memory."""

LONGEST_ROW = 16384
"""The most elements that one block of threads reduces to one."""

_WARP = 32
_SMALL_PRODUCT = 10_000_000
_MOST_SEARCHED = 64
_UPDATES = frozenset({"dynamic_update_slice", "scatter", "sort", "all_reduce"})


def is_view(op: Op) -> bool:
    """Whether `op` needs no buffer. A copy to the host does."""
    if op.kind == "copy":
        return op.frontend_attribute(PLACEMENT_ATTRIBUTE) is None
    return op.kind in VIEWS


def is_short_reduction(op: Op) -> bool:
    """Whether `op` reduces too few elements to share among a warp. It fuses into its users."""
    if op.kind != "reduce" or not op.results[0].type.elements:
        return False
    operand, result = op.operands[0].type, op.results[0].type
    length = operand.elements // result.elements
    fills_a_warp = length > 1 and _WARP % length == 0 and operand.shape[:-1] == result.shape
    return length < _WARP and not fills_a_warp


def is_running_total(op: Op) -> bool:
    """Whether a `reduce_window` keeps its operand's shape, as a cumulative sum does."""
    return op.operands[0].type.shape == op.results[0].type.shape


def is_outer_product(dot: Op) -> bool:
    """Whether `dot` sums over nothing. XLA makes it a multiplication."""
    sides, shape = dot.dot_sides, dot.operands[0].type.shape
    return sides is not None and all(shape[each] == 1 for each in sides[0].contracting)


def is_small_vector_product(dot: Op) -> bool:
    """Whether XLA makes `dot` a multiplication and a reduction, which fuse their producers."""
    if (sides := dot.dot_sides) is None:
        return False
    shape = dot.operands[0].type.shape
    batch, summed = (math.prod(shape[each] or 1 for each in group) for group in sides[0])
    rows, columns = (each.type.elements // (batch * summed) for each in dot.operands[:2])
    is_small = (rows + columns) * summed < _SMALL_PRODUCT
    return rows == columns == 1 or (1 in (rows, columns) and is_small)


def gathers_inside(op: Op) -> bool:
    """Whether `op` is an all-gather along a dimension that is not its operand's first.

    NCCL gathers along the dimension that is outermost in memory, so this needs another layout.
    """
    if op.kind != "all_gather":
        return False
    before = op.operands[0].type.shape[: next(iter(op.transfer().dimensions), 0)]
    return any(size != 1 for size in before)


def viewed(value: Value) -> Value:
    """The value whose buffer `value` is a view of."""
    while (op := value.op) and is_view(op) and value.index < len(op.operands):
        value = op.operands[value.index]
    return value


def updated_operands(op: Op) -> dict[int, int]:
    """For each result that `op` writes over an operand, the index of that operand."""
    if op.kind in _UPDATES:
        return {index: index for index in range(min(len(op.results), len(op.operands)))}
    if op.kind == "ragged_all_to_all":
        return {0: 1}
    return op.overwritten_operands if op.kind == "custom_call" else {}


def reads_its_target(op: Op) -> bool:
    """Whether an update is computed from slices of what it overwrites, as a stencil's is."""
    if op.kind not in ("scatter", "dynamic_update_slice"):
        return False
    target, pending = viewed(op.operands[0]), [op.operands[2 if op.kind == "scatter" else 1]]
    for value in pending:
        source = viewed(value).op
        if source and source.kind == "slice" and viewed(source.operands[0]) is target:
            return True
        if source and source.kind in ELEMENTWISE and len(pending) < _MOST_SEARCHED:
            pending += source.operands
    return False


def scratch_types(op: Op) -> list[TensorType]:
    """The buffers of the ops that XLA expands `op` into, beside its results."""
    if op.kind == "select_and_scatter":
        return _for_pool_gradient(op.operands[0], op.operands[1].type)
    if op.kind == "sort" and not any(_is_iota(each) for each in op.operands):
        # A stable sort carries each element's first place along with it.
        return [TensorType("s32", op.operands[0].type.shape)]
    if op.kind == "topk" or op.target in TOP_K_CALLS:
        return _for_top_k(op.operands[0].type, op.results[0].type)
    if op.kind == "reduce":
        result = op.results[0].type
        length = op.operands[0].type.elements // (result.elements or 1)
        if length > LONGEST_ROW:
            # It is done in two steps, each over about the square root of the length.
            return [TensorType(result.dtype, (*result.shape, 1 << (length.bit_length() - 1) // 2))]
    return []


def _for_top_k(operand: TensorType, top: TensorType) -> list[TensorType]:
    """XLA has a kernel for a few of many elements. Otherwise it sorts them all, with indices."""
    is_few_of_many = (top.shape[-1] or 0) <= 16 and (operand.shape[-1] or 0) >= 1024
    if is_few_of_many and operand.dtype in ("f32", "bf16"):
        return []
    return [operand, TensorType("s32", operand.shape)]


def _is_iota(value: Value) -> bool:
    return (op := viewed(value).op) is not None and op.kind == "iota"


def _for_pool_gradient(pooled: Value, maxima: TensorType) -> list[TensorType]:
    """The gradient of a max pool finds each maximum and its indices, and scatters into zeros.

    After a ReLU those zeros are the ReLU's too, so the scatter works on a copy of them.
    """
    types = [maxima, TensorType("s32", (len(maxima.shape), *maxima.shape))]
    if pooled.op and pooled.op.kind == "maximum":
        types.append(pooled.type)
    return types
