"""IR in either form, beside the facts about it that the IR itself does not hold."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from .location import Frame
from .mesh import Mesh
from .types import TensorType

if TYPE_CHECKING:
    from jaxlib.mlir import ir

    from .program import Port, Program


@dataclass(frozen=True)
class Slot:
    """An argument or a result as it was before partitioning."""

    name: str
    type: TensorType
    declared: bool


@dataclass(frozen=True)
class Facts:
    """None means "as the IR says"."""

    name: str | None = None
    stage: str | None = None
    partitioner: str | None = None
    backend: str | None = None
    jax: str | None = None
    """The release that compiled it."""
    mesh: Mesh | None = None
    definition: Frame | None = None
    device_ids: tuple[int, ...] = ()
    """The physical device of each partition, if they are not in order."""
    partitions: int | None = None
    replicas: int | None = None
    arguments: tuple[Slot, ...] | None = None
    results: tuple[Slot, ...] | None = None
    propagate_to_arguments: tuple[bool, ...] | None = None
    propagate_to_results: tuple[bool, ...] | None = None
    xla_options: tuple[str, ...] = ()
    """The `compiler_options` of the user's `jax.jit`, as K=V."""
    has_named_shardings: bool = False
    """Whether a file's HLO shardings name their mesh."""
    fingerprint: str | None = None
    """Of the traced module with its source lines; None if that does not fix what it compiles to."""
    has_shard_map: bool = True
    compiler_log: str | None = None
    memory: dict[str, int] | None = None
    file: str | None = None
    """The file that the IR was read from; None if it was traced."""
    notes: tuple[str, ...] = ()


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
            compiler_log=facts.compiler_log,
            read_lowered=lowered and (lambda: lowered.program),
            has_shard_map=facts.has_shard_map,
            file=facts.file,
            definition=facts.definition,
            device_ids=facts.device_ids,
        )

    def _read(self) -> Program:
        if isinstance(self.content, bytes):
            from .hlo_reader import read_hlo

            return read_hlo(
                self.content, self.facts.partitions, self.facts.replicas, self.facts.file
            )
        from .mlir_reader import read_mlir

        return read_mlir(self.content, self.facts.file)

    @cached_property
    def slots(self) -> tuple[tuple[Slot, ...], tuple[Slot, ...]]:
        """The arguments and the results of `@main`."""
        from .mlir_attributes import tensor_type
        from .mlir_symbols import Symbols, signature

        arguments, results = (
            tuple(Slot(each.name, tensor_type(each.type), each.is_annotated) for each in entries)
            for entries in signature(Symbols(self.mlir).main)
        )
        return arguments, results

    @cached_property
    def mlir(self) -> ir.Module:
        """The module as MLIR. It may be JAX's own: copy it before changing it."""
        if not isinstance(self.content, bytes):
            return self.content
        from .hlo_to_mlir import hlo_to_mlir

        return hlo_to_mlir(self.content, self.facts)


def _with_carried_mesh(program: Program, content: ir.Module | bytes) -> Program:
    """Shardy's mesh travels through HLO in its shardings or, before JAX 0.12, as a string."""
    meshes = [tiling.mesh for tiling in program.tilings() if tiling.mesh and tiling.mesh.axes]
    if isinstance(content, bytes) and program.partitioner == "shardy":
        from . import bindings, hlo_proto
        from .mlir_symbols import meshes_in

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
        replace(port, name=slot.name, whole=slot.type, declared=slot.declared)
        for port, slot in pairs
    ]
