"""Tells a matmul that makes a weight, as a merged LoRA does, from one that takes the batch.

Both multiply arguments. The product is a weight if no activation function is applied to it, and
its factors are in one pytree, are known to be weights, or are two thin parameters, or a later
matmul takes it as its weight.
"""

from collections.abc import Collection, Iterator
from itertools import islice
from math import prod

from ...ir.graph import COLLECTIVE_KINDS, Op, Value
from ...ir.sharded_graph import ShardedGraph
from ...ir.walks import ELEMENTWISE, LAYOUT, is_layout, is_matmul, sources, trace_back, uses
from ...support.names import plain

_MOVES = LAYOUT | {*COLLECTIVE_KINDS}
_ACTIVATION_FUNCTIONS = frozenset(
    {"exponential", "exponential_minus_one", "tanh", "logistic", "erf", "erfc", "sine", "cosine"}
)
_KEEP_A_WEIGHT = _MOVES | ELEMENTWISE | {"concatenate"}
_SUMS = ("all_reduce", "reduce_scatter")
_HIGHEST_RANK = 256
_MUCH_WIDER = 8
_LONGEST_FACTOR = 128
"""The most values that a factor is made through. Activations are made through many more."""
_SEARCHED_USES = 32
_NOT_PYTREES = ("args", "kwargs")
_EQUINOX_GROUPS = ("dynamic_donate", "dynamic_nodonate")
"""`filter_jit` flattens the model and the batch into these."""


class WeightProducts:
    def __init__(self, program: ShardedGraph, weights: Collection[Value] = ()) -> None:
        self._names, self._weights = program.argument_names, set(weights)
        self._known: dict[Op, bool] = {}

    def __contains__(self, op: Op) -> bool:
        if op not in self._known:
            # A loop can lead back to the op that is being judged.
            self._known[op] = False
            self._known[op] = self._makes_a_weight(op)
        return self._known[op]

    def _makes_a_weight(self, op: Op) -> bool:
        if not is_matmul(op) or op.kind == "convolution" or len(op.operands) < 2:
            return False
        left, right = op.operands[:2]
        if min(_rank(left), _rank(right)) < 2 or op.location.is_backward:
            return False
        if not (lefts := self._arguments_in(left)) or not (rights := self._arguments_in(right)):
            return False
        later = list(islice(uses(op.results[:1], _keeps_a_weight), _SEARCHED_USES))
        if any(_is_activation_function(user) for _, user in later):
            return False
        arguments = lefts | rights
        if arguments <= self._weights:
            return True
        pytrees = set(map(self._pytree_of, arguments))
        if pytrees == {None}:
            if _has_low_rank(op):
                return True
        elif len(pytrees) == 1:
            return True
        return _rank(left) <= _rank(right) and any(
            self._takes_as_weight(user, value, op, arguments) for value, user in later
        )

    def _arguments_in(self, factor: Value) -> set[Value]:
        """The arguments that it is made from; none if it is made as activations are."""
        found, seen = [factor], {factor}
        for value in found:
            op = value.op
            if len(found) > _LONGEST_FACTOR or (op and _is_activation_function(op)):
                return set()
            for each in sources(value) or (op.operands if op else ()):
                if each not in seen and each.type.elements > 1:
                    seen.add(each)
                    found.append(each)
        return {value for value in found if value in self._names}

    def _pytree_of(self, argument: Value) -> str | None:
        """The parameter that it is a leaf of; None if it is a parameter itself."""
        root, *keys = plain(self._names[argument]).split(".")
        if root in _NOT_PYTREES and keys:
            root, keys = f"{root}.{keys[0]}", keys[1:]
        return root if keys and root not in _EQUINOX_GROUPS else None

    def _takes_as_weight(self, user: Op, value: Value, product: Op, arguments: set[Value]) -> bool:
        """Whether `user` multiplies `value`, which comes of `product`, with the batch."""
        if not is_matmul(user) or value not in user.operands[:2] or user.location.is_backward:
            return False
        if user in self:
            return True
        if len(user.operands) < 2 or _batch_dimensions(user) > _batch_dimensions(product):
            return False
        left, right = user.operands[:2]
        other = left if value is right else right
        # The batch has more dimensions than its weight or, with as many, is on the left.
        if (_rank(value), value is left) >= (_rank(other), other is left):
            return False
        pytrees = set(map(self._pytree_of, arguments)) - {None}
        others = self._arguments_in(other)
        is_named = bool(others) and others <= self._weights
        if is_named or not pytrees.isdisjoint(map(self._pytree_of, others)):
            return False  # It is the model's next weight.
        # Queries and keys are both made from the batch, and neither is a weight.
        return not depends_on(other, arguments)


def depends_on(value: Value, others: Collection[Value]) -> bool:
    """Whether it is computed from one of `others`, without going round a loop."""
    found, seen = [value], {value}
    for each in found:
        if each in others:
            return True
        for earlier in _inputs(each):
            if earlier not in seen:
                seen.add(earlier)
                found.append(earlier)
    return False


def _inputs(value: Value) -> Iterator[Value]:
    if value.op is None:
        yield from sources(value)[:1]
    else:
        yield from sources(value) or value.op.operands


def _rank(value: Value) -> int:
    return len(value.type.shape)


def _batch_dimensions(matmul: Op) -> int:
    return len(matmul.dot_sides[0].batch) if matmul.dot_sides else 0


def _has_low_rank(matmul: Op) -> bool:
    """Whether two thin arguments make a wide matrix. An unmerged LoRA's left side is a matmul."""
    operands, result = matmul.operands[:2], matmul.results[0].type
    made_by = (trace_back(each, _MOVES).op for each in operands)
    if _rank(operands[0]) > _rank(operands[1]) or any(op and is_matmul(op) for op in made_by):
        return False
    if any(user.kind in _SUMS for _, user in uses(matmul.results[:1], is_layout)):
        return False  # The factors are thin only on one device.
    shape = operands[0].type.shape
    summed = matmul.dot_sides[0].contracting if matmul.dot_sides else ()
    inner = prod(shape[each] or 0 for each in summed) if summed else min(n or 0 for n in shape)
    is_wide = all(_MUCH_WIDER * each.type.elements <= result.elements for each in operands)
    return is_wide and inner <= _HIGHEST_RANK


def _keeps_a_weight(op: Op) -> bool:
    return op.kind in _KEEP_A_WEIGHT and not _is_activation_function(op)


def _is_activation_function(op: Op) -> bool:
    if op.kind != "maximum":
        return op.kind in _ACTIVATION_FUNCTIONS
    bounds = (trace_back(each, LAYOUT).op for each in op.operands)
    return any(bound and bound.real_constant == 0 for bound in bounds)
