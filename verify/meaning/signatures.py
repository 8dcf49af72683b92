"""Gives equal numbers to ops that compute the same function of their inputs."""

from collections.abc import Hashable, Iterator
from typing import Any

from jaxlib.mlir import ir

from ...ir import bindings
from ...ir.graph import GSPMD_TO_GLOBAL, GSPMD_TO_LOCAL
from ...ir.mlir.attributes import FRONTEND_ATTRIBUTES, Annotations, value_of
from ...ir.mlir.op import kind_of
from ...ir.mlir_symbols import Symbols, descendants
from ...ir.sharding import Sharding
from ...ir.walks import COPIES
from ..flow import constant_attribute

MANUAL = "sdy.manual_computation"
GSPMD_EDGES = (GSPMD_TO_LOCAL, GSPMD_TO_GLOBAL)
_HINTS = frozenset({"sdy.sharding", "sdy.sharding_rule", FRONTEND_ATTRIBUTES})
_EFFECTS = frozenset({"rng", "infeed", "outfeed", "send", "recv", "xla.rng_get_and_update_state"})


class Signatures:
    """Numbers the ops of one module. Modules that share `numbers` can be compared."""

    def __init__(self, module: ir.Module, numbers: dict[Hashable, int]) -> None:
        self._numbers = numbers
        self._annotations = Annotations(Symbols(module).meshes)

    def of(self, op: Any) -> tuple[int, list[Any]]:
        """Returns an op's number, and its operands followed by the outer values that it uses."""
        captured: dict[Any, int] = {}
        description = self._describe(op, {}, captured)
        return self._numbers.setdefault(description, len(self._numbers)), [*op.operands, *captured]

    def attributes(self, op: Any) -> tuple[Hashable, ...]:
        """Returns the attributes that bear on values."""
        if kind_of(op.name) == "constant" and constant_attribute(op) is None:
            return (bindings.asm(op, use_local_scope=True).partition(" = ")[2],)
        return tuple(self._attributes(op))

    def _attributes(self, op: Any) -> Iterator[Hashable]:
        for name, attribute in op.attributes.items():
            if name in _HINTS or (name == "mhlo.sharding" and not is_gspmd_edge(op)):
                continue
            if name == "channel_handle" and bindings.stablehlo.ChannelHandle.isinstance(attribute):
                yield name, bindings.stablehlo.ChannelHandle(attribute).handle > 0
            elif op.name == MANUAL and name.endswith("_shardings"):
                yield name, self._manual_part(op, attribute)
            elif name == "replica_groups":
                yield name, self._annotations.groups(attribute)
            else:
                yield name, attribute

    def _manual_part(self, op: Any, attribute: Any) -> Hashable:
        """Propagation adds the other axes, which do not change what a device computes."""
        listed = bindings.sdy.ManualAxesAttr(op.attributes["manual_axes"])
        manual = {listed[index] for index in range(len(listed))}
        return tuple(
            (each.mesh, each.without([a for a in each.axes if a.name not in manual]).dimensions)
            for each in self._annotations.decode(attribute)
            if isinstance(each, Sharding)
        )

    def _describe(self, op: Any, inner: dict[Any, int], captured: dict[Any, int]) -> Hashable:
        blocks: list[Hashable] = []
        for block in (block for region in op.regions for block in region.blocks):
            for argument in block.arguments:
                inner[argument] = len(inner)
            steps: list[Hashable] = [tuple(argument.type for argument in block.arguments)]
            for view in block.operations:
                operands = tuple(
                    inner[value] if value in inner else ~captured.setdefault(value, len(captured))
                    for value in view.operands
                )
                steps.append((self._describe(view.operation, inner, captured), operands))
                for result in view.results:
                    inner[result] = len(inner)
            blocks.append(tuple(steps))
        name = "constant" if kind_of(op.name) == "constant" else op.name
        return name, self.attributes(op), tuple(r.type for r in op.results), tuple(blocks)


def rename_changed_functions(old: ir.Module, new: ir.Module) -> None:
    """Renames the functions that a pass changed, so that one name means one thing."""
    before = {name: bindings.asm(op, use_local_scope=True) for name, op in _functions(old).items()}
    while changed := [
        (name, op)
        for name, op in _functions(new).items()
        if name in before and before[name] != bindings.asm(op, use_local_scope=True)
    ]:
        # Their callers then differ too, and are renamed in the next round.
        for name, op in changed:
            for user in new.body.operations:
                ir.SymbolTable.replace_all_symbol_uses(name, f"{name}.new", user.operation)
            ir.SymbolTable.set_symbol_name(op, f"{name}.new")


def _functions(module: ir.Module) -> dict[str, Any]:
    named = ((value_of(op.attributes, "sym_name"), op) for op in Symbols(module).functions)
    return {name: op for name, op in named if name != "main"}


def _target(op: Any) -> str | None:
    return value_of(op.attributes, "call_target_name") if op.name.endswith("custom_call") else None


def is_gspmd_edge(op: Any) -> bool:
    """Whether `op` is one of the custom calls that GSPMD puts around a `shard_map`."""
    if _target(op) == "Sharding":
        return any(_target(use.owner.operation) in GSPMD_EDGES for use in op.result.uses)
    return _target(op) in GSPMD_EDGES


def is_copy(op: Any) -> bool:
    """Whether each result of `op` is its operand, wherever that lies."""
    name = op.name
    kind = kind_of(name)
    if kind in COPIES or (name.startswith("sdy.") and "out_sharding" in op.attributes):
        return [each.type for each in op.operands] == [each.type for each in op.results]
    if kind == "custom_call":
        return _target(op) == "Sharding" and not is_gspmd_edge(op)
    if name == "stablehlo.broadcast_in_dim" and op.operands[0].type == op.result.type:
        return list(op.attributes["broadcast_dimensions"]) == list(range(op.result.type.rank))
    return kind in ("reshape", "convert") and op.operands[0].type == op.result.type


def has_effect(op: Any) -> bool:
    """Whether `op` does more than compute its results from its operands."""
    return any(
        kind_of(each.name) in _EFFECTS
        or "." in kind_of(each.name).removeprefix("arith.")
        or value_of(each.attributes, "has_side_effect")
        for each in (descendants(op) if len(op.regions) else (op,))
    )
