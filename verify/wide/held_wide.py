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
        narrow = {each for op in ops for each in op.operands if is_narrow(each)} | made_narrow
        self._rounded = reached(narrow, handed_on)
        self._rounded = reached(self._rounded, _constant_multiple_of) | reached(narrow, _factors)
        self.returned = [
            reached([each], lambda value: () if value in narrow else handed_on(value)) - narrow
            for each in reference.results
        ]
        """For each output, the values that become it with no rounding."""
        last = reached(reference.results, handed_on)
        self.only_rounds_results = all(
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
