"""Wraps what JAX has lowered as a module, with the facts that only JAX knows."""

import hashlib
from collections.abc import Iterator
from typing import Any

from ..ir.bindings import bytecode
from ..ir.facts import Facts
from ..ir.graph import COMPUTE_ATTRIBUTE, PLACEMENT_CALL
from ..ir.mlir.attributes import value_of
from ..ir.mlir_symbols import Symbols, callers_of
from ..ir.module import Module
from . import jax_internals
from .closed_over import table_names
from .options import CompileOptions, is_for_libtpu
from .unreduced import stacked_partial_sums

_MANUAL_MARKS = (b"manual_computation", b"SPMDShardToFullShape")
# The partitioner calls the user's Python for these, so the module alone does not fix the result.
_PYTHON_PARTITIONED = b"CustomSPMDPartitioning"


@jax_internals.newer_jax_explained()
def from_lowered(lowered: Any, options: CompileOptions | None = None) -> Module:
    """Wraps a `jax.stages.Lowered`, which will be compiled with `options`."""
    options = options or CompileOptions()
    mlir = lowered.compiler_ir("stablehlo")
    symbols, code = Symbols(mlir), bytecode(mlir, with_attribute_names=True)
    partitions = value_of(mlir.operation.attributes, "mhlo.num_partitions") or 1
    xla_options = jax_internals.compiler_options(lowered)
    unused = _unused_tpu_options(xla_options, options)
    facts = Facts(
        stage="lowered",
        partitioner=symbols.partitioner() or ("gspmd" if partitions > 1 else None),
        mesh=symbols.largest_mesh() or jax_internals.users_mesh(lowered),
        definition=jax_internals.definition(lowered),
        callers=callers_of(symbols),
        device_ids=jax_internals.device_ids(lowered),
        partitions=partitions,
        fingerprint=None if _PYTHON_PARTITIONED in code else hashlib.sha256(code).hexdigest(),
        has_shard_map=any(mark in code for mark in _MANUAL_MARKS),
        may_have_dot_algorithms=b"algorithm" in code,
        constant_arguments=tuple(table_names(lowered)),
        unused_arguments=jax_internals.unused_arguments(lowered),
        has_placements=any(mark.encode() in code for mark in (PLACEMENT_CALL, COMPUTE_ATTRIBUTE)),
        stacked_partial_sums=tuple(stacked_partial_sums(lowered, symbols)),
        xla_options=tuple(each for each in xla_options if each not in unused),
        stated_options=xla_options,
        notes=tuple(_notes(lowered, options, unused)),
    )
    return Module(mlir, facts, owner=lowered)


def _unused_tpu_options(of_function: tuple[str, ...], options: CompileOptions) -> list[str]:
    """The options that only libtpu knows, unless libtpu will compile."""
    if options.platform == "tpu" and options.stage == "optimized":
        return []
    return [each for each in (*of_function, *options.xla_option) if is_for_libtpu(each)]


def _notes(lowered: Any, options: CompileOptions, unused: list[str]) -> Iterator[str]:
    platforms = jax_internals.platforms(lowered)
    if options.platform != "cpu" and options.platform not in platforms:
        yield f"the program lowered itself for {', '.join(platforms)}, not for {options.platform}"
    if unused:
        names = ", ".join(each.partition("=")[0] for each in unused)
        yield f"only the TPU's own compiler reads these options, so they had no effect: {names}"
