"""Finds the values that are computed from one tensor, with only constants and small tables."""

from ...ir.graph import Op, Value
from ...ir.sharded_graph import ShardedGraph
from ...ir.walks import MAY_BE_MATMULS, before_loop

_SMALL = 64
"""A table has this many times fewer elements than the tensor that it is applied to."""
_SLICES = ("slice", "dynamic_slice")


class Origins:
    """A value's origin is the earliest tensor that it is computed from in that way.

    An argument, a slice, a loop's state and a mix of several tensors are their own origins. So is
    the result of a matmul or a lookup with a small operand, which may be activations or tokens.
    """

    def __init__(self, program: ShardedGraph) -> None:
        self._known: dict[Value, Value | None] = {port.value: None for port in program.closed_over}
        for op in program.ops:
            self._add(op)

    def of(self, value: Value) -> Value | None:
        """Returns None for a value that is made of constants alone."""
        if value.op is None and value.body.owner and (outer := before_loop(value)):
            return self.of(outer)
        return self._known.get(value, value)

    def _add(self, op: Op) -> None:
        inputs = _inputs(op) if op.bodies else op.operands
        origins = [origin for origin in dict.fromkeys(map(self.of, inputs)) if origin]
        if not origins:
            self._known.update(dict.fromkeys(op.results))
        elif op.kind not in _SLICES and (origin := self._main_origin(op, origins)):
            self._known.update(dict.fromkeys(op.results, origin))

    def _main_origin(self, op: Op, origins: list[Value]) -> Value | None:
        """The largest of the origins of the op's inputs, if the others are tables."""
        if len(origins) == 1:
            return origins[0]
        *others, largest = sorted(origins, key=lambda each: each.type.elements)
        if others[-1].type.elements * _SMALL > largest.type.elements:
            return None
        if op.kind == "gather":
            return largest if self.of(op.operands[1]) is largest else None
        inner = (each for body in op.bodies for each in body.walk())
        if any(map(_may_take_activations, (op, *inner))):
            return None
        return largest


def _inputs(op: Op) -> list[Value]:
    """The operands of a loop or a branch, and what its bodies read from around it."""
    around = set(op.body.enclosing())
    read = (value for body in op.bodies for inner in body.walk() for value in inner.operands)
    return [*op.operands, *(value for value in read if value.body in around)]


def _may_take_activations(op: Op) -> bool:
    """Whether it multiplies matrices, or looks up whole rows."""
    if op.kind == "gather":
        return op.results[0].type.elements > op.operands[1].type.elements
    if op.kind == "dot_general":
        return all(len(each.type.shape) > 1 for each in op.operands)
    return op.kind in MAY_BE_MATMULS
