"""Tells which of a reference's values it keeps in 32 bits or more."""

from collections.abc import Iterable

from ...ir.graph import Op, Value
from ...ir.walks import is_matmul
from ..dtypes import HALF, epsilon, numpy_dtype
from ..flow import handed_on, is_move, is_sum, reached, scalar_constant, terms_of
from ..paths import rounding_of
from ..traces import Trace


def is_narrow(value: Value) -> bool:
    return epsilon(numpy_dtype(value.type.dtype)) >= HALF


def is_made_narrow(value: Value) -> bool:
    """Whether a value never was in a wider type."""
    return is_narrow(value) and not (value.op and is_move(value.op))


def rounds(op: Op) -> bool:
    """Whether an op rounds to 16 bits or fewer."""
    return any(rounding_of(op, each) >= HALF for each in op.results)


class HeldWide:
    def __init__(self, reference: Trace) -> None:
        self._ops = ops = reference.ops
        made_narrow = {each for op in ops if rounds(op) for each in op.results}
        values = (each for op in ops for each in (*op.operands, *op.results))
        narrow = set(filter(is_narrow, values)) | made_narrow
        self._rounded = reached(narrow, handed_on)
        self._rounded = reached(self._rounded, _constant_multiple_of) | reached(narrow, _factors)
        self.returned = [
            reached([each], lambda value: () if value in narrow else handed_on(value)) - narrow
            for each in reference.results
        ]
        """For each output, the values that become it with no rounding."""
        self.widened_matmuls = widened_matmuls(ops)
        turns = angles(ops)
        self.keeps_angles = bool(turns) and turns.isdisjoint(made_narrow)
        last = reached(reference.results, handed_on)
        self.only_rounds_results = not any(map(rounds, reference.inner_ops)) and all(
            each in last and each.op and is_move(each.op) for each in made_narrow
        )
        """Whether it computes wholly in a wide type, and so does not say which values need one."""

    @property
    def has_wide_matmuls(self) -> bool:
        return any(is_matmul(op) and not any(map(is_narrow, op.operands)) for op in self._ops)

    def is_rounded(self, value: Value) -> bool:
        """Whether the value is rounded, or only multiplied before it is, which loses as much."""
        return value in self._rounded or is_narrow(value)

    def has_rounded_terms(self, value: Value) -> bool:
        terms = reached([value], terms_of)
        return any(each.op and rounds(each.op) for each in terms)


def angles(ops: Iterable[Op]) -> set[Value]:
    """Returns the angles that grow with a position, as a rotary embedding's do, and their factors.

    A sine's error is the absolute error of its angle, which any rounding makes grow too.
    """

    def factors(value: Value) -> Iterable[Value]:
        op = value.op
        if op and (op.kind in ("multiply", "divide") or _is_outer_product(op)):
            return op.operands
        return handed_on(value)

    found = (reached(op.operands, factors) for op in ops if op.kind in ("sine", "cosine"))
    return set[Value]().union(*(each for each in found if any(map(_is_position, each))))


def _is_outer_product(op: Op) -> bool:
    return is_matmul(op) and any(each.type.shape[-1:] == (1,) for each in op.operands)


def _is_position(value: Value) -> bool:
    op = value.op
    return op is not None and op.kind in ("iota", "convert") and not is_move(op)


def widened_matmuls(ops: Iterable[Op]) -> set[Value]:
    """Returns the products that are widened at once, as the gradients of master weights are."""
    converts = (op for op in ops if op.kind == "convert" and not is_narrow(op.results[0]))
    moved = reached((op.results[0] for op in converts), handed_on)
    return {each for each in moved if each.op and is_matmul(each.op)}


def is_wide_sum(value: Value, kinds: Iterable[str]) -> bool:
    op = value.op
    if op is None or op.kind not in kinds or is_narrow(value):
        return False
    if op.kind == "while":
        made = reached([op.bodies[1].results[value.index]], handed_on)
        return any(is_wide_sum(each, ["add"]) for each in made)
    return is_sum(op)


def _constant_multiple_of(value: Value) -> Iterable[Value]:
    op = value.op
    if op and op.kind in ("multiply", "divide") and any(map(scalar_constant, op.operands)):
        return op.operands
    return handed_on(value)


def _factors(value: Value) -> Iterable[Value]:
    """Leaves out a factor that many elements share, such as a norm, whose error they share too."""
    op = value.op
    if op is None:
        return ()
    if op.kind in ("multiply", "divide") and not is_narrow(value):
        return op.operands
    is_spread = op.kind == "broadcast_in_dim" and op.operands[0].type.elements < value.type.elements
    return () if is_spread else handed_on(value)
