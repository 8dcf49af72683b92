"""What a collective sends once a back end has fused it with the ops around it.

XLA's partitioner never emits a reduce-scatter. It leaves all-reduces and slices, which later
passes rewrite under narrow conditions. Those are repeated here, each with the name of its pass,
so a sum that merely could be scattered is charged in full.
"""

from dataclasses import dataclass
from itertools import pairwise

from ...ir.collective import Collective
from ...ir.graph import Body, Op, Value
from ...ir.program import Program
from ...ir.walks import is_layout, trace_back, uses
from .scatter_pattern import COPIES, Scatter, find_scatter, only_user

_TRANSPOSES = COPIES | {"transpose"}
_BEFORE_A_SUM = _TRANSPOSES | {"convert", "dynamic_slice"}


@dataclass(frozen=True)
class Traffic:
    runs_as: str
    """The kind of collective that runs."""
    bytes_sent: int
    """By one device in one execution."""
    dimension: int | None = None
    """For an all-reduce that runs as a reduce-scatter, the dimension of it that is scattered."""


def traffic_of(program: Program, collective: Collective) -> Traffic:
    """Returns what runs for the collective. Those that are merged into one share its bytes."""
    if collective.kind == "all_reduce" and program.is_per_device and collective.group_size > 1:
        if is_fused_already(program, collective):
            scatter = find_scatter(program, collective.op.results[0])
            dimension = scatter.dimension if scatter else None
            return Traffic("reduce_scatter", collective.bytes_sent // 2, dimension)
        # XLA's patterns take no tuple of several sums.
        if program.stage == "partitioned" and len(collective.op.results) == 1:
            return _once_compiled(program, collective)
    return Traffic(collective.kind, collective.bytes_sent)


def is_scattered(program: Program, collective: Collective) -> bool:
    """Whether each device keeps only its own part of the result, so that it could be fused."""
    if not program.is_per_device:
        return False
    variance = program.variance
    over = variance.mask(collective.axes)

    def slices_by_device(op: Op) -> bool:
        return bool(variance.of_offsets(op) & over)

    is_used = False
    for _, op in uses(collective.op.results, lambda op: is_layout(op) and not slices_by_device(op)):
        if not slices_by_device(op):
            return False
        is_used = True
    return is_used


def is_fused_already(program: Program, collective: Collective) -> bool:
    """Whether the all-reduce is in a fusion with its slice, as TPUs write a reduce-scatter."""
    fusion = collective.op.caller
    if fusion is None or fusion.name != "fusion" or not is_scattered(program, collective):
        return False
    inside = uses(
        collective.op.results, lambda op: op.caller is fusion and op.kind != "dynamic_slice"
    )
    return all(op.caller is fusion for _, op in inside)


@dataclass(frozen=True)
class _AllReduces:
    """What XLA's passes ask about a program's all-reduces."""

    terms: dict[Value, int]
    """For an all-reduce's result or a sum of such, how many all-reduces it stands for."""
    added_into: dict[Value, Value]
    """The sum that such a value is a term of."""
    axes: set[tuple[Body, int]]
    """The mask of the axes of each all-reduce, with the body that it is in."""


def _survey(program: Program) -> _AllReduces:
    """Finds the sums of all-reduces over one group, which `AllReduceReassociate` makes one."""
    found = _AllReduces({}, {}, set())
    collectives = {op: each for each in program.collectives for op in each.sites}
    first_term: dict[Value, Collective] = {}
    for op in program.ops_of(("all_reduce", "add")):
        total = op.results[0]
        if op.kind == "all_reduce":
            found.axes.add((op.body, program.variance.mask(collectives[op].axes)))
            if len(op.results) == 1 and _reduction(op) == ["add"]:
                found.terms[total], first_term[total] = 1, collectives[op]
            continue
        if not found.terms:
            continue
        left, right = (trace_back(operand, _BEFORE_A_SUM) for operand in op.operands)
        if (
            left is not right
            and all(each in found.terms for each in (left, right))
            and all(_is_only_added(program, each, op) for each in (left, right))
            and first_term[left].groups == first_term[right].groups
            and first_term[left].op.results[0].type.elements
            == first_term[right].op.results[0].type.elements
        ):
            found.terms[total] = found.terms[left] + found.terms[right]
            found.added_into[left] = found.added_into[right] = total
            first_term[total] = first_term[left]
    return found


def _is_only_added(program: Program, term: Value, add: Op) -> bool:
    """Whether `term` goes only to `add`: perhaps transposed, and either widened or scattered."""
    user = only_user(term, _TRANSPOSES)
    if user and user.kind == "convert" and user.results[0].type.bits > term.type.bits:
        user = only_user(user.results[0], _TRANSPOSES)
    elif user and user.kind == "dynamic_slice" and find_scatter(program, term):
        # `ReduceScatterReassociate` does the same for reduce-scatters.
        user = only_user(user.results[0], _TRANSPOSES)
    return user is add


def _reduction(op: Op) -> list[str]:
    names = (name.rpartition(".")[2] for name in op.inner_names())
    return [name for name in names if name not in ("parameter", "return")]


def _once_compiled(program: Program, collective: Collective) -> Traffic:
    if earlier := _folded_into(program, collective):
        # The two become one all-reduce over both groups, and the first has been charged.
        return Traffic("all_reduce", collective.bytes_sent // earlier.group_size)
    survey = program.analysis(_survey)
    total = own = collective.op.results[0]
    while total in survey.added_into:
        total = survey.added_into[total]
    runs_as, sent, dimension = "all_reduce", collective.bytes_sent, None
    if scatter := find_scatter(program, own) or _scatter_of_sum(program, own):
        fused = _sent_if_fused(collective, scatter) or _sent_if_split(program, collective, scatter)
        if fused:
            runs_as, sent, dimension = "reduce_scatter", fused, scatter.dimension
    if total is not own:
        # Terms that are widened before they are added are sent in the wider type.
        sent = sent * total.type.bits // own.type.bits // survey.terms[total]
    return Traffic(runs_as, sent, dimension)


def _scatter_of_sum(program: Program, term: Value) -> Scatter | None:
    """The slice of the whole sum that `term` is added into, with the dimension of `term`."""
    added_into = program.analysis(_survey).added_into
    sums = [term]
    while sums[-1] in added_into:
        sums.append(added_into[sums[-1]])
    if (scatter := find_scatter(program, sums[-1])) is None:
        return None
    dimension = scatter.dimension
    for part, total in reversed(list(pairwise(sums))):
        assert total.op, "a sum is the result of an add"
        value = next(each for each in total.op.operands if trace_back(each, _BEFORE_A_SUM) is part)
        while value is not part and value.op:
            if value.op.kind == "transpose":
                dimension = value.op.permutation[dimension]
            value = value.op.operands[0]
    return scatter._replace(dimension=dimension)


def _folded_into(program: Program, collective: Collective) -> Collective | None:
    """The all-reduce over other axes whose only use is this one, which `AllReduceFolder` joins."""
    op = collective.op
    source = trace_back(op.operands[0], COPIES)
    if source.op is None or source.op.kind != "all_reduce" or only_user(source) is not op:
        return None
    variance = program.variance
    earlier = variance.collective_at(source.op)
    if variance.mask(earlier.axes) & variance.mask(collective.axes):
        return None
    return earlier if _reduction(source.op) == _reduction(op) else None


def _sent_if_fused(collective: Collective, scatter: Scatter) -> int | None:
    """`ReduceScatterCreator` needs the n-th device of each group to keep the n-th part."""
    kept = scatter.part * collective.group_size
    in_order = list(range(0, kept, scatter.part))
    if kept > scatter.whole or any(
        scatter.offsets_of(ids) != in_order for ids in collective.groups
    ):
        return None
    return collective.bytes_sent * kept // scatter.whole // 2


def _sent_if_split(program: Program, collective: Collective, scatter: Scatter) -> int | None:
    """`AllReduceSplitter` makes a reduce-scatter over the axes that are sliced, and then an
    all-reduce over the rest, but only beside another all-reduce over one of those."""
    variance = program.variance
    summed, sliced = variance.mask(collective.axes), variance.of_offsets(scatter.op)
    parts = len(set(scatter.offsets_of(collective.groups[0])))
    if not sliced or sliced & ~summed or sliced == summed or parts * scatter.part != scatter.whole:
        return None
    body = collective.op.body
    if program.analysis(_survey).axes.isdisjoint({(body, sliced), (body, summed & ~sliced)}):
        return None
    rest = collective.group_size // parts
    scattered = collective.bytes * (parts - 1) // parts
    return scattered + 2 * (collective.bytes // parts) * (rest - 1) // rest
