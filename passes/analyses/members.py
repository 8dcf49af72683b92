"""Finds every scope and phase on whose behalf a collective runs, for expectations to select by.

The op's own name is not enough. XLA combines collectives into one op, and names a reshard after
whatever made its operand. Shardy and XLA also drop the constraint that asked for the reshard, so
that is looked up in the lowered program.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import chain, islice

from ...ir.collective import Collective
from ...ir.graph import Op, Value
from ...ir.location import Location
from ...ir.program import Program
from ...ir.walks import (
    COPIES,
    LAYOUT,
    RESHARDS,
    before_loop,
    data_operand,
    is_matmul,
    sources,
    trace_back,
    uses,
)
from ..report import CallSite, CollectiveFact, Member
from .attribution import MOVES, attribute, is_written_by_hand, origin_key
from .needs import ASKING_PRIMITIVES, hands_on_need, scaled_operand

_ASKING_KINDS = ("sharding_constraint", "reshard", "to_local")
_SEARCHED_OPS = 256


def with_members(fact: CollectiveFact, collective: Collective) -> CollectiveFact:
    """Returns the fact with the members of each of its call sites."""
    sites: list[CallSite] = []
    for site, op in zip(fact.call_sites, collective.sites, strict=True):
        members, is_complete = _members(collective, op)
        site = replace(site, members=members, has_unknown_member=not is_complete)
        sites.append(
            replace(site, is_combined=attribute(collective, op).place.location.is_combined)
        )
    return replace(fact, call_sites=tuple(sites))


def member_scopes(collective: Collective) -> list[str]:
    """Returns the named scopes of the members at all call sites."""
    members = (each for op in collective.sites for each in _members(collective, op)[0])
    return list(dict.fromkeys(each.scope for each in members if each.scope))


def _members(collective: Collective, op: Op) -> tuple[tuple[Member, ...], bool]:
    """Returns the members at one call site, and whether all that it sends has one."""
    sent, names = _sent_by(op), op.location.combined
    is_traced = _program(collective).read_lowered is not None
    if len(names) == 1 and is_traced:
        names *= len(sent)  # XLA writes equal names once.
    if len(names) == len(sent):
        for_each = [_locations(collective, op, *each) for each in zip(sent, names, strict=True)]
    elif is_traced and not any(is_written_by_hand(each, op.kind) for each in names):
        # XLA leaves out empty names, so only the data tells which part is whose.
        for_each = [_locations(collective, op, each, Location()) for each in sent]
    else:
        for_each = [[Location()]]
    found = [attribute(collective, op).place.location, op.location, *chain(*for_each)]
    parts = (part for each in found for one in each.combined for part in one.merged)
    parts = (part for part in parts if part.has_name_stack)
    members = (Member(part.scope, "backward" if part.is_backward else "forward") for part in parts)
    is_complete = all(any(each.has_name_stack for each in locations) for locations in for_each)
    return tuple(dict.fromkeys(members)), is_complete


def _sent_by(op: Op) -> list[tuple[Value, Value]]:
    """The operand and the result of each collective that XLA combined into `op`."""
    if len(op.operands) == len(op.results) > 1:
        return list(zip(op.operands, op.results, strict=True))
    # A GPU's compiler packs the operands of a combined sum into one buffer.
    packed = trace_back(op.operands[0], LAYOUT).op
    if op.location.is_combined and packed and packed.kind == "concatenate":
        return [(each, op.results[0]) for each in packed.operands]
    return [(op.operands[0], op.results[0])]


def _locations(
    collective: Collective, op: Op, sent: tuple[Value, Value], own: Location
) -> list[Location]:
    """The ops for which one operand is sent. `own` is what XLA calls that part of the op."""
    if is_written_by_hand(own, op.kind):
        return [own]
    if op.kind in RESHARDS:
        return [own, *_causes(collective, op, *sent)]
    return [own, *(each.location for each in _summed(sent[0]))]


def _summed(operand: Value) -> Iterator[Op]:
    """The ops whose partial results a sum completes. XLA may add them up first, even in a loop."""
    values = [operand]
    for value in islice(values, _SEARCHED_OPS):
        op, earlier = value.op, sources(value)
        if op and (is_matmul(op) or op.kind in ("reduce", "scatter")):
            yield op
        elif op and op.kind in ("add", "concatenate"):
            earlier = op.operands
        elif op and op.kind in LAYOUT:
            earlier = filter(None, [data_operand(value)])
        values += [each for each in earlier if each not in values]


def _causes(
    collective: Collective, reshard: Op, operand: Value, result: Value
) -> Iterator[Location]:
    """The ops that need a reshard's result, or the constraints that asked for it before them."""
    program, (moves, origin) = _program(collective), _way_back(operand)
    made_by = origin.op and origin.op.location

    def passes(op: Op) -> bool:
        if op.kind not in MOVES:
            return hands_on_need(op, made_by)
        # XLA's own ops take the name of a neighbour, or have no line.
        if op.location.is_combined or op.location == made_by:
            return True
        if program.stage == "optimized" and op.location.name == reshard.location.name:
            return True
        if op.location.primitive in ASKING_PRIMITIVES:
            return False
        return op.kind in COPIES or not op.own_location().frames or hands_on_need(op, made_by)

    needers = list(islice(uses([result], passes), _SEARCHED_OPS))
    for value, needer in _of_first_phase(program, needers):
        if needer.location.primitive in ASKING_PRIMITIVES and needer.location.frames:
            yield needer.location
        ways = [_way_back(each) for each in _lowered_operands(program, value, needer)]
        source = _identity(program, origin)
        same = [way for way, end in ways if _identity(_lowered(program), end) == source]
        asking = [_asking_op(collective, way) for way in same or (way for way, _ in ways)]
        yield from (op.location for op in asking if op)
        if same and all(asking):
            continue
        if needer.kind != "return":
            yield needer.location
        else:
            # A result's sharding is in no scope, so it counts for the op that made the result.
            makers = (op.location for op in (*moves, origin.op) if op)
            yield next((each for each in makers if each.has_name_stack), Location())


