"""Finds the arguments that a collective sends in any form, which is what policies ask.

Beyond what `carried.py` follows, a value is still a weight if it is computed from that weight,
constants and small tables alone, and is not much smaller. With other operands too, it is the weight
after an op that keeps its shape, a sum over a stack of weights, a choice of columns, a lookup in a
codebook, a kernel that unpacks it, and a matmul with another weight. A row of activations does not
become the bias that is added to it, and a few elements of a weight are not that weight.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from math import prod

from ...ir.graph import Op, Value
from ...ir.sharded_graph import ShardedGraph
from ...ir.walks import ELEMENTWISE, LAYOUT, RESHARDS, is_matmul, sources, trace_back
from .carried import CarriedArguments
from .origins import Origins
from .weight_products import WeightProducts, depends_on

_SUMS = ("all_reduce", "reduce_scatter")
# The other two can place a device's part among zeros, so that a sum gathers the parts.
_KEEP_PARTIAL_SUMS = LAYOUT - {"pad", "broadcast_in_dim"}
_FIXED_SEARCH_DEPTH = 32
_MOST_SEARCHED = 1000
_MUCH_SMALLER = 4
_LONGEST_CODE = 32
"""The most elements that one code stands for. An embedding's rows are longer."""
_SAMPLE, _ALL_SAMPLES = 1 / 64, 1 / 8
"""The largest shares of a tensor that one sample of its elements takes, and that all do."""
_KEEP_A_ROW = LAYOUT | ELEMENTWISE | RESHARDS | {*_SUMS}


