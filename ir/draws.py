"""Names random bits by a digest of how they are made, from their key to their shape.

A formula has `...` for random bits. It then reads the same whether two of them share a key or not,
and whether the key changes with each step, trip and device, though the odds differ.
"""

from collections.abc import Collection

from . import formulas
from .graph import Op, Value
from .idioms import UNCHANGED
from .program import Program
from .walks import sources, trace_back

_ONLY_SHAPE = (UNCHANGED | {"convert"}) - {"transpose"}
_WITH_ATTRIBUTES = frozenset(
    {"constant", "iota", "slice", "transpose", "concatenate", "reverse", "pad", "gather"}
)
_TRIPS_FOLLOWED = 3
"""A loop's value is named by its start and its update, which has the names of the trip before."""


class Draws:
    """The random bits that one test reads. Equal computations get equal names."""

    def __init__(self, program: Program, bits: Collection[Value]) -> None:
        behind, tables = _integers_behind(bits), program.constant_arguments
        given = [port.value for port in program.arguments if port.value in behind]
        self.arguments = [each.index for each in given if each.index >= len(tables)]
        """The positions of the arguments that the keys come from."""
        names = dict(enumerate(tables))
        names |= {index: f"argument {rank}" for rank, index in enumerate(self.arguments)}
        self._labels = {each: names[each.index] for each in given}
        places = program.analysis(_places)
        made = [(op, each) for each in behind if (op := each.op or each.body.owner)]
        made.sort(key=lambda pair: (places[pair[0]], _place_in(*pair)))
        for _ in range(_TRIPS_FOLLOWED):
            for op, value in made:
                labels = list(map(self._label, _inputs(value)))
                how = op.kind, _attributes(op), value.op is None, value.type.shape, labels
                self._labels[value] = formulas.digest(repr(how))
        self.names = {each: f"draw_{self._label(each)}" for each in bits}
        self.digest = formulas.digest(repr(sorted(set(self._labels.values()))))

    def _label(self, value: Value) -> str:
        return self._labels.get(trace_back(value, _ONLY_SHAPE), "")


def _places(program: Program) -> dict[Op, int]:
    return {op: place for place, op in enumerate(program.ops)}


def _place_in(op: Op, value: Value) -> tuple[int, int]:
    """Orders the arguments of an op's bodies, and then its results."""
    return len(op.bodies) if value.op else op.bodies.index(value.body), value.index


def _integers_behind(bits: Collection[Value]) -> set[Value]:
    """Real numbers are a model's data, and the search stops at them."""
    pending, found = list(bits), set[Value]()
    for each in pending:
        value = trace_back(each, _ONLY_SHAPE)
        if value not in found and value.type.dtype[0] in "sup":
            found.add(value)
            pending += _inputs(value)
    return found


def _inputs(value: Value) -> list[Value]:
    op = value.op
    if op and op.kind == "case":
        return [op.operands[0], *sources(value)]
    return sources(value) or list(op.operands if op else ())


def _attributes(op: Op) -> object:
    if op.kind == "while":
        # The counters of nested loops are otherwise alike.
        return len(list(op.body.enclosing()))
    if op.kind == "compare":
        return op.comparison
    return op.constant or str(op.attributes_key) if op.kind in _WITH_ATTRIBUTES else None
