"""What is known about one module, as plain data. Its fields are the keys of the JSON report."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import Struct

from ..ir.groups import Groups
from ..ir.sharding import format_sharding
from ..ir.stage import BEFORE_PARTITIONING
from ..ir.types import DEVICE_MEMORY
from .backend_dependent_op import BackendDependentOp
from .conditions import Amount, Condition, costliest_path
from .finding import Finding
from .footprint import MemoryPeak, Work, Workload
from .opaque_kernel import OpaqueKernel
from .step_time import StepTime

SCHEMA = 1
Phase = Literal["forward", "backward"]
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
    donated: bool = False
    memory_kind: str = DEVICE_MEMORY
    follows_mesh: bool = True
    """False if it lies on another mesh than the report's, or on the devices in another order."""
    memory_layout: str = ""
    """As the program asks for it, as in `{0,1}` or `auto`; empty for the default."""
    closed_over: bool = False
    """Whether it is a constant array, which only newer releases of JAX pass as an argument."""

    @property
    def layout(self) -> str:
        """As in `bf16[8,64] [{data}, {}] donated`."""
        words = [self.type, "?" if self.sharding is None else format_sharding(self.sharding)]
        if self.unreduced:
            words.append(f"unreduced={{{','.join(self.unreduced)}}}")
        if self.donated:
            words.append("donated")
        if self.memory_kind != DEVICE_MEMORY:
            words.append(f"in {self.memory_kind}")
        if self.memory_layout:
            words.append(f"layout={self.memory_layout}")
        return " ".join(words)


