"""Finds the ops of a CPU compile whose collectives could be different on a GPU or a TPU."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

from ...ir.bindings import bytecode
from ...ir.collective import Collective
from ...ir.graph import Op
from ...ir.location import Location
from ...ir.mesh import Axis
from ...ir.module import Module
from ...ir.program import Program
from ...ir.walks import continuations, sources
from ..backend_dependent_op import BackendDependentOp
from .attribution import attribute, place_of
from .backend_differences import RESHARDING, Suspect, find_suspects
from .derived import DerivedArguments
from .flow import is_in_shard_map


def backend_dependent_ops(module: Module) -> list[BackendDependentOp]:
    """The ops that another back end could partition differently, as they are sharded here.

    The list is empty unless the CPU partitioned the module for several devices.
    """
    program = module.program
    if module.facts.backend != "cpu" or not program.is_per_device or program.devices == 1:
        return []
    finder = _AxisFinder(program)
    # One op of the user's may have become several.
    parts: dict[tuple[str, Location], list[Suspect]] = defaultdict(list)
    for suspect in find_suspects(program):
        parts[suspect.name, suspect.op.location].append(suspect)
    found: list[BackendDependentOp] = []
    for suspects in parts.values():
        axes = {name for suspect in suspects for name in finder.axes_of(suspect)}
        if axes:
            found.append(_entry(suspects[0], axes, program))
    if program.stage == "optimized" and module.lowered:
        found += _rewritten(module.lowered.program, found, finder)
    return found + _platform_branches(module)


def _rewritten(
    lowered: Program, listed: list[BackendDependentOp], finder: "_AxisFinder"
) -> list[BackendDependentOp]:
    """The suspects that the CPU's optimiser rewrote past recognition, with every possible axis."""
    seen = {(each.op, each.source, each.scope) for each in listed}
    entries = (
        _entry(suspect, finder.automatic_axes(suspect.op), lowered)
        for suspect in find_suspects(lowered)
        if suspect.watched
    )
    return [
        each for each in entries if each.axes and (each.op, each.source, each.scope) not in seen
    ]


def _platform_branches(module: Module) -> list[BackendDependentOp]:
    """The calls of `lax.platform_dependent`, whose other branches JAX did not lower at all."""
    lowered = module.lowered
    # Searching the bytes is much quicker than reading the program.
    if not lowered or module.facts.file or b"platform_index" not in bytecode(lowered.mlir):
        return []
    program, difference = lowered.program, "another back end runs another branch"
    calls = {
        op.location: Suspect(op, "platform_dependent", difference)
        for op in program.ops
        # `jnp.diagonal` has a second branch only for use inside a kernel.
        if op.location.primitive == "platform_index" and "jit(diagonal)" not in op.location.name
    }
    axes = _split_axes(module.program)
    # The other branch may do anything with any argument.
    names = tuple(port.name for port in program.arguments)
    return [replace(_entry(call, axes, program), arguments=names) for call in calls.values()]


def _split_axes(program: Program) -> set[str]:
    return {name for name, size in program.mesh.axes if size > 1}


def _entry(suspect: Suspect, axes: set[str], program: Program) -> BackendDependentOp:
    place = place_of(suspect.op, program.definition)
    carried = DerivedArguments(program, [suspect.op]).of(suspect.op)
    return BackendDependentOp(
        op=suspect.name,
        axes=[name for name in program.mesh.shape if name in axes],
        scope=place.scope,
        phase="backward" if place.location.is_backward else "forward",
        in_loop=program.enclosing_loop(suspect.op) is not None,
        source=place.source,
        file=place.file,
        difference=suspect.difference,
        arguments=tuple(program.argument_names[value] for value in carried),
    )


class _AxisFinder:
    """Works out over which mesh axes a suspect could communicate differently."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._split_axes = _split_axes(program)

    def axes_of(self, suspect: Suspect) -> set[str]:
        axes, automatic = set[str](), self.automatic_axes(suspect.op)
        if not automatic:
            return axes
        nearby = self._collectives_next_to(suspect.op)
        if any(collective.kind in suspect.triggers for collective in nearby):
            axes.update(*(self._names(collective.axes) for collective in nearby))
        for value in suspect.watched:
            variance = self._program.variance
            axes |= self._names(variance.axes(variance.of(value)))
        return axes & automatic

    def automatic_axes(self, op: Op) -> set[str]:
        """The axes over which the partitioner, and not a `shard_map`, handles `op`."""
        return self._split_axes - self._manual_axes if is_in_shard_map(op) else self._split_axes

    def _names(self, axes: Iterable[Axis]) -> set[str]:
        """Devices that no mesh axis describes may lie along any of them."""
        names = {axis.name for axis in axes}
        return names if names <= self._split_axes else self._split_axes

    @cached_property
    def _manual_axes(self) -> set[str]:
        """The axes that every `shard_map` of the program leaves to hand-written code."""
        read_lowered = self._program.read_lowered
        if read_lowered is None:
            return set()
        lowered, manual = read_lowered(), set(self._split_axes)
        for edge in lowered.ops_of(["to_local"]):
            axes = edge.manual_axes
            if axes is None:
                # GSPMD writes them in the sharding, and only if some axes are not manual.
                sharding = lowered.sharding(edge.results[0])
                axes = sharding.manual if sharding and sharding.manual else None
            if axes is not None:
                manual &= {axis.name for axis in axes}
        return manual

    @cached_property
    def _collective_at(self) -> dict[Op, Collective]:
        return {site: each for each in self._program.collectives for site in each.sites}

    def _collectives_next_to(self, op: Op) -> list[Collective]:
        """What the partitioner added within `op`, or to reshard its operands and its results."""
        reached = _reach(op, _producers) | _reach(op, _consumers)
        found = (self._collective_at[each] for each in reached if each in self._collective_at)
        return [each for each in found if attribute(each).inserted is not False]


def _reach(start: Op, step: Callable[[Op], list[Op]]) -> set[Op]:
    """The ops that `step` reaches through reshards, and through other parts of the same op."""
    reached, pending = {start}, [start]
    while pending:
        for op in step(pending.pop()):
            if op not in reached and (op.kind in RESHARDING or _is_part_of(op, start)):
                reached.add(op)
                pending.append(op)
    return reached


def _is_part_of(op: Op, whole: Op) -> bool:
    """The partitioner gives the ops that it makes the location of their origin, or none."""
    return not op.bodies and (op.location == whole.location or not op.location.name)


def _producers(op: Op) -> list[Op]:
    values = (value for operand in op.operands for value in sources(operand) or [operand])
    return [value.op for value in values if value.op]


def _consumers(op: Op) -> list[Op]:
    users: list[Op] = []
    for result in op.results:
        for user in result.users:
            carried = continuations(result, user)
            users += [user] if carried is None else [u for value in carried for u in value.users]
    return users
