"""Brings the ops inside loops and branches out into `@main`, where their values can be returned."""

from collections.abc import Hashable
from itertools import count
from typing import Any

from jaxlib.mlir import ir

from ..ir import bindings
from ..ir.bindings import untyped
from ..ir.graph import Op
from ..ir.mlir.attributes import value_of
from ..ir.mlir_symbols import descendants
from ..ir.module import Module
from .sites import inlined
from .wide.building import compared, constant

_MOST_TRIPS, _MOST_OPS = 16, 1200
_MOST_OPS_IN_FULL = 10_000
_FIRST_TRIPS = 3
"""Of a loop that is too long to unroll. They come out, and the loop does the rest."""
_ORIGINAL = "shardcheck.original"


def unrolled(module: Module, *, in_full: bool = False) -> Module:
    """Returns an inlined copy that computes the same. `in_full` unrolls far longer loops."""
    copy = inlined(module)
    program = copy.program
    # Inner ones first, so that their ops are copied with the outer one's.
    nested = [op for op in reversed(program.ops) if op.kind in ("while", "case")]
    trips = {op: program.loop(op).trips for op in nested if op.kind == "while"}
    # A loop of unknown length may never end on values that it was not meant for.
    endless = {each.owner for op in trips if trips[op] is None for each in op.body.enclosing()}
    with copy.mlir.context:
        for place, op in enumerate(program.ops):
            if op.body.owner and op.native:
                op.native.attributes[_ORIGINAL] = untyped.StringAttr.get(str(place))
        for op in nested:
            with op.native.location, ir.InsertionPoint(op.native):
                if (known := trips.get(op)) is not None:
                    _unroll(op.native, known, in_full=in_full)
                elif op not in endless and _can_select(op):
                    (_run_first_trip if op in trips else _run_every_branch)(op.native)
        renumber_channels(copy.mlir)
    return Module(copy.mlir, copy.facts)


def original_of(op: Op) -> Hashable:
    """Returns what the copies of one op of an unrolled module have in common."""
    return (op.native and value_of(op.native.attributes, _ORIGINAL)) or op


def renumber_channels(module: ir.Module) -> None:
    """Gives each collective a channel of its own, which copies of one lack."""
    channels, handles = count(1), bindings.stablehlo.ChannelHandle
    for attributes in (op.attributes for op in descendants(module.operation)):
        if "channel_handle" in attributes and handles.isinstance(attributes["channel_handle"]):
            channel = handles(attributes["channel_handle"])
            if channel.handle > 0:
                attributes["channel_handle"] = handles.get(next(channels), channel.channel_type)


def _can_select(op: Op) -> bool:
    return all(isinstance(each.type, ir.RankedTensorType) for each in op.native.results)


def _unroll(loop: Any, trips: int, *, in_full: bool) -> None:
    ops = trips * len(descendants(loop))
    is_short = ops <= _MOST_OPS_IN_FULL if in_full else trips <= _MOST_TRIPS and ops <= _MOST_OPS
    taken = trips if is_short else min(trips, _FIRST_TRIPS)
    for _ in range(taken):
        _start_with(loop, _run_region(loop, 1))
    if taken == trips:
        _replace(loop, list(loop.operands))


def _run_first_trip(loop: Any) -> None:
    (goes_on,) = _run_region(loop, 0)
    _start_with(loop, _selected(goes_on, _run_region(loop, 1), list(loop.operands)))


def _run_every_branch(branching: Any) -> None:
    choice = branching.operands[0]
    *others, results = (_run_region(branching, at) for at in range(len(branching.regions)))
    for index, values in enumerate(others):
        is_taken = choice
        if branching.name.endswith("case"):
            number = untyped.Attribute.parse(f"dense<{index}> : tensor<i32>")
            is_taken = compared("EQ", choice, constant(choice.type, number))
        results = _selected(is_taken, values, results)
    _replace(branching, results)


def _run_region(op: Any, index: int) -> list[Any]:
    """Puts a copy of a region's ops before `op`, on its operands, and returns what they give."""
    copy = op.clone(ip=False)
    block = copy.regions[index].blocks[0]
    for argument, operand in zip(block.arguments, op.operands, strict=False):
        argument.replace_all_uses_with(operand)
    *ops, returning = [view.operation for view in block.operations]
    for each in ops:
        each.move_before(op)
    returned = list(returning.operands)
    copy.erase()
    return returned


def _selected(condition: Any, chosen: list[Any], otherwise: list[Any]) -> list[Any]:
    return [
        untyped.Operation.create("stablehlo.select", [one.type], [condition, one, other]).result
        for one, other in zip(chosen, otherwise, strict=True)
    ]


def _start_with(loop: Any, values: list[Any]) -> None:
    for index, value in enumerate(values):
        loop.operands[index] = value


def _replace(op: Any, values: list[Any]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()
