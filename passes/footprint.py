"""What one step costs one device: its peak of memory, and its work."""

import re
from dataclasses import dataclass, field
from typing import Literal

Category = Literal[
    "arguments", "results", "constants", "saved_activations", "gathered_weights", "temporaries"
]


@dataclass(frozen=True)
class LiveBuffers:
    """Buffers that are alive at the peak, and alike apart from their layer."""

    category: Category
    bytes: int
    """Of them all."""
    count: int
    type: str
    """Of each, on one device."""
    name: str
    """An argument's or a result's name, or else the scope that computes them."""
    source: str | None = None
    """As in `moe.py:23`."""
    file: str | None = None


@dataclass(frozen=True)
class MemorySample:
    """The most memory in use during a run of consecutive kernels, and where that was."""

    bytes: int
    scope: str
    is_backward: bool


@dataclass(frozen=True)
class MemoryPeak:
    """The most memory that a device uses during a step."""

    bytes: int
    by_category: dict[Category, int]
    """The parts of `bytes`. A result that reuses a donated argument counts as the argument."""
    host_bytes: int = 0
    """The most that the step keeps in the host's memory for one device. Not part of `bytes`."""
    is_estimate: bool = True
    """False if `bytes` is XLA's own figure. Its parts are estimates either way."""
    alive: list[LiveBuffers] = field(default_factory=list[LiveBuffers])
    """The largest buffers at the peak, largest first."""
    unknowns: list[str] = field(default_factory=list[str])
    """Why the true peak may be far higher. If there is any reason, no limit can pass."""
    curve: list[MemorySample] = field(default_factory=list[MemorySample])
    """The estimate over the step. Samples span equally many kernels; a loop counts once."""
    may_be_lower_by: int = 0
    may_be_higher_by: int = 0
    """How far XLA's own figure may be from `bytes`, by the estimate's measured error."""
    ceiling_bytes: int = 0
    """The most that the step needs even if XLA fuses nothing. It is 0 beside XLA's own figure."""
    tile_padding_bytes: int = 0
    """What a TPU's tiles add to `bytes`, with the best layouts. It is 0 for other hardware."""
    most_tile_padding_bytes: int = 0
    """What they add with the worst layouts that it is likely to choose."""


@dataclass(frozen=True)
class Work:
    """What a device computes in a step, with loop trips. A `case` counts its costliest branch."""

    flops: int
    """Of matmuls, convolutions and kernels with a cost estimate. A multiply-add is two."""
    flops_by_dtype: dict[str, int]
    """The parts of `flops`, by the type of the operands."""
    memory_traffic_bytes: int
    """The least that any compiler must read from and write to the device's memory."""
    replicated_flops: int = 0
    """The part of `flops` that would go if devices that compute the same shared the work."""
    rematerialized_flops: int = 0
    """The part of `flops` that repeats the forward pass for the backward pass."""
    uncounted: list[str] = field(default_factory=list[str])
    """What `flops` leaves out, in sentences."""
    is_lower_bound: bool = False
    """Whether a loop with no static trip count was counted as one trip."""
    conditional_flops: dict[str, int] = field(default_factory=dict[str, int])
    """The FLOPs in each kind of branch or loop that the data decides, as in `while(limit 128)`."""
    offloaded_bytes: int = 0
    """What `jax.device_put` and checkpoint policies move to the host's memory."""


@dataclass(frozen=True)
class Workload:
    """The work of a step by what decides its speed. Every branch counts, under its own name."""

    flops_by_precision: dict[str, int] = field(default_factory=dict[str, int])
    """By type, precision and place, as in `f32 highest in while(if trip < n)`."""
    kernel_elements: dict[str, int] = field(default_factory=dict[str, int])
    """The elements that sorts, FFTs and kernels with no cost estimate handle, by name and place.
    An element counts once for each pass of a sort or an FFT, and for each window that it is in."""
    loop_trips: dict[str, int] = field(default_factory=dict[str, int])
    """The trips of loops and of TPU kernels' grids, by place."""


def algorithm_in(key: str) -> str:
    """The dot algorithm in a key of `flops_by_precision`; empty if it has at most a precision."""
    found = re.match(r"\w+ (\w+_\w+)", key)
    return found[1] if found else ""
