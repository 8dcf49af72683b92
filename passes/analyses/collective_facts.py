"""Turns the collectives of a program into the plain data that reports contain."""

import os
from collections import Counter

from ...ir.collective import Collective
from ...ir.graph import Op
from ...ir.groups import Groups
from ...ir.location import Frame
from ...ir.program import Program
from ...ir.unknown_collectives import unknown_collective_ops
from ..base import axis_names
from ..report import CollectiveFact
from .attribution import SourcePlace, attribute, place_of
from .call_sites import CallSites
from .devices_involved import groupings
from .effect import effect_of
from .hardware import Hardware
from .overlap import Schedule
from .reasons import Cause, cause_of
from .traffic import traffic_of
from .unknown_effect import effect_of_unknown

Stack = tuple[Frame, ...]
_IDS_SHOWN = 8


def collective_facts(program: Program, hardware: Hardware | None = None) -> list[CollectiveFact]:
    schedule = Schedule(program)
    causes = [_cause_and_place(program, each) for each in program.collectives]
    callers = _telling_callers({place.location.model_frames for _, place in causes})
    return [
        _fact(program, each, cause, place, callers, hardware, schedule)
        for each, (cause, place) in zip(program.collectives, causes, strict=True)
    ]


def unknown_collective_facts(program: Program) -> tuple[CollectiveFact, ...]:
    """One for each call site of an op that looks like communication and is not understood."""
    return tuple(_unknown_fact(program, op) for op in unknown_collective_ops(program))


def _cause_and_place(program: Program, collective: Collective) -> tuple[Cause | None, SourcePlace]:
    arguments = program.analysis(CallSites).of(collective)[0].arguments
    cause = cause_of(program, collective, next(iter(arguments), None))
    if cause and cause.op and cause.op.location.stack:
        return cause, place_of(cause.op)
    return cause, attribute(collective).place


def _telling_callers(stacks: set[Stack]) -> dict[Stack, str]:
    """For stacks that start on one line, the frame of each that the fewest others share."""
    sharing = Counter((stack[0], frame) for stack in stacks for frame in set(stack))
    callers: dict[Stack, str] = {}
    for stack in filter(None, stacks):
        frame = min(stack, key=lambda frame: sharing[stack[0], frame])
        if frame != stack[0]:
            callers[stack] = f"{os.path.basename(frame.file)}:{frame.line}"
    return callers


def _fact(
    program: Program,
    collective: Collective,
    cause: Cause | None,
    place: SourcePlace,
    callers: dict[Stack, str],
    hardware: Hardware | None,
    schedule: Schedule,
) -> CollectiveFact:
    attribution, op = attribute(collective), collective.op
    sites, traffic = program.analysis(CallSites).of(collective), traffic_of(program, collective)
    overlap = schedule.overlap(collective)
    is_scheduled = overlap is not None or program.stage == "optimized"
    return CollectiveFact(
        kind=collective.kind,
        op=op.name if "." in op.name else f"stablehlo.{collective.kind}",
        axes=axis_names(collective),
        operands=[str(type) for type in collective.operand_types],
        results=[str(type) for type in collective.result_types],
        in_loop=collective.loop is not None,
        executions=collective.executions,
        bytes_sent=traffic.bytes_sent,
        scope=sites[0].scope,
        source=place.source,
        argument=next(iter(sites[0].arguments), None),
        inserted=_is_inserted(collective, has_cause=cause is not None),
        runs_as=traffic.runs_as,
        call_sites=sites,
        argument_is_exact=attribution.argument is not None,
        effect=effect_of(collective, traffic),
        phase=sites[0].phase,
        group_size=collective.group_size,
        grouping=program.analysis(groupings)[collective.groups],
        reason=cause and cause.reason,
        seconds=hardware and hardware.seconds(collective, traffic),
        asynchronous=overlap is not None if is_scheduled else None,
        overlapped_by=overlap,
        file=place.file,
        caller=callers.get(place.location.model_frames),
        stack=tuple(f"{frame.file}:{frame.line}" for frame in place.location.stack),
        ir=_one_line(collective),
    )


def _is_inserted(collective: Collective, *, has_cause: bool) -> bool | None:
    inserted = attribute(collective).inserted
    if inserted is False and collective.op.location.is_backward:
        # Autodiff wrote it if it has a cause. Otherwise either it or a `custom_vjp` did.
        return True if has_cause else None
    return inserted


def _unknown_fact(program: Program, op: Op) -> CollectiveFact:
    site, place = program.analysis(CallSites).of_unknown(op), place_of(op)
    kind = f"unknown {op.target or op.name}"
    return CollectiveFact(
        kind=kind,
        op=op.name,
        axes=[],
        operands=[str(value.type) for value in op.operands],
        results=[str(value.type) for value in op.results],
        in_loop=site.in_loop,
        executions=program.executions(op),
        bytes_sent=0,
        scope=site.scope,
        source=place.source,
        argument=next(iter(site.arguments), None),
        inserted=None,
        runs_as=kind,
        call_sites=(site,),
        effect=effect_of_unknown(op),
        phase=site.phase,
        file=place.file,
        ir=op.text(),
    )


def _one_line(collective: Collective) -> str:
    label = "source_target_pairs" if collective.kind == "collective_permute" else "replica_groups"
    dimensions = (f", dimension={index}" for index in dict.fromkeys(collective.transfer.dimensions))
    return f"{collective.op.text()}, {label}={_first_ids(collective.groups)}{''.join(dimensions)}"


def _first_ids(groups: Groups | tuple[int, ...]) -> str:
    shown = [
        str(each) if isinstance(each, int) else _first_ids(each) for each in groups[:_IDS_SHOWN]
    ]
    if len(groups) > _IDS_SHOWN:
        shown.append("...")
    return f"{{{','.join(shown)}}}"
