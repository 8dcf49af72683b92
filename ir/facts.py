"""The facts about a module that its IR does not contain."""

from dataclasses import dataclass

from .location import Frame
from .mesh import Mesh
from .types import DEVICE_MEMORY, TensorType


@dataclass(frozen=True)
class Slot:
    """An argument or a result as it was before partitioning."""

    name: str
    type: TensorType
    declared: bool
    donated: bool = False
    memory_kind: str = DEVICE_MEMORY
    memory_layout: str = ""


@dataclass(frozen=True)
class Facts:
    """What is known about a module beyond its IR. None means that the IR decides."""

    name: str | None = None
    stage: str | None = None
    partitioner: str | None = None
    backend: str | None = None
    is_backend_assumed: bool = False
    """Whether the CPU compiled it only because the user named no back end."""
    may_be_unpartitioned: bool = False
    """Whether a file is only guessed to be partitioned, though its shardings suggest otherwise."""
    slices: int = 1
    jax: str | None = None
    """The release that compiled it."""
    mesh: Mesh | None = None
    definition: Frame | None = None
    callers: tuple[Frame, ...] = ()
    """The frames that called `lower`."""
    device_ids: tuple[int, ...] = ()
    """The physical device of each partition, if they are not in order."""
    partitions: int | None = None
    replicas: int | None = None
    arguments: tuple[Slot, ...] | None = None
    results: tuple[Slot, ...] | None = None
    propagate_to_arguments: tuple[bool, ...] | None = None
    propagate_to_results: tuple[bool, ...] | None = None
    xla_options: tuple[str, ...] = ()
    """The `compiler_options` of the user's `jax.jit` that this compiler reads, as K=V."""
    stated_options: tuple[str, ...] = ()
    """All of those options, with those that only a TPU's compiler reads."""
    has_named_shardings: bool = False
    """Whether a file's HLO shardings name their mesh."""
    fingerprint: str | None = None
    """Of the traced module with its source lines; None if that does not fix what it compiles to."""
    has_shard_map: bool = True
    has_placements: bool = False
    """Whether a traced program moves values between kinds of memory, or computes on the host."""
    may_have_dot_algorithms: bool = True
    constant_arguments: tuple[str, ...] = ()
    """The first arguments, which the function closed over: their names in formulas."""
    unused_arguments: tuple[str, ...] = ()
    """The names of the arguments that JAX dropped, since the function does not use them."""
    stacked_partial_sums: tuple[str, ...] = ()
    """The unreduced arguments and results that JAX lowered with a leading dimension."""
    follows_dropped_priorities: tuple[str, ...] = ()
    """The arguments and results that Shardy sharded by priorities, which this XLA would drop."""
    compiler_log: str | None = None
    memory: dict[str, int] | None = None
    file: str | None = None
    """The file that the IR was read from; None if it was traced."""
    notes: tuple[str, ...] = ()
