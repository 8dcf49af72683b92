"""A device's peak of memory, and what is alive then."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary

from ....ir.graph import COLLECTIVE_KINDS, Value
from ....ir.program import Program
from ....ir.walks import MAY_BE_MATMULS, trace_back
from ....support.names import fold
from ...footprint import Category, LiveBuffers, MemoryPeak
from ..attribution import MOVES, SourcePlace, place_of
from ..hardware import Hardware
from .assignment import assign
from .buffers import Buffer, is_on_host
from .ceiling import most_temporaries
from .copies import REARRANGE
from .curve import bytes_in_use, sampled
from .fusion import fused_entry
from .liveness import Timeline
from .op_kinds import ELEMENTWISE
from .opaque import unknown_memory
from .tiles import padding_at_peak

LISTED = 40
"""How many groups of buffers a peak lists."""

_H100_BYTES = 80 << 30
_SCHEDULER_SHARE = 0.8
"""Of a GPU's memory, in XLA's `GetSchedulerMemoryLimit`."""
_MOST_TOO_HIGH, _MOST_TOO_LOW = 1 - 1 / 1.25, 1 / 0.75 - 1
"""An error of a quarter of XLA's figure, as shares of the estimate. See docs/memory.md."""
_MAY_COPY = (*COLLECTIVE_KINDS, "case", "sort")
_NEED_A_LAYOUT = ("fft", "select_and_scatter")
_SMALL_BUFFERS = 1 / 64
"""Room for the indices and flags that XLA adds, as a share of an array."""
_USE_WEIGHTS = (*MAY_BE_MATMULS, "gather")
_STACKING = frozenset({"reshape", "broadcast_in_dim", "bitcast", "copy"})


class _Alive(NamedTuple):
    category: Category
    value: Value
    name: str
    place: SourcePlace = SourcePlace()


_known: WeakKeyDictionary[Program, dict[bool, MemoryPeak]] = WeakKeyDictionary()


def peak_of(program: Program, hardware: Hardware | None = None) -> MemoryPeak | None:
    """The peak on `hardware`, by default an H100; None before partitioning."""
    peak = _within(program, hardware.memory_bytes if hardware else None)
    if peak is None:
        return None
    if peak.is_estimate:
        peak = replace(peak, ceiling_bytes=max(peak.ceiling_bytes, _range(peak)[-1]))
    if hardware and hardware.pads_to_tiles:
        return peak
    return replace(peak, tile_padding_bytes=0, most_tile_padding_bytes=0)


def _within(program: Program, capacity: float | None) -> MemoryPeak | None:
    if not program.is_per_device:
        return None
    peak = _cached_estimate(program, overlaps=True)
    if (compiled := program.compiled_peak_bytes) is not None:
        parts, host = _parts_of_total(peak, compiled), peak.host_bytes
        return MemoryPeak(compiled, parts, host, False, peak.alive, curve=peak.curve)
    limit = int((capacity or _H100_BYTES) * _SCHEDULER_SHARE)
    if peak.bytes + peak.may_be_higher_by <= limit:
        return peak
    # The scheduler gives up overlap rather than pass its limit.
    lean = _cached_estimate(program, overlaps=False)
    least, total, most = (
        min(overlapped, max(limit, without))
        for overlapped, without in zip(_range(peak), _range(lean), strict=True)
    )
    if total < peak.bytes:
        peak = replace(lean, bytes=total, by_category=_parts_of_total(lean, total))
    return replace(peak, may_be_lower_by=total - least, may_be_higher_by=most - total)


def _range(peak: MemoryPeak) -> tuple[int, int, int]:
    return peak.bytes - peak.may_be_lower_by, peak.bytes, peak.bytes + peak.may_be_higher_by


def _cached_estimate(program: Program, overlaps: bool) -> MemoryPeak:
    estimates = _known.setdefault(program, {})
    if overlaps not in estimates:
        estimates[overlaps] = _estimate(program, overlaps)
    return estimates[overlaps]


def _estimate(program: Program, overlaps: bool) -> MemoryPeak:
    timeline = Timeline(program, overlaps)
    buffers = assign(timeline)
    device_buffers = [each for each in buffers if not each.is_on_host]
    on_device, in_use = _at_peak(device_buffers, timeline.now)
    on_host, _ = _at_peak([each for each in buffers if each.is_on_host], timeline.now)
    host_ports = [each for each in (*program.arguments, *timeline.own_results) if is_on_host(each)]
    throughout = list(_throughout(program, timeline))
    alive = [*throughout, *(_classify(program, each) for each in on_device)]
    by_category: dict[Category, int] = dict.fromkeys(get_args(Category), 0)
    for each in alive:
        by_category[each.category] += each.value.type.bytes
    total = sum(by_category.values())
    values = [each.value for each in throughout]
    padding, most_padding = padding_at_peak(values, timeline.buffers, in_use)
    # Only this part is in doubt, and any one array may need a copy that the estimate lacks.
    estimated = max(in_use)
    sizes = [each.bytes for each in timeline.buffers if not each.is_on_host]
    largest = max((*sizes, *(value.type.bytes for value in values)), default=0)
    higher_by = min(estimated + largest, int(total * _MOST_TOO_LOW))
    # In a small program, one such copy can be more than that share.
    copied = _largest_copy(program)
    higher_by = max(higher_by, copied + int(copied * _SMALL_BUFFERS))
    added = 0
    if possible := timeline.possible.values():
        added = max(bytes_in_use([*device_buffers, *possible], timeline.now)) - estimated
    fusible = sum(each.bytes for each in on_device if _may_be_fused_away(each.value))
    return MemoryPeak(
        bytes=total,
        by_category=by_category,
        host_bytes=sum(each.value.type.bytes for each in (*on_host, *host_ports)),
        alive=_largest(alive),
        unknowns=unknown_memory(program),
        curve=sampled(in_use, timeline.ops, throughout=total - estimated),
        may_be_lower_by=min(estimated, fusible + int((total - fusible) * _MOST_TOO_HIGH)),
        may_be_higher_by=max(higher_by + added, fused_entry(program).may_store),
        ceiling_bytes=total + added + program.analysis(most_temporaries),
        tile_padding_bytes=padding,
        most_tile_padding_bytes=most_padding,
    )


