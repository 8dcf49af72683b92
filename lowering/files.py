"""The modules of an IR file, as the options select and describe them."""

from importlib import import_module
from typing import Any

from ..ir.errors import BadInput, unknown
from ..ir.mesh import Mesh
from ..ir.module import Module
from ..ir.parsing import MLIR_MAGIC, parse_modules
from .options import Request


def read_modules(request: Request, data: bytes) -> list[Module]:
    name = "<stdin>" if request.target == "-" else request.target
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
    names = [module.program.name for module in modules]
    for matches in (wanted.__eq__, lambda name: wanted in name):
        if chosen := [each for each, name in zip(modules, names, strict=True) if matches(name)]:
            return chosen
    raise unknown("module", wanted, set(names))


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
