"""The test under which a branch or a loop runs, in a form that does not depend on its spelling.

`cond(step != 0, f, g)` and `cond(step == 0, g, f)` both run `g` under `== 0`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..support.text import shortened
from .deciding_constants import SAME_NUMBER, constant_of, format_constant, is_integer
from .device_values import DeviceValues
from .graph import Op, Value
from .loops import MIRRORED, Loop
from .walks import trace_back

_SYMBOLS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_NEGATED = {"EQ": "NE", "NE": "EQ", "LT": "GE", "GE": "LT", "LE": "GT", "GT": "LE"}
_UNCHANGED = (SAME_NUMBER | {"to_local", "to_global"}) - {"convert"}
_CONJUNCTIONS = frozenset({"and", "minimum", "multiply"})
_DISJUNCTIONS = frozenset({"or", "maximum", "add"})
_REDUCTIONS = ("reduce", "reduce_window", "all_reduce")
_DEEPEST = 12


class _Test(NamedTuple):
    """A comparison or a flag; or, with `parts`, the word that joins them."""

    word: str
    parts: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.word in ("any", "all"):
            return f"{self.word} {self.parts[0]}"
        return f" {self.word} ".join(sorted(self.parts)) or self.word

    def as_parts_of(self, word: str) -> tuple[str, ...]:
        if self.word == word:
            return self.parts
        return (f"[{self}]" if len(self.parts) > 1 else str(self),)


_UNSPECIFIED = _Test("a test")


def describe_branch_test(case: Op, branch: int, device_values: DeviceValues) -> str:
    """Returns when a branch runs, as in `== 0` or `< 100 and true`; empty if an index decides."""
    index = case.operands[0]
    if len(case.bodies) != 2 or (predicate := _as_predicate(index)) is None:
        return ""
    # The true branch comes first under a predicate, and last under an index.
    holds = branch == (0 if index.type.dtype == "pred" else 1)
    return shortened(str(_Reader(device_values, is_of_a_loop=False).test(predicate, holds)))


def describe_loop_test(loop: Loop) -> str:
    """Returns when a loop goes on, as in `> 0.001 and a test`; empty for one counter or flag."""
    test = _Reader(loop.device_values, is_of_a_loop=True).test(loop.condition.results[0], True)
    return "" if test == _UNSPECIFIED else shortened(str(test))


def _as_predicate(value: Value) -> Value | None:
    """The truth value that `value` is, or that it was widened from."""
    while (value := trace_back(value, _UNCHANGED)).type.dtype != "pred":
        if value.op is None or value.op.kind not in ("convert", "clamp"):
            return None
        value = value.op.operands[1 if value.op.kind == "clamp" else 0]
    return value


@dataclass(frozen=True)
class _Reader:
    device_values: DeviceValues
    is_of_a_loop: bool
    """A loop may count up or down, and carry `done` or `running`, so those are left unspecified."""

    def test(self, value: Value, holds: bool, depth: int = 0) -> _Test:
        """Describes that `value` is `holds`, with each negation moved onto the comparisons."""
        op = trace_back(value, _UNCHANGED).op
        if op and depth < _DEEPEST and (found := self._result_of(op, holds, depth + 1)):
            return found
        return _UNSPECIFIED if self.is_of_a_loop else _Test("true" if holds else "false")

    def _result_of(self, op: Op, holds: bool, depth: int) -> _Test | None:
        if op.kind == "not":
            return self.test(op.operands[0], not holds, depth)
        if op.kind == "convert":
            if source := _as_predicate(op.operands[0]):
                return self.test(source, holds, depth)
            return self._comparison(op.operands[0], "NE" if holds else "EQ", 0)
        if op.kind in ("compare", "xor"):
            left, comparison, right = self._oriented(op)
            number, source = constant_of(right, self.device_values), _as_predicate(left)
            if source and comparison in ("EQ", "NE") and number in (0, 1):
                return self.test(source, holds == ((comparison == "EQ") == (number == 1)), depth)
            return self._comparison(left, comparison if holds else _NEGATED[comparison], number)
        if op.kind in _CONJUNCTIONS | _DISJUNCTIONS:
            word = "and" if (op.kind in _CONJUNCTIONS) == holds else "or"
            left, right = (self.test(each, holds, depth).as_parts_of(word) for each in op.operands)
            return _Test(word, left + right)
        if op.kind in _REDUCTIONS and len(op.results) == 1:
            reducer = {name.rpartition(".")[2] for name in op.inner_names()}
            word = "all" if bool(reducer & _CONJUNCTIONS) == holds else "any"
            return _Test(word, self.test(op.operands[0], holds, depth).as_parts_of(word))
        return None

    def _oriented(self, op: Op) -> tuple[Value, str, Value]:
        """Orders the sides: what is computed, by its line; then arguments; and then constants."""

        def rank(operand: Value) -> tuple[int, int, str]:
            source = trace_back(operand, SAME_NUMBER)
            if constant_of(source, self.device_values) is not None:
                return 2, 0, ""
            if source.op is None:
                return 1, source.index, ""
            frame = source.op.location.source
            return 0, frame.line if frame else 0, source.op.kind

        (left, right), comparison = op.operands, "NE" if op.kind == "xor" else op.comparison
        if rank(left) <= rank(right):
            return left, comparison, right
        return right, MIRRORED.get(comparison, comparison), left

    def _comparison(self, left: Value, comparison: str, number: float | None) -> _Test | None:
        if self.is_of_a_loop and (is_integer(left) or number is None):
            return None
        if number is None:
            return _Test(f"{_SYMBOLS[comparison]} another")
        if is_integer(left) and comparison in ("LE", "GT"):
            comparison, number = "LT" if comparison == "LE" else "GE", number + 1
        return _Test(f"{_SYMBOLS[comparison]} {format_constant(number)}")