def _largest_copy(program: Program) -> int:
    """The most bytes that XLA may add for one op: a second result, or both sides relaid."""
    sizes = [value.type.bytes for op in program.ops_of(_MAY_COPY) for value in op.results]
    for op in program.ops_of(_NEED_A_LAYOUT):
        sizes += (2 * value.type.bytes for value in (*op.operands, *op.results))
    return max(sizes, default=0)


def _may_be_fused_away(value: Value) -> bool:
    """XLA may make `rbg` bits inside their user, and all of a branch's updates in one kernel."""
    op, owner = value.op, value.body.owner
    if op is None:
        return False
    is_in_branch = owner is not None and owner.kind == "case"
    return op.kind == "rng_bit_generator" or (is_in_branch and op.kind in ELEMENTWISE)


def _parts_of_total(peak: MemoryPeak, total: int) -> dict[Category, int]:
    """The parts of another total. The least certain parts take up the difference."""
    parts: dict[Category, int] = {}
    left = total
    for category, size in peak.by_category.items():
        parts[category] = min(size, left)
        left -= parts[category]
    parts["temporaries"] += left
    return parts


def _at_peak(buffers: list[Buffer], end: int) -> tuple[list[Buffer], list[int]]:
    """Returns the buffers that are alive at the peak, and the bytes in use at each time."""
    in_use = bytes_in_use(buffers, end)
    time = in_use.index(max(in_use))
    return [buffer for buffer in buffers if buffer.start <= time <= buffer.end], in_use


def _throughout(program: Program, timeline: Timeline) -> Iterator[_Alive]:
    """What has its memory for the whole step."""
    for port in program.arguments:
        if not is_on_host(port):
            yield _Alive("arguments", port.value, port.name)
    for port in timeline.own_results:
        if not is_on_host(port):
            yield _Alive("results", port.value, port.name)
    for constant in timeline.constants:
        if constant.value.type.elements > 1:
            yield _Alive("constants", constant.value, "")


def _classify(program: Program, buffer: Buffer) -> _Alive:
    value, op = buffer.value, buffer.value.op
    copied = op.operands[0] if op and op.kind == REARRANGE else value
    if op is None or copied in program.argument_names:
        name = program.argument_names.get(copied)
        return _Alive("temporaries", value, f"a copy of {name}" if name else "")
    if op.kind == "dynamic_update_slice":
        # A scan's stack is known by what it stacks.
        op = trace_back(op.operands[1], _STACKING).op or op
    place = place_of(op)
    has_weights = any(kind in program.kinds for kind in _USE_WEIGHTS)
    if has_weights and (weight := _gathered_argument(program, value)):
        return _Alive("gathered_weights", value, weight, place)
    reader = buffer.last_reader
    if reader and reader.kind == "return":
        reader = reader.body.owner
    is_saved = reader and not place.location.is_backward and place_of(reader).location.is_backward
    return _Alive("saved_activations" if is_saved else "temporaries", value, place.scope, place)


def _gathered_argument(program: Program, value: Value) -> str | None:
    if value.op and value.op.kind == REARRANGE:
        value = value.op.operands[0]
    if value.op and value.op.kind == "dynamic_update_slice":
        value = value.op.operands[1]
    gather = trace_back(value, MOVES - {"all_gather"})
    if gather.op is None or gather.op.kind != "all_gather":
        return None
    return program.argument_names.get(trace_back(gather, MOVES))


def _largest(alive: list[_Alive]) -> list[LiveBuffers]:
    groups: list[LiveBuffers] = []
    for folded in fold(
        alive,
        names=lambda each: (each.name,),
        rest=lambda each: (each.category, str(each.value.type), each.place.source),
    ):
        first, count = folded.items[0], len(folded.items)
        type, place = first.value.type, first.place
        groups.append(
            LiveBuffers(
                first.category,
                count * type.bytes,
                count,
                str(type),
                folded.names[0],
                place.source,
                place.file,
            )
        )
    return sorted(groups, key=lambda group: -group.bytes)[:LISTED]
