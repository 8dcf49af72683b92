"""Runs XLA on a module: up to its partitioner, or to the end."""

import re
import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...ir import bindings
from ...ir.facts import Slot
from ...ir.mlir.attributes import value_of
from ...ir.mlir_symbols import descendants
from ...ir.module import Module
from ...support.errors import BadInput, CompilerFailure
from ...support.native_log import captured_log
from ...support.option_values import boolean_or_text
from .. import jax_internals
from ..options import AS_FOR_FORMAT_1, CompileOptions, is_for_libtpu
from . import early_stop, gpu, tpu
from .long_signatures import mlir_for_xla
from .offloading import with_offloading_as_copies

_COMPILES_SO_FAR = (256, 16384, 1 << 20)
"""Rising guesses at the number of compiles in this process, which the callback's name includes."""
_CPU_CLIENT_LIMIT = 2048
_MEMORY = ("argument", "output", "alias", "temp")
_NO_PARTITIONER = ("xla_disable_hlo_passes", "spmd-partitioner")
_EFFORTS = ("exec_time_optimization_effort", "memory_fitting_effort")
_EFFORT_LEVELS = ("optimization_level", "memory_fitting_level")


class Compiled(NamedTuple):
    hlo: bytes
    log: str | None
    """What XLA wrote meanwhile; None if its warnings are turned off."""
    memory: dict[str, int] | None = None


def partition(module: Module, options: CompileOptions) -> Compiled:
    """The module right after the SPMD partitioner."""
    is_for_gpu = options.platform == "cuda"
    if is_for_gpu and not _gpu_stop(module, options).is_exact:
        # XLA's dumps take a fifth of the time.
        return _dumped(module, options, "after_spmd-partitioning")
    with captured_log() as log:
        hlo = (_partition_on_gpu if is_for_gpu else _partition_on_cpu)(module, options, ())
    return Compiled(hlo, log[0])


def propagate(module: Module, options: CompileOptions) -> Compiled:
    """The module right before the SPMD partitioner."""
    return _dumped(module, options, "before_spmd-partitioning")


def compile_fully(module: Module, options: CompileOptions, extra: Sequence[str] = ()) -> Any:
    """XLA's executable, which on the CPU can be run."""
    partitions, replicas = module.facts.partitions or 1, module.facts.replicas or 1
    settings = jax_internals.full_compile_options(partitions, replicas)
    compile, devices = _compiler(options, partitions * replicas)
    if options.platform == "cuda":
        extra = (*gpu.XLA_OPTIONS, *extra)
    chosen = options.xla_option if options.platform == "tpu" else _without_tpu_options(options)
    _configure(settings, module, (*extra, *chosen), devices)
    mlir = mlir_for_xla(module)
    if module.facts.stage == "partitioned" and options.platform == "cpu":
        # The CPU compiles for several partitions only with the partitioner on, so it is skipped.
        settings.executable_build_options.use_spmd_partitioning = True
        settings.env_option_overrides = [*settings.env_option_overrides, _NO_PARTITIONER]
        mlir = _without_shardings(mlir)
    with xla_errors():
        return compile(mlir, bindings.xla().DeviceList(devices), settings)


def _compiler(options: CompileOptions, count: int) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The back end's function that compiles to the end, and `count` of its devices."""
    if options.platform != "cpu":
        accelerator = tpu if options.platform == "tpu" else gpu
        client, devices = accelerator.compile_only_client(options, count)
        return client.compile, devices
    if count > _CPU_CLIENT_LIMIT:
        raise BadInput(f"the CPU compiles to the end for at most {_CPU_CLIENT_LIMIT:,} devices")
    client, devices = _cpu_client(count)
    return client.compile_and_load, devices


def _without_tpu_options(options: CompileOptions) -> list[str]:
    return [setting for setting in options.xla_option if not is_for_libtpu(setting)]


def _without_shardings(mlir: Any) -> Any:
    """A copy with no shardings: XLA would divide the shapes, which are already those of shards."""
    copy = bindings.copy_of(mlir)
    for op in descendants(copy.operation):
        for name in ("arg_attrs", "res_attrs", "mhlo.sharding", "sdy.sharding"):
            if name in op.attributes:
                del op.attributes[name]
    return copy


def optimize(module: Module, options: CompileOptions, extra: Sequence[str] = ()) -> Compiled:
    """The back end's final module."""
    with captured_log() as log:
        executable = compile_fully(module, options, extra)
    stats = executable.get_compiled_memory_stats()
    memory = {name: getattr(stats, f"{name}_size_in_bytes") for name in _MEMORY}
    memory["total"] = memory["argument"] + memory["output"] + memory["temp"] - memory["alias"]
    return Compiled(_final_module(executable), log[0], memory)


def _partition_on_cpu(module: Module, options: CompileOptions, extra: Sequence[str]) -> bytes:
    """Enables only the partitioning passes, and stops the compile from a callback after them."""
    # Nothing runs, so one device stands for all. That also lifts the client's limit.
    client, devices = _cpu_client(1)
    assigned = devices * (module.facts.partitions or 1) * (module.facts.replicas or 1)
    # Callbacks are global, and a caller's other threads may be compiling other functions.
    name = "" if module.facts.file else value_of(module.mlir.operation.attributes, "sym_name")
    mlir = mlir_for_xla(module)
    if module.facts.has_placements and not options.is_for_format_1:
        mlir = with_offloading_as_copies(mlir)
    for compiles in _COMPILES_SO_FAR:
        passes = jax_internals.partitioning_passes(compiles)
        if not options.is_for_format_1:
            # The partitioner's own clean-up drops the ops that it made and then left unused.
            passes = f"spmd-cleanup,{passes}"
        # XLA aborts if passes are both enabled and disabled by name.
        only = (f"xla_enable_hlo_passes_only={passes}", "xla_disable_hlo_passes=")
        overrides = (*_without_tpu_options(options), *extra, *only)
        settings = bindings.xla().CompileOptions()
        _configure(settings, module, overrides, assigned)
        start = partial(client.compile_and_load, mlir, bindings.xla().DeviceList(devices), settings)
        with xla_errors():
            if hlo := early_stop.module_before_scheduling(start, name or ""):
                return hlo
    raise CompilerFailure(f"XLA in JAX {jax_internals.version()} did not stop after partitioning")


