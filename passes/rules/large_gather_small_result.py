from collections.abc import Iterator
from dataclasses import dataclass

from ...ir.collective import Collective
from ...ir.graph import COLLECTIVE_KINDS, Op
from ...ir.program import Program
from ...ir.walks import LAYOUT, TOP_K_CALLS, is_matmul, trace_back, uses
from ..analyses.attribution import place_of
from ..analyses.flow import KEEP_PLACES, cut_axes, is_gathered_to_loop_over, is_requested, names_of
from ..analyses.step_costs import bytes_in_step, times_run
from ..base import PerDeviceRule
from ..diagnosis import SymptomRule
from ..finding import Cost
from ..symptom import Symptom

_SEARCHED_OPS = 2000
_GATHERS = ("all_gather", "all_to_all")
_SELECTS = ("topk", "sort", "custom_call")


@dataclass(frozen=True)
class LargeGatherSmallResult(SymptomRule, PerDeviceRule):
    """A large tensor is gathered only to compute a small result, such as `top_k` of a vocabulary.

    Each device could compute its own small result first, and send that. For a sort, the partitioner
    may use all-to-alls in place of the gather. It is a note for a table in which each device
    looks up its own batch, as under FSDP.
    """

    name = "large-gather-small-result"
    judges_optimized = False

    def symptoms(self, program: Program) -> Iterator[Symptom]:
        shrunk = {
            gather.op: found
            for gather in program.collectives
            if gather.kind in _GATHERS
            and gather.bytes >= self.min_bytes
            and not is_gathered_to_loop_over(gather)
            and (found := _shrinking_ops(program, gather))
        }
        collective_at = program.variance.collective_at
        for site, (passed, ends) in shrunk.items():
            gather = collective_at(site)
            op = next((each for each in (*passed, *ends) if each.kind in _SELECTS), ends[0])
            if gather.kind == "all_to_all" and not _only_selects(op, passed):
                continue
            name = op.location.primitive or op.kind
            # A tensor is gathered one dimension at a time, and the advice spares every step.
            later = [collective_at(each) for each in passed if each.kind == "all_gather"]
            sent = bytes_in_step(program, gather)
            small = sum(each.results[0].type.bytes for each in ends) * gather.group_size
            saved = sent - sent * min(small, gather.bytes) // gather.bytes
            saved += sum(bytes_in_step(program, each) for each in later if each.op not in shrunk)
            over = program.variance.mask(gather.axes)
            chain = (*_gathers_before(program, gather), gather, *later)
            axes = program.variance.mask(axis for each in chain for axis in each.axes)
            is_fsdp = op.kind == "gather" and program.variance.of(op.results[0]) & over
            yield self.symptom(
                "note" if is_fsdp else "warning",
                gather,
                f"the {name} needs all of it only to keep {ends[0].results[0].type}",
                _advice(op, names_of(program, axes), passed),
                cause=(name, place_of(op).source),
                cost=Cost(bytes_sent=saved),
                explains=passed,
            )


def _gathers_before(program: Program, gather: Collective) -> Iterator[Collective]:
    op = gather.op
    while (op := trace_back(op.operands[0], LAYOUT).op) and op.kind == "all_gather":
        yield program.variance.collective_at(op)


def _advice(op: Op, axes: str, passed: list[Op]) -> str:
    how = f"on each device's part in shard_map over {axes}, and combine the small results"
    advice = f"run the {op.location.primitive or op.kind} {how}"
    if op.kind == "sort" and "top_k" not in op.location.primitive:
        advice = (
            f"for the largest or smallest values, run lax.top_k {how}; otherwise shard only "
            "dimensions that the sort does not work along"
        )
    if not any(map(is_requested, passed)):
        return advice
    if op.kind in ("reduce", "gather", "slice"):
        return "drop the constraint that gathers it, so that each device works on its own part"
    return f"drop the constraint that gathers it; {advice}"


def _only_selects(op: Op, passed: list[Op]) -> bool:
    """Whether `op` sorts or selects, and nothing else is computed from the whole tensor."""
    computing = (each for each in passed if each.kind not in LAYOUT and each.kind not in _GATHERS)
    return op.kind in _SELECTS and all(each is op for each in computing)


def _shrinking_ops(program: Program, gather: Collective) -> tuple[list[Op], list[Op]] | None:
    """The ops that keep the tensor large, and those that make it small; None if it stays large."""
    whole = gather.op.results[0].type
    passed: list[Op] = []

    def is_small(op: Op) -> bool:
        # A slice in a loop may read another part on every trip.
        repeats = max(times_run(program, op) // max(times_run(program, gather.op), 1), 1)
        elements = max((each.type.elements for each in op.results), default=0)
        return 2 * elements * repeats * gather.group_size <= whole.elements

    def can_split(op: Op) -> bool:
        if op.kind == "custom_call":
            return op.target in TOP_K_CALLS
        is_cut = op.kind == "dynamic_slice" and cut_axes(program, op.operands[0], op)
        is_sent = op.kind in COLLECTIVE_KINDS and op.kind not in _GATHERS
        return bool(op.results) and not (is_matmul(op) or is_cut or is_sent)

    def stays_large(op: Op) -> bool:
        if len(passed) > _SEARCHED_OPS or not can_split(op) or is_small(op):
            return False
        passed.append(op)
        return True

    ends: list[Op] = []
    for _, op in uses(gather.op.results, stays_large):
        if not (can_split(op) and is_small(op)):
            return None
        ends.append(op)
    if not ends or _is_only_cut_again(program, gather, ends):
        return None
    return passed, ends


def _is_only_cut_again(program: Program, gather: Collective, ends: list[Op]) -> bool:
    """Whether each device keeps its own rows of the small results, as `gather-then-slice` finds."""
    over = program.variance.mask(gather.axes)
    results = [value for op in ends for value in op.results]
    users = uses(results, lambda op: op.kind in KEEP_PLACES and op.kind != "dynamic_slice")
    return all(cut_axes(program, value, op) & over == over for value, op in users)
