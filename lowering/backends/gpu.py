"""XLA's GPU compiler, with no GPU and no driver."""

import logging
import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ...support.errors import BadInput, NotRunnable
from ...support.text import decode
from .. import jax_internals
from ..options import CompileOptions
from .gpu_targets import GPUS, has_gpu_compiler

# CUB's sort asks a device for its scratch size.
XLA_OPTIONS = ("xla_gpu_enable_cub_radix_sort=false",)

# XLA enables a pipeline's own passes by its name, but not those of the pipelines inside it.
_PARTITIONING_PIPELINES = (
    "annotate-host-compute",
    "pre-spmd-partitioner",
    "spmd-simplify",
    "spmd-cleanup",
    "sharding-removal",
)
_PARTITIONERS_PIPELINE = "spmd-partitioner"
_ITS_PASSES_UP_TO_THE_PARTITIONER = (
    "shardy-xla",
    "hlo-constant-splitter",
    "sharding-propagation",
    "spmd-partitioning",
)


class EarlyStop(NamedTuple):
    xla_options: tuple[str, ...]
    """They skip code generation, and what they can of the passes after the partitioner."""
    is_exact: bool
    """Whether the partitioner is the last pass that runs."""


def early_stop(users_options: Sequence[str]) -> EarlyStop:
    no_code = "xla_early_exit_with_layouts=true"
    chosen = " ".join((*users_options, os.environ.get("XLA_FLAGS", "")))
    if "xla_disable_hlo_passes" in chosen or "xla_enable_hlo_passes_only" in chosen:
        # XLA takes only one list of passes, and the user's may change the partitioning.
        return EarlyStop((no_code,), is_exact=False)
    # A newer release may have added a pass, so it runs the whole pipeline.
    is_exact = not jax_internals.is_newer_than_tested()
    last = _ITS_PASSES_UP_TO_THE_PARTITIONER if is_exact else (_PARTITIONERS_PIPELINE,)
    passes = ",".join((*_PARTITIONING_PIPELINES, *last))
    return EarlyStop((no_code, f"xla_enable_hlo_passes_only={passes}"), is_exact)


def require_compiler(options: CompileOptions) -> None:
    if not has_gpu_compiler():
        raise NotRunnable(
            f"--backend {Path(options.compiler).name} needs XLA's GPU compiler, from the `cuda` "
            "extra: pip install 'shardcheck[cuda]'"
        )
    # The plugin warns of libraries that only running on a device needs.
    logging.getLogger("jax_plugins").setLevel(logging.ERROR)


def compile_only_client(options: CompileOptions, devices: int) -> tuple[Any, tuple[Any, ...]]:
    """Returns a client that compiles for this many GPUs, and the devices."""
    require_compiler(options)
    if devices % options.hosts:
        raise BadInput(f"--hosts {options.hosts} does not divide the {devices} devices")
    if gpu := GPUS.get(options.compiler):
        target = gpu.target_config()
    else:
        target = decode(Path(options.compiler).read_bytes(), options.compiler)
        if "core_count" not in target:
            # XLA takes what is left out as zero, and divides by it.
            raise BadInput(f"{options.compiler} is not a GpuTargetConfigProto with a core_count")
    topologies: Any = import_module("jax.experimental.topologies")
    # XLA's partitions are its NVLink domains, and each host is one.
    shape = f"{options.hosts}x1x{devices // options.hosts}"
    try:
        found = topologies.get_topology_desc(platform="cuda", target_config=target, topology=shape)
    except RuntimeError as error:
        raise BadInput(
            f"{options.compiler} is not a GpuTargetConfigProto as text: {error}"
        ) from None
    return found.devices[0].client, tuple(found.devices)
