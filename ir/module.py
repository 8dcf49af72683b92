"""IR in either form, beside the facts about it that the IR itself does not contain."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

from jaxlib.mlir import ir

from . import bindings
from .facts import Facts, Slot
from .hlo import proto as hlo_proto
from .hlo.reader import read_hlo
from .hlo.to_mlir import hlo_to_mlir
from .mlir.attributes import tensor_type
from .mlir.reader import memory_layout, read_mlir
from .mlir_symbols import Symbols, meshes_in, signature
from .program import Program
from .sharded_graph import Port


@dataclass(frozen=True, eq=False)
class Module:
    content: ir.Module | bytes
    """MLIR, or a serialised `HloModuleProto`."""
    facts: Facts = field(default_factory=Facts)
    lowered: Module | None = None
    """The module that this one was compiled from."""
    owner: object = None
    """JAX's lowering, which keeps alive the Python callbacks that the module names."""

    def having(self, **facts: object) -> Module:
        return replace(self, facts=replace(self.facts, **facts))

    @cached_property
    def program(self) -> Program:
        facts, read = self.facts, self._read()
        lowered = self.lowered
        if facts.file and not read.declared_mesh:
            read = _with_carried_mesh(read, self.content)
        return replace(
            read,
            name=facts.name or read.name,
            arguments=_named(read.arguments, facts.arguments),
            results=_named(read.results, facts.results),
            declared_mesh=facts.mesh or read.declared_mesh,
            declared_stage=facts.stage or read.declared_stage,
            partitioner=facts.partitioner or read.partitioner,
            backend=facts.backend,
            compiler_log=facts.compiler_log,
            read_lowered=lowered and (lambda: lowered.program),
            has_shard_map=facts.has_shard_map,
            may_have_dot_algorithms=facts.may_have_dot_algorithms,
            constant_arguments=facts.constant_arguments,
            slices=facts.slices,
            compiled_peak_bytes=facts.memory["total"] if facts.memory else None,
            file=facts.file,
            definition=facts.definition,
            device_ids=facts.device_ids or read.device_ids,
        )

    def _read(self) -> Program:
        if isinstance(self.content, bytes):
            return read_hlo(self.content, self.facts)

        return read_mlir(self.content, self.facts.file)

    @cached_property
    def slots(self) -> tuple[tuple[Slot, ...], tuple[Slot, ...]]:
        """The arguments and the results of `@main`."""
        arguments, results = (
            tuple(
                Slot(
                    each.name,
                    tensor_type(each.type),
                    each.is_annotated,
                    each.is_donated,
                    each.memory_kind,
                    memory_layout(each),
                )
                for each in entries
            )
            for entries in signature(Symbols(self.mlir).main)
        )
        return arguments, results

    @cached_property
    def mlir(self) -> ir.Module:
        """The module as MLIR. It may be JAX's own: copy it before changing it."""
        if not isinstance(self.content, bytes):
            return self.content

        return hlo_to_mlir(self.content, self.facts)


def _with_carried_mesh(program: Program, content: ir.Module | bytes) -> Program:
    """Adds Shardy's mesh, which HLO carries in its shardings or, in older releases, as a string."""
    meshes = [tiling.mesh for tiling in program.tilings() if tiling.mesh and tiling.mesh.axes]
    if isinstance(content, bytes) and program.partitioner == "shardy":
        carried = hlo_proto.attributes(hlo_proto.decode("Module", content))["xla.sdy.meshes"]
        meshes += meshes_in(carried, bindings.new_context())
    if not meshes:
        return program
    named = (mesh for mesh in meshes if mesh.axes[0][0] != "axis_0")
    mesh = max(named, key=lambda mesh: (mesh.size, len(mesh.axes)), default=None)
    return replace(program, declared_mesh=mesh, partitioner="shardy")


def _named(ports: list[Port], slots: tuple[Slot, ...] | None) -> list[Port]:
    if slots is None or len(slots) != len(ports):
        return ports
    pairs = zip(ports, slots, strict=True)
    return [
        replace(
            port,
            name=slot.name,
            whole=slot.type,
            declared=slot.declared,
            donated=slot.donated,
            memory_kind=slot.memory_kind,
            memory_layout=slot.memory_layout,
        )
        for port, slot in pairs
    ]
