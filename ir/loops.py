"""What stays the same in a loop, and how many trips it makes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from .graph import Body, Op, Value
from .types import TensorType
from .walks import is_carried_unchanged, through_copies

if TYPE_CHECKING:
    from .program import Program

_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "NE": "NE"}
_STATEFUL = frozenset({"rng", "infeed", "recv", "recv_done", "rng_get_and_update_state"})


@dataclass(frozen=True, eq=False)
class Loop:
    op: Op
    program: Program

    @property
    def condition(self) -> Body:
        return self.op.bodies[0]

    @property
    def body(self) -> Body:
        return self.op.bodies[1]

    def is_invariant(self, value: Value) -> bool:
        """Whether `value` is the same on every trip."""
        return value not in self._changing

    @cached_property
    def _changing(self) -> set[Value]:
        changing = {
            argument
            for body in self.op.bodies
            for argument in body.arguments
            if not is_carried_unchanged(self.op, argument.index)
        }
        for body in self.op.bodies:
            for op in body.walk():
                if op.kind == "optimization_barrier":
                    pairs = zip(op.operands, op.results, strict=False)
                    changing.update(result for operand, result in pairs if operand in changing)
                elif (
                    op.bodies
                    or op.kind in _STATEFUL
                    or not changing.isdisjoint(op.operands)
                    or (op.kind == "custom_call" and op.has_side_effect)
                ):
                    changing.update(op.results)
                    changing.update(value for inner in op.bodies for value in inner.arguments)
        return changing

    @cached_property
    def trips(self) -> int | None:
        """Read from a counter that moves by a fixed step towards a fixed bound."""
        if (known := self.op.known_trips) is not None:
            return known
        test = through_copies(self.condition.results[0]).op
        if test is None or test.kind != "compare" or test.comparison not in _MIRRORED:
            return None
        left, right = map(through_copies, test.operands)
        trips = self._count(left, test.comparison, right)
        return self._count(right, _MIRRORED[test.comparison], left) if trips is None else trips

    def _count(self, counter: Value, comparison: str, limit: Value) -> int | None:
        if counter.op or counter.body is not self.condition:
            return None
        scalar = self.program.device_values.uniform
        start, bound = scalar(self.op.operands[counter.index]), scalar(limit)
        step = self._step(counter.index)
        if start is None or bound is None or not step:
            return None
        # An unsigned counter goes down by adding a large number.
        step = TensorType(f"s{counter.type.bits}").wrap(step)
        trips = _steps_to_pass(bound - start, step, comparison)
        end = start + step * (trips or 0)
        # A counter that overflows comes back below its bound, and the loop goes on.
        return trips if counter.type.wrap(end) == end else None

    def _step(self, index: int) -> int | None:
        """What a trip adds to a carried value, which an unrolled body does in several steps."""
        value, total = through_copies(self.body.results[index]), 0
        scalar = self.program.device_values.uniform
        while value is not self.body.arguments[index]:
            op = value.op
            if op is None or op.kind not in ("add", "subtract"):
                return None
            value, other = op.operands
            if op.kind == "add" and scalar(other) is None:
                value, other = other, value
            if (amount := scalar(other)) is None:
                return None
            total += amount if op.kind == "add" else -amount
            value = through_copies(value)
        return total


def _steps_to_pass(distance: int, step: int, comparison: str) -> int | None:
    if comparison == "NE":
        return distance // step if step and distance % step == 0 and distance // step >= 0 else None
    if comparison in ("GT", "GE"):
        distance, step = -distance, -step
    distance += comparison in ("LE", "GE")
    if distance <= 0:
        return 0
    return -(-distance // step) if step > 0 else None
