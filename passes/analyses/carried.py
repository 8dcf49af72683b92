"""Finds the arguments whose elements a collective carries.

A weight stays itself through layout changes, concatenation, loops, collectives and elementwise
arithmetic such as dequantising. A matmul or a reduction makes something new of it. A bias or a
scale that is broadcast onto another tensor does not make that tensor a weight.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from ...ir.graph import COLLECTIVE_KINDS, Op, Value
from ...ir.sharded_graph import ShardedGraph
from ...ir.walks import ELEMENTWISE, LAYOUT, data_operand, sources

Shape = tuple[int | None, ...]

_KEEP_ELEMENTS = LAYOUT | {*COLLECTIVE_KINDS, "reverse", "bitcast_convert", "get_tuple_element"}
_UNPACKING = ("shift_right_logical", "shift_right_arithmetic")
_BROADCAST_SEARCH_DEPTH = 12


class CarriedArguments:
    """Answers for the operands of the ops that it is given."""

    def __init__(self, program: ShardedGraph, ops: Iterable[Op]) -> None:
        self._spreads: dict[Value, int] = {}
        self._shards = {
            (local.shape, whole.shape) for whole, local in map(program.types, program.arguments)
        }
        self._found: dict[Value, list[Value]] = {v: [] for op in ops for v in self._sent_by(op)}
        becomes = self._edges_into(self._found)
        for port in program.arguments:
            if port.value not in becomes and port.value not in self._found:
                continue
            reached = [port.value]
            seen = set(reached)
            for value in reached:
                if value in self._found:
                    self._found[value].append(port.value)
                following = [each for each in becomes.get(value, ()) if each not in seen]
                seen.update(following)
                reached += following

    def of(self, op: Op) -> list[Value]:
        return list(dict.fromkeys(each for sent in self._sent_by(op) for each in self._found[sent]))

    def _sent_by(self, op: Op) -> Sequence[Value]:
        """The operands that a collective sends, as opposed to its offsets and sizes."""
        has_offsets = op.kind in ("ragged_all_to_all", "collective_permute")
        return (
            op.operands[:1] if has_offsets and len(op.operands) != len(op.results) else op.operands
        )

    def _edges_into(self, ends: Iterable[Value]) -> dict[Value, set[Value]]:
        """For each value that flows into one of `ends`, the values that it becomes on the way."""
        becomes: dict[Value, set[Value]] = defaultdict(set)
        pending = list(ends)
        seen = set(pending)
        for value in pending:
            for earlier in self._made_from(value):
                becomes[earlier].add(value)
                if earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)
        return becomes

    def _made_from(self, value: Value) -> Sequence[Value]:
        op = value.op
        if op is None or op.kind in ("while", "case"):
            return sources(value)
        if op.kind in _KEEP_ELEMENTS:
            return [operand] if (operand := data_operand(value)) else []
        if op.kind in ELEMENTWISE:
            operands = op.operands[1:] if op.kind == "select" else op.operands
            least = min(map(self._spread, operands), default=1)
            return [operand for operand in operands if self._spread(operand) == least]
        match op.kind:
            case "concatenate":
                return op.operands
            case "dynamic_update_slice":
                return op.operands[:2]
            case "scatter":
                # Updates that are added up are a reduction, as in a segment sum.
                return op.operands[:1] if op.inner_names() else [op.operands[0], op.operands[-1]]
            case "gather":
                return _looked_up(op, self._shards)
            case "custom_call":
                return [each for each in op.operands if each.type.shape == value.type.shape]
            case _:
                return []

    def _spread(self, value: Value, depth: int = 0) -> int:
        """How many elements each of its original elements was broadcast to; 1 if it was not."""
        op = value.op
        if op is None or not op.operands or depth > _BROADCAST_SEARCH_DEPTH:
            return 1
        if value not in self._spreads:
            spread = 1
            if op.kind in LAYOUT or op.kind in ELEMENTWISE:
                inputs = op.operands if op.kind in ELEMENTWISE else [data_operand(value)]
                spread = min(self._spread(each, depth + 1) for each in inputs if each)
            if op.kind in _UNPACKING and spread <= value.type.bits:
                # Each copy of a packed word gives other elements.
                spread = 1
            if op.kind == "broadcast_in_dim":
                # A device's share of the new dimension may be one element.
                spread *= max(2, value.type.elements // max(op.operands[0].type.elements, 1))
            self._spreads[value] = spread
        return self._spreads[value]


def _looked_up(gather: Op, shards: Container[tuple[Shape, Shape]]) -> Sequence[Value]:
    """What a gather's result still is. The rows of an embedding table become activations.

    `shards` has each argument's shape on one device, and its whole shape.
    """
    (table, indices), result = gather.operands[:2], gather.results[0].type
    if result.elements == indices.type.elements and table.type.elements < result.elements:
        return [indices]  # Codes that are dequantised through a small table.
    shape = table.type.shape
    takes_matrices = len(shape) > 2 and result.shape[-2:] == shape[-2:]
    reorders = result.shape == shape or (shape, result.shape) in shards
    return [table] if takes_matrices or reorders else []
