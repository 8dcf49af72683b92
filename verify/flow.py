"""Steps along the data flow that the choice of inputs and of tolerances both take."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jaxlib.mlir import ir

from ..ir.graph import Op, Value
from ..ir.walks import LAYOUT, RESHARDS, data_operand
from .dtypes import is_float, numpy_dtype

MOVES = LAYOUT | RESHARDS | {"reverse", "gather"}
"""Ops whose result is made of the elements of one operand."""

KEEP_VALUES = MOVES | {"concatenate", "select", "dynamic_update_slice"}

OVER_DEVICES = ("all_reduce", "reduce_scatter")
"""The collectives that can sum."""


def moved_from(value: Value) -> Value | None:
    """Returns the value that this one is a rearrangement of, or that a loop starts it with."""
    owner = value.body.owner
    if value.op is None:
        return owner.operands[value.index] if owner and owner.kind == "while" else None
    return data_operand(value) if value.op.kind in MOVES else None


def is_move(op: Op) -> bool:
    """Whether an op makes no new floats, but for their rounding."""
    if op.kind == "convert":
        return is_float(numpy_dtype(op.operands[0].type.dtype))
    return op.kind in KEEP_VALUES or op.kind == "reduce_precision"


def is_sum(op: Op) -> bool:
    if op.kind in ("reduce", "scatter", *OVER_DEVICES):
        return "stablehlo.add" in op.inner_names()
    return op.kind in ("add", "subtract")


def handed_on(value: Value) -> Sequence[Value]:
    """Returns the floats that a value takes its elements from, if it only takes them."""
    op = value.op
    if op is None or not (is_move(op) or op.kind == "while"):
        return ()
    return _float_operands(op, value)


def terms_of(value: Value) -> Sequence[Value]:
    """Returns the floats that a value is a sum of, or a constant multiple."""
    op = value.op
    if op and op.kind in ("multiply", "divide"):
        left, right = op.operands
        if scalar_constant(right):
            return [left]
        return [right] if op.kind == "multiply" and scalar_constant(left) else ()
    if op and (is_sum(op) or op.kind == "negate"):
        return _float_operands(op, value)
    return handed_on(value)


def _float_operands(op: Op, result: Value) -> list[Value]:
    is_paired = len(op.operands) == len(op.results)
    operands = [op.operands[result.index]] if is_paired else op.operands
    return [each for each in operands if is_float(numpy_dtype(each.type.dtype))]


def inputs_of(op: Op) -> list[Value]:
    """Returns an op's operands, with those of the ops in its bodies."""
    inner = (each for body in op.bodies for each in body.walk())
    return [value for each in (op, *inner) for value in each.operands]


def reached(starts: Iterable[Value], step: Callable[[Value], Iterable[Value]]) -> set[Value]:
    """Returns `starts`, and all that any number of steps lead to."""
    pending = list(starts)
    seen = set(pending)
    while pending:
        new = set(step(pending.pop())) - seen
        seen |= new
        pending += new
    return seen


def origin(value: Value) -> Value:
    """Follows `moved_from` to its end."""
    while earlier := moved_from(value):
        value = earlier
    return value


def constant_attribute(op: Any) -> Any:
    """Returns the value of a constant op; None if it is complex, which the bindings cannot read."""
    is_complex = isinstance(getattr(op.result.type, "element_type", None), ir.ComplexType)
    return None if is_complex else op.attributes["value"]


def scalar_constant(value: Value) -> float | None:
    """Returns the number that fills a floating-point value, if it is a constant."""
    op = origin(value).op
    return splat_number(op.native) if op and op.kind == "constant" else None


def splat_number(op: Any) -> float | None:
    """Returns the floating-point number that fills a constant op, if one does."""
    attribute = constant_attribute(op)
    if isinstance(attribute, ir.DenseFPElementsAttr) and attribute.is_splat:
        return ir.FloatAttr(attribute.get_splat_value()).value
    return None
