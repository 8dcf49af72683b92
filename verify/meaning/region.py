"""The ops that make one value in the old module and in the new, from values that both have."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaxlib.mlir import ir

from ...ir import bindings
from ...ir.bindings import untyped
from ...ir.facts import Facts
from ...ir.graph import COLLECTIVE_KINDS
from ...ir.mlir.attributes import Annotations, lookup, value_of
from ...ir.mlir.op import kind_of
from ...ir.mlir_symbols import Symbols, descendants
from ...ir.module import Module
from ...ir.walks import MAY_BE_MATMULS
from ...passes.rewriting.plain_ops import dense_rows
from ..unrolling import renumber_channels
from .signatures import MANUAL, is_copy
from .terms import Term, TermOp, has_bodies

_LONGEST_BRIDGE = 4
_BY_DEVICE = frozenset({*COLLECTIVE_KINDS, "partition_id", "replica_id"})


@dataclass(frozen=True)
class Region:
    old: Term
    new: Term
    nodes: Sequence[TermOp]
    """Each after those that it uses."""
    inputs: Sequence[Term]

    @classmethod
    def between(cls, old: Term, new: Term) -> "Region":
        """Returns the smallest region. Constants are part of it, and are never inputs."""
        return cls._of(old, new, lambda term: term.is_constant or not term.is_shared)

    def with_tables_as_inputs(self) -> "Region":
        """Leaves out the constants that both modules have, but for single numbers.

        Ops that are equal on any values are equal on those, and a mask's size is then free.
        """

        def is_inside(term: Term) -> bool:
            if not (term.is_shared and term.is_constant and term.node):
                return not term.is_shared
            is_scalar = (
                isinstance(term.value.type, ir.RankedTensorType) and not term.value.type.rank
            )
            return is_scalar or term.node.splat is not None

        return self._of(self.old, self.new, is_inside)

    def grown(self) -> "Region":
        """Takes in the cheap ops that make the inputs, which tell what values those can have."""
        makers = (term.node for term in self.inputs if term.node)
        return self._with(filter(_is_cheap, makers))

    def bridged(self) -> "Region":
        """Takes in the few ops that make one input from others, which are then not independent."""
        known = {*self.inputs, *(term for node in self.nodes for term in node.results)}

        def bridge(node: TermOp | None, steps: int) -> list[TermOp]:
            if node is None or not steps:
                return []
            sources = [term.resolved for term in node.inputs]
            found = [n for t in sources if t not in known for n in bridge(t.node, steps - 1)]
            is_near = any(term in known and not term.is_constant for term in sources)
            return [node, *found] if found or is_near else []

        return self._with(n for term in self.inputs for n in bridge(term.node, _LONGEST_BRIDGE))

    def _with(self, more: Iterable[TermOp]) -> "Region":
        inside = {*self.nodes, *more}
        return self._of(
            self.old, self.new, lambda t: t.node in inside or t.is_constant or not t.is_shared
        )

    @classmethod
    def _of(cls, old: Term, new: Term, is_inside: Callable[[Term], bool]) -> "Region":
        nodes: dict[TermOp, None] = {}
        pending = [old, new]
        while pending:
            term = pending.pop()
            if term.node and term.node not in nodes and is_inside(term):
                nodes[term.node] = None
                pending += (each.resolved for each in term.node.inputs)
        ordered = sorted(nodes, key=lambda node: node.order)
        used = [*(each.resolved for node in ordered for each in node.inputs), old, new]
        inputs = dict.fromkeys(term for term in used if term.node not in nodes)
        return cls(old, new, ordered, list(inputs))

    @cached_property
    def structure(self) -> Hashable:
        """Equal for regions that compute the same, such as those of two layers."""
        terms = [*self.inputs, *(term for node in self.nodes for term in node.results)]
        numbers = {term: number for number, term in enumerate(terms)}
        steps = tuple(
            (node.signature, *(numbers[term.resolved] for term in node.inputs))
            for node in self.nodes
        )
        types = tuple(term.value.type for term in self.inputs)
        return types, steps, numbers[self.old], numbers[self.new]

    @cached_property
    def ops(self) -> list[Any]:
        """With those inside loops and reducers."""
        return [op for node in self.nodes for op in descendants(node.op)]

    @cached_property
    def has_manual_computation(self) -> bool:
        return any(op.name == MANUAL for op in self.ops)

    @cached_property
    def is_per_device(self) -> bool:
        """Whether devices differ in what they do. If they do not, one stands for all."""
        if self.has_manual_computation:
            return False
        return any(kind_of(op.name) in _BY_DEVICE and not is_copy(op) for op in self.ops)

    def as_module(self, whole: Module, others: Sequence[Module]) -> Module:
        """Returns a module whose `@main` gives the old value and the new one.

        The region was found in `whole`. It may also name the symbols of `others`.
        """
        program = whole.program
        replicas = program.replicas or 1
        counts = (replicas, program.devices // replicas)
        if not (self.is_per_device or self.has_manual_computation):
            counts = (1, 1)
        with whole.mlir.context, untyped.Location.unknown():
            module = untyped.Module.create()
            for name, number in zip(("replicas", "partitions"), counts, strict=True):
                attribute = untyped.Attribute.parse(f"{number} : i32")
                module.operation.attributes[f"mhlo.num_{name}"] = attribute
            with ir.InsertionPoint(module.body):
                _copy_symbols([whole, *others])
                self._write_main()
            _tidy(module, keeps_shardings=self.has_manual_computation)
            bindings.run_passes(module, "symbol-dce")
        return Module(
            module, Facts(stage="lowered" if self.has_manual_computation else "partitioned")
        )

    def _write_main(self) -> None:
        types = [term.value.type for term in self.inputs]
        signature = untyped.FunctionType.get(types, [self.old.value.type, self.new.value.type])
        attributes = {
            "sym_name": untyped.StringAttr.get("main"),
            "function_type": untyped.TypeAttr.get(signature),
        }
        main = untyped.Operation.create("func.func", attributes=attributes, regions=1)
        block = main.regions[0].blocks.append(*types)
        values = dict(zip(self.inputs, block.arguments, strict=True))
        with ir.InsertionPoint(block):
            for node in self.nodes:
                copy = node.op.clone().operation
                inputs = (values[term.resolved] for term in node.inputs)
                replacements = dict(zip(node.sources, inputs, strict=True))
                for op in descendants(copy):
                    for index, operand in enumerate(op.operands):
                        op.operands[index] = replacements.get(operand, operand)
                values.update(zip(node.results, copy.results, strict=True))
            untyped.Operation.create("func.return", operands=[values[self.old], values[self.new]])


def _is_cheap(node: TermOp) -> bool:
    is_matmul = kind_of(node.op.name) in MAY_BE_MATMULS
    return not (node.has_effect or has_bodies(node.op) or is_matmul)


def _copy_symbols(modules: Sequence[Module]) -> None:
    """Copies meshes and functions, as private, so that those that go unused can be dropped."""
    seen = {"main"}
    for op in (view.operation for module in modules for view in module.mlir.body.operations):
        if (name := value_of(op.attributes, "sym_name")) and name not in seen:
            seen.add(name)
            copy = op.clone()
            if op.name == "func.func":
                copy.attributes["sym_visibility"] = untyped.StringAttr.get("private")


def _tidy(module: ir.Module, *, keeps_shardings: bool) -> None:
    """Gives each collective a channel of its own, and takes out the shardings of global values."""
    renumber_channels(module)
    annotations = Annotations(Symbols(module).meshes)
    for op in descendants(module.operation):
        attributes = op.attributes
        written = lookup(attributes, "replica_groups")
        if written is not None and not isinstance(written, ir.DenseElementsAttr):
            # JAX 0.12 writes groups as the axes of a mesh, which is about to be erased.
            attributes["replica_groups"] = dense_rows(annotations.groups(written))
        is_shardys_collective = "out_sharding" in attributes
        is_hint = op.name.startswith("sdy.") or op.name.endswith("custom_call")
        if is_hint and is_copy(op) and (is_shardys_collective or not keeps_shardings):
            op.result.replace_all_uses_with(op.operands[0])
            op.erase()
        elif not keeps_shardings:
            for name in {"sdy.sharding", "mhlo.sharding"}.intersection(attributes.keys()):
                del attributes[name]
            if op.name == "sdy.mesh":
                op.erase()
