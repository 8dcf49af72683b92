"""The modules of an IR file, as the options select and describe them."""

from importlib import import_module
from typing import Any

from ..ir.errors import BadInput, unknown
from ..ir.mesh import Mesh
from ..ir.module import Module
from ..ir.parsing import MLIR_MAGIC, parse_modules
from .options import Request


def file_name(request: Request) -> str:
    return "<stdin>" if request.target == "-" else request.target


def read_modules(request: Request, data: bytes) -> list[Module]:
    name = file_name(request)
    if data.find(MLIR_MAGIC) > 0 and b"\0" in data[:8]:
        data = _exported_module(data, name)
    modules = parse_modules(data, name, split=request.compile.split_input_file)
    if wanted := request.compile.module:
        modules = _select(modules, wanted)
    return [_described(module, request) for module in modules]


def _exported_module(data: bytes, name: str) -> bytes:
    export: Any = import_module("jax.export")
    try:
        return export.deserialize(bytearray(data)).mlir_module_serialized
    except Exception as error:  # Flatbuffers reports damage as whatever a stray offset raises.
        raise BadInput(f"{name} cannot be read as a jax.export file: {error!r}") from None


def _select(modules: list[Module], wanted: str) -> list[Module]:
    chosen = [each for each in modules if wanted == each.program.name]
    if chosen := chosen or [each for each in modules if wanted in each.program.name]:
        return chosen
    raise unknown("module", wanted, {each.program.name for each in modules})


def _described(module: Module, request: Request) -> Module:
    if request.compile.devices and not request.model.mesh:
        module = module.having(partitions=request.compile.devices)
    if not request.model.mesh:
        return module
    mesh, program = Mesh.parse(request.model.mesh), module.program
    if program.partitioner == "shardy" and program.declared_mesh and not program.is_per_device:
        if mesh.axes != program.declared_mesh.axes:
            raise BadInput(f"--mesh is {mesh}, but {request.target} declares {program.mesh}")
        return module
    if program.devices not in (1, mesh.size):
        raise BadInput(
            f"--mesh {mesh} has {mesh.size} devices, but {request.target} has {program.devices}"
        )
    return module.having(mesh=mesh)