class DerivedArguments(CarriedArguments):
    """Answers for the operands of the ops that it is given."""

    def __init__(
        self,
        program: ShardedGraph,
        ops: Iterable[Op],
        from_origins: bool = True,
        weights: Collection[Value] = (),
    ) -> None:
        """Without `from_origins`, it follows a weight only from each op to the next.

        `weights` are arguments that are known not to be the batch.
        """
        self._program = program
        self._from_origins = from_origins
        self._fixed: dict[Value, bool] = {}
        self._activations: dict[Value, bool] = {}
        self._products = WeightProducts(program, weights) if from_origins else ()
        super().__init__(program, ops)

    def sends_a_row_of_activations(self, op: Op) -> bool:
        return all(_is_a_row(each) and self._is_activation(each) for each in self._sent_by(op))

    @cached_property
    def _origins(self) -> Origins:
        return Origins(self._program)

    def _sent_by(self, op: Op) -> Sequence[Value]:
        sent = super()._sent_by(op)
        return [v for v in sent if not _finishes_reduction(op, v) or self._spreads_out(v)]

    def _spreads_out(self, summed: Value) -> bool:
        """Whether it is a shard times a constant or a weight, and is larger than the shard."""
        dot = trace_back(summed, _KEEP_PARTIAL_SUMS).op
        if dot is None or dot.kind != "dot_general" or not self._from_origins:
            return False
        if self._is_larger_product(summed):
            return True
        origins = [origin for origin in map(self._origins.of, dot.operands) if origin]
        return len(origins) == 1 and summed.type.elements > origins[0].type.elements

    def _is_larger_product(self, summed: Value) -> bool:
        """Whether it is a device's term of a weight that is made from smaller factors."""
        dot = trace_back(summed, _KEEP_PARTIAL_SUMS).op
        if dot is None or dot not in self._products:
            return False
        return any(each.type.elements < summed.type.elements for each in dot.operands[:2])

    def _made_from(self, value: Value) -> Sequence[Value]:
        operands = self._kept_operands(value)
        origin = self._origins.of(value) if self._from_origins else None
        if origin and origin.type.elements <= _most_elements_in(value):
            return [*operands, origin]
        return operands

    def _kept_operands(self, value: Value) -> Sequence[Value]:
        op, carried = value.op, super()._made_from(value)
        if op is None or op.bodies:
            return carried
        if op.kind in ELEMENTWISE:
            if len(carried) < len(op.operands):
                carried = [*carried, *self._behind_masks(op)]
            if len(carried) > 1 and _is_a_row(value):
                # With one row of activations, no broadcast tells the bias from them.
                rows = [each for each in carried if self._is_activation(each)]
                return rows if rows and not _updates(op, rows) else carried
            return carried
        if value.index == 0 and op in self._products:
            most = _MUCH_SMALLER * value.type.elements
            return [each for each in op.operands[:2] if each.type.elements <= most]
        match op.kind:
            case "slice":
                return [] if _is_a_sample(op) else carried
            case "all_reduce" | "reduce_scatter":
                return [
                    each
                    for each in carried
                    if not _finishes_reduction(op, each) or self._is_larger_product(each)
                ]
            case "scatter":
                return [*carried, op.operands[-1]] if self._only_places(op) else carried
            case "gather":
                if _decodes(op):
                    carried = [*carried, op.operands[1]]
                is_a_slice = _takes_columns(op) or _is_counted_out(op.operands[1])
                return [*carried, op.operands[0]] if is_a_slice else carried
            case "reduce":
                stack = op.operands[value.index]
                return [stack] if _is_stack_of(stack, value) else []
            case "dot_general":
                return _scaled(op)
            case "custom_call":
                return carried or _unpacked(op, value)
            case _ if carried or is_matmul(op):
                return carried
            case _:
                return [each for each in op.operands if each.type.shape == value.type.shape]

    def _behind_masks(self, op: Op) -> list[Value]:
        """The operands of an elementwise op that are broadcast least, apart from the fixed ones."""
        is_select = op.kind == "select"
        data = [each for each in op.operands[is_select:] if not self._is_fixed(each)]
        least = min(map(self._spread, data), default=None)
        kept = [each for each in data if self._spread(each) == least]
        if is_select and (least is None or self._spread(op.operands[0]) < least):
            kept.append(op.operands[0])  # As in `where(w > 0, scale, -scale)`.
        return kept

    def _is_activation(self, row: Value) -> bool:
        """Whether a row comes from a matmul or a lookup of tokens, and not by the backward pass."""
        known, pending, seen = self._activations, [row], {row}
        for value in pending:
            op = value.op
            if known.get(value) is False or (op and op.location.is_backward):
                continue
            makes_new = op and (is_matmul(op) or op.kind == "gather")
            if value in known or (makes_new and not self._kept_operands(value)):
                known[row] = True
                return True
            earlier = op.operands if op and op.kind in _KEEP_A_ROW else sources(value)
            following = [each for each in earlier if each not in seen and _is_a_row(each)]
            seen.update(following)
            pending += following
        known.update(dict.fromkeys(seen, False))
        return False

    def _only_places(self, scatter: Op) -> bool:
        """Whether it adds its updates at fixed places, as opposed to summing segments of them."""
        whole, indices, updates = scatter.operands[0], *scatter.operands[-2:]
        return updates.type.elements <= whole.type.elements and self._is_fixed(indices)

    def _is_fixed(self, value: Value, depth: int = 0) -> bool:
        """Whether it is made of constants and the device's number alone, as `arange` is."""
        op = value.op
        if op is None or op.bodies or depth > _FIXED_SEARCH_DEPTH:
            return False
        if value not in self._fixed:
            self._fixed[value] = all(self._is_fixed(each, depth + 1) for each in op.operands)
        return self._fixed[value]


def _most_elements_in(value: Value) -> int:
    """The size of the largest weight that `value` may still be. Integers may pack it in bits."""
    type = value.type
    is_packed = type.dtype[0] in "su" and sum(size != 1 for size in type.shape) > 1
    return type.elements * max(_MUCH_SMALLER, type.bits if is_packed else 1)