def _of_first_phase(program: Program, needers: list[tuple[Value, Op]]) -> list[tuple[Value, Op]]:
    """A backward pass that reuses what the forward pass gathered causes no collective."""
    ops = [op for _, op in needers if op.kind != "return"]
    if len({op.location.is_backward for op in ops}) < 2:
        return needers
    is_backward = min(ops, key=program.analysis(_positions).__getitem__).location.is_backward
    return [(value, op) for value, op in needers if op.location.is_backward == is_backward]


def _positions(program: Program) -> dict[Op, int]:
    return {op: position for position, op in enumerate(program.ops)}


def _way_back(value: Value) -> tuple[list[Op], Value]:
    """The ops that only moved or scaled `value`, latest first, and what they started from."""
    way: list[Op] = []
    while True:
        op = value.op
        if op and op.kind in MOVES:
            earlier = data_operand(value)
        else:
            earlier = (op and scaled_operand(op)) or before_loop(value)
        if earlier is None:
            return way, value
        if op:
            way.append(op)
        value = earlier


def _identity(program: Program, value: Value) -> Hashable:
    """What a value is known by both before and after compiling."""
    return origin_key(value.op.location) if value.op else program.argument_names.get(value)


def _program(collective: Collective) -> Program:
    assert isinstance(collective.program, Program)
    return collective.program


def _lowered(program: Program) -> Program:
    return program.read_lowered() if program.read_lowered else program


def _lowered_operands(program: Program, value: Value, needer: Op) -> list[Value]:
    """The operands that `needer`, which takes `value`, had before compiling."""
    lowered = _lowered(program)
    if lowered is program:
        return []
    if needer.kind == "return":
        names = {port.name for port in program.results if port.value is value}
        return [port.value for port in lowered.results if port.name in names]
    twins = lowered.analysis(_ops_by_origin).get(origin_key(needer.location), ())
    return [operand for twin in twins for operand in twin.operands]


def _ops_by_origin(program: Program) -> dict[Hashable, list[Op]]:
    found: dict[Hashable, list[Op]] = defaultdict(list)
    for op in program.ops:
        if op.location.has_name_stack:
            found[origin_key(op.location)].append(op)
    return found


def _asking_op(collective: Collective, way: list[Op]) -> Op | None:
    """The op on a value's way whose sharding called for the collective.

    For a gather it is the one after which the value stays whole, and otherwise the last.
    """
    lowered, crossed = _lowered(_program(collective)), {axis.name for axis in collective.axes}
    asking = None
    for op in (op for op in way if op.kind in _ASKING_KINDS):
        sharding = lowered.sharding(op.results[0])
        kept = {axis.name for axis in sharding.axes} if sharding else set[str]()
        if collective.kind == "all_gather" and crossed <= kept:
            break
        asking = op
        if collective.kind != "all_gather":
            break
    return asking
