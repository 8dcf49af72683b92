"""An MLIR module's functions, meshes and signatures, read without building the graph."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxlib.mlir import ir

from .bindings import untyped
from .location import UNNAMED_SOURCE, Frame, Location
from .mesh import Mesh
from .mlir import attributes as mlir_attributes
from .mlir.attributes import FRONTEND_ATTRIBUTES, lookup, value_of
from .types import DEVICE_MEMORY

_CALLEE = {"func.call": "callee", "stablehlo.composite": "decomposition"}


@dataclass(frozen=True)
class Entry:
    """One argument or result of a function."""

    name: str
    type: ir.Type
    attributes: Any
    is_aliased: bool = False
    """Whether the module lists it as donated, as XLA's converter from HLO does."""

    @property
    def by_name(self) -> dict[str, ir.Attribute]:
        listed = (self.attributes[index] for index in range(len(self.attributes)))
        return {each.name: each.attr for each in listed}

    @property
    def memory_layout(self) -> str:
        """The layout that it asks for; empty for the default."""
        written = value_of(self.attributes, "mhlo.layout_mode") or "default"
        return "" if written == "default" else written

    @property
    def is_annotated(self) -> bool:
        return (
            "sdy.sharding" in self.attributes
            or "mhlo.sharding" in self.attributes
            or ("xla.sdy.sharding" in (lookup(self.attributes, FRONTEND_ATTRIBUTES) or ()))
        )

    @property
    def is_donated(self) -> bool:
        attributes = self.attributes
        is_donor = bool(value_of(attributes, "jax.buffer_donor"))
        return is_donor or self.is_aliased or "tf.aliasing_output" in attributes

    @property
    def stated_memory_kind(self) -> str | None:
        return value_of(self.attributes, "mhlo.memory_kind")

    @property
    def memory_kind(self) -> str:
        return self.stated_memory_kind or DEVICE_MEMORY


def terminator(block: Any) -> Any:
    return block.operations[len(block.operations) - 1].operation


def block_of(op: Any) -> Any:
    return op.regions[0].blocks[0]


def signature(function: Any) -> tuple[list[Entry], list[Entry]]:
    """A function's arguments and results, under the names that JAX gave them."""
    type = function.attributes["function_type"].value
    values = block_of(function).arguments
    inputs: Any = lookup(function.attributes, "arg_attrs") or [()] * len(values)
    outputs: Any = lookup(function.attributes, "res_attrs") or [()] * len(type.results)
    names = [mlir_attributes.location(value.location).name for value in values]
    aliased = _aliased_arguments(function)
    return (
        [
            Entry(names[index] or f"arg{index}", value.type, entry, index in aliased)
            for index, (value, entry) in enumerate(zip(values, inputs, strict=True))
        ],
        [
            Entry(value_of(entry, "jax.result_info") or f"result[{index}]", result, entry)
            for index, (result, entry) in enumerate(zip(type.results, outputs, strict=True))
        ],
    )


def _aliased_arguments(function: Any) -> set[int]:
    if function.parent is None or value_of(function.attributes, "sym_name") != "main":
        return set()
    aliases = lookup(function.parent.attributes, "mhlo.input_output_alias")
    return set(map(int, re.findall(r"\bparameter_number = (\d+)", str(aliases))))


def descendants(op: Any) -> list[Any]:
    """`op` and every op inside it, outermost first."""
    found: list[Any] = []

    def visit(inner: Any) -> ir.WalkResult:
        found.append(inner)
        return ir.WalkResult.ADVANCE

    op.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def _symbols_in(op: Any) -> Iterator[Any]:
    """Yields the ops outside functions, in nested modules too, which back ends add."""
    for region in op.regions:
        for block in region.blocks:
            for view in block.operations:
                yield view.operation
                if view.operation.name != "func.func":
                    yield from _symbols_in(view.operation)


