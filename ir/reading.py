"""Reads IR in either form into a program, and adds the facts that the IR does not contain."""

from collections.abc import Callable
from dataclasses import replace

from jaxlib.mlir import ir

from . import bindings
from .facts import Facts, Slot
from .hlo import proto as hlo_proto
from .hlo.reader import read_hlo
from .mlir.reader import read_mlir
from .mlir_symbols import meshes_in
from .program import Program
from .sharded_graph import Port


def read_program(
    content: ir.Module | bytes, facts: Facts, read_lowered: Callable[[], Program] | None
) -> Program:
    read = (
        read_hlo(content, facts) if isinstance(content, bytes) else read_mlir(content, facts.file)
    )
    if facts.file and not read.declared_mesh:
        read = _with_carried_mesh(read, content)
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
        read_lowered=read_lowered,
        has_shard_map=facts.has_shard_map,
        may_have_dot_algorithms=facts.may_have_dot_algorithms,
        constant_arguments=facts.constant_arguments,
        slices=facts.slices,
        compiled_peak_bytes=facts.memory["total"] if facts.memory else None,
        file=facts.file,
        definition=facts.definition,
        device_ids=facts.device_ids or read.device_ids,
    )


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
