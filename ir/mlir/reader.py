"""Reads an MLIR module into the program graph."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from jaxlib.mlir import ir

from ...support.errors import BadInput
from .. import stamps
from ..graph import COLLECTIVE_KINDS, CUSTOM_CALL_KINDS, Body, Op, Value
from ..limits import MAX_NESTING, check_call_graph
from ..mesh import Mesh
from ..mlir_symbols import Entry, Symbols, block_of, callers_of, signature
from ..program import Program
from ..sharded_graph import Function, Port
from ..sharding import Annotation
from ..types import TensorType
from . import attributes as mlir_attributes
from .attributes import Annotations, lookup, value_of
from .op import SCALAR_BODIES, MlirOp, kind_of
from .vhlo import is_vhlo, without_vhlo

Scope = dict[Any, Value]
"""The graph's value for each of MLIR's."""

_SPLICED = ("manual_computation", "named_computation", "async_start", "fusion")


def read_mlir(module: ir.Module, file: str | None = None) -> Program:
    try:
        return _Reader(module, file).read()
    except _FoundVhlo:
        return _Reader(without_vhlo(module), file).read()


class _FoundVhlo(Exception):
    """Raised on the first VHLO op, which spares all other modules a search for one."""


class _Reader:
    def __init__(self, module: ir.Module, file: str | None) -> None:
        self.file = file
        self._module = module
        self._symbols = Symbols(module)
        self.callers = frozenset(callers_of(self._symbols))
        self.annotations = Annotations(self._symbols.meshes)
        self.stacks: mlir_attributes.Stacks = {}
        self._types: dict[ir.Type, TensorType] = {}
        self._depth = 0

    def read(self) -> Program:
        symbols, attributes = self._symbols, self._module.operation.attributes
        roots = symbols.roots()
        check_call_graph(symbols.functions, symbols.describe)
        functions = [self._function(root) for root in roots]
        arguments, results = self._ports(roots[0], functions[0].body) if roots else ([], [])
        if symbols.loose_ops or not roots:
            functions.append(self._outside_functions(symbols.loose_ops))
        stamped_mesh = value_of(attributes, stamps.MESH)
        own_mesh = symbols.largest_mesh(self.annotations.inline_meshes)
        order = lookup(attributes, stamps.DEVICE_IDS)
        stage = value_of(attributes, stamps.STAGE)
        if not stage and "mhlo.spmd_output_sharding" in attributes:
            stage = "partitioned"
        partitioner = value_of(attributes, stamps.PARTITIONER) or symbols.partitioner()
        return Program(
            name=value_of(attributes, "sym_name") or functions[0].name,
            functions=functions,
            arguments=arguments,
            results=results,
            declared_mesh=Mesh.decode(stamped_mesh) if stamped_mesh else own_mesh,
            device_ids=() if order is None else _device_ids(order),
            partitions=value_of(attributes, "mhlo.num_partitions"),
            replicas=value_of(attributes, "mhlo.num_replicas"),
            partitioner=partitioner or self.annotations.partitioner,
            declared_stage=stage,
        )

    def _function(self, native: Any) -> Function:
        body = Body()
        self._read_region(native.regions[0], body, {}, None)
        for value, entry in zip(body.arguments, signature(native)[0], strict=True):
            value.annotation = next(iter(self.annotations.find(entry.attributes)), None)
        name = value_of(native.attributes, "sym_name")
        return Function(name, body, int(not self._symbols.is_dead(native)))

    def _outside_functions(self, ops: list[Any]) -> Function:
        body = Body()
        self._splice(SimpleNamespace(arguments=(), operations=ops), (), body, {}, None)
        Op("return", "return", (), body, None).place(())
        return Function("module", body)

    def _ports(self, native: Any, body: Body) -> tuple[list[Port], list[Port]]:
        inputs, outputs = signature(native)
        attributes, decode = self._module.operation.attributes, self.annotations.decode
        if (recorded := lookup(attributes, "mhlo.spmd_parameters_shardings")) is not None:
            found = [annotation for each in recorded for annotation in decode(each)]
            for value, annotation in zip(body.arguments, found, strict=False):
                value.annotation = annotation
        chosen: list[Annotation | None] = [
            next(iter(self.annotations.find(entry.attributes)), None) or value.annotation
            for entry, value in zip(outputs, body.results, strict=False)
        ]
        if (recorded := lookup(attributes, "mhlo.spmd_output_sharding")) is not None:
            found = decode(recorded)
            chosen = found if len(found) == len(outputs) else found[:1] * len(outputs)
        return (
            [
                _port(entry, value, value.annotation)
                for entry, value in zip(inputs, body.arguments, strict=True)
            ],
            [
                _port(entry, value, annotation)
                for entry, value, annotation in zip(outputs, body.results, chosen, strict=False)
            ],
        )

    def _type(self, value: Any) -> TensorType:
        native = value.type
        if native not in self._types:
            self._types[native] = mlir_attributes.tensor_type(native)
        return self._types[native]

    def _read_region(self, region: Any, body: Body, scope: Scope, caller: Op | None) -> None:
        results: Sequence[Value] = ()
        if len(region.blocks):
            arguments = [body.add_argument(self._type(each)) for each in region.blocks[0].arguments]
            results = self._splice_region(region, arguments, body, scope, caller)
        Op("return", "return", results, body, caller).place(())

    def _splice_region(
        self, region: Any, arguments: Sequence[Value], body: Body, scope: Scope, caller: Op | None
    ) -> Sequence[Value]:
        """Adds the ops of all a region's blocks to `body`, and gives what the region returns."""
        entry, *later = region.blocks
        returned = self._splice(entry, arguments, body, scope, caller)
        if not later:
            return returned
        # Branches between blocks are not followed, so only the entry block is known to run once.
        collectives = _count_collectives(body)
        for block in later:
            unknown = [self._unknown(each, body) for each in block.arguments]
            returned = self._splice(block, unknown, body, scope, caller) or returned
        if _count_collectives(body) > collectives:
            raise BadInput(
                f"a {region.owner.operation.name} has collectives after a branch between blocks, "
                "so they cannot be counted; write the control flow as stablehlo.while and case"
            )
        return returned

    def _splice(
        self, block: Any, arguments: Sequence[Value], body: Body, scope: Scope, caller: Op | None
    ) -> Sequence[Value]:
        """Adds a block's ops to `body`, and gives what the block returns."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise BadInput(f"regions and calls nest more than {MAX_NESTING} deep")
        scope.update(zip(block.arguments, arguments, strict=False))
        returned: Sequence[Value] = ()
        for view in block.operations:
            native = view.operation
            name = native.name
            if is_vhlo(name):
                raise _FoundVhlo
            operands = [scope.get(each) or self._unknown(each, body) for each in native.operands]
            op = MlirOp(kind_of(name), name, operands, body, caller, native, self)
            if op.kind == "return":
                returned = operands
                continue
            results = self._add(op, scope)
            scope.update(zip(native.results, results, strict=False))
        self._depth -= 1
        return returned

    def _unknown(self, value: Any, body: Body) -> Value:
        """Stands for a value that is used before its definition, or that a branch passes on."""
        return Op("unknown", "unknown", (), body, None).place([self._type(value)])[0]

    def _add(self, op: MlirOp, scope: Scope) -> Sequence[Value]:
        native, body = op.native, op.body
        attributes = native.attributes
        types = [self._type(result) for result in native.results]
        if op.kind == "custom_call":
            op.kind = CUSTOM_CALL_KINDS.get(op.target, op.kind)
        if op.kind == "manual_computation":
            return self._manual_computation(op, types, scope)
        if op.kind in _SPLICED and len(native.regions):
            results = self._splice_region(native.regions[0], op.operands, body, scope, op)
        elif callee := self._symbols.callee(native):
            results = self._splice_region(callee.regions[0], op.operands, body, {}, op)
        else:
            if op.kind not in SCALAR_BODIES and len(native.regions):
                op.bodies = [Body(op) for _ in native.regions]
                for region, inner in zip(native.regions, op.bodies, strict=True):
                    self._read_region(region, inner, scope, op.caller)
            if op.kind == "async_done":
                types = [operand.type for operand in op.operands][: len(types)] or types
            results = op.place(types)
        found = self.annotations.find(attributes)
        if op.name.startswith("sdy."):
            for name in ("sharding", "out_sharding", "out_shardings"):
                found = self.annotations.decode(attributes[name]) if name in attributes else found
        if found:
            for value, annotation in zip(results, found * len(results), strict=False):
                value.annotation = value.annotation or annotation
            for inner in op.bodies if op.kind == "while" else ():
                for argument, result in zip(inner.arguments, results, strict=True):
                    argument.annotation = result.annotation
        return results

    def _manual_computation(self, op: MlirOp, types: list[TensorType], scope: Scope) -> list[Value]:
        def edge(
            kind: str, values: Sequence[Value], types: list[TensorType], name: str
        ) -> list[Value]:
            crossed: list[Value] = []
            shardings = self.annotations.decode(op.native.attributes[name])
            for value, type, sharding in zip(values, types, shardings, strict=True):
                step = MlirOp(kind, op.name, [value], op.body, op.caller, op.native, self)
                crossed += step.place([type])
                crossed[-1].annotation = sharding
            return crossed

        block = block_of(op.native)
        local = edge(
            "to_local", op.operands, list(map(self._type, block.arguments)), "in_shardings"
        )
        returned = self._splice(block, local, op.body, scope, op)
        return edge("to_global", returned, types, "out_shardings")


def _device_ids(attribute: Any) -> tuple[int, ...]:
    if isinstance(attribute, ir.DenseIntElementsAttr):
        ids = mlir_attributes.integers(attribute)
        if len(set(ids)) == len(ids) and min(ids, default=0) >= 0:
            return ids
    raise BadInput(f"shardcheck.device_ids must be a dense list of distinct ids, not {attribute}")


def _count_collectives(body: Body) -> int:
    return sum(op.kind in COLLECTIVE_KINDS for op in body.walk())


def _port(entry: Entry, value: Value, annotation: Annotation | None) -> Port:
    return Port(
        entry.name,
        value,
        annotation,
        declared=entry.is_annotated,
        donated=entry.is_donated,
        memory_kind=entry.memory_kind,
        memory_layout=entry.memory_layout,
    )
