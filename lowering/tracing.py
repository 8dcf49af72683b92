"""Lowers a model or a user's function, and confirms which partitioner it was lowered for."""

import hashlib
from importlib import import_module
from typing import Any

from ..ir.bindings import bytecode
from ..ir.errors import BadInput, NotRunnable
from ..ir.limits import MAX_SIMULATED_DEVICES
from ..ir.mesh import Mesh
from ..ir.mlir_attributes import value_of
from ..ir.mlir_symbols import Symbols
from ..ir.module import Facts, Module
from . import heap, jax_internals
from .options import Request
from .traceable import Traceable
from .user_function import load_program, users_code

DEFAULT_DEVICES = 8
_MANUAL_MARKS = (b"manual_computation", b"SPMDShardToFullShape")
# The partitioner calls the user's Python for these, so the module alone does not fix the result.
_PYTHON_PARTITIONED = b"CustomSPMDPartitioning"


def configure_jax(request: Request) -> None:
    """Sets the devices and the partitioner of this process, before JAX starts its back end."""
    options, mesh = request.compile, request.model.mesh
    devices = Mesh.parse(mesh).size if mesh else options.devices
    if devices and devices > MAX_SIMULATED_DEVICES:
        devices = 1
    jax_internals.simulate_devices(devices or DEFAULT_DEVICES, insist=devices is not None)
    jax_internals.hide_own_frames()
    if options.partitioner or not request.is_function:
        config: Any = import_module("jax").config
        config.update("jax_use_shardy_partitioner", options.partitioner != "gspmd")


def trace(request: Request) -> Module:
    options = request.compile
    if options.platform == "cuda":
        from . import gpu

        gpu.require_compiler(options)
    configure_jax(request)
    if request.config:
        from .models.build import build

        program = build(request.config, request.model, options.backend)
    else:
        program = load_program(request.target)
    notes: tuple[str, ...] = ()
    if isinstance(program, Traceable):
        notes = program.notes
        with users_code(f"tracing {request.target}"), heap.growing_ahead():
            program = lower(program, options.platform)
    elif options.platform != "cpu":
        notes = (f"{request.target} lowered itself, so it chose the platform's lowering rules",)
    module = from_lowered(program).having(notes=notes)
    confirm_partitioner(module, options.partitioner)
    return module


def lower(program: Traceable, platform: str) -> Any:
    traced = program.function.trace(*program.args, **program.kwargs)
    return traced.lower(lowering_platforms=(platform,))


def from_lowered(lowered: Any) -> Module:
    """Wraps a `jax.stages.Lowered`."""
    mlir = lowered.compiler_ir("stablehlo")
    symbols, code = Symbols(mlir), bytecode(mlir)
    partitions = value_of(mlir.operation.attributes, "mhlo.num_partitions") or 1
    facts = Facts(
        stage="lowered",
        partitioner=symbols.partitioner() or ("gspmd" if partitions > 1 else None),
        mesh=symbols.largest_mesh() or jax_internals.users_mesh(lowered),
        definition=jax_internals.definition(lowered),
        device_ids=jax_internals.device_ids(lowered),
        partitions=partitions,
        fingerprint=None if _PYTHON_PARTITIONED in code else hashlib.sha256(code).hexdigest(),
        has_shard_map=any(mark in code for mark in _MANUAL_MARKS),
        xla_options=jax_internals.compiler_options(lowered),
    )
    return Module(mlir, facts, owner=lowered)


def confirm_partitioner(module: Module, wanted: str | None) -> None:
    found = module.facts.partitioner
    if None in (found, wanted) or found == wanted:
        return
    release = jax_internals.version()
    if wanted == "gspmd" and not jax_internals.lowers_for_gspmd():
        raise NotRunnable(
            f"JAX {release} no longer lowers for GSPMD: it would silently run Shardy. Install the "
            f"extra gspmd (pip install 'shardcheck[gspmd]', which is pip install 'jax<0.12.1'), "
            f"or add --jax {jax_internals.LAST_WITH_GSPMD}"
        )
    raise BadInput(
        f"--partitioner is {wanted}, but the program was lowered for {found}; "
        "remove jax_use_shardy_partitioner from its code"
    )
