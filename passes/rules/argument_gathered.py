from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ...ir.collective import Collective
from ...ir.graph import Value
from ...ir.program import Program
from ...ir.stage import BEFORE_PARTITIONING
from ...ir.unknown_collectives import unknown_collective_ops
from ...support.errors import BadInput, unknown
from ...support.names import matches, plain
from ..analyses.attribution import attribute
from ..analyses.batch import Batch
from ..analyses.call_sites import CallSites
from ..analyses.derived import DerivedArguments
from ..analyses.flow import first_computing_users
from ..analyses.step_costs import traffic_cost
from ..diagnosis import SymptomRule
from ..symptom import Symptom


@dataclass(frozen=True)
class ArgumentGathered(SymptomRule):
    """An argument, such as a weight, is gathered.

    It is a note, since FSDP gathers weights on purpose. `--forbid-gather 'GLOB[:AXIS]'` makes it
    an error at any size for the arguments that must never travel, as in `'*experts*:expert'`.
    A policy follows the argument through arithmetic, concatenation, padding, stacking, loops and
    calls, and covers every kind of collective that carries it across an axis that shards it.
    """

    name = "argument-gathered"
    forbid_gather: tuple[str, ...] = ()

    def why_not(self, program: Program) -> str | None:
        is_early = program.stage in BEFORE_PARTITIONING
        return "it needs the partitioned program" if is_early and self.forbid_gather else None

    def symptoms(self, program: Program) -> Iterator[Symptom]:
        policies = [_policy(program, text) for text in self.forbid_gather]
        weights = _named_weights(program, [glob for glob, _ in policies])
        sites = CallSites(program, weights=weights) if weights else program.analysis(CallSites)
        for collective in program.collectives:
            gathered = [name for site in sites.of(collective) for name in site.gathers]
            axes = [axis.name for axis in collective.axes]
            globs = [glob for glob, axis in policies if axis is None or axis in axes]
            advice = (
                "the argument travels instead of the activations; unless that is meant, as in "
                f"FSDP, constrain the activations that meet it so that {','.join(axes)} shards "
                "the same dimension"
            )
            if forbidden := _matching(gathered, globs):
                yield self.symptom(
                    "error",
                    collective,
                    f"a policy forbids gathering {plain(forbidden)}",
                    advice,
                    cause=(tuple(axes), *(glob for glob in globs if matches(forbidden, glob))),
                )
            elif collective.bytes >= self.min_bytes and _is_gather_of(
                program, collective, gathered
            ):
                symptom = self.symptom(
                    "note",
                    collective,
                    "an argument is gathered",
                    advice,
                    cause=tuple(axes),
                    cost=traffic_cost(program, collective),
                )
                yield replace(symptom, tensor=gathered[0])
        for op in unknown_collective_ops(program) if policies else ():
            if forbidden := _matching(sites.of_unknown(op).gathers, [glob for glob, _ in policies]):
                yield self.symptom(
                    "error",
                    op,
                    f"{op.target or op.name} looks like a collective, and is given "
                    f"{plain(forbidden)}, which a policy forbids gathering",
                    "check the program before it is lowered to this op",
                    cause=op.target or op.name,
                )


def _named_weights(program: Program, globs: list[str]) -> list[Value]:
    """The arguments that the policies name. `*` takes in the batch too, so it tells nothing."""
    telling = [glob for glob in globs if glob != "*"]
    return [port.value for port in program.arguments if _matching([port.name], telling)]


def _is_gather_of(program: Program, collective: Collective, carried: list[str]) -> bool:
    """Whether it gathers an argument, and not an activation or an update that is made from one."""
    if collective.kind != "all_gather" or not carried:
        return False
    if attribute(collective).argument or not program.is_per_device:
        return True
    if all(op.kind == "return" for _, op in first_computing_users(collective.op.results)):
        return False
    over, split_by = program.variance.mask(collective.axes), program.analysis(_argument_axes)
    batch = program.analysis(Batch).names
    if not any(split_by[name] & over and name not in batch for name in carried):
        return False
    # An input times closed-over weights looks like a rotated weight. Only a policy tells which.
    return any(map(program.analysis(_stepwise).of, collective.sites))


def _stepwise(program: Program) -> DerivedArguments:
    return DerivedArguments(program, program.collective_ops, from_origins=False)


def _argument_axes(program: Program) -> dict[str, int]:
    return {port.name: program.variance.of(port.value) for port in program.arguments}


def _matching(names: Iterable[str], globs: list[str]) -> str | None:
    return next((name for name in names for glob in globs if matches(name, glob)), None)


def _policy(program: Program, text: str) -> tuple[str, str | None]:
    glob, colon, axis = text.partition(":")
    if not any(matches(port.name, glob) for port in program.arguments):
        raise BadInput(f"--forbid-gather: {glob!r} matches no argument")
    if colon and axis not in program.mesh.shape:
        raise unknown("mesh axis in --forbid-gather", axis, program.mesh.shape)
    return glob, axis or None
