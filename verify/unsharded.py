# pyright: reportUnknownMemberType=false
"""Takes the shardings out of a user's lowered program.

Their function names its own mesh, so it cannot be traced again for one device. The code inside a
`shard_map` has a meaning only on that mesh: it stays as it is, and each device computes the whole
of everything around it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxlib.mlir import ir

from ..ir import bindings
from ..ir.facts import Facts
from ..ir.graph import GSPMD_TO_GLOBAL, GSPMD_TO_LOCAL, Value
from ..ir.mlir.attributes import FRONTEND_ATTRIBUTES, lookup, value_of
from ..ir.mlir_symbols import Symbols, descendants, signature
from ..ir.module import Module
from ..ir.walks import continuations
from ..support.errors import BadInput
from .execution import calls_python
from .flow import MOVES

ONE_DEVICE = "the run on one device"

_MANUAL = "sdy.manual_computation"
_ONLY_MOVE = (MOVES - {"gather"}) | {"while", "dynamic_update_slice"}
_CONSTRAINTS = ("sdy.sharding_constraint", "sdy.reshard", "Sharding")


def has_shard_map(module: Module) -> bool:
    return "to_local" in module.program.kinds or "to_global" in module.program.kinds


def is_wholly_manual(module: Module) -> bool:
    """Whether a program has a `shard_map`, and outside it only moves data."""
    local = set[Value]()
    for op in module.program.ops:
        reads_local = not local.isdisjoint(op.operands) or op.kind in ("partition_id", "to_local")
        if reads_local and op.kind != "to_global":
            local.update(op.results, *(body.arguments for body in op.bodies))
    outside = [op for op in module.program.ops if op.results and local.isdisjoint(op.results)]
    # What follows from constants, or only counts the trips of a loop, is not what is checked.
    data = set(module.program.argument_names)
    for op in outside:
        if op.kind == "to_global" or not data.isdisjoint(op.operands):
            if op.kind not in _ONLY_MOVE:
                return False
            for operand in data.intersection(op.operands):
                data.update(continuations(operand, op) or op.results)
            if op.kind == "to_global":
                data.update(op.results)
    return has_shard_map(module)


def without_prints(module: Module) -> Module:
    """Returns a copy with no debugging prints, which only JAX's own executable can run."""
    copy = bindings.copy_of(module.mlir)
    for op in descendants(copy.operation):
        kind = _kind(op)
        if "callback" in kind and not len(op.results):
            op.erase()
        elif calls_python(kind):
            raise _needs_reference("calls back into Python")
    if any("token" in str(entry.type) for entry in signature(Symbols(copy).main)[0]):
        raise _needs_reference("has ordered effects")
    return replace(module, content=copy)


def unsharded(module: Module) -> Module:
    """Returns the lowered module with every value whole on each device, or on just one."""
    copy = without_prints(module).mlir
    facts = replace(module.facts, propagate_to_arguments=(False,), propagate_to_results=(False,))
    with copy.context, ir.Location.unknown():
        _remove_shardings(copy)
        if not has_shard_map(module):
            for mesh in [op for op in descendants(copy.operation) if op.name == "sdy.mesh"]:
                mesh.erase()
            for name in ("mhlo.num_partitions", FRONTEND_ATTRIBUTES):
                if name in copy.operation.attributes:
                    del copy.operation.attributes[name]
            facts = Facts(stage="lowered")
    return replace(module, content=copy, facts=facts)


def _remove_shardings(module: ir.Module) -> None:
    for op in descendants(module.operation):
        if _kind(op) == GSPMD_TO_LOCAL:
            _constrain_operand(op)
    for op in descendants(module.operation):
        kind, attributes = _kind(op), op.attributes
        if kind == "func.func":
            # Shardings, donations and layouts.
            for name in {"arg_attrs", "res_attrs"} & set(attributes.keys()):
                del attributes[name]
        elif kind == _MANUAL:
            mesh = bindings.sdy.TensorShardingPerValueAttr(attributes["out_shardings"])
            _fence(op, range(len(op.operands)), op.results, next(iter(mesh.shardings), None))
        elif kind == GSPMD_TO_LOCAL:
            _fence(op.operands[0].owner.operation, [0], [], None)
        elif kind == GSPMD_TO_GLOBAL:
            _fence(op, [], op.results, None)
        elif kind in _CONSTRAINTS:
            if not any(
                _kind(use.owner.operation) in (GSPMD_TO_LOCAL, GSPMD_TO_GLOBAL)
                for use in op.result.uses
            ):
                op.result.replace_all_uses_with(op.operands[0])
                op.erase()
        elif kind == "sdy.sharding_group":
            op.erase()
        elif "sdy.sharding" in attributes:
            del attributes["sdy.sharding"]


def _constrain_operand(entry: Any) -> None:
    """Gives the entry of a `shard_map` the constraint that says how its operand is cut."""
    value = entry.operands[0]
    if isinstance(value.owner, ir.Block):
        listed = lookup(value.owner.owner.attributes, "arg_attrs")
        attributes: Any = listed[value.arg_number] if listed else {}
    elif _kind(value.owner.operation) in _CONSTRAINTS:
        return
    else:
        attributes = value.owner.attributes
    if "mhlo.sharding" not in attributes:
        raise _needs_reference("has a shard_map whose operand has no sharding")
    with ir.InsertionPoint(entry):
        entry.operands[0] = _gspmd_constraint(value, attributes["mhlo.sharding"]).result


def _fence(op: Any, operands: Sequence[int], results: Sequence[Any], on_mesh_of: Any) -> None:
    """Replicates what goes into and comes out of a `shard_map`, so its shardings do not spread."""
    if op.name == _MANUAL and on_mesh_of is None:
        return
    with ir.InsertionPoint(op):
        for index in operands:
            op.operands[index] = _replicated(op.operands[index], on_mesh_of).result
    with ir.InsertionPoint.after(op):
        for result in results:
            constraint = _replicated(result, on_mesh_of)
            result.replace_all_uses_except(constraint.result, constraint)


def _replicated(value: Any, on_mesh_of: Any) -> Any:
    if on_mesh_of is None:
        return _gspmd_constraint(value, ir.StringAttr.get("{replicated}"))
    mesh = bindings.sdy.TensorShardingAttr(on_mesh_of).mesh_or_ref
    whole = ", ".join(["{}"] * value.type.rank)
    attributes = {"sharding": ir.Attribute.parse(f"#sdy.sharding<{mesh}, [{whole}]>")}
    return ir.Operation.create("sdy.sharding_constraint", [value.type], [value], attributes)


def _gspmd_constraint(value: Any, sharding: Any) -> Any:
    attributes: Any = {"call_target_name": ir.StringAttr.get("Sharding"), "mhlo.sharding": sharding}
    return ir.Operation.create("stablehlo.custom_call", [value.type], [value], attributes)


def _kind(op: Any) -> str:
    return value_of(op.attributes, "call_target_name") or op.name


def _needs_reference(reason: str) -> BadInput:
    return BadInput(f"the program {reason}, so it cannot be rerun on one device; give --reference")
