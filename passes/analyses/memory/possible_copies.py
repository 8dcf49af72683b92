"""Buffers that XLA's GPU compiler adds in some cases. They raise the high end of the range."""

import math

from ....ir.graph import Op, Value
from ....ir.types import TensorType
from .copies import Copy
from .op_kinds import viewed

_TILE = 128
_ENOUGH_TILES = 512
"""A matmul with this many tiles of results keeps a GPU busy, and its sum is not split."""
_SHORTEST_PART = 512


def possible_copies(op: Op) -> list[Copy]:
    """Returns the buffers that an op with a kernel of its own may need beside its operands."""
    match op.kind:
        case "ragged_dot":
            return _for_each_group(op)
        case "dot_general":
            return _padded(op)
        case "all_reduce":
            # It does not always run in place on a buffer that was itself updated in place.
            return [Copy(each, each.type, "summed") for each in op.operands if _is_updated(each)]
        case _:
            return []


def scales_by_group(op: Op) -> bool:
    """Whether `op` has an operand that repeats a matrix, such as the scales of groups of weights.

    A matmul often cannot compute that as it reads, as it can with one scale for each column.
    """
    for operand in op.operands:
        source, is_repeated = viewed(operand), False
        while source.op and source.op.kind == "broadcast_in_dim":
            source, is_repeated = viewed(source.op.operands[0]), True
        if is_repeated and sum(size != 1 for size in source.type.shape) > 1:
            return True
    return False


def _for_each_group(ragged_dot: Op) -> list[Copy]:
    """XLA makes it a dense matmul, with a masked copy of each ragged operand for each group."""
    left, right, sizes = ragged_dot.operands[:3]
    groups = sizes.type.shape[-1]
    has_groups = len(right.type.shape) > len(left.type.shape)
    ragged = [viewed(each) for each in ([left] if has_groups else [left, right])]
    return [Copy(each, TensorType(each.type.dtype, (groups, *each.type.shape))) for each in ragged]


def _padded(dot: Op) -> list[Copy]:
    """XLA splits a long sum with few results into equal parts, and pads the operands for that."""
    if (sides := dot.dot_sides) is None:
        return []
    shape = dot.operands[0].type.shape
    batch, summed = (math.prod(shape[each] or 1 for each in group) for group in sides[0])
    rows, columns = (each.type.elements // (batch * summed) for each in dot.operands[:2])
    tiles = batch * math.ceil(rows / _TILE) * math.ceil(columns / _TILE)
    most_parts = 1 << max((summed // _SHORTEST_PART).bit_length() - 1, 0)
    if tiles >= _ENOUGH_TILES or summed % most_parts == 0:
        return []
    padded = [Copy(each, each.type, "padded") for each in dot.operands]
    # Operands of 8 bits are first transposed, so that the summed dimension is innermost.
    narrow = [each for each in dot.operands if each.type.bits <= 8]
    return padded + [Copy(each, each.type, "transposed") for each in narrow]


def _is_updated(value: Value) -> bool:
    op = viewed(value).op
    return op is not None and op.kind in ("scatter", "dynamic_update_slice")
