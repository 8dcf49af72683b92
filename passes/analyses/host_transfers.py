"""Finds where a step talks to the host: callbacks, moves between memories, and host compute."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...ir.graph import COMPUTE_ATTRIBUTE, Body, Op, Value
from ...ir.module import Module
from ...ir.program import Program
from ...ir.types import DEVICE_MEMORY
from ...ir.walks import uses
from ..report import CallSite, CollectiveFact, Effect
from .attribution import place_of
from .decisions import Conditions
from .memory.buffers import is_on_host
from .memory.opaque import destination

_CALLBACK = re.compile(r"xla_\w*python_\w*callback")
_FINAL_MOVES = ("copy", "copy_start", "slice", "dynamic_slice", "dynamic_update_slice")
"""What back ends turn placements into."""
_HOST_OPS = ("custom_call", "send", "recv", "infeed", "outfeed")


class _HostTransfer(NamedTuple):
    kind: str
    op: Op
    """Gives its place, and how often it runs."""
    sent: Sequence[Value]
    received: Sequence[Value]


def host_transfers(module: Module) -> tuple[CollectiveFact, ...]:
    """One fact for each call site, in the form of a collective with no axes.

    Back ends drop or rewrite placements, so those are read as they were lowered. Their types are
    then global ones.
    """
    program = module.program
    placed = module.lowered.program if module.lowered and module.facts.has_placements else program
    found = [
        replace(_fact(program, each), effect=Effect(groups=_devices_that_run(program, each.op)))
        for each in _callbacks(program)
    ]
    found += (_fact(placed, each) for each in _moves(placed))
    if module.facts.has_placements:
        found += (_fact(placed, each) for each in _computed_on_the_host(placed))
    return tuple(found)


def _callbacks(program: Program) -> Iterator[_HostTransfer]:
    """A callback is a custom call on a CPU or a GPU, and sends and receives on a TPU."""
    for op in program.ops_of(_HOST_OPS):
        primitive = op.location.primitive.replace("debug_print", "debug_callback")
        kind = primitive if primitive.endswith("_callback") else "callback"
        if op.kind in ("infeed", "outfeed"):
            yield _HostTransfer(op.kind, op, op.operands, op.results)
        elif op.kind == "send" and op.has_side_effect:
            yield _HostTransfer(f"{kind} send", op, op.operands, ())
        elif op.kind == "recv" and op.has_side_effect:
            # HLO's has one more result, which is its own state.
            data = op.results[:1] if program.is_per_device else op.results
            yield _HostTransfer(f"{kind} recv", op, (), data)
        elif _CALLBACK.fullmatch(op.target):
            yield _HostTransfer(kind, op, op.operands, op.results)


def _moves(program: Program) -> Iterator[_HostTransfer]:
    """A placement of a value that is already in that kind of memory moves nothing."""
    placed = {op: destination(op) for op in program.ops_of(["custom_call", "copy"])}
    if program.stage == "optimized":
        placed |= {op: op.memory_kind for op in program.ops_of(_FINAL_MOVES)}
    to_host = {op for op, memory in placed.items() if memory not in (None, DEVICE_MEMORY)}
    on_host = [port.value for port in program.arguments if is_on_host(port)]
    on_host += (op.results[0] for op in to_host)
    from_host = {op for _, op in uses(on_host, lambda op: not placed.get(op))}
    for op in filter(placed.get, placed):
        if op.kind == "dynamic_update_slice" and op in to_host:
            yield _HostTransfer("move_to_host", op, op.operands[1:2], ())
        elif (op in to_host) != (op in from_host):
            kind = "move_to_host" if op in to_host else "load_from_host"
            yield _HostTransfer(kind, op, op.results[:1], ())


def _computed_on_the_host(program: Program) -> Iterator[_HostTransfer]:
    """One for each outermost call under `compute_on("device_host")`."""
    regions: dict[Op, list[Op]] = defaultdict(list)
    for op in program.ops:
        if call := _host_call_around(op):
            regions[call].append(op)
    for ops in regions.values():
        inside = set(ops)
        operands = (each for op in ops if op.body is ops[0].body for each in op.operands)
        inputs = dict.fromkeys(each for each in operands if each.op not in inside)
        yield _HostTransfer("compute_on_host", ops[0], [*inputs], ())


def _host_call_around(op: Op) -> Op | None:
    outermost, call = None, op.caller
    while call:
        if call.frontend_attribute(COMPUTE_ATTRIBUTE) == "host":
            outermost = call
        call = call.caller
    return outermost


def _fact(program: Program, transfer: _HostTransfer) -> CollectiveFact:
    op, place = transfer.op, place_of(transfer.op)
    frequency = program.loops.frequency(op)
    described = zip(frequency.deciders, program.analysis(Conditions).of(op), strict=True)
    conditions = tuple(
        condition for body, condition in described if not _only_picks_a_device(program, body, op)
    )
    site = CallSite(
        scope=place.scope,
        phase="backward" if place.location.is_backward else "forward",
        in_loop=program.enclosing_loop(op) is not None,
        times=frequency.times,
        conditions=conditions,
    )
    sent, received = _data(transfer.sent), _data(transfer.received)
    return CollectiveFact(
        kind=transfer.kind,
        op=op.name,
        axes=[],
        operands=[str(value.type) for value in sent or received],
        results=[str(value.type) for value in received or sent],
        in_loop=site.in_loop,
        executions=None if conditions else site.times,
        bytes_sent=sum(value.type.bytes for value in (*sent, *received)),
        scope=site.scope,
        source=place.source,
        argument=None,
        inserted=None,
        runs_as=transfer.kind,
        call_sites=(site,),
        phase=site.phase,
        file=place.file,
    )


def _only_picks_a_device(program: Program, body: Body, op: Op) -> bool:
    """Whether `body` is the branch in which the partitioner runs a callback on one device."""
    case = body.owner
    if case is None or case.kind != "case" or case.location != op.location:
        return False
    return program.device_values.of(case.operands[0]) is not None


def _devices_that_run(program: Program, op: Op) -> str:
    """As in `device 0` or `every device`; empty if the program has only one."""
    if program.devices == 1:
        return ""
    for body in op.body.enclosing():
        if body.owner and _only_picks_a_device(program, body, op):
            index, branch = body.owner.operands[0], body.owner.bodies.index(body)
            wanted = 1 - branch if index.type.dtype == "pred" else branch
            taken = enumerate(program.device_values.of(index) or ())
            return "device " + ",".join(str(device) for device, each in taken if each == wanted)
    # A partitioned callback is lowered with a sharding that its own rule then replaces.
    device = None if "partitioned" in op.target else op.pinned_device
    return "every device" if device is None else f"device {device}"


def _data(values: Iterable[Value]) -> list[Value]:
    """The tensors among `values`, in an order that does not depend on a function's parameters."""
    tensors = (value for value in values if value.type.dtype != "token")
    return sorted(tensors, key=lambda value: (value.type.dtype, value.type.elements))
