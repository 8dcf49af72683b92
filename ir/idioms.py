"""Recognises the ops that JAX writes for one operator, such as `%`, an index or a random draw."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .deciding_constants import SAME_NUMBER, is_integer
from .graph import Value
from .walks import LAYOUT, sources, trace_back

UNCHANGED = (SAME_NUMBER | {"to_local", "to_global", "transpose"}) - {"convert"}
_MIXING = LAYOUT | {"add", "xor", "concatenate"}
_THREEFRY_PARITY = 0x1BD11BDA
MOST_VALUES = 500

ConstantOf = Callable[[Value], float | None]


class Choice(NamedTuple):
    """A number that a truth value picks from two constants."""

    predicate: Value
    if_true: float
    if_false: float


def as_choice(value: Value, constant_of: ConstantOf) -> Choice | None:
    """Reads a truth value, one that was widened, or `where(test, 2, 0)`."""
    while (value := trace_back(value, UNCHANGED)).type.dtype != "pred":
        op = value.op
        if op and op.kind == "select":
            yes, no = map(constant_of, op.operands[1:])
            if yes is None or no is None:
                return None
            return Choice(op.operands[0], yes, no) if yes % 1 == no % 1 == 0 else None
        if op is None or op.kind != "convert":
            return None
        value = op.operands[0]
    return Choice(value, 1, 0)


def before_rounding_down(value: Value) -> Value | None:
    """The remainder or the quotient that `%` and `//` correct for negative numbers."""
    if parts := _parts_of_select(value):
        kinds = tuple(each.op and each.op.kind for each in parts)
        _, corrected, plain = parts
        if kinds in (("and", "add", "remainder"), ("and", "subtract", "divide")):
            return plain if corrected.op and plain in corrected.op.operands else None
    return None


def as_written_divisor(value: Value, constant_of: ConstantOf) -> Value:
    """`%` takes 1 for a divisor of 0."""
    guarded = _guarded(value, "EQ", constant_of)
    return guarded[0] if guarded and constant_of(guarded[1]) == 1 else value


def as_written_index(value: Value, sizes: Sequence[int | None], constant_of: ConstantOf) -> Value:
    """Indexing adds the size of the dimension to a negative index."""
    if (guarded := _guarded(value, "LT", constant_of)) and (op := guarded[1].op):
        is_shifted = op.kind == "add" and _are_same(op.operands[0], guarded[0])
        if is_shifted and constant_of(op.operands[1]) in sizes:
            return guarded[0]
    return value


def _guarded(value: Value, comparison: str, constant_of: ConstantOf) -> tuple[Value, Value] | None:
    """`x` and `y` of `where(x == 0, y, x)`, or of the same with another comparison."""
    if (parts := _parts_of_select(value)) and (test := parts[0].op):
        _, replacement, plain = parts
        if test.kind == "compare" and test.comparison == comparison:
            tested, bound = test.operands
            if _are_same(tested, plain) and constant_of(bound) == 0:
                return plain, replacement
    return None


def _are_same(first: Value, second: Value) -> bool:
    """JAX converts a Python number to its own type at some uses and not at others."""
    kinds = UNCHANGED | {"convert"}
    return trace_back(first, kinds) is trace_back(second, kinds)


def _parts_of_select(value: Value) -> list[Value]:
    op = trace_back(value, UNCHANGED).op
    is_select = op and op.kind == "select"
    return [trace_back(each, UNCHANGED) for each in op.operands] if op and is_select else []


def is_random(value: Value, constant_of: ConstantOf) -> bool:
    """Whether it is random bits. Threefry may be inlined with no name, but has its constant."""
    if not is_integer(value):
        return False
    pending, seen = [value], {value}
    for each in pending:
        op = each.op
        if op and (op.kind == "rng_bit_generator" or "threefry" in op.location.name):
            return True
        if constant_of(each) == _THREEFRY_PARITY:
            return True
        if each.type.dtype[0] == "u" and len(pending) < MOST_VALUES:
            earlier = op.operands if op and op.kind in _MIXING else sources(each)
            pending += (source for source in earlier if source not in seen)
            seen.update(earlier)
    return False
