"""The test under which a branch runs, in a form that does not depend on how it is spelled.

`cond(step != 0, f, g)` and `cond(step == 0, g, f)` both run `g` under `== 0`.
"""

from typing import NamedTuple

from ..support.text import shortened
from .deciding_constants import SAME_NUMBER, constant_of, format_constant, is_integer
from .device_values import DeviceValues
from .graph import Op, Value
from .loops import MIRRORED
from .walks import data_operand, trace_back

_SYMBOLS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_NEGATED = {"EQ": "NE", "NE": "EQ", "LT": "GE", "GE": "LT", "LE": "GT", "GT": "LE"}
_UNCHANGED = (SAME_NUMBER | {"to_local", "to_global"}) - {"convert"}
_CONJUNCTIONS = frozenset({"and", "minimum", "multiply"})
_DISJUNCTIONS = frozenset({"or", "maximum", "add"})
_DEEPEST = 12


class _Test(NamedTuple):
    """A comparison or a flag; or, with `parts`, the word that joins them."""

    word: str
    parts: frozenset[str] = frozenset()

    def __str__(self) -> str:
        if self.word in ("any", "all"):
            return f"{self.word} {min(self.parts)}"
        return f" {self.word} ".join(sorted(self.parts)) or self.word

    def as_parts_of(self, word: str) -> frozenset[str]:
        if self.word == word:
            return self.parts
        return frozenset({f"[{self}]" if len(self.parts) > 1 else str(self)})


def describe_test(case: Op, branch: int, device_values: DeviceValues) -> str:
    """Returns when a branch runs, as in `== 0` or `< 100 and true`; empty if an index decides."""
    index = case.operands[0]
    if len(case.bodies) != 2 or (predicate := _as_predicate(index)) is None:
        return ""
    # The true branch comes first under a predicate, and last under an index.
    holds = branch == (0 if index.type.dtype == "pred" else 1)
    return shortened(str(_test(predicate, holds, device_values, 0)))


def _as_predicate(value: Value) -> Value | None:
    """The truth value that `value` is, or that it was widened from."""
    while (value := trace_back(value, _UNCHANGED)).type.dtype != "pred":
        if value.op is None or value.op.kind not in ("convert", "clamp"):
            return None
        value = value.op.operands[1 if value.op.kind == "clamp" else 0]
    return value


def _test(value: Value, holds: bool, device_values: DeviceValues, depth: int) -> _Test:
    """Describes that `value` is `holds`, with each negation moved onto the comparisons."""

    def inner(operand: Value, holds: bool = holds) -> _Test:
        return _test(operand, holds, device_values, depth + 1)

    value = trace_back(value, _UNCHANGED)
    op = value.op if depth < _DEEPEST else None
    if op and op.kind == "not":
        return inner(op.operands[0], not holds)
    if op and op.kind == "convert":
        source = _as_predicate(op.operands[0])
        return inner(source) if source else _Test("!= 0" if holds else "== 0")
    if op and op.kind == "compare":
        left, comparison, right = _oriented(op, device_values)
        number, source = constant_of(right, device_values), _as_predicate(left)
        if source and comparison in ("EQ", "NE") and number in (0, 1):
            return inner(source, holds == ((comparison == "EQ") == (number == 1)))
        return _comparison(comparison if holds else _NEGATED[comparison], number, is_integer(left))
    if op and op.kind in _CONJUNCTIONS | _DISJUNCTIONS:
        word = "and" if (op.kind in _CONJUNCTIONS) == holds else "or"
        left_parts, right_parts = (inner(each).as_parts_of(word) for each in op.operands)
        return _Test(word, left_parts | right_parts)
    if op and op.kind in ("reduce", "all_reduce") and len(op.results) == 1:
        reducer = {name.rpartition(".")[2] for name in op.inner_names()}
        word = "all" if bool(reducer & _CONJUNCTIONS) == holds else "any"
        return _Test(word, inner(data_operand(value) or value).as_parts_of(word))
    return _Test("true" if holds else "false")


def _oriented(compare: Op, device_values: DeviceValues) -> tuple[Value, str, Value]:
    """Orders the sides: what is computed, by its line; then arguments; and then constants."""

    def rank(operand: Value) -> tuple[int, int, str]:
        source = trace_back(operand, SAME_NUMBER)
        if constant_of(source, device_values) is not None:
            return 2, 0, ""
        if source.op is None:
            return 1, source.index, ""
        frame = source.op.location.source
        return 0, frame.line if frame else 0, source.op.kind

    left, right = compare.operands
    if rank(left) <= rank(right):
        return left, compare.comparison, right
    return right, MIRRORED.get(compare.comparison, compare.comparison), left


def _comparison(comparison: str, number: float | None, is_whole: bool) -> _Test:
    if number is None:
        return _Test(f"{_SYMBOLS[comparison]} another")
    if is_whole and comparison in ("LE", "GT"):
        comparison, number = "LT" if comparison == "LE" else "GE", number + 1
    return _Test(f"{_SYMBOLS[comparison]} {format_constant(number)}")
