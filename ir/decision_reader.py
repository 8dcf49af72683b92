"""Reads the test under which a branch or a loop runs, as in `step % 50 == 0` or `trip < 2 * n`.

`cond(step != 0, f, g)` and `cond(step == 0, g, f)` both run `g` under `step == 0`. A formula stops
at a model's data, whose arithmetic may be rewritten freely, and has `...` in its place.
"""

from dataclasses import dataclass, field

from ..support.names import dotted
from . import formulas, idioms, schedules
from .deciding_constants import SAME_NUMBER, constant_of, is_integer
from .device_values import COMPARISONS
from .draws import Draws
from .formulas import NEGATED, TRIP, Residue, Sum, Term, Test, as_operand
from .graph import Op, Value
from .idioms import UNCHANGED
from .loops import MIRRORED
from .program import Program
from .walks import ELEMENTWISE, trace_back

_DATA = "..."
_IOTA = "iota()"
_LAST = "last"
"""In the update of a value that a loop carries, that value."""
_CONJUNCTIONS = frozenset({"and", "minimum", "multiply"})
_DISJUNCTIONS = frozenset({"or", "maximum", "add"})
_COMMUTATIVE = _CONJUNCTIONS | _DISJUNCTIONS | {"xor"}
_REDUCTIONS = ("reduce", "all_reduce")
_INDEXING = ("slice", "dynamic_slice", "gather")
_ASSEMBLING = ("concatenate", "pad", "scatter", "dynamic_update_slice")
_NAMES = {"add": "sum", "maximum": "max", "minimum": "min", "select": "where", "case": "switch"}
_LARGEST_SETTING = 64
"""A computed tensor of real numbers with more elements is data."""
_DEEPEST = 60


def describe_decision(program: Program, op: Op, branch: int) -> str:
    """Returns when a `while` goes on, or when a `case` runs this branch."""
    reader = _Reader(program)
    text = str(reader.test_of(op, branch))
    if reader.random_bits:
        draws = Draws(program, reader.random_bits)
        named = _Reader(program, draws=draws.names).test_of(op, branch)
        text += formulas.of_draws(f"{named} {draws.digest}", draws.arguments)
    return formulas.with_names(text, [dotted(port.name) for port in program.arguments])


