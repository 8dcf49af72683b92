"""Decides what a TARGET is, and reads what it names. Imports neither JAX nor MLIR."""

import sys
from dataclasses import fields, replace
from pathlib import Path

from ..ir.errors import BadInput, unknown
from ..ir.limits import MAX_FILE_BYTES, MAX_SIMULATED_DEVICES
from ..ir.mesh import Mesh, check_device_count
from .dump_folder import choose_dump
from .models.layout import default_mesh
from .models.presets import PRESETS
from .models.sources import HUB_PREFIX, load_config
from .options import GPUS, CompileOptions, ModelOptions, Request

_IR_SUFFIXES = (".mlir", ".mlirbc", ".bc", ".hlo", ".txt", ".pb", ".log", ".bin", ".json")


def resolve(request: Request) -> Request:
    """Checks the options, and fills in a file's content or a model's configuration."""
    if not request.is_function:
        return request
    folder = Path(request.folder).absolute()
    request = replace(request, folder=str(folder), compile=checked_options(request.compile, folder))
    target, path = request.target, folder / request.target
    if request.model.mesh is not None:
        Mesh.parse(request.model.mesh)
    try:
        if target.lower() in PRESETS or target.startswith(HUB_PREFIX):
            return _model(request, target)
        if (path.suffix.lower() == ".json" and path.exists()) or (path / "config.json").is_file():
            return _model(request, str(path))
        if target and (target == "-" or path.exists()):
            return _file(request, path)
    except OSError as error:
        raise BadInput(f"cannot read {target}: {error.strerror}") from None
    if ":" in target:
        if (request.compile.devices or 0) > MAX_SIMULATED_DEVICES:
            raise BadInput(
                f"the limit of --devices is {MAX_SIMULATED_DEVICES:,}; "
                "for more, lower on a jax.sharding.AbstractMesh"
            )
        _refuse_model_options(request, "your own function; it builds its mesh from --devices")
        return request
    if "/" in target or path.suffix.lower() in (*_IR_SUFFIXES, ".py"):
        raise BadInput(f"{target}: no such file")
    raise unknown("model", target, PRESETS)


def read_file(name: str, folder: Path = Path()) -> bytes:
    """A file or, for `-`, standard input, up to the limit on size."""
    too_large = BadInput(f"{name} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
    try:
        if name != "-" and (folder / name).stat().st_size > MAX_FILE_BYTES:
            raise too_large
        data = bytearray()
        with open(
            sys.stdin.fileno() if name == "-" else folder / name, "rb", closefd=name != "-"
        ) as file:
            while block := file.read(1 << 22):
                data += block
                if len(data) > MAX_FILE_BYTES:
                    raise too_large
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    return bytes(data)


def _model(request: Request, source: str) -> Request:
    config = load_config(source)
    mesh = Mesh.parse(request.model.mesh or default_mesh(config))
    if request.compile.devices not in (None, mesh.size):
        raise BadInput(
            f"--devices is {request.compile.devices}, but the mesh {mesh} has {mesh.size}"
        )
    return replace(request, config=config, model=replace(request.model, mesh=str(mesh)))


def _file(request: Request, path: Path) -> Request:
    if path.suffix.lower() == ".py":
        raise BadInput(f"name the function that builds the program, as in {request.target}:build")
    _refuse_model_options(request, "an IR file", but="mesh")
    if path.is_dir():
        dump = choose_dump(path, request.compile.module, request.compile.stage)
        target, options = (
            str(Path(request.target) / dump.name),
            replace(request.compile, module=None),
        )
        request = replace(request, target=target, compile=options)
    return replace(request, content=read_file(request.target, Path(request.folder)))


def _refuse_model_options(request: Request, what: str, but: str = "") -> None:
    for option in fields(ModelOptions):
        if option.name != but and getattr(request.model, option.name) != option.default:
            raise BadInput(f"--{option.name.replace('_', '-')} does not apply to {what}")


def checked_options(options: CompileOptions, folder: Path) -> CompileOptions:
    for name in ("devices", "hosts", "timeout"):
        if (number := getattr(options, name)) is not None and not number > 0:
            raise BadInput(f"--{name} must be more than 0, not {number}")
    check_device_count(options.devices or 1, "--devices")
    for setting in options.xla_option:
        if "=" not in setting:
            raise BadInput(f"--xla-option {setting!r} is not K=V")
    backend = options.backend.lower()
    if backend not in ("cpu", "tpu", *GPUS):
        if not (folder / options.backend).is_file():
            raise unknown("back end", options.backend, ("cpu", "tpu", *GPUS))
        backend = str(folder / options.backend)
    if backend == "tpu" and options.stage == "optimized":
        raise BadInput(
            "--backend tpu --stage optimized needs libtpu, which is not available without a TPU; "
            "use --stage partitioned, or report on a dump made on a TPU"
        )
    if options.hosts > 1 and backend in ("cpu", "tpu"):
        raise BadInput(f"--hosts applies to GPU back ends, not to {backend}")
    return replace(options, backend=backend)