def _is_counted_out(indices: Value) -> bool:
    """Whether they are made of constants and loop counters, as a scan's blocks of rows are."""
    pending, seen = [indices], {indices}
    for value in pending:
        earlier = sources(value) or (value.op.operands if value.op else None)
        if earlier is None or len(pending) > _MOST_SEARCHED:
            return False
        pending += (each for each in earlier if each not in seen)
        seen.update(earlier)
    return True


def _finishes_reduction(op: Op, operand: Value) -> bool:
    """Whether a collective adds up partial sums, even those of one element on each device."""
    first = trace_back(operand, _KEEP_PARTIAL_SUMS).op if op.kind in _SUMS else None
    if first is None or first.kind != "dot_general":
        return first is not None and first.kind == "reduce"
    return not first.dot_sides or bool(first.dot_sides[0].contracting)


def _updates(op: Op, activations: Sequence[Value]) -> bool:
    """Whether it is `b - step` or `b + rate * step`, with a step that is computed from `b`."""
    if op.kind not in ("add", "subtract") or len(activations) != 1:
        return False
    step = activations[0]
    old = next(each for each in op.operands if each is not step)
    scaling = trace_back(step, LAYOUT).op
    is_scaled = scaling is not None and scaling.kind in ("multiply", "divide")
    is_taken_away = op.kind == "subtract" and step is op.operands[1]
    return (is_scaled or is_taken_away) and depends_on(step, {trace_back(old, LAYOUT)})


def _is_a_row(value: Value) -> bool:
    return sum(size != 1 for size in value.type.shape) == 1


def _is_a_sample(cut: Op) -> bool:
    """Whether a slice reads a few elements or columns, and others do not read the rest."""
    whole, part = cut.operands[0], cut.results[0].type
    if part.shape[-1:] == whole.type.shape[-1:] or part.elements > _SAMPLE * whole.type.elements:
        return False
    read = sum(user.results[0].type.elements for user in whole.users if user.kind == "slice")
    return read <= _ALL_SAMPLES * whole.type.elements


def _decodes(gather: Op) -> bool:
    """Whether it looks up codes in a codebook: a table of short entries that it repeats."""
    (table, codes), size = gather.operands[:2], gather.results[0].type.elements
    return table.type.elements < size <= _LONGEST_CODE * codes.type.elements


def _is_stack_of(stack: Value, reduced: Value) -> bool:
    """Whether a reduction is over dimensions of size 1, or over whole weights."""
    joined = trace_back(stack, LAYOUT).op
    parts = joined.operands if joined and joined.kind == "concatenate" else ()
    if any(each.type.elements == reduced.type.elements for each in (stack, *parts)):
        return True
    return len(reduced.type.shape) >= 2 and stack.type.shape[-2:] == reduced.type.shape[-2:]


def _scaled(dot: Op) -> Sequence[Value]:
    """The operands that a dot only scales or mixes, as an `einsum` with a vector can."""
    small, large = sorted(dot.operands[:2], key=lambda each: each.type.elements)
    if len(small.type.shape) == 1 and _is_stack_of(large, dot.results[0]):
        return [large]
    sides, left = dot.dot_sides, dot.operands[0].type.shape
    if not sides or prod(left[dimension] or 0 for dimension in sides[0].contracting) != 1:
        return []
    return [small, large] if small.type.elements == large.type.elements else [large]


def _takes_columns(gather: Op) -> bool:
    (table, indices), result = gather.operands[:2], gather.results[0].type
    return result.shape[:-1] == table.type.shape[:-1] and result.elements > indices.type.elements


def _unpacked(kernel: Op, result: Value) -> Sequence[Value]:
    """A kernel's only array, or its integers beside their scales, unless the result is smaller."""
    arrays = sorted(kernel.operands, key=lambda each: each.type.elements)
    if not arrays or result.type.elements < arrays[-1].type.elements:
        return []
    largest = arrays[-1].type
    others = sum(each.type.elements for each in arrays[:-1] if each.type.shape)
    are_scales = largest.dtype.startswith(("s", "u")) and 4 * others <= largest.elements
    return arrays[-1:] if not others or are_scales else []
