"""Makes a module also return the values that lie on the way to one of its results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from jaxlib.mlir import ir

from ..ir.bindings import untyped
from ..ir.graph import CUSTOM_CALL_KINDS
from ..ir.mlir.attributes import tensor_type, value_of
from ..ir.mlir_symbols import Symbols, block_of, descendants, terminator
from ..ir.module import Module
from .dtypes import numpy_dtype
from .sites import inlined

MOST_ELEMENTS = 2**25
_MOST_ELEMENTS_OF_ONE = 2**22


@dataclass(frozen=True)
class Probed:
    module: Module
    """Its results are `values`."""
    values: list[Any]
    """In the order that they are computed."""


def probed(module: Module, result: int) -> Probed:
    """Values inside loops and branches are seen only as they come out."""
    copy = inlined(module)
    main = Symbols(copy.mlir).main
    *ops, last = (view.operation for view in block_of(main).operations)
    needed, on_the_way = {last.operands[result]}, list[Any]()
    for op in reversed(ops):
        if not needed.isdisjoint(op.results):
            needed.update(operands_of(op))
            on_the_way.append(op)
    on_the_way.reverse()
    program = module.program
    room = MOST_ELEMENTS // (program.devices if program.is_per_device else 1)
    values: list[Any] = []
    varying, local = set(block_of(main).arguments), set[Any]()
    for op in on_the_way:
        operands, target = operands_of(op), value_of(op.attributes, "call_target_name")
        if varying.isdisjoint(operands):
            continue
        varying.update(op.results)
        # Under GSPMD a shard_map's values lie among the others, and XLA aborts if one is returned.
        edge = CUSTOM_CALL_KINDS.get(target)
        if edge == "to_local" or (edge != "to_global" and not local.isdisjoint(operands)):
            local.update(op.results)
            continue
        for value in (each for each in op.results if each in needed):
            type = tensor_type(value.type)
            if numpy_dtype(type.dtype) and type.elements <= min(room, _MOST_ELEMENTS_OF_ONE):
                values.append(value)
                room -= type.elements
    return Probed(returning(copy, values), values)


def returning(module: Module, values: Sequence[Any]) -> Module:
    """Changes what a module returns, in place. A number stands for that argument."""
    main = Symbols(module.mlir).main
    block = block_of(main)
    values = [block.arguments[each] if isinstance(each, int) else each for each in values]
    _return_instead(main, terminator(block), values)
    return Module(module.mlir, replace(module.facts, results=None, propagate_to_results=None))


def operands_of(op: Any) -> list[Any]:
    """Returns an op's operands, with those of the ops inside it."""
    return [value for inner in descendants(op) for value in inner.operands]


def _return_instead(main: Any, last: Any, values: list[Any]) -> None:
    with main.context, main.location:
        untyped.Operation.create("func.return", operands=values, ip=ir.InsertionPoint(last))
        last.erase()
        arguments = block_of(main).arguments
        signature = untyped.FunctionType.get(*([v.type for v in s] for s in (arguments, values)))
        main.attributes["function_type"] = untyped.TypeAttr.get(signature)
        if "arg_attrs" in main.attributes:
            # A donation names a result.
            kept = (
                {entry.name: entry.attr for entry in each if entry.name.endswith(".sharding")}
                for each in main.attributes["arg_attrs"]
            )
            main.attributes["arg_attrs"] = untyped.ArrayAttr.get([*map(untyped.DictAttr.get, kept)])
    stale = ((main, "res_attrs"), (main.parent, "mhlo.spmd_output_sharding"))
    for op, name in (*stale, (main.parent, "mhlo.input_output_alias")):
        if name in op.attributes:
            del op.attributes[name]
