"""What a pass is: a frozen dataclass with a name and one method. Its fields are its options."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from ..ir.collective import Collective
from ..ir.graph import Op
from ..ir.program import Program
from ..ir.sharded_graph import Port
from ..support.names import plain
from ..support.units import format_bytes
from .analyses.attribution import SourcePlace, attribute, place_of
from .analyses.members import member_scopes
from .finding import Finding, Severity
from .options import DEFAULT_MIN_BYTES

if TYPE_CHECKING:
    from jaxlib.mlir import ir

    from ..ir.module import Module

Culprit = Collective | Op | Port | None


@dataclass(frozen=True)
class Pass:
    """The docstring's first line is its summary, and the whole is its reference page."""

    name: ClassVar[str]


@dataclass(frozen=True)
class Analysis(Pass):
    def lines(self, module: Module) -> Iterator[str]:
        """Stable text for FileCheck. `module.program` is the graph, `module.mlir` the IR."""
        raise NotImplementedError


@dataclass(frozen=True)
class Rewrite(Pass):
    def apply(self, module: ir.Module) -> None:
        """Changes the module in place. Its context and an unknown location are current."""
        raise NotImplementedError


@dataclass(frozen=True)
class Rule(Pass):
    """Fields named as options of `shardcheck lint`, such as `min_bytes`, get their values."""

    min_bytes: int = DEFAULT_MIN_BYTES
    has_min_bytes: ClassVar[bool] = True
    """False if the rule judges tensors of any size, so that its page does not list the option."""
    judges_optimized: ClassVar[bool] = True
    """False if a back end's optimizations can erase what the rule looks for, and leave the cost."""

    def check(self, program: Program) -> Iterator[Finding]:
        raise NotImplementedError

    def why_not(self, program: Program) -> str | None:
        """The reason that the rule cannot judge `program`, if there is one."""
        if program.stage == "optimized" and not self.judges_optimized:
            return "the back end's optimizations hide what it looks for; use the stage partitioned"
        return None

    def note(self, subject: Culprit, message: str, advice: str = "") -> Finding:
        return self.finding("note", subject, message, advice)

    def warning(self, subject: Culprit, message: str, advice: str = "") -> Finding:
        return self.finding("warning", subject, message, advice)

    def error(self, subject: Culprit, message: str, advice: str = "") -> Finding:
        return self.finding("error", subject, message, advice)

    def finding(
        self, severity: Severity, subject: Culprit, message: str, advice: str = ""
    ) -> Finding:
        """A message about a collective follows a description of it."""
        place, scopes = SourcePlace(), ()
        if isinstance(subject, Collective):
            place, message = attribute(subject).place, f"{describe(subject)}: {message}"
            scopes = member_scopes(subject)
        elif isinstance(subject, Op):
            place = place_of(subject)
        elif subject and (op := subject.value.op or next(iter(subject.value.users), None)):
            place = place_of(op)
        found = Finding(self.name, severity, message, place.source, advice, place.scope, place.file)
        if others := tuple(each for each in scopes if each != place.scope):
            return replace(found, occurrences=(replace(found.seen_at[0], member_scopes=others),))
        return found


@dataclass(frozen=True)
class PerDeviceRule(Rule):
    """A rule about what each device has, which only a partitioned program shows."""

    def why_not(self, program: Program) -> str | None:
        if not program.is_per_device:
            return "it needs the partitioned program"
        return super().why_not(program)


def axis_names(collective: Collective) -> list[str]:
    return [str(axis) for axis in collective.axes]


def describe(collective: Collective) -> str:
    """As in `all_gather of w over expert, bf16[1,24] -> bf16[8,24], 336 B a device`."""
    argument = attribute(collective).argument
    before, after = (
        ", ".join(map(str, types)) for types in (collective.operand_types, collective.result_types)
    )
    return (
        f"{collective.kind}{f' of {plain(argument)}' if argument else ''} "
        f"over {','.join(axis_names(collective)) or 'one device'}, "
        f"{before if before == after else f'{before} -> {after}'}, "
        f"{format_bytes(collective.bytes_sent)} a device"
    )