class Symbols:
    def __init__(self, module: ir.Module) -> None:
        self._module = module
        symbols = list(_symbols_in(module.operation))
        self.functions = [
            op for op in symbols if op.name == "func.func" and len(op.regions[0].blocks)
        ]
        self.meshes = {
            op.attributes["sym_name"].value: mlir_attributes.mesh(op.attributes["mesh"])
            for op in symbols
            if op.name == "sdy.mesh"
        }
        self.loose_ops = [
            op
            for op in symbols
            if op.parent.name == "builtin.module"
            and op.name not in ("func.func", "builtin.module")
            and (len(op.results) or len(op.regions))
            and all(inner.name != "func.func" for inner in _symbols_in(op))
        ]
        """Ops in no `func.func`, such as other dialects' functions."""
        self._by_name = {(op.parent, op.attributes["sym_name"].value): op for op in self.functions}
        self._described: dict[Any, tuple[int, list[Any]]] = {}

    def largest_mesh(self, inline: Iterable[Mesh] = ()) -> Mesh | None:
        """The mesh with the most devices and then the most axes, which can describe the others."""
        meshes = [mesh for mesh in self.meshes.values() if mesh.axes] or self._meshes_in_transit()
        meshes = meshes or [mesh for mesh in inline if mesh.axes]
        return max(meshes, key=lambda mesh: (mesh.size, len(mesh.axes)), default=None)

    def partitioner(self) -> str | None:
        return "shardy" if self.meshes or self._meshes_in_transit() else None

    def _meshes_in_transit(self) -> list[Mesh]:
        """Shardy's meshes as XLA and torch_xla carry them through HLO."""
        carried = lookup(self._module.operation.attributes, FRONTEND_ATTRIBUTES)
        text = carried and value_of(carried, "xla.sdy.meshes")
        return meshes_in(text, self._module.context) if text else []

    @cached_property
    def main(self) -> Any:
        return next(
            (op for op in self.functions if op.attributes["sym_name"].value == "main"), None
        )

    def is_main(self, function: Any) -> bool:
        return self.main is not None and function == self.main

    def callee(self, op: Any) -> Any:
        """The function with a body that `op` calls, or None."""
        if op.name not in _CALLEE:
            return None
        function = op.parent
        while function.parent is not None and function.name != "func.func":
            function = function.parent
        return self._by_name.get((function.parent, op.attributes[_CALLEE[op.name]].value))

    def describe(self, function: Any) -> tuple[int, list[Any]]:
        """A function's number of ops, and its callees."""
        if function not in self._described:
            ops = descendants(function)
            self._described[function] = len(ops), list(filter(None, map(self.callee, ops)))
        return self._described[function]

    def roots(self) -> list[Any]:
        """The functions that nothing calls, the entry function first."""
        called = {callee for each in self.functions for callee in self.describe(each)[1]}
        roots = [each for each in self.functions if each not in called or self.is_main(each)]
        return sorted(
            roots or self.functions, key=lambda each: (not self.is_main(each), _is_private(each))
        )

    def is_dead(self, root: Any) -> bool:
        return self.main is not None and not self.is_main(root) and _is_private(root)


def meshes_in(text: str, context: ir.Context) -> list[Mesh]:
    """Reads the dictionary in the frontend attribute `xla.sdy.meshes`."""
    entries: Any = ir.DictAttr(untyped.Attribute.parse(text, context))
    meshes = (mlir_attributes.mesh(entries[index].attr) for index in range(len(entries)))
    return [mesh for mesh in meshes if mesh.axes]


def _is_private(function: Any) -> bool:
    return value_of(function.attributes, "sym_visibility") == "private"


def callers_of(symbols: Symbols) -> tuple[Frame, ...]:
    """Returns the frames that lowered the module, which JAX writes on its last `return`."""
    ops = block_of(symbols.main).operations if symbols.main else ()
    location = mlir_attributes.location(ops[len(ops) - 1].location) if len(ops) else Location()
    frames = location.frames if re.fullmatch(r"p?jit\([^/]*\)", location.name) else ()
    return tuple(frame for frame in frames if frame.file != UNNAMED_SOURCE)
