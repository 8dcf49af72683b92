"""The facts of a program that a golden stores, and that the gate and `diff` compare."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from ..ir.types import DEVICE_MEMORY, TensorType
from ..passes.report import CallSite, CollectiveFact, Effect, Phase, Report, Tensor
from ..support.names import dotted
from ..support.text import shortened
from . import ranges
from .decisions import CONDITION, conditions_in
from .formats import FORMAT

Natural = Annotated[int, Meta(ge=0)]
Frequency = Annotated[str, Meta(pattern=rf"^(\?|[0-9]{{1,19}}( x {CONDITION.pattern})+)$")]


class CollectiveRow(Effect, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A collective or a host transfer at one call site, with the fields of its `Effect`."""

    kind: str
    runs_as: str = ""
    """Empty if it is the same as `kind`."""
    axes: tuple[str, ...]
    group_size: Natural = 1
    types: str
    scope: str = ""
    argument: str = ""
    phase: Phase = "forward"
    in_loop: bool = False
    executions: Natural | Frequency = 1
    asynchronous: bool = False
    bytes: Natural
    count: Annotated[int, Meta(ge=1)] = 1
    """More than 1 only in a file, where equal rows are one line."""

    @classmethod
    def of(cls, fact: CollectiveFact) -> "CollectiveRow":
        """`fact` has one call site."""
        (site,) = fact.call_sites
        return cls(
            kind=fact.kind,
            runs_as="" if fact.runs_as == fact.kind else fact.runs_as,
            axes=tuple(fact.axes),
            group_size=fact.group_size,
            types=types_of(fact),
            scope=fact.scope,
            argument=fact.argument or "",
            phase=fact.phase,
            in_loop=fact.in_loop,
            executions=site.frequency if site.conditions else site.times,
            asynchronous=bool(fact.asynchronous),
            bytes=fact.bytes_sent,
            **structs.asdict(fact.effect),
        )

    def meaning(self) -> Hashable:
        """Every field, less what a reshape changes: the same elements move either way."""
        layouts = tuple(map(self._layout, re.split(", | -> ", self.types)))
        return structs.replace(
            self, types="", dimensions=(), argument=dotted(self.argument)
        ), layouts

    def _layout(self, text: str) -> Hashable:
        """The elements of a type, and how many of them lie outside each dimension that is cut."""
        type = TensorType.parse(text)
        if type.is_dynamic:
            return type, self.dimensions
        outside = (TensorType("", type.shape[:index]).elements for index in self.dimensions)
        return type.dtype, type.elements, *outside

    def as_fact(self) -> CollectiveFact:
        """Returns the row in the form that tables show."""
        sides = [side.split(", ") if side else [] for side in self.types.split(" -> ")]
        frequency = str(self.executions).replace("?", "1 x while")
        conditions = conditions_in(frequency)
        times = int(frequency.partition(" x ")[0])
        site = CallSite(self.scope, self.phase, self.in_loop, times, conditions)
        return CollectiveFact(
            kind=self.kind,
            op=self.kind,
            axes=list(self.axes),
            operands=sides[0],
            results=sides[-1],
            in_loop=self.in_loop,
            executions=None if conditions else site.times,
            bytes_sent=self.bytes,
            scope=self.scope,
            source=None,
            argument=self.argument or None,
            inserted=None,
            runs_as=self.runs_as or self.kind,
            call_sites=(site,),
            effect=Effect(**{name: getattr(self, name) for name in Effect.__struct_fields__}),
            phase=self.phase,
            group_size=self.group_size,
            asynchronous=self.asynchronous or None,
        )


