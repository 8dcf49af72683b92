"""The ops that a GPU or a TPU partitions differently from the CPU, and how each is recognised.

There are two causes. JAX has a lowering rule for each platform, and the GPU compiler simplifies a
program before it partitions it. Simplifications that only remove traffic, such as joining two
slices, are left out. `benchmarks/compare_backends.py` checks this list against real compiles.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...ir.collective import Collective
from ...ir.graph import COLLECTIVE_KINDS, Op, Value
from ...ir.program import Program
from ...ir.walks import COPIES, RESHARDS, trace_back, uses
from .attribution import attribute

RESHARDING = COPIES | RESHARDS | {"reshape", "transpose", "slice", "dynamic_slice", "pad"}
"""The ops that the partitioner builds a change of sharding from."""

_REARRANGING = RESHARDING | {"broadcast_in_dim", "convert"}


@dataclass(frozen=True)
class Suspect:
    """An op of a kind that differs. Whether this one does depends on its shardings."""

    op: Op
    name: str
    difference: str
    watched: Sequence[Value] = ()
    """Another back end may communicate over any axis along which these values vary."""
    triggers: Sequence[str] = COLLECTIVE_KINDS
    """The op differs if the CPU puts one of these collectives next to it."""


def find_suspects(program: Program) -> Iterator[Suspect]:
    yield from _single_indices(program)
    yield from _top_k(program)
    yield from _ragged_dots(program)
    yield from _linear_algebra(program)
    yield from _windows(program)
    yield from _transposed_matmuls(program)
    for collective in program.collectives:
        yield from _simplified_near(collective)
        yield from _attention_near(collective, program)


def _single_indices(program: Program) -> Iterator[Suspect]:
    for op in filter(_is_one_slice, program.ops_of(["scatter", "gather"])):
        # With one index on each device, only the lowered program tells how many there are in all.
        if len(_indices(op).type.shape) > 1 and not _is_one_slice_when_lowered(op, program):
            continue
        if op.kind == "scatter":
            difference = "a GPU makes it a dynamic_update_slice, and may move the whole operand"
        else:
            difference = "a GPU makes it a slice, and may gather the whole operand"
        # The index is the same everywhere, until the partitioner subtracts a shard's offset.
        yield Suspect(op, op.kind, difference, watched=[_indices(op)])


def _indices(op: Op) -> Value:
    """Returns the indices of a gather or a scatter, which are its middle operand."""
    return op.operands[len(op.operands) // 2]


def _is_one_slice(op: Op) -> bool:
    """Whether a gather or a scatter has one index, or a gather has only one slice to choose."""
    count = _elements(_indices(op).type.shape[:-1])
    if count == 1:
        return True
    operand, result = op.operands[0].type.shape, op.results[0].type.shape
    return op.kind == "gather" and _elements(result) == count * _elements(operand)


def _elements(shape: Sequence[int | None]) -> int:
    return math.prod(size or 1 for size in shape)


def _is_one_slice_when_lowered(op: Op, program: Program) -> bool:
    if program.read_lowered is None:
        return True
    lowered = program.read_lowered().ops_of([op.kind])
    on_its_line = [each for each in lowered if each.location.source == op.location.source]
    return any(map(_is_one_slice, on_its_line or lowered))


def _top_k(program: Program) -> Iterator[Suspect]:
    for op in program.ops_of(["topk", "sort", "custom_call"]):
        if op.location.primitive == "approx_top_k":
            difference = "a GPU or a TPU uses a kernel, and may gather the batch for it"
            yield Suspect(op, "approx_top_k", difference, watched=op.operands)
        elif op.kind == "topk" or op.target == "TopK":
            yield Suspect(op, "top_k", "a GPU may take each shard's top k, and gather only those")


def _ragged_dots(program: Program) -> Iterator[Suspect]:
    """Finds each `ragged_dot`: for the CPU, a dot of rows masked by `start <= row < end`."""
    difference = "a GPU or a TPU partitions the ragged op, and the CPU a dense dot"
    for mask in program.ops_of(["and"]):
        bounds = (trace_back(operand, _REARRANGING).op for operand in mask.operands)
        if [bound and bound.location.primitive for bound in bounds] != ["le", "lt"]:
            continue
        for select in _users(mask, "select"):
            for dot in _users(select, "dot_general"):
                yield Suspect(dot, "ragged_dot", difference, watched=dot.operands)


def _users(op: Op, kind: str) -> list[Op]:
    """The ops of `kind` that take the results of `op`, rearranged or not."""
    found = uses(op.results, lambda user: user.kind in _REARRANGING)
    return [user for _, user in found if user.kind == kind]


def _linear_algebra(program: Program) -> Iterator[Suspect]:
    for op in program.ops_of(["custom_call"]):
        if op.target.startswith("lapack_"):
            name = op.location.primitive or op.target
            difference = "each back end has its own routine, and a TPU's may gather the batch"
            # These two are ops of XLA's elsewhere, which keep the batch sharded.
            keeps_batch = name in ("cholesky", "triangular_solve")
            yield Suspect(op, name, difference, watched=() if keeps_batch else op.operands)
    for op in program.ops_of(["fft"]):
        if op.results[0].type.dtype.startswith("f"):
            yield Suspect(op, "irfft", "a GPU first makes the input symmetric, which moves data")


def _windows(program: Program) -> Iterator[Suspect]:
    for op in program.ops_of(["reduce_window"]):
        # Pooling exchanges only halos, and does so on every back end.
        if op.inner_names() == ["add"] and _is_cumulative(op):
            difference = "a GPU sums each shard, and gathers only the totals"
            yield Suspect(op, "cumsum", difference, triggers=("all_gather", "all_to_all"))
    for op in program.ops_of(["select_and_scatter"]):
        difference = "a TPU does not pad the operand, so its halos differ"
        yield Suspect(op, "select_and_scatter_add", difference, triggers=("collective_permute",))


def _is_cumulative(op: Op) -> bool:
    """Whether its window moves by one along one dimension, and is as long as the result there."""
    steps = zip(op.window_steps, op.results[0].type.shape, strict=True)
    moving = [(size, stride, length) for (size, stride), length in steps if size > 1]
    if len(moving) != 1:
        return False
    ((size, stride, length),) = moving
    return stride == 1 and size >= (length or 0)


def _transposed_matmuls(program: Program) -> Iterator[Suspect]:
    for op in program.ops_of(["dot_general"]):
        if all(map(_is_transposed_matrix, op.operands)):
            yield Suspect(
                op, "dot_general", "a GPU swaps two transposed operands, then shards them"
            )


def _is_transposed_matrix(value: Value) -> bool:
    return len(value.type.shape) == 2 and _comes_from(value, "transpose")


def _simplified_near(collective: Collective) -> Iterator[Suspect]:
    """The ops that the GPU rewrites, so that it needs another collective than this one."""
    if collective.loop and collective.loop.trips == 1:
        yield Suspect(collective.op, "scan", "a GPU inlines a loop of one trip, then partitions")
    if collective.kind not in RESHARDS:
        return
    for _, op in uses(collective.op.results, lambda user: user.kind in RESHARDING):
        if op.kind == "concatenate" and _pads_with_a_constant(op):
            yield Suspect(op, "concatenate", "a GPU makes it a pad, which permutes")
        elif op.kind == "concatenate" and any(map(_is_reduction, _users(op, "reduce"))):
            yield Suspect(op, "concatenate", "a GPU reduces each part, and all-reduces")
        elif _is_reduction(op) and _comes_from(op.operands[0], "reshape"):
            yield Suspect(op, op.location.primitive, "a GPU drops the reshape, and all-reduces")
        elif op.kind == "dot_general" and _is_outer_product(op):
            yield Suspect(op, "dot_general", "a GPU makes an outer product a multiplication")


def _attention_near(collective: Collective, program: Program) -> Iterator[Suspect]:
    """The matmuls with several batch dimensions for which the partitioner chose to communicate.

    A GPU rewrites them if they have a dimension of size 1, and rewrites the ops of a gradient.
    """
    attribution = attribute(collective)
    is_constrained = attribution.blamed.location.primitive in ("sharding_constraint", "reshard")
    if is_constrained or not attribution.inserted:
        return
    if collective.kind in RESHARDS:
        near = [op for _, op in uses(collective.op.results, lambda user: user.kind in RESHARDING)]
    else:
        near = [trace_back(collective.op.operands[0], RESHARDING).op]
    for op in near:
        if op is None or op.kind != "dot_general" or _batch_dimensions(op) < 2:
            continue
        if any(1 in each.type.shape for each in op.operands) or program.analysis(_has_gradient):
            difference = "a GPU simplifies the ops around it, and may choose other shardings"
            yield Suspect(op, "dot_general", difference, watched=op.operands)


def _has_gradient(program: Program) -> bool:
    """A matmul with no name, as in a file without locations, may be a gradient's."""
    locations = (op.location for op in program.ops_of(["dot_general"]))
    return any(location.is_backward or not location.name for location in locations)