class Effect(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a collective does to its data. Goldens record every field, and `diff` compares them."""

    reduction: str = ""
    """As in `add` or `maximum`."""
    dimensions: tuple[int, ...] = ()
    """The dimension that is gathered or scattered; for an all-to-all, those split and joined."""
    pairs: str = ""
    """Where a permute sends, as in `shift +1`."""
    groups: str = ""
    """Empty if each group is the devices along its axes, in the mesh's order."""
    offset: int = 0
    """For a permute of a slice, such as a halo, the elements that lie before the slice's first."""
    pieces: str = ""
    """For a permute of several slices, or of elements that are picked otherwise, where they lie."""
    attributes: str = ""
    """For an unknown collective, a digest of its attributes and its kernel. For an all-to-all in
    a back end's final module, the dimensions that it was written with."""


@dataclass(frozen=True)
class Member:
    """A scope and a phase on whose behalf a collective runs."""

    scope: str
    phase: Phase


@dataclass(frozen=True)
class CallSite:
    """One place from which a collective runs. An op in a function has one for each call."""

    scope: str
    phase: Phase
    in_loop: bool
    times: int
    """The product of the static trip counts around it."""
    conditions: tuple[Condition, ...] = ()
    arguments: tuple[str, ...] = ()
    """The arguments whose elements it carries."""
    gathers: tuple[str, ...] = ()
    """Those of them that are sharded, and of which it hands a device the others' parts."""
    members: tuple[Member, ...] = ()
    """Those of the collectives that XLA combined into it, and of the ops that caused them."""
    has_unknown_member: bool = False
    """Whether it sends an operand for which the IR names no op."""
    is_combined: bool = False
    """Whether `scope` is only what is left of the names that XLA joined. Goldens record that."""
    biases: tuple[str, ...] = ()
    """Those of `arguments` that were only applied to the one row of activations that it sends."""

    @property
    def selected_as(self) -> tuple[Member, ...]:
        """Its members or, if it lists none, its own scope and phase."""
        return self.members or (Member(self.scope, self.phase),)

    @property
    def frequency(self) -> str:
        """As in `28`, or `28 x while x branch 1`."""
        return " x ".join([str(self.times), *map(str, self.conditions)])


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
    """None if the data decides; `call_sites` then has what is static."""
    bytes_sent: int
    """By one device in one execution."""
    scope: str
    source: str | None
    argument: str | None
    inserted: bool | None
    """None where the IR does not tell whether it was written by hand."""
    runs_as: str
    """Its kind once a back end has fused it."""
    call_sites: tuple[CallSite, ...]
    argument_is_exact: bool = False
    """Whether the operand is `argument` itself, as opposed to being computed from it."""
    effect: Effect = Effect()
    phase: Phase = "forward"
    group_size: int = 1
    grouping: int | None = None
    """Its index in the report's `groupings`."""
    reason: str | None = None
    origins: tuple[str, ...] = ()
    seconds: float | None = None
    """An estimate for one execution."""
    asynchronous: bool | None = None
    overlapped_by: dict[str, int] | None = None
    """What computes between the start and the done, by kind."""
    file: str | None = None
    caller: str | None = None
    """Where `source` serves several collectives, the line that called it for this one."""
    stack: tuple[str, ...] = ()
    """Its frames as `file:line`, innermost first."""
    ir: str = ""

    @property
    def most_executions(self) -> int:
        """In a step that takes its branch. A loop with no static count is taken to run once."""
        if len(self.call_sites) == 1:
            return self.call_sites[0].times
        return step_total([self], lambda _: 1)

    @property
    def total_bytes(self) -> int:
        return self.bytes_sent * self.most_executions

    @property
    def total_seconds(self) -> float:
        return (self.seconds or 0.0) * self.most_executions

    @property
    def is_in_unbounded_loop(self) -> bool:
        conditions = (each for site in self.call_sites if site.times for each in site.conditions)
        return any(condition.branch is None for condition in conditions)

    def at(self, *sites: CallSite) -> "CollectiveFact":
        """The collective as it runs from some of its call sites."""
        if sites == self.call_sites:
            return self
        is_static = not any(site.conditions and site.times for site in sites)
        return replace(
            self,
            call_sites=sites,
            executions=sum(site.times for site in sites) if is_static else None,
            in_loop=any(site.in_loop for site in sites),
            scope=sites[0].scope,
            phase=sites[0].phase,
            argument=next(iter(sites[0].arguments), None),
        )


def step_total(facts: Iterable[CollectiveFact], cost: Callable[[CollectiveFact], Amount]) -> Amount:
    """Adds up the cost of each execution in a step, taking the costliest branch on every trip."""
    costs = (
        (site.conditions, site.times * cost(each)) for each in facts for site in each.call_sites
    )
    return costliest_path(costs)


def bytes_in_a_step(facts: Iterable[CollectiveFact]) -> int:
    return step_total(facts, lambda fact: fact.bytes_sent)


def seconds_in_a_step(facts: Iterable[CollectiveFact]) -> float:
    return step_total(facts, lambda fact: fact.seconds or 0.0)


@dataclass(frozen=True)
class CollectiveMatmul:
    pattern: Pattern
    axes: list[str]
    scope: str
    source: str | None


@dataclass(frozen=True)
class Totals:
    """For one device and one step."""

    bytes_sent: int
    argument_bytes: int
    result_bytes: int
    estimated_seconds: float | None
    is_lower_bound: bool = False
    """Whether a loop with no static count, or a dynamic shape, leaves bytes uncounted."""
    peak_bytes: int | None = None
    flops: int | None = None
    compute_seconds: float | None = None
    step_seconds: float | None = None
    """A lower bound. `estimated_seconds` is the time of the collectives alone."""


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
    """Every named scope that contains an op, in the program's order."""
    device_order: tuple[int, ...] = ()
    """The device at each place in the mesh, row by row; empty if they are in order."""
    groupings: tuple[Groups, ...] = ()
    """The distinct ways in which collectives join devices: as groups, or as a permute's pairs."""
    file: str | None = None
    """The IR file that was read; None if the program was traced."""
    unknown_collectives: tuple[CollectiveFact, ...] = ()
    """Ops that look like communication and are not understood. Their kind is `unknown`."""
    rules_not_run: dict[str, str] = field(default_factory=dict[str, str])
    """The rules that cannot judge this program, each with its reason."""
    peak: MemoryPeak | None = None
    work: Work | None = None
    step_time: StepTime | None = None
    is_backend_assumed: bool = False
    """Whether the CPU partitioned it only because no back end was named."""
    may_be_unpartitioned: bool = False
    """Whether a file is only guessed to be partitioned."""
    backend_dependent_ops: tuple[BackendDependentOp, ...] = ()
    workload: Workload = field(default_factory=Workload)
    host_transfers: tuple[CollectiveFact, ...] = ()
    """Callbacks, moves to and from the host's memory, and what is computed on the host."""
    compiler_options: tuple[str, ...] = ()
    """Those that the program gives to `jax.jit`, as K=V."""
    unsettled_shardings: dict[str, str] = field(default_factory=dict[str, str])
    """The arguments and results whose `sharding` proves nothing, each with the reason."""
    unused_arguments: tuple[str, ...] = ()
    """The names of those that `jax.jit` dropped, whose shardings are not known."""
    no_backward_pass: str | None = None
    """With `scopes`, why no op is known to be in a backward pass, if none is."""
    opaque_kernels: tuple[OpaqueKernel, ...] = ()
    """The kernels that may communicate unseen, less those that `local_kernel` names."""

    @property
    def caveats(self) -> list[str]:
        """The notes about the program, without those about rules."""
        about_rules = not_run_notes(self.rules_not_run)
        return [note for note in self.notes if note not in about_rules]

    @property
    def has_all_collectives(self) -> bool:
        """False before the partitioner, when only hand-written collectives exist."""
        return self.stage not in BEFORE_PARTITIONING


def not_run_notes(reasons: dict[str, str]) -> list[str]:
    """One sentence for each reason, with the rules that it kept from running."""
    rules: dict[str, list[str]] = defaultdict(list)
    for rule, reason in reasons.items():
        rules[reason].append(rule)
    return [f"{', '.join(names)} did not run, as {reason}" for reason, names in rules.items()]