class TensorRow(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An argument or a result."""

    name: str
    type: str
    sharding: tuple[tuple[str, ...], ...] | Literal["?"]
    unreduced: tuple[str, ...] = ()
    donated: bool = False
    memory_kind: str = DEVICE_MEMORY
    memory_layout: str = ""

    def as_tensor(self) -> Tensor:
        sharding = None if self.sharding == "?" else [list(axes) for axes in self.sharding]
        fields = structs.asdict(self)
        fields.update(sharding=sharding, bytes_per_device=0)
        return Tensor(**fields)


class Summary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The facts about the program as a whole."""

    format: int = FORMAT
    """A record of format 1 has only a mesh here, and fewer fields in its rows."""
    mesh: tuple[tuple[str, int], ...]
    device_order: str = ""
    bytes_sent: Natural = 0
    peak_bytes: Natural | None = None
    flops: Natural | None = None
    conditional_flops: tuple[tuple[str, Natural], ...] = ()
    """`flops` has one trip of a loop with no static count, and only the costliest branch."""
    flops_by_precision: tuple[tuple[str, Natural], ...] = ()
    kernel_elements: tuple[tuple[str, Natural], ...] = ()
    loop_trips: tuple[tuple[str, Natural], ...] = ()
    offloaded_bytes: Natural = 0
    compiler_options: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    """These two are in the program's order, and folded. They tell a rename from a move."""


class Record(Struct, frozen=True):
    """The order of the rows is left out, since XLA's changes with every harmless edit."""

    summary: Summary
    collectives: Counter[CollectiveRow]
    arguments: Counter[TensorRow]
    results: Counter[TensorRow]
    host_transfers: Counter[CollectiveRow]

    @classmethod
    def of(cls, report: Report, beside_format: int = FORMAT) -> "Record":
        """Leaves out closed-over arrays, which formats 1 and 2 recorded under JAX 0.12.2."""
        arguments = [each for each in report.arguments if beside_format < 3 or not each.closed_over]
        totals, work, workload = report.totals, report.work, report.workload
        summary = Summary(
            mesh=tuple(report.mesh.items()),
            device_order=describe_order(report.device_order),
            bytes_sent=totals.bytes_sent,
            peak_bytes=totals.peak_bytes,
            flops=totals.flops,
            conditional_flops=_conditional_flops(report) if work else (),
            flops_by_precision=tuple(workload.flops_by_precision.items()),
            kernel_elements=tuple(workload.kernel_elements.items()),
            loop_trips=tuple(workload.loop_trips.items()),
            offloaded_bytes=work.offloaded_bytes if work else 0,
            compiler_options=compiler_options(report),
            parameters=ranges.fold_names(split_name(each.name)[0] for each in arguments),
            scopes=ranges.fold_names(report.scopes),
        )
        return cls(
            summary,
            Counter(map(CollectiveRow.of, at_each_call_site(report))),
            Counter(_tensor_rows(arguments)),
            Counter(_tensor_rows(report.results)),
            Counter(map(CollectiveRow.of, report.host_transfers)),
        )


def _conditional_flops(report: Report) -> tuple[tuple[str, int], ...]:
    """The report's own table names each place by its constants, and this one by its tests."""
    flops = Counter[str]()
    for key, amount in report.workload.flops_by_precision.items():
        if place := key.partition(" in ")[2]:
            flops[place] += amount
    return tuple(sorted(flops.items()))


def at_each_call_site(report: Report) -> list[CollectiveFact]:
    """The collectives, unknown ones too, so that inlining a function changes nothing."""
    facts = (*report.collectives, *report.unknown_collectives)
    return [fact.at(site) for fact in facts for site in fact.call_sites]


def compiler_options(report: Report) -> tuple[str, ...]:
    """Those for dumps are left out: they name folders on one machine, and change nothing."""
    return tuple(each for each in report.compiler_options if not each.startswith("xla_dump_"))


def types_of(fact: CollectiveFact) -> str:
    return " -> ".join(dict.fromkeys(", ".join(side) for side in (fact.operands, fact.results)))


def describe_order(devices: Iterable[int]) -> str:
    return shortened(",".join(map(str, devices)))


def split_name(name: str) -> tuple[str, str]:
    """`params['w']` is the parameter `params` and the path `['w']`."""
    path = re.sub(r"^\w*", "", name)
    return name.removesuffix(path), path


def _tensor_rows(tensors: Sequence[Tensor]) -> Iterator[TensorRow]:
    seen = Counter[str]()
    for each in tensors:
        seen[each.name] += 1
        # A file may give several arguments one name, and their order then tells them apart.
        name = each.name if seen[each.name] == 1 else f"{each.name}#{seen[each.name]}"
        sharding = "?" if each.sharding is None else tuple(map(tuple, each.sharding))
        row = TensorRow(**{field: getattr(each, field) for field in TensorRow.__struct_fields__})
        yield structs.replace(row, name=name, sharding=sharding)
