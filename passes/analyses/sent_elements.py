"""Tells which elements of an array a permute sends, since a halo's two edges have one shape."""

from collections.abc import Iterator, Sequence

from ...ir.formulas import table
from ...ir.graph import Op, Value
from ...ir.walks import COPIES, ELEMENTWISE, sources, trace_back
from ...support.text import shortened

_SAME_ELEMENTS = COPIES | {"reshape", "bitcast", "convert", "transpose"}
_MOST_OPS = 64


def offset_of(sent: Value) -> int:
    """Where a static slice starts, in elements; 0 if `sent` is no such slice."""
    op = _before_local_work(sent).op
    return _start(op) if op and op.kind == "slice" else 0


def describe_pieces(sent: Value) -> str:
    """Lists how `sent` is cut from arrays, as in `at 8064, at 8064`, if an offset cannot say it."""
    pieces = list(_pieces(sent))
    if len(pieces) == 1 and offset_of(sent):
        return ""
    return shortened(", ".join(pieces)) if set(pieces) - {"at 0"} else ""


def _pieces(sent: Value) -> Iterator[str]:
    pending, carried = [sent], set[Value]()
    for value in pending:
        source = _before_local_work(value)
        if source not in carried:
            carried.add(source)
            pending += sources(source)
        op = source.op
        if op is None or len(pending) > _MOST_OPS:
            continue
        if op.kind == "slice":
            yield f"at {_start(op)}"
        elif op.kind == "reverse":
            yield "reversed"
        elif op.kind in ("gather", "dynamic_slice") and (index := _constants_in(op.operands[1:])):
            yield f"indexed by {' '.join(index)}"
        elif op.kind not in ("concatenate", "pad", "reduce") and not _repeats_nothing(op):
            continue
        pending += op.operands if op.kind == "concatenate" else op.operands[:1]


def _start(cut: Op) -> int:
    offset = 0
    for start, size in zip(cut.slice_starts, cut.operands[0].type.shape, strict=False):
        offset = offset * (size or 1) + start
    return offset


def _repeats_nothing(op: Op) -> bool:
    """`jnp.stack` adds its dimension by a broadcast."""
    is_broadcast = op.kind == "broadcast_in_dim"
    return is_broadcast and op.operands[0].type.elements == op.results[0].type.elements


def _constants_in(indices: Sequence[Value]) -> list[str]:
    """The numbers and tables that make some indices; empty if anything else goes into them."""
    pending, numbers = list(indices), set[str]()
    for value in pending:
        op = value.op
        if op is None or op.bodies or len(pending) > _MOST_OPS:
            return []
        if not op.operands and op.kind not in ("constant", "iota"):
            return []
        if op.kind == "constant":
            elements = op.constant or ()
            numbers.add(str(elements[0]) if len(elements) == 1 else table(op.attributes_key))
        pending += op.operands
    return sorted(numbers - {"0"})


def _before_local_work(value: Value) -> Value:
    """Follows `value` back through reshapes, casts and arithmetic with scalars."""
    while (op := (value := trace_back(value, _SAME_ELEMENTS)).op) and op.kind in ELEMENTWISE:
        tensors = {each for each in op.operands if not _is_broadcast_scalar(each)}
        if len(tensors) != 1:
            break
        (value,) = tensors
    return value


def _is_broadcast_scalar(value: Value) -> bool:
    source = trace_back(value, _SAME_ELEMENTS | {"broadcast_in_dim"})
    return not source.type.shape or (source.op is not None and source.op.kind == "constant")
