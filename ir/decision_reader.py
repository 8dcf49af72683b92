"""Reads the test under which a branch or a loop runs, as in `step % 50 == 0` or `trip < 2 * n`.

`cond(step != 0, f, g)` and `cond(step == 0, g, f)` both run `g` under `step == 0`. A formula stops
at a model's data, whose arithmetic may be rewritten freely, and has `...` in its place.
"""

from dataclasses import dataclass, field

from ..support.names import dotted
from . import formulas
from .deciding_constants import SAME_NUMBER, constant_of, is_integer
from .formulas import NEGATED, TRIP, Sum, Term, Test, as_operand
from .graph import Op, Value
from .program import Program
from .walks import ELEMENTWISE, trace_back

_DATA = "..."
_LAST = "last"
"""In the update of a value that a loop carries, that value."""
_UNCHANGED = (SAME_NUMBER | {"to_local", "to_global", "transpose"}) - {"convert"}
_CONJUNCTIONS = frozenset({"and", "minimum", "multiply"})
_DISJUNCTIONS = frozenset({"or", "maximum", "add"})
_COMMUTATIVE = _CONJUNCTIONS | _DISJUNCTIONS | {"xor"}
_REDUCTIONS = ("reduce", "all_reduce")
_INDEXING = ("slice", "dynamic_slice", "gather")
_NAMES = {"add": "sum", "maximum": "max", "minimum": "min", "select": "where", "case": "switch"}
_LARGEST_SETTING = 64
"""A computed tensor of real numbers with more elements is data."""
_DEEPEST = 60


def describe_decision(program: Program, op: Op, branch: int) -> str:
    """Returns when a `while` goes on, or when a `case` runs this branch."""
    reader = _Reader(program)
    if op.kind == "while":
        test = reader.test(op.bodies[0].results[0], True)
    else:
        test = reader.test_of_branch(op, branch)
    return formulas.with_names(str(test), [dotted(port.name) for port in program.arguments])


