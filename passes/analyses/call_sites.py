"""Describes each place from which a collective runs: how often, and with which arguments."""

from collections.abc import Sequence
from dataclasses import replace

from ...ir.collective import Collective
from ...ir.graph import Op, Value
from ...ir.program import Program
from ...ir.unknown_collectives import unknown_collective_ops
from ..report import CallSite
from .attribution import SourcePlace, attribute, place_of
from .carried import CarriedArguments
from .decisions import Conditions
from .derived import DerivedArguments


class CallSites:
    def __init__(
        self, program: Program, ops: Sequence[Op] = (), weights: Sequence[Value] = ()
    ) -> None:
        """Answers for `ops`: by default the collectives, with the unknown ones."""
        self._program = program
        ops = ops or [*program.collective_ops, *unknown_collective_ops(program)]
        # Goldens record the first of the carried arguments; policies follow the derived ones.
        self._carried = CarriedArguments(program, ops)
        self._derived = DerivedArguments(program, ops, weights=weights)
        self._ports = {port.value: port for port in program.arguments}
        self._described: dict[Collective, tuple[CallSite, ...]] = {}

    def of(self, collective: Collective) -> tuple[CallSite, ...]:
        if collective not in self._described:
            sites = (self._of_collective(collective, op) for op in collective.sites)
            self._described[collective] = tuple(sites)
        return self._described[collective]

    def of_unknown(self, op: Op) -> CallSite:
        """An unknown collective may gather any sharded argument that it is given."""
        carried = self._carried.of(op)
        sharded = [value for value in self._derived.of(op) if self._axes_of(value) != set()]
        return self._site(op, place_of(op), self._names(carried), self._names(sharded))

    def _of_collective(self, collective: Collective, op: Op) -> CallSite:
        attribution, carried = attribute(collective, op), self._carried.of(op)
        names = self._names(carried)
        if attribution.argument:
            names = tuple(dict.fromkeys((attribution.argument, *names)))
        crossed = {axis.name for axis in collective.axes}
        derived = self._derived.of(op)
        if collective.kind == "all_gather":
            sent = self._names(derived)
            gathers = tuple(name for name in dict.fromkeys((*names, *sent)) if name in sent)
        else:
            gathers = self._names(
                [v for v in derived if (axes := self._axes_of(v)) is None or axes & crossed]
            )
        site = self._site(op, attribution.place, names, gathers)
        others = [value for value in carried if value not in derived]
        if others and self._derived.sends_a_row_of_activations(op):
            return replace(site, biases=self._names(others))
        return site

    def _site(
        self, op: Op, place: SourcePlace, arguments: tuple[str, ...], gathers: tuple[str, ...]
    ) -> CallSite:
        return CallSite(
            scope=place.scope,
            phase="backward" if place.location.is_backward else "forward",
            in_loop=self._program.enclosing_loop(op) is not None,
            times=self._program.loops.frequency(op).times,
            conditions=self._program.analysis(Conditions).of(op),
            arguments=arguments,
            gathers=gathers,
        )

    def _axes_of(self, argument: Value) -> set[str] | None:
        """The axes that split an argument; None if the IR does not say."""
        sharding = self._program.sharding(self._ports[argument])
        if sharding is None or any(a.name not in self._program.mesh.shape for a in sharding.axes):
            return None
        return {axis.name for axis in sharding.axes}

    def _names(self, arguments: list[Value]) -> tuple[str, ...]:
        return tuple(self._ports[value].name for value in arguments)
