"""Counts the random numbers that a branch's or a loop's test reads, as in `draws(2)`.

A formula has `...` for random bits. It then reads the same whether two of them share a key or not,
and whether there is one number or one for each element, though the odds differ.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from .graph import Op, Value
from .idioms import UNCHANGED, ConstantOf, key_of
from .program import Program
from .walks import ELEMENTWISE, before_loop, trace_back

_ONLY_SHAPE = UNCHANGED | {"convert"}


class _Origin(NamedTuple):
    number: int
    """Equal for values that are computed alike, whatever their shapes."""
    varies_with: frozenset[Op | None]
    """The loops on whose trips it depends, and None for the step's arguments."""


def describe_draws(program: Program, bits: Iterable[Value], constant_of: ConstantOf) -> str:
    """Counts each key's numbers once, by whether they change on each trip, each step or never."""
    origins = program.analysis(_Origins)
    drawn: dict[_Origin, tuple[int, str]] = {}
    for each in bits:
        key = key_of(each, constant_of) or each
        origin = origins.of(key)
        kind = "draws" if origin.varies_with else "fixed_draws"
        if any(body.owner in origin.varies_with for body in key.body.enclosing() if body.owner):
            kind = "draws_per_trip"
        drawn[origin] = max((each.type.elements, kind), drawn.get(origin, (0, kind)))
    totals = Counter[str]()
    for count, kind in drawn.values():
        totals[kind] += count
    return ", ".join(f"{kind}({count})" for kind, count in sorted(totals.items()))


class _Origins:
    """Numbers a program's values, as common subexpression elimination does."""

    def __init__(self, program: Program) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._origins: dict[Value, _Origin] = {}
        for port in program.arguments[: len(program.constant_arguments)]:
            self._origins[port.value] = self._origin(port.value, frozenset())
        for op in program.ops:
            # Keys are made of integers, and the rest of a model is far larger.
            for result in op.results:
                if result.type.dtype[0] in "sup" and op.kind not in _ONLY_SHAPE:
                    self._origins[result] = self._computed(op, result)

    def of(self, value: Value) -> _Origin:
        value = trace_back(value, _ONLY_SHAPE)
        if value not in self._origins:
            loop = None if value.op else value.body.owner
            if loop and loop.kind == "while":
                varies_with = self.of(loop.operands[value.index]).varies_with | {loop}
            else:
                varies_with = frozenset([None])
            self._origins[value] = self._origin(value, varies_with)
        return self._origins[value]

    def _computed(self, op: Op, result: Value) -> _Origin:
        if unchanged := before_loop(result):
            return self.of(unchanged)
        if op.kind == "case":
            return self._origin(result, frozenset([None]))
        operands = [self.of(each) for each in op.operands]
        how = op.kind, _attributes(op), result.index, *(each.number for each in operands)
        varies_with = frozenset(cause for each in operands for cause in each.varies_with)
        return self._origin(how, varies_with)

    def _origin(self, how: Hashable, varies_with: frozenset[Op | None]) -> _Origin:
        return _Origin(self._numbers.setdefault(how, len(self._numbers)), varies_with)


def _attributes(op: Op) -> Hashable:
    if op.kind == "while":
        return tuple(inner.kind for inner in op.bodies[1].ops)
    if op.kind in ELEMENTWISE:
        return op.comparison if op.kind == "compare" else None
    return op.constant or op.attributes_key
