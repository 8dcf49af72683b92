"""Finds a collective's line and scope, and whether it was written by hand.

XLA's metadata is not enough. JAX 0.10 gives a reshard its consumer's location; JAX 0.12 gives it
its producer's, or none. Following the data gives the same answer on both.
"""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice
from weakref import WeakKeyDictionary

from ...ir.collective import Collective
from ...ir.graph import Op, Value
from ...ir.location import Frame, Location
from ...ir.walks import LAYOUT, RESHARDS, data_operand, sources, trace_back, uses

MOVES = LAYOUT | RESHARDS
"""Ops after which a value is still the same data."""

_PRIMITIVES = {
    "all_gather": ("all_gather",),
    "all_reduce": ("all_reduce", "psum", "pmax", "pmin", "unreduced_psum"),
    "reduce_scatter": ("reduce_scatter", "psum_scatter", "unreduced_reduce_scatter"),
    "all_to_all": ("all_to_all",),
    "ragged_all_to_all": ("ragged_all_to_all",),
    "collective_permute": ("collective_permute", "ppermute"),
    "collective_broadcast": ("collective_broadcast", "pbroadcast"),
}
_WRAPPERS = ("remat", "checkpoint", "while", "closed_call")
_SLICE_OF_A_SCAN = "jit(dynamic_index_in_dim)/squeeze"
_SEARCHED_OPS = 64


@dataclass(frozen=True)
class SourcePlace:
    scope: str = ""
    source: str | None = None
    """As in `moe.py:23`."""
    file: str | None = None
    location: Location = Location()


@dataclass(frozen=True)
class Attribution:
    place: SourcePlace
    blamed: Op
    """The collective itself or, for a reshard, the op that it was inserted for."""
    argument: str | None
    """The argument that the operand is, with no arithmetic on the way."""
    inserted: bool | None


_known: WeakKeyDictionary[Collective, dict[Op, Attribution]] = WeakKeyDictionary()


def attribute(collective: Collective, site: Op | None = None) -> Attribution:
    """Attributes the collective at one of its call sites, by default the first."""
    op, known = site or collective.op, _known.setdefault(collective, {})
    if op not in known:
        program, inserted = collective.program, _is_inserted(collective)
        blamed = _needs_reshard(op) if inserted is not False and op.kind in RESHARDS else op
        argument = program.argument_names.get(trace_back(op.operands[0], MOVES))
        known[op] = Attribution(place_of(blamed, program.definition), blamed, argument, inserted)
    return known[op]


def place_of(op: Op, otherwise: Frame | None = None) -> SourcePlace:
    """Returns the op's own place or, if it has none, that of its nearest neighbour."""
    if not op.location.frames:
        op = _nearest_with_line(op) or op
    location = op.location
    if (frame := location.source or otherwise) is None:
        return SourcePlace(location.scope, location=location)
    source = f"{os.path.basename(frame.file)}:{frame.line}"
    return SourcePlace(location.scope, source, frame.file, location)


def origin_key(location: Location) -> Hashable:
    """What an op's location keeps through compiling."""
    return location.scope, location.primitive, location.source, location.is_backward


def is_written_by_hand(location: Location, kind: str) -> bool:
    """Whether a collective of this kind is named after JAX's primitive for it."""
    return location.primitive.startswith(_PRIMITIVES[kind])


def _is_inserted(collective: Collective) -> bool | None:
    program, location = collective.program, collective.op.location
    if collective.transfer.inserted or not program.is_per_device:
        return bool(collective.transfer.inserted)
    if is_written_by_hand(location, collective.kind):
        return False
    saw_partitioning = program.read_lowered is not None
    return True if saw_partitioning or (program.declared_stage and location.name) else None


def _needs_reshard(reshard: Op) -> Op:
    """The op for whose sake the partitioner moved the data."""
    own = reshard.location
    producer = reshard
    while producer and producer.kind in MOVES and producer.location == own:
        operand = data_operand(producer.results[0])
        producer = operand and operand.op
    if _is_telling(own) and not (producer and producer.location == own):
        return reshard

    def is_on_the_way(op: Op) -> bool:
        return not _is_telling(op.location) or (op.kind in MOVES and op.location == own)

    consumers = islice(uses(reshard.results, is_on_the_way), _SEARCHED_OPS)
    return next((op for _, op in consumers if op.kind != "return"), reshard)


def _is_telling(location: Location) -> bool:
    """A call or a loop only hands the data on, to an op inside it that needs it."""
    if location.name.endswith(_SLICE_OF_A_SCAN):
        return False
    return bool(location.frames) and not location.primitive.startswith(_WRAPPERS)


def _nearest_with_line(start: Op) -> Op | None:
    for backwards in (True, False):
        found = [start]
        for op in islice(found, _SEARCHED_OPS):
            if op.location.frames:
                return op
            found += _producers(op) if backwards else _consumers(op)
    return None


def _producers(op: Op) -> list[Op]:
    values: list[Value] = []
    for operand in op.operands:
        values += sources(operand) or [operand]
    return [value.op for value in values if value.op and value.op.kind != "constant"]


def _consumers(op: Op) -> list[Op]:
    return [user for _, user in islice(uses(op.results, lambda _: False), 8)]