def _partition_on_gpu(module: Module, options: CompileOptions, extra: Sequence[str]) -> bytes:
    """Enables only the partitioning passes, and generates no code."""
    stop = _gpu_stop(module, options).xla_options
    return _final_module(compile_fully(module, options, (*extra, *stop)))


def _gpu_stop(module: Module, options: CompileOptions) -> gpu.EarlyStop:
    return gpu.early_stop((*module.facts.xla_options, *options.xla_option))


def _final_module(executable: Any) -> bytes:
    return executable.hlo_modules()[0].as_serialized_hlo_module_proto()


def _dumped(module: Module, options: CompileOptions, point: str) -> Compiled:
    """The module that XLA dumps at `point`, on either side of its partitioner."""
    from ...ir.hlo import proto as hlo_proto

    with tempfile.TemporaryDirectory() as folder, captured_log() as log:
        dump = (
            f"xla_dump_to={folder}",
            "xla_dump_hlo_as_proto=true",
            "xla_dump_full_hlo_config=false",
            "xla_dump_hlo_pass_re=spmd-partitioning",
        )
        is_for_gpu = options.platform == "cuda"
        last = (_partition_on_gpu if is_for_gpu else _partition_on_cpu)(module, options, dump)
        if files := sorted(Path(folder).glob(f"*{point}*.hlo.pb")):
            hlo = hlo_proto.decode("Dump", files[0].read_bytes()).module
        elif (module.facts.partitions or 1) > 1:
            raise CompilerFailure(f"XLA left no dump {point}: its partitioner did not run")
        else:
            hlo = last
    return Compiled(hlo, log[0])


def _cpu_client(count: int) -> tuple[Any, tuple[Any, ...]]:
    """A CPU client, which is JAX's own if that has enough devices, and `count` of its devices."""
    client = jax_internals.running_cpu_client()
    if not client or len(client.local_devices()) < count:
        client = bindings.xla().get_tfrt_cpu_client(num_devices=count)
    return client, tuple(client.local_devices()[:count])


def _configure(
    settings: Any, module: Module, xla_options: Sequence[str], devices: Sequence[Any]
) -> None:
    """Fills in XLA's `CompileOptions`, as `jax.jit` would."""
    facts, build = module.facts, settings.executable_build_options
    settings.num_partitions, settings.num_replicas = facts.partitions or 1, facts.replicas or 1
    ids = np.array([device.id for device in devices]).reshape(settings.num_replicas, -1)
    settings.device_assignment = bindings.xla().DeviceAssignment.create(ids)
    build.use_spmd_partitioning = facts.stage != "partitioned"
    build.use_shardy_partitioner = facts.partitioner == "shardy"
    arguments, results = module.slots
    build.allow_spmd_sharding_propagation_to_parameters = _open(
        arguments, facts.propagate_to_arguments
    )
    build.allow_spmd_sharding_propagation_to_output = _open(results, facts.propagate_to_results)
    given = (*facts.xla_options, *xla_options)
    overrides = parse_options([each for each in given if each != AS_FOR_FORMAT_1])
    if jax_internals.NAMED_SHARDINGS in overrides:
        raise BadInput(
            f"set {jax_internals.NAMED_SHARDINGS} in XLA_FLAGS: as a compiler option it reaches "
            "only half of XLA, which then drops every sharding"
        )
    if facts.has_named_shardings:
        overrides[jax_internals.NAMED_SHARDINGS] = True
    for name in _EFFORTS & overrides.keys():
        setattr(build, name, _effort(name, overrides.pop(name)))
    for name in _EFFORT_LEVELS & overrides.keys():
        setattr(build, name, jax_internals.effort_level(name, str(overrides.pop(name))))
    settings.env_option_overrides = list(overrides.items())


def _effort(name: str, value: str | bool) -> float:
    try:
        return float(value)
    except ValueError:
        raise BadInput(f"bad --xla-option: {name} is a number, not {value!r}") from None


def parse_options(settings: Sequence[str]) -> dict[str, str | bool]:
    """Reads K=V settings. XLA reads numbers from strings itself, but not `true` and `false`."""
    pairs = (setting.lstrip("-").split("=", 1) for setting in settings)
    return {name: boolean_or_text(value) for name, value in pairs}


def _open(slots: Sequence[Slot], stated: Sequence[bool] | None) -> list[bool]:
    """Whether the partitioner may choose each sharding: by default, those that were not given."""
    if stated is None or len(stated) not in (1, len(slots)):
        return [not slot.declared for slot in slots]
    return list(stated)


def _without_ir(message: str) -> str:
    """An MLIR error without its notes, which list every calling frame and the whole op."""
    return re.split(r"\n.*: note: ", message, maxsplit=1)[0][:2000]


@contextmanager
def xla_errors() -> Generator[None]:
    """Turns XLA's exceptions into ours. Only its message tells a bad option from a bad program."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if re.search(r"No such compile option|While setting option|is not a valid", str(error)):
            raise BadInput(f"bad --xla-option: {error}") from None
        raise CompilerFailure(f"XLA refused the program: {_without_ir(str(error))}") from None