@dataclass
class _Reader:
    program: Program
    updating: dict[tuple[Op, int], bool] = field(default_factory=dict[tuple[Op, int], bool])
    """The carried values whose updates are being read, and for a flag whether it starts false."""
    depth: int = 0
    _numbers: dict[Value, Sum] = field(default_factory=dict[Value, Sum])
    _tests: dict[tuple[Value, bool], Test] = field(default_factory=dict[tuple[Value, bool], Test])

    def test_of_branch(self, case: Op, branch: int) -> Test:
        index, last = trace_back(case.operands[0], _UNCHANGED), len(case.bodies) - 1
        if index.type.dtype == "pred":
            return self.test(index, branch == 0)
        if index.op and index.op.kind == "clamp":
            low, inner, high = index.op.operands
            index = inner if (self._constant(low), self._constant(high)) == (0, last) else index
        if last == 1 and (predicate := _as_predicate(index)):
            return self.test(predicate, branch == 1)
        comparison = {0: "LE", last: "GE"}.get(branch, "EQ")
        return Test.against_zero(self.number(index).plus(Sum(-branch)), comparison, True)

    def test(self, value: Value, holds: bool) -> Test:
        """Describes that `value` is `holds`, with each negation moved onto the comparisons."""
        value = trace_back(value, _UNCHANGED)
        if (value, holds) not in self._tests:
            self.depth += 1
            self._tests[value, holds] = self._test(value, holds)
            self.depth -= 1
        return self._tests[value, holds]

    def number(self, value: Value) -> Sum:
        value = trace_back(value, _UNCHANGED)
        if value not in self._numbers:
            self.depth += 1
            self._numbers[value] = self._number(value)
            self.depth -= 1
        return self._numbers[value]

    def _test(self, value: Value, holds: bool) -> Test:
        op = value.op
        if (constant := self._constant(value)) is not None:
            return Test("true" if bool(constant) == holds else "false")
        if self.depth > _DEEPEST:
            return Test.flag(_DATA, holds)
        if loop := _carrier(value):
            return self._carried_flag(loop, value.index, holds)
        if op is None:
            return Test.flag(self._name(value), holds)
        if op.kind == "not":
            return self.test(op.operands[0], not holds)
        if op.kind == "is_finite":
            return Test.flag(f"isfinite({self._name(op.operands[0])})", holds)
        if op.kind in ("compare", "xor", "convert"):
            return self._comparison(op, holds)
        if op.kind in _CONJUNCTIONS | _DISJUNCTIONS:
            word = "and" if (op.kind in _CONJUNCTIONS) == holds else "or"
            return Test.joined(word, [self.test(each, holds) for each in op.operands])
        if op.kind in _REDUCTIONS and len(op.results) == 1:
            word = "all" if (_reducer(op) in _CONJUNCTIONS) == holds else "any"
            return Test(f"{word}({self.test(op.operands[0], holds)})")
        return Test.flag(str(self._other(op, value)), holds)

    def _comparison(self, op: Op, holds: bool) -> Test:
        """A conversion to a truth value is a comparison with 0."""
        left, *others = op.operands
        comparison = op.comparison if op.kind == "compare" else "NE"
        comparison = comparison if holds else NEGATED[comparison]
        if comparison in ("EQ", "NE"):
            if left in others and not is_integer(left):
                return Test.flag(f"isnan({self._name(left)})", comparison == "NE")
            number = self._constant(others[0]) if others else 0
            if number in (0, 1) and (source := _as_predicate(left)):
                return self.test(source, (comparison == "EQ") == (number == 1))
        difference = self.number(left).plus(self.number(others[0]) if others else Sum(), -1)
        return Test.against_zero(difference, comparison, is_integer(left))

    def _carried_flag(self, loop: Op, index: int, holds: bool) -> Test:
        """A loop may carry `done` or `running`. Both are written as the one that starts false."""
        if (loop, index) in self.updating:
            return Test.flag(_LAST, holds == self.updating[loop, index])
        sense = not self._constant(loop.operands[index])
        start = self.test(loop.operands[index], sense)
        update = self._updating(loop, index, sense).test(loop.bodies[1].results[index], sense)
        text = f"carry({start}, {update})"
        if str(start) == "false" and update.word == "or" and _LAST in update.parts:
            text = f"ever({' or '.join(part for part in update.parts if part != _LAST)})"
        return Test.flag(formulas.compact(text), holds == sense)

    def _number(self, value: Value) -> Sum:
        op = value.op
        if (constant := self._constant(value)) is not None:
            return Sum(constant)
        if value.type.dtype == "pred":
            return _term(value, as_operand(self.test(value, True)))
        if op and op.kind == "convert" and (is_integer(op.operands[0]) or not is_integer(value)):
            return self.number(op.operands[0])
        if self.depth > _DEEPEST or _is_data(value):
            return _term(value, self._name(value))
        if loop := _carrier(value):
            return self._carried_number(loop, value)
        if op is None:
            return _term(value, self._name(value))
        if op.kind == "convert":
            return _term(value, f"int({self.number(op.operands[0])})")
        if op.kind == "negate":
            return Sum().plus(self.number(op.operands[0]), -1)
        if op.kind == "select" and (unrounded := _before_rounding_down(op)):
            return self.number(unrounded)
        if op.kind in ("add", "subtract", "multiply", "divide", "remainder"):
            return self._arithmetic(op.kind, value, *map(self.number, op.operands))
        return self._other(op, value)

    def _arithmetic(self, kind: str, value: Value, left: Sum, right: Sum) -> Sum:
        if kind in ("add", "subtract"):
            return left.plus(right, 1 if kind == "add" else -1)
        if kind == "multiply":
            for factor, other in ((left, right), (right, left)):
                if not factor.terms:
                    return Sum().plus(other, factor.constant)
            return _term(value, " * ".join(sorted(map(as_operand, (left, right)))))
        if kind == "divide" and right == Sum(1):
            return left
        symbol = "%" if kind == "remainder" else "//" if is_integer(value) else "/"
        is_natural = symbol == "%" and is_integer(value) and right.constant > 0 and not right.terms
        return _term(value, f"{as_operand(left)} {symbol} {as_operand(right)}", is_natural)

    def _carried_number(self, op: Op, value: Value) -> Sum:
        """A counter is its start and its steps so far, wherever it starts and whichever way."""
        index, start = value.index, op.operands[value.index]
        if (op, index) in self.updating:
            return _term(value, _LAST)
        if (step := self._step(op, index)) and value.op is None:
            depth = sum(bool(b.owner and b.owner.kind == "while") for b in op.body.enclosing())
            trip = Sum.of(Term(f"{TRIP}{depth + 1 if depth else ''}", is_natural=True))
            return self.number(start).plus(self._arithmetic("multiply", value, trip, step))
        update = str(self._updating(op, index, True).number(op.bodies[1].results[index]))
        if update == _DATA or not (is_integer(value) or _LAST in update):
            return _term(value, update)
        text = f"carry({self.number(start)}, {update})"
        if value.op:
            text += f" while {self.test(op.bodies[0].results[0], True)}"
        return _term(value, text)

    def _step(self, op: Op, index: int) -> Sum | None:
        loop = self.program.loop(op)
        if step := loop.step(index):
            return Sum(step)
        update = trace_back(loop.body.results[index], _UNCHANGED).op
        if update and update.kind == "add":
            for counter, added in (update.operands, update.operands[::-1]):
                is_counter = trace_back(counter, SAME_NUMBER) is loop.body.arguments[index]
                if is_counter and loop.is_invariant(added):
                    return self.number(added)
        return None

    def _other(self, op: Op, value: Value) -> Sum:
        """Writes an op as a table, an element of one, or a call."""
        if op.kind == "constant":
            elements = op.constant or op.attributes_key
            return _term(value, f"table_{formulas.digest(repr(elements))}")
        if op.kind in _INDEXING:
            table, *indices = map(self.number, op.operands)
            if not table.terms or (str(table) == "iota()" and len(indices) == 1):
                return indices[0] if table.terms else table
            at = ", ".join(map(str, indices or op.slice_starts))
            return _term(value, _DATA if str(table) == _DATA else f"{as_operand(table)}[{at}]")
        inputs = [*op.operands, *(body.results[value.index] for body in op.bodies)]
        name, is_exact = op.kind, op.kind in ELEMENTWISE or op.kind == "case"
        if op.kind in _REDUCTIONS and len(op.results) == 1:
            name, inputs, is_exact = _reducer(op), inputs[:1], True
        if not is_exact and any(map(_is_data, inputs)):
            return _term(value, _DATA)
        operands = [str(self.number(each)) for each in inputs]
        if not is_exact and any(_DATA in each for each in operands):
            return _term(value, _DATA)
        listed = ", ".join(sorted(operands) if name in _COMMUTATIVE else operands)
        return _term(value, f"{_NAMES.get(name, name)}({listed})")

    def _updating(self, loop: Op, index: int, sense: bool) -> "_Reader":
        """Values that feed each other multiply the readings, so each goes less deep."""
        updating = self.updating | {(loop, index): sense}
        return _Reader(self.program, updating, self.depth + _DEEPEST // 6)

    def _name(self, value: Value) -> str:
        source = trace_back(value, _UNCHANGED | {"convert"})
        is_argument = source in self.program.argument_names
        return formulas.argument(source.index) if is_argument else _DATA

    def _constant(self, value: Value) -> float | None:
        op = trace_back(value, SAME_NUMBER).op
        elements = set(op.constant or ()) if op else set[int]()
        if len(elements) == 1:
            return int(elements.pop())
        return constant_of(value, self.program.device_values)


def _term(value: Value, text: str, is_natural: bool = False) -> Sum:
    """Two sums of data have one text, and must not cancel. Their lines then order them."""
    place: tuple[int, ...] = ()
    if _DATA in text or _LAST in text:
        frame = value.op and value.op.location.source
        order = value.body.ops.index(value.op) if value.op else -1
        place = frame.line if frame else 0, order, value.index
    return Sum.of(Term(text, place, is_natural))


def _is_data(value: Value) -> bool:
    """Whether it is a large tensor of real numbers, or complex numbers, or random bits."""
    name = value.op.location.name if value.op else ""
    if "threefry" in name or name.rpartition("/")[2].startswith("random_"):
        return True
    kind = value.type.dtype[0]
    return kind == "c" or (kind not in "sup" and value.type.elements > _LARGEST_SETTING)


def _carrier(value: Value) -> Op | None:
    owner = value.op or value.body.owner
    return owner if owner and owner.kind == "while" else None


def _reducer(op: Op) -> str:
    return " ".join(name.rpartition(".")[2] for name in op.inner_names())


def _as_predicate(value: Value) -> Value | None:
    """The truth value that `value` is, or that it was widened from."""
    while (value := trace_back(value, _UNCHANGED)).type.dtype != "pred":
        if value.op is None or value.op.kind != "convert":
            return None
        value = value.op.operands[0]
    return value


def _before_rounding_down(select: Op) -> Value | None:
    """The remainder or the quotient that JAX's `%` and `//` correct for negative numbers."""
    test, corrected, plain = (trace_back(each, _UNCHANGED) for each in select.operands)
    kinds = tuple(each.op and each.op.kind for each in (test, corrected, plain))
    if kinds in (("and", "add", "remainder"), ("and", "subtract", "divide")):
        return plain if corrected.op and plain in corrected.op.operands else None
    return None
