"""Traces shardings back to the annotations that they came from, with Shardy's own bookkeeping."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir

from ...ir import bindings
from ...ir.graph import Op, Value
from ...ir.mlir.attributes import lookup, value_of
from ...ir.mlir.op import MlirOp
from ...ir.module import Module
from ...ir.program import Program
from ...support.errors import BadInput
from ...support.names import plain
from ..base import Analysis
from .attribution import attribute, origin_key, place_of

# The export pipeline would strip the attributes that this adds.
_PIPELINE = "sdy-import-pipeline,sdy-user-priority-propagate{debug-sharding-origins=true}"


@dataclass(frozen=True)
class ShardingOrigins(Analysis):
    """Prints, for each sharded value, the annotation that each of its axes came from.

    It needs IR annotated for Shardy that has not been propagated yet.

        dot_general scope=layer0: bf16[64,32] data from argument x; model from argument w
    """

    name = "sharding-origins"

    def lines(self, module: Module) -> Iterator[str]:
        traced = _Traced(module)
        for op in traced.program.ops:
            for value in op.results:
                if origins := traced.of(value):
                    scope = f" scope={op.location.scope}" if op.location.scope else ""
                    listed = "; ".join(f"{axis} from {origin}" for axis, origin in origins.items())
                    yield f"{op.kind}{scope}: {value.type} {listed}"


def origins_of_collectives(module: Module) -> list[tuple[str, ...]]:
    """For each inserted collective, where the sharding that it undoes came from."""
    traced = _Traced(module.lowered or module)
    at: dict[Hashable, list[Op]] = defaultdict(list)
    for op in traced.program.ops:
        at[origin_key(op.location)].append(op)
    found: list[tuple[str, ...]] = []
    for collective in module.program.collectives:
        attribution, wanted = attribute(collective), {axis.name for axis in collective.axes}
        ops = at[origin_key(attribution.place.location)] if attribution.inserted else []
        origins = [
            f"{axis} from {origin}"
            for op in ops
            for value in op.operands
            for axis, origin in traced.of(value).items()
            if axis.partition(":")[0] in wanted
        ]
        if attribution.inserted and attribution.argument:
            named = [each for each in origins if each.endswith(f" {plain(attribution.argument)}")]
            origins = named or origins
        found.append(tuple(dict.fromkeys(origins)))
    return found


class _Traced:
    def __init__(self, module: Module) -> None:
        if module.program.partitioner != "shardy" or module.program.stage != "lowered":
            raise BadInput("origins come from Shardy's propagation, so they need IR lowered for it")
        mlir = bindings.copy_of(module.mlir)
        bindings.run_passes(mlir, _PIPELINE)
        self._module = Module(mlir, module.facts)
        self.program: Program = self._module.program
        self._annotations: dict[str, str] = {}
        for op in self.program.ops:
            if isinstance(op, MlirOp) and (
                name := value_of(op.native.attributes, "sdy.sharding_origin_name")
            ):
                what = "the shard_map" if op.name == "sdy.manual_computation" else "the constraint"
                self._annotations[name] = f"{what} at {place_of(op).source or name}"
        for label, word, ports in (
            ("input", "argument", self.program.arguments),
            ("output", "result", self.program.results),
        ):
            self._annotations |= {
                f"{label}: {i}": f"{word} {plain(port.name)}" for i, port in enumerate(ports)
            }

    def of(self, value: Value) -> dict[str, str]:
        op = value.op
        if op is None:
            name, sharding = self.program.argument_names.get(value), self.program.sharding(value)
            return (
                {str(axis): f"argument {plain(name)}" for axis in sharding.axes}
                if name and sharding
                else {}
            )
        if not isinstance(op, MlirOp):
            return {}
        edge = {"to_local": "block_arg_", "to_global": "result_"}.get(op.kind, "")
        written = lookup(op.native.attributes, f"sdy.{edge}sharding_origins")
        if written is None or edge:
            name = value_of(op.native.attributes, "sdy.sharding_origin_name")
            sharding = self.program.sharding(value)
            return (
                {str(a): self._annotations[name] for a in sharding.axes}
                if name and sharding
                else {}
            )
        entries: Any = written[value.index] if isinstance(written, ir.ArrayAttr) else written
        found: dict[str, str] = {}
        for entry in (entries[index] for index in range(len(entries))):
            origin = entry.attr.value
            if origin == "self":
                origin = value_of(op.native.attributes, "sdy.sharding_origin_name") or ""
            origin = origin.partition("_input")[0].partition("_output")[0]
            found[entry.name] = self._annotations.get(
                origin, f"the annotation at {place_of(op).source}"
            )
        return found