@dataclass
class _Reader:
    program: Program
    updating: dict[tuple[Op, int], bool] = field(default_factory=dict[tuple[Op, int], bool])
    """The carried values whose updates are being read, and for a flag whether it starts false."""
    depth: int = 0
    random_bits: set[Value] = field(default_factory=set[Value])
    """Those that it has come to."""
    draws: dict[Value, str] = field(default_factory=dict[Value, str])
    """The names to write for random bits, in the place of `...`."""
    _numbers: dict[Value, Sum] = field(default_factory=dict[Value, Sum])
    _tests: dict[tuple[Value, bool], Test] = field(default_factory=dict[tuple[Value, bool], Test])

    def test_of(self, op: Op, branch: int) -> Test:
        if op.kind == "while":
            return self.test(op.bodies[0].results[0], True)
        return self._test_of_branch(op, branch)

    def _test_of_branch(self, case: Op, branch: int) -> Test:
        index, last = trace_back(case.operands[0], UNCHANGED), len(case.bodies) - 1
        if index.type.dtype == "pred":
            return self.test(index, branch == 0)
        if index.op and index.op.kind == "clamp":
            low, inner, high = index.op.operands
            index = inner if (self._constant(low), self._constant(high)) == (0, last) else index
        comparison = {0: "LE", last: "GE"}.get(branch, "EQ")
        if test := self._test_behind(index, comparison, branch):
            return test
        return Test.against_zero(self.number(index).plus(Sum(-branch)), comparison, True)

    def test(self, value: Value, holds: bool) -> Test:
        """Describes that `value` is `holds`, with each negation moved onto the comparisons."""
        if name := self._rearranged(value):
            return Test.flag(f"{name}({self.test(trace_back(value, UNCHANGED), True)})", holds)
        value = trace_back(value, UNCHANGED)
        if (value, holds) not in self._tests:
            self.depth += 1
            self._tests[value, holds] = self._test(value, holds)
            self.depth -= 1
        return self._tests[value, holds]

    def number(self, value: Value) -> Sum:
        if name := self._rearranged(value):
            return _term(value, f"{name}({self.number(trace_back(value, UNCHANGED))})")
        value = trace_back(value, UNCHANGED)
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
        if op.kind == "select":
            choice, yes, no = op.operands
            for picks, fixed, other in ((True, yes, no), (False, no, yes)):
                if (constant := self._constant(fixed)) is not None:
                    suffices = bool(constant) == holds
                    parts = self.test(choice, picks == suffices), self.test(other, holds)
                    return Test.joined("or" if suffices else "and", parts)
        if op.kind in _REDUCTIONS and len(op.results) == 1:
            is_all = (_reducer(op) in _CONJUNCTIONS) == holds
            return self._quantified(op.operands[0], holds, is_all=is_all)
        return Test.flag(str(self._other(op, value)), holds)

    def _quantified(self, flags: Value, holds: bool, *, is_all: bool) -> Test:
        """Describes that all of `flags` are `holds`, or that any is."""
        op = trace_back(flags, UNCHANGED).op
        if op and op.kind == "concatenate" and all(each.type.elements == 1 for each in op.operands):
            parts = [self.test(each, holds) for each in op.operands]
            return Test.joined("and" if is_all else "or", parts)
        tested = self._with_size(str(self.test(flags, holds)), flags)
        return Test(f"{'all' if is_all else 'any'}({tested})")

    def _test_behind(self, value: Value, comparison: str, bound: float) -> Test | None:
        """Reads a comparison of a number that only stands for truth values, or counts them."""

        def outcomes(*numbers: float) -> list[bool]:
            return [COMPARISONS[comparison](number, bound) for number in numbers]

        if choice := idioms.as_choice(value, self._constant):
            yes, no = outcomes(choice.if_true, choice.if_false)
            return self.test(choice.predicate, yes) if yes != no else None
        op = trace_back(value, UNCHANGED).op
        if op and op.kind == "reduce" and _reducer(op) == "add":
            choice = idioms.as_choice(op.operands[0], self._constant)
            if choice and (choice.if_true, choice.if_false) == (1, 0):
                size = op.operands[0].type.elements // max(op.results[0].type.elements, 1)
                none, one, most, every = outcomes(0, 1, size - 1, size)
                if none != one == most == every:
                    return self._quantified(choice.predicate, one, is_all=none)
                if none == one == most != every:
                    return self._quantified(choice.predicate, every, is_all=every)
        return None

    def _comparison(self, op: Op, holds: bool) -> Test:
        """A conversion to a truth value is a comparison with 0."""
        left, *others = op.operands
        comparison = op.comparison if op.kind == "compare" else "NE"
        comparison = comparison if holds else NEGATED[comparison]
        if comparison in ("EQ", "NE") and left in others and not is_integer(left):
            return Test.flag(f"isnan({self._name(left)})", comparison == "NE")
        right = self.number(others[0]) if others else Sum()
        if not right.terms and (test := self._test_behind(left, comparison, right.constant)):
            return test
        if others and (bound := self._constant(left)) is not None:
            mirrored = MIRRORED.get(comparison, comparison)
            if test := self._test_behind(others[0], mirrored, bound):
                return test
        test = Test.against_zero(self.number(left).plus(right, -1), comparison, is_integer(left))
        if self._fails_at_first(op, comparison):
            return Test.joined("and", [test, Test(f"{_trip_of(op.body.owner)} != 0")])
        return test

    def _fails_at_first(self, op: Op, comparison: str) -> bool:
        """Whether a loop's test of a real number fails at its start, which formulas leave out."""
        loop = op.body.owner
        if not loop or loop.kind != "while" or op.body is not loop.bodies[0]:
            return False
        sides = [trace_back(each, SAME_NUMBER) for each in op.operands]
        if len(sides) != 2 or op.operands[0].type.dtype[0] in "sup":
            return False
        left, right = (
            self._constant(loop.operands[each.index] if _carrier(each) is loop else each)
            for each in sides
        )
        return left is not None and right is not None and not COMPARISONS[comparison](left, right)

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
        if op and op.kind == "convert":
            (source,) = op.operands
            if _rounds(value, source):
                return _term(value, f"{value.type.dtype}({self.number(source)})")
            if source.type.dtype[0] in "sup" or not is_integer(value):
                return self.number(source)
        if value in self.draws:
            return _term(value, self.draws[value])
        if self.depth > _DEEPEST or self._is_data(value):
            if idioms.is_random(value, self._constant):
                self.random_bits.add(value)
            return _term(value, self._name(value))
        if loop := _carrier(value):
            return self._carried_number(loop, value)
        if op is None:
            return _term(value, self._name(value))
        if op.kind == "convert":
            return _term(value, f"int({self.number(op.operands[0])})")
        if op.kind == "negate":
            return Sum().plus(self.number(op.operands[0]), -1)
        if (unrounded := idioms.before_rounding_down(value)) and unrounded.op:
            return self._division(unrounded.op, rounds_down=True)
        if op.kind == "square":
            return self._arithmetic("multiply", value, *map(self.number, [*op.operands] * 2))
        if op.kind in ("remainder", "divide"):
            return self._division(op, rounds_down=False)
        if op.kind in ("add", "subtract", "multiply"):
            return self._arithmetic(op.kind, value, *map(self.number, op.operands))
        return self._other(op, value)

    def _arithmetic(self, kind: str, value: Value, left: Sum, right: Sum) -> Sum:
        if kind in ("add", "subtract"):
            return left.plus(right, 1 if kind == "add" else -1)
        for factor, other in ((left, right), (right, left)):
            if not factor.terms:
                return Sum().plus(other, factor.constant)
        (first, left), (second, right) = left.factored(), right.factored()
        product = _term(value, " * ".join(sorted(map(as_operand, (left, right)))))
        return Sum().plus(product, first * second)

    def _division(self, op: Op, *, rounds_down: bool) -> Sum:
        """`//` and `%` round down. `lax.div` and `lax.rem` round towards zero."""
        (value,), (dividend, divisor) = op.results, op.operands
        is_remainder = op.kind == "remainder"
        if is_remainder:
            divisor = idioms.as_written_divisor(divisor, self._constant)
        left, right = self.number(dividend), self.number(divisor)
        if not is_remainder and right == Sum(1):
            return left
        if not (is_remainder or is_integer(value) or right.terms) and right.constant:
            return Sum().plus(left, 1 / right.constant)
        symbol = "%" if is_remainder else "//" if is_integer(value) else "/"
        text = f"{as_operand(left)} {symbol} {as_operand(right)}"
        is_unsigned = value.type.dtype[0] == "u" or (left.is_natural and right.is_natural)
        truncates = symbol != "/" and not (rounds_down or is_unsigned)
        if truncates:
            text = f"{'rem' if is_remainder else 'div'}({left}, {right})"
        if is_remainder and is_integer(value) and right.constant > 0 and not right.terms:
            unshifted = f"{as_operand(Sum(0, left.terms))} % {right}"
            return _term(value, text, Residue(unshifted, left.constant, right.constant, truncates))
        return _term(value, text)

    def _carried_number(self, op: Op, value: Value) -> Sum:
        """A counter is its start and its steps so far, wherever it starts and whichever way."""
        index, start = value.index, op.operands[value.index]
        if (op, index) in self.updating:
            return _term(value, _LAST)
        if (step := self._step(op, index)) and value.op is None:
            trip = Sum.of(Term(_trip_of(op), is_natural=True))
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
        update = trace_back(loop.body.results[index], UNCHANGED).op
        if update and update.kind == "add":
            for counter, added in (update.operands, update.operands[::-1]):
                is_counter = trace_back(counter, SAME_NUMBER) is loop.body.arguments[index]
                if is_counter and loop.is_invariant(added):
                    return self.number(added)
        return None

    def _other(self, op: Op, value: Value) -> Sum:
        """Writes an op as a table, an element of one, or a call."""
        if op.kind == "constant":
            return _term(value, formulas.table(op.constant or op.attributes_key))
        if op.kind in _INDEXING:
            return self._element(op, value)
        inputs = [*op.operands, *(body.results[value.index] for body in op.bodies)]
        name, is_exact = op.kind, op.kind in ELEMENTWISE or op.kind == "case"
        if op.kind in _REDUCTIONS and len(op.results) == 1:
            name, inputs, is_exact = _reducer(op), inputs[:1], True
        # What is done to random numbers sets the odds. A bitcast only makes those numbers.
        is_exact = is_exact or (
            op.kind != "bitcast_convert" and self._is_schedule(value, _LARGEST_SETTING)
        )
        if not is_exact and any(map(self._is_data, inputs)):
            return _term(value, _DATA)
        operands = [str(self.number(each)) for each in inputs]
        if not is_exact and any(_DATA in each for each in operands):
            return _term(value, _DATA)
        listed = ", ".join(sorted(operands) if name in _COMMUTATIVE else operands)
        if op.kind in _ASSEMBLING and self._is_schedule(value):
            sized = zip(operands, inputs, strict=True)
            listed = ", ".join(f"{text} of {each.type.elements}" for text, each in sized)
            listed += f", {formulas.digest(repr(op.attributes_key))}" if op.kind == "pad" else ""
        elif op.kind not in ELEMENTWISE and op.operands:
            listed = self._with_size(listed, op.operands[0])
        return _term(value, f"{_NAMES.get(name, name)}({listed})")

    def _element(self, op: Op, value: Value) -> Sum:
        source, *positions = op.operands
        table = self.number(source)
        if not table.terms:
            return table
        if str(table) == _DATA:
            return _term(value, _DATA)
        written = (
            idioms.as_written_index(at, source.type.shape, self._constant) for at in positions
        )
        starts = list(map(self.number, written)) or list(map(Sum, op.slice_starts))
        is_scalar = value.type.elements == 1
        if str(table) == _IOTA and len(starts) == 1 and (is_scalar or op.kind == "gather"):
            return starts[0]
        at = map(str, starts)
        if op.kind != "gather":
            strides = op.slice_strides or [1] * len(starts)
            at = map(formulas.subscript, starts, value.type.shape, strides, source.type.shape)
        return _term(value, f"{as_operand(table)}[{', '.join(at)}]")

    def _is_data(self, value: Value) -> bool:
        """Whether it is a model's large tensor of real numbers, complex numbers, or random bits."""
        kind = value.type.dtype[0]
        if kind in "sup":
            is_named = trace_back(value, UNCHANGED) in self.draws
            return not is_named and idioms.is_random(value, self._constant)
        is_large = value.type.elements > _LARGEST_SETTING
        return kind == "c" or (is_large and not self._is_schedule(value))

    def _is_schedule(self, value: Value, most_elements: int = 1) -> bool:
        return schedules.is_schedule(value, self.program, self._constant, most_elements)

    def _rearranged(self, value: Value) -> str | None:
        """Names what was done to the order of a schedule's elements, if anything."""
        steps = schedules.rearrangement(value)
        if not steps or self._constant(value) is not None or not self._is_schedule(value):
            return None
        if self._is_data(trace_back(value, UNCHANGED)):
            return None
        return f"order_{formulas.digest(steps)}"

    def _with_size(self, text: str, value: Value) -> str:
        """Adds the number of draws or steps that an op ranges over, which the text lacks."""
        is_sizeless = any(mark in text for mark in (_DATA, _IOTA, formulas.DIGESTED))
        is_sized = is_sizeless and value.type.elements > 1 and self._is_schedule(value)
        return f"{text} of {value.type.elements}" if is_sized else text

    def _updating(self, loop: Op, index: int, sense: bool) -> "_Reader":
        """Values that feed each other multiply the readings, so each goes less deep."""
        updating = self.updating | {(loop, index): sense}
        depth = self.depth + _DEEPEST // 6
        return _Reader(self.program, updating, depth, self.random_bits, self.draws)

    def _name(self, value: Value) -> str:
        source = trace_back(value, UNCHANGED | {"convert"})
        if source not in self.program.argument_names:
            return _DATA
        if source.index < len(tables := self.program.constant_arguments):
            return tables[source.index]
        return formulas.argument(source.index)

    def _constant(self, value: Value) -> float | None:
        op = trace_back(value, SAME_NUMBER).op
        elements = set(op.constant or ()) if op else set[int]()
        if len(elements) == 1:
            return int(elements.pop())
        return constant_of(value, self.program.device_values)


def _term(value: Value, text: str, residue: Residue | None = None) -> Sum:
    """Two sums of data have one text, and must not cancel. Their lines then order them."""
    place: tuple[int, ...] = ()
    if _DATA in text or _LAST in text:
        frame = value.op and value.op.location.source
        order = value.body.ops.index(value.op) if value.op else -1
        place = frame.line if frame else 0, order, value.index
    return Sum.of(Term(text, place, residue is not None and not residue.truncates, residue))


def _trip_of(loop: Op | None) -> str:
    bodies = loop.body.enclosing() if loop else ()
    depth = sum(bool(body.owner and body.owner.kind == "while") for body in bodies)
    return f"{TRIP}{depth + 1 if depth else ''}"


def _carrier(value: Value) -> Op | None:
    owner = value.op or value.body.owner
    return owner if owner and owner.kind == "while" else None


def _reducer(op: Op) -> str:
    return " ".join(name.rpartition(".")[2] for name in op.inner_names())


def _rounds(value: Value, source: Value) -> bool:
    """Whether a conversion of an integer is to a type too narrow for a count of steps."""
    return is_integer(source) and value.type.bits < min(source.type.bits, 32)
