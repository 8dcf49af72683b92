"""What is known about one module, as plain data. Its fields are the keys of the JSON report."""

from dataclasses import dataclass
from typing import Literal

from ..ir.stage import BEFORE_PARTITIONING

SCHEMA = 1
Severity = Literal["note", "warning", "error"]
Pattern = Literal["all_gather_matmul", "matmul_reduce_scatter"]


@dataclass(frozen=True)
class Tensor:
    """An argument or a result, with its global type."""

    name: str
    type: str
    sharding: list[list[str]] | None
    """The axes that split each dimension; None where the IR does not say."""
    bytes_per_device: int
    unreduced: tuple[str, ...] = ()


@dataclass(frozen=True)
class CollectiveFact:
    """One collective op, with its types on one device."""

    kind: str
    op: str
    axes: list[str]
    operands: list[str]
    results: list[str]
    in_loop: bool
    executions: int | None
    bytes_sent: int
    """By one device in one execution."""
    scope: str
    source: str | None
    argument: str | None
    inserted: bool | None
    """None where the IR does not tell whether it was written by hand."""
    phase: Literal["forward", "backward"] = "forward"
    group_size: int = 1
    reason: str | None = None
    origins: tuple[str, ...] = ()
    seconds: float | None = None
    """An estimate for one execution."""
    asynchronous: bool | None = None
    overlapped_by: dict[str, int] | None = None
    """What computes between the start and the done, by kind."""
    file: str | None = None
    ir: str = ""

    @property
    def total_bytes(self) -> int:
        """Sent by one device in a step; a count that is not static is taken as one."""
        return self.bytes_sent * (1 if self.executions is None else self.executions)

    @property
    def total_seconds(self) -> float:
        return (self.seconds or 0.0) * (1 if self.executions is None else self.executions)


@dataclass(frozen=True)
class CollectiveMatmul:
    pattern: Pattern
    axes: list[str]
    scope: str
    source: str | None


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    source: str | None = None
    advice: str = ""
    scope: str = ""
    file: str | None = None


@dataclass(frozen=True)
class Totals:
    """For one device and one step."""

    bytes_sent: int
    argument_bytes: int
    result_bytes: int
    estimated_seconds: float | None


@dataclass(frozen=True)
class Report:
    schema: int
    module: str
    stage: str
    partitioner: str | None
    jax: str
    backend: str | None
    devices: int
    mesh: dict[str, int]
    totals: Totals
    arguments: list[Tensor]
    results: list[Tensor]
    collectives: list[CollectiveFact]
    collective_matmuls: list[CollectiveMatmul] | None
    """None if none was found and `cannot_tell` says why that proves nothing."""
    missed_collective_matmuls: list[CollectiveMatmul]
    cannot_tell: str | None
    findings: list[Finding]
    rules: list[str]
    """The rules that ran."""
    hardware: str | None
    memory: dict[str, int] | None
    """XLA's own figures for one device, at the stage `optimized`."""
    notes: list[str]
    scopes: tuple[str, ...] = ()
    """Every named scope that holds an op."""

    @property
    def has_all_collectives(self) -> bool:
        """False before the partitioner, when only hand-written collectives exist."""
        return self.stage not in BEFORE_PARTITIONING