def _batch_dimensions(dot: Op) -> int:
    """Counts a dot's batch dimensions, from the ranks.

    A paired dimension leaves both operands, and enters the result if it is a batch dimension.
    """
    left, right, result = (len(value.type.shape) for value in (*dot.operands[:2], dot.results[0]))
    return result - (left + right - 2 * len(dot.paired_dimensions))


def _is_reduction(op: Op) -> bool:
    return op.kind == "reduce" and op.location.primitive.startswith("reduce_")


def _pads_with_a_constant(op: Op) -> bool:
    sources = (trace_back(operand, _REARRANGING).op for operand in op.operands)
    return len(op.operands) == 2 and any(each and each.kind == "constant" for each in sources)


def _comes_from(value: Value, primitive: str) -> bool:
    """Whether the user's own reshape or transpose made `value`, whatever reshards lie between."""
    producer = value.op
    while producer and producer.kind in RESHARDING:
        if producer.location.primitive == primitive:
            return True
        producer = producer.operands[0].op
    return False


def _is_outer_product(op: Op) -> bool:
    """Whether the shapes are those of a dot that contracts nothing, with its batch first."""
    left, right, result = (value.type.shape for value in (*op.operands[:2], op.results[0]))
    batch = result[: len(left) + len(right) - len(result)]
    return (
        len(batch) < min(len(left), len(right))
        and all(size in left and size in right for size in batch)
        and _elements(left) * _elements(right) == _elements(result) * _elements(batch)
    )
