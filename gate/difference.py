"""How two programs differ, as plain data. Its fields are the keys of `diff --format json`."""

from dataclasses import dataclass, field

from ..passes.report import CollectiveFact

DEFAULT_MARGIN = 0.1


@dataclass(frozen=True)
class Change:
    before: CollectiveFact
    after: CollectiveFact
    details: tuple[str, ...] = ()
    """The facts that differ and that tables have no column for, as in `pairs: A -> B`."""


@dataclass(frozen=True)
class ShardingChange:
    """A side is None if the argument or result is not there."""

    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class Estimate:
    """A figure on both sides, which may move within a margin. A side is None if it has none."""

    before: float | None = None
    after: float | None = None
    has_grown: bool = False
    has_shrunk: bool = False


@dataclass(frozen=True)
class Difference:
    labels: tuple[str, str]
    differs: bool
    only_saves: bool
    """Whether nothing differs but that memory or work fell. The gate lets that pass."""
    bytes_before: int
    bytes_after: int
    """Sent by one device in a step."""
    unchanged: int
    added: list[CollectiveFact]
    removed: list[CollectiveFact]
    changed: list[Change]
    shardings: list[ShardingChange]
    meshes: tuple[dict[str, int], dict[str, int]]
    device_orders: tuple[str, str]
    peak_bytes: Estimate
    flops: Estimate
    bytes_by_axes: dict[str, tuple[int, int]] = field(default_factory=dict[str, tuple[int, int]])
    conditional_flops: dict[str, Estimate] = field(default_factory=dict[str, Estimate])
    """For each kind of branch, and of loop with no static count."""
    offloaded_bytes: tuple[int, int] = (0, 0)
    flops_by_precision: dict[str, Estimate] = field(default_factory=dict[str, Estimate])
    kernel_elements: dict[str, Estimate] = field(default_factory=dict[str, Estimate])
    loop_trips: dict[str, Estimate] = field(default_factory=dict[str, Estimate])
    compiler_options: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())
    has_host_transfers: bool = False
    """Whether the collectives that were compared include callbacks or other host transfers."""
    changed_tests: tuple[tuple[str, str], ...] = ()
    """Loops and branches that run under another test, each as it was and as it is."""
    renamed_axes: dict[str, str] = field(default_factory=dict[str, str])
    """The first side's collectives and shardings are given with these new names."""
    seconds: tuple[float | None, float | None] = (None, None)
    notes: tuple[str, ...] = ()
