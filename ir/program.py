"""A module as analyses see it: its graph, and what is worked out from the graph on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from .collective import Collective, find_collectives
from .device_values import DeviceValues
from .graph import Op
from .loops import Loop, Loops
from .sharded_graph import ShardedGraph
from .variance import Variance

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Program(ShardedGraph):
    may_have_dot_algorithms: bool = True
    """False only where it is known, without reading the lowered program, that it has none."""

    @cached_property
    def collectives(self) -> list[Collective]:
        """One for each collective op in the module, however many call sites it has."""
        return find_collectives(self, self.loops)

    @cached_property
    def device_values(self) -> DeviceValues:
        return DeviceValues(self)

    @cached_property
    def variance(self) -> Variance:
        return Variance(self, self.collectives, self.device_values)

    @cached_property
    def loops(self) -> Loops:
        return Loops(self, self.device_values)

    def analysis(self, compute: "Callable[[Program], T]") -> T:
        """Returns `compute(self)`, which runs once however many rules ask for it."""
        if compute not in self._analyses:
            self._analyses[compute] = compute(self)
        return self._analyses[compute]

    @cached_property
    def _analyses(self) -> dict[object, Any]:
        return {}

    def loop(self, op: Op) -> Loop:
        return self.loops.of(op)

    def enclosing_loop(self, op: Op) -> Loop | None:
        return self.loops.enclosing(op)

    def executions(self, op: Op) -> int | None:
        """How often one call site of `op` runs in a step; None if that is not static."""
        return self.loops.frequency(op).exact
