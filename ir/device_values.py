"""Integer scalars that are known before the program runs, on each device.

The partitioner picks a device's part of a tensor by offsets that it looks up in a table, by
partition id. Evaluating those tells along which axes a slice, or anything else, differs.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from .graph import Op, Value
from .sharded_graph import ShardedGraph
from .types import TensorType
from .walks import COPIES, trace_back

Vector = tuple[int, ...]
"""One element for each device, or a single one that all share."""

_SAME_NUMBER = COPIES | {"reshape", "bitcast", "broadcast_in_dim"}
_MAX_DEPTH = 100


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else -1


def _remainder(a: int, b: int) -> int:
    return a - b * _divide(a, b)


def _clamp(low: int, number: int, high: int) -> int:
    return min(max(number, low), high)


def _select(test: int, yes: int, no: int) -> int:
    return yes if test else no


COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "EQ": operator.eq,
    "NE": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}
_ARITHMETIC: dict[str, Any] = {
    "add": int.__add__,
    "subtract": int.__sub__,
    "multiply": int.__mul__,
    "divide": _divide,
    "remainder": _remainder,
    "and": int.__and__,
    "or": int.__or__,
    "xor": int.__xor__,
    "negate": int.__neg__,
    "abs": abs,
    "convert": int,
    "minimum": min,
    "maximum": max,
    "clamp": _clamp,
    "select": _select,
    **COMPARISONS,
}
_SHIFTS = ("shift_left", "shift_right_logical", "shift_right_arithmetic")


def _shift(kind: str, bits: int, number: int, amount: int) -> int:
    """The amount is unsigned, and one past the width shifts everything out."""
    span = 1 << bits
    number, amount = number % span, min(amount % span, bits)
    if kind == "shift_right_arithmetic" and number >= span // 2:
        number -= span
    return number << amount if kind == "shift_left" else number >> amount


class DeviceValues:
    def __init__(self, program: ShardedGraph) -> None:
        self._program = program
        self._known: dict[Value, Vector | None] = {}
        # Layers repeat the same few computations, each as long as the mesh is large. Equal
        # vectors are one object, so a repeat is found by identity.
        self._vectors: dict[Vector, Vector] = {}
        self._computed: dict[tuple[object, ...], Vector] = {}

    def uniform(self, value: Value) -> int | None:
        """The number, if every device has the same one."""
        vector = self.of(value)
        return vector[0] if vector and len(vector) == 1 else None

    def of(self, value: Value, depth: int = 0) -> Vector | None:
        if value not in self._known:
            is_number = value.type.elements == 1 and value.type.dtype[0] in "sup"
            op = trace_back(value, _SAME_NUMBER).op if is_number and depth < _MAX_DEPTH else None
            self._known[value] = op and self._evaluate(op, value.type, depth + 1)
        return self._known[value]

    def _evaluate(self, op: Op, type: TensorType, depth: int) -> Vector | None:
        if op.kind == "constant":
            return op.constant and self._once((op.constant,), lambda: op.constant or ())
        if op.kind in ("partition_id", "replica_id"):
            return self._once((op.kind,), lambda: self._ids(op.kind))
        if op.kind == "dynamic_slice" and len(op.operands) == 2:
            return self._look_up(op, depth)
        name = op.comparison if op.kind == "compare" else op.kind
        function = partial(_shift, name, type.bits) if name in _SHIFTS else _ARITHMETIC.get(name)
        if function is None:
            return None
        operands: list[Vector] = []
        for operand in op.operands:
            if (vector := self.of(operand, depth)) is None:
                return None
            operands.append(vector)

        def compute() -> Vector:
            length = max(map(len, operands))
            columns = (vector * (length // len(vector)) for vector in operands)
            return tuple(map(type.wrap, map(function, *columns)))

        return self._once((name, type.dtype, *map(id, operands)), compute)

    def _look_up(self, op: Op, depth: int) -> Vector | None:
        source = trace_back(op.operands[0], COPIES).op
        index = self.of(op.operands[1], depth)
        if source is None or index is None or op.results[0].type.elements != 1:
            return None
        size = source.results[0].type.elements
        table = tuple(range(size)) if source.kind == "iota" and size < 2**16 else source.constant
        if not table:
            return None
        table = self._vectors.setdefault(table, table)
        return self._once(
            ("table", id(table), id(index)),
            lambda: tuple(table[min(max(at, 0), len(table) - 1)] for at in index),
        )

    def _ids(self, kind: str) -> Vector:
        devices = self._program.devices
        partitions = max(devices // (self._program.replicas or 1), 1)
        return tuple(divmod(id, partitions)[kind == "partition_id"] for id in range(devices))

    def _once(self, key: tuple[object, ...], compute: Callable[[], Vector]) -> Vector:
        if key not in self._computed:
            vector = compute()
            vector = vector[:1] if len(set(vector)) == 1 else vector
            self._computed[key] = self._vectors.setdefault(vector, vector)
        return self._computed[key]
