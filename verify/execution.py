# pyright: reportUnknownMemberType=false
"""Runs a module on simulated devices, whether its types are global or those of one device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh as DeviceMesh
from jax.sharding import NamedSharding, PartitionSpec

from ..ir import bindings
from ..ir.hlo import attributes as hlo_attributes
from ..ir.mlir.attributes import lookup
from ..ir.mlir_symbols import descendants
from ..ir.module import Module
from ..ir.program import Program
from ..ir.sharded_graph import Port
from ..ir.sharding import Tiling
from ..ir.types import TensorType
from ..lowering.backends import xla
from ..lowering.files.preparation import is_known_to_xla, prepared
from ..lowering.options import CompileOptions
from ..support.errors import BadInput, CompilerFailure
from .dtypes import Host, numpy_dtype
from .memory import check_fits
from .outputs import Output
from .placement import Placement

_DEFAULTS = CompileOptions()
_WITHOUT_YNNPACK = "xla_cpu_experimental_ynn_fusion_type="
_RUNS_EVERY_DOT_SINCE = (0, 12, 2)


class Runnable:
    """A module's `@main`, compiled for the CPU."""

    def __init__(self, module: Module, options: CompileOptions = _DEFAULTS) -> None:
        if module.program.stage == "explicit":
            module = without_shardy_collectives(module)
        self.module = module
        self.program = program = module.program
        _check_runnable(program)
        ports = (*program.arguments, *program.results)
        # Before compiling, which can abort on shapes that fit no machine.
        check_fits(sum(program.types(port)[0].bytes for port in ports), _smaller)
        ready = prepared(module, CompileOptions())
        self._executable = xla.compile_fully(ready, options, options_to_run(program))
        self._devices = self._executable.local_devices()
        self.devices = len(self._devices)
        stats = self._executable.get_compiled_memory_stats()
        edges = stats.argument_size_in_bytes + stats.output_size_in_bytes
        # The host has a copy too, and the comparison makes more.
        check_fits((stats.temp_size_in_bytes + 4 * edges) * self.devices, _smaller)
        self.arguments = self._placements(program.arguments, "get_parameter_shardings")
        self.results = self._placements(program.results, "get_output_shardings")

    def run(self, arguments: Sequence[Host]) -> list[Host]:
        """Runs on arguments that, like the results, have one entry for each device."""
        # Only the list of devices matters to the executable, not what the sharding claims.
        everywhere = NamedSharding(DeviceMesh(np.array(self._devices), "all"), PartitionSpec())
        with jax.enable_x64():
            placed = [
                jax.make_array_from_single_device_arrays(
                    pieces.shape[1:],
                    everywhere,
                    [jax.device_put(*pair) for pair in zip(pieces, self._devices, strict=True)],
                )
                for pieces in arguments
            ]
            try:
                results = self._executable.execute_sharded(placed)
                return list(map(np.stack, results.disassemble_into_single_device_arrays()))
            except RuntimeError as error:
                raise CompilerFailure(f"the module failed as it ran: {error}") from None

    def cast(self, inputs: Sequence[Host]) -> list[Host]:
        """Returns arrays in the types of the arguments."""
        return [
            values.astype(numpy_dtype(place.whole.dtype), copy=False)
            for place, values in zip(self.arguments, inputs, strict=True)
        ]

    def cut(self, inputs: Sequence[Host]) -> list[Host]:
        """Returns each device's part of whole arrays, in the types of the arguments."""
        pairs = zip(self.arguments, self.cast(inputs), strict=True)
        return [place.cut(values) for place, values in pairs]

    def outputs(self, inputs: Sequence[Host], names: Sequence[str]) -> list[Output]:
        """Runs on whole arrays."""
        results = zip(self.results, names, self.run(self.cut(inputs)), strict=True)
        return [place.output(name, values) for place, name, values in results]

    def _placements(self, ports: Sequence[Port], chosen_by_xla: str) -> list[Placement]:
        program = self.program
        if program.is_per_device:
            annotations = [port.annotation for port in ports]
        else:
            protos = getattr(self._executable, chosen_by_xla)() or ()
            tilings = (hlo_attributes.tilings(proto.SerializeToString()) for proto in protos)
            annotations = [each for found in tilings for each in found] or [Tiling()] * len(ports)
        return [
            Placement.of(_whole_type(program, port), annotation, program.mesh, self.devices)
            for port, annotation in zip(ports, annotations, strict=True)
        ]


def options_to_run(program: Program) -> tuple[str, ...]:
    """Returns the XLA options without which the CPU may compile a program and then not run it.

    Older releases leave a dot from bfloat16 to float32 for YNNPACK, which takes only some shapes.
    """
    if jax.__version_info__ >= _RUNS_EVERY_DOT_SINCE:
        return ()
    dots = program.ops_of(("dot_general",))
    types = {(op.operands[0].type.dtype, op.results[0].type.dtype) for op in dots}
    return (_WITHOUT_YNNPACK,) if ("bf16", "f32") in types else ()


def sole_devices(executable: Any) -> list[int | None]:
    """Returns, for each result that lies on one device alone, as a callback's does, its id."""
    devices = executable.local_devices()
    return [
        devices[each.tile_assignment_devices[0]].id if each.type.name == "MAXIMAL" else None
        for each in executable.get_output_shardings() or ()
    ]


def calls_python(target: str) -> bool:
    """Whether a custom call with this target runs a function of the program's own process."""
    return "callback" in target or target == "CustomSPMDPartitioning"


def _whole_type(program: Program, port: Port) -> TensorType:
    """The element type is the IR's own, which widening may have changed."""
    return TensorType(port.value.type.dtype, program.types(port)[0].shape)


def _check_runnable(program: Program) -> None:
    """Refuses what XLA cannot run, since it crashes on most of that."""
    if program.stage == "optimized":
        raise BadInput("optimized HLO cannot be compiled again; use the stage partitioned")
    if not program.results:
        raise BadInput(f"{program.name} has no results")
    for port in (*program.arguments, *program.results):
        if port.value.type.is_dynamic or numpy_dtype(port.value.type.dtype) is None:
            raise BadInput(f"{port.name} has the type {port.value.type}, which cannot be seeded")
    for op in program.ops:
        if "." in op.kind and not is_known_to_xla(op.name):
            raise BadInput(f"XLA does not know the op {op.name}")
        if calls_python(op.target):
            raise BadInput("it calls back into Python, which only JAX's own executable can do")


def without_shardy_collectives(module: Module) -> Module:
    """Leaves them out, since XLA does not take them and they do not change global values."""
    copy = bindings.copy_of(module.mlir)
    for op in descendants(copy.operation):
        if op.name.startswith("sdy.") and "out_sharding" in op.attributes:
            op.result.replace_all_uses_with(op.operands[0])
            op.erase()
        elif "unreduced" in str(lookup(op.attributes, "sdy.sharding")):
            del op.attributes["sdy.sharding"]
    return Module(copy, replace(module.facts, stage="propagated"))


def _smaller(_: int) -> str:
    return "Use smaller shapes."
