# pyright: reportUnknownMemberType=false
"""Runs a region's old and new ops on the same inputs, each distinct region once."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ...ir.module import Module
from ...ir.program import Program
from ...support.errors import BadInput, CompilerFailure
from ..dtypes import SINGLE, Host, is_float, numpy_dtype
from ..execution import Runnable
from ..experiment import Experiment
from ..inputs.domains import domains_of
from ..inputs.extremes import PAST_LIMITS, extremes_for, hazards_in
from ..inputs.seeding import Argument, Extreme, Seeding
from ..paths import Path, result_paths
from ..precision import Precision, precision_by_reference, precision_when_widened, tolerance_of
from ..size import LARGE, SMALL
from ..traces import Computation
from ..trials import Results
from ..verdict import Verdict
from ..wide.comparison import conclude_widened, first_variant, wide_seeding
from ..wide.extra_rounding import Sides
from ..wide.variant import Variant
from .by_device import AGAINST, by_device
from .region import Region
from .region_kinds import (
    IN_BYTES,
    fits,
    has_limits,
    in_bytes,
    may_overflow,
    narrower_dtypes,
    old_dtypes,
    only_moves_data,
)
from .replication import Replication
from .shrinking import shrunk
from .signatures import is_gspmd_edge

_SHRUNK_SIZES = (31, 7, 3)
_MASKS = ("select", "and", "or")
_RUNS_WITH_MASKS = 4
_GROWTHS = (2, 4)


@dataclass(frozen=True)
class RegionOutcome:
    """What running a region showed. With neither a difference nor an obstacle, it is equal."""

    difference: str | None = None
    obstacle: str | None = None
    error: float = 0.0
    allowed: float = 0.0
    narrows_to: frozenset[str] = frozenset()
    """The types of the new ops that are narrower than any of the old ones."""

    @property
    def is_equal(self) -> bool:
        return self.difference is None and self.obstacle is None


class RegionRuns:
    def __init__(self, old: Module, new: Module, seed: int, tolerance: float | None) -> None:
        self._old, self._new, self._seed, self._tolerance = old, new, seed, tolerance
        self._replication = Replication(old)
        self._outcomes: dict[Hashable, RegionOutcome] = {}
        self.equal: dict[Hashable, RegionOutcome] = {}
        """The distinct regions that were shown to be equal."""

    def compare(self, region: Region, *, may_be_large: bool) -> RegionOutcome:
        """A difference stands only if it is still there when the inputs' own ops are run too."""
        outcome = self._once(region, may_be_large)
        if outcome.obstacle and may_be_large:
            general = self._once(region.with_tables_as_inputs(), may_be_large)
            return general if general.is_equal else outcome
        if not outcome.difference:
            return outcome
        bridged = region.bridged()
        if len(bridged.nodes) > len(region.nodes) and not outcome.narrows_to:
            if (second := self._once(bridged, may_be_large=False)).is_equal:
                return second
            if second.obstacle and {region.old, region.new} & {*region.inputs} - {*bridged.inputs}:
                # One side was only an input, so nothing of it has been run.
                return self._once(bridged, may_be_large)
        kept = outcome.narrows_to
        for steps in _GROWTHS:
            smaller = len(region.nodes)
            for _ in range(steps):
                region = region.grown()
            if len(region.nodes) > smaller:
                grown = self._once(region, may_be_large=False, kept=kept)
                if grown.is_equal:
                    return grown
        return outcome

    def _once(
        self, region: Region, may_be_large: bool, kept: frozenset[str] = frozenset()
    ) -> RegionOutcome:
        """The types in `kept` are not widened."""
        copies = [(0,)] * len(region.inputs)
        if region.is_per_device:
            copies = [self._replication.copies(term.value) for term in region.inputs]
        key = (region.structure, *copies, may_be_large, kept)
        if key not in self._outcomes:
            try:
                self._outcomes[key] = self._run(region, copies, may_be_large, kept)
            except (BadInput, CompilerFailure) as error:
                self._outcomes[key] = RegionOutcome(obstacle=str(error))
            if self._outcomes[key].is_equal:
                self.equal[key] = self._outcomes[key]
        return self._outcomes[key]

    def _run(
        self,
        region: Region,
        copies: list[tuple[int, ...]],
        may_be_large: bool,
        kept: frozenset[str],
    ) -> RegionOutcome:
        if self._old.program.stage == "optimized":
            raise BadInput("optimized HLO cannot be compiled again")
        if any(map(is_gspmd_edge, region.ops)):
            raise BadInput("it crosses the edge of a shard_map that was lowered for GSPMD")
        real = region.as_module(self._old, [self._new])
        module = real
        for most in () if may_overflow(real.program) else _SHRUNK_SIZES:
            if not fits(module, SMALL):
                module = shrunk(real, most)
        is_in_bytes = not fits(module, LARGE if may_be_large else SMALL)
        is_widened = not is_in_bytes and self._tolerance is None
        if is_in_bytes:
            module = in_bytes(module, IN_BYTES if may_be_large else SMALL)
        program = module.program
        old, new = result_paths(program)
        experiment = self._experiment(module, (new, old), copies, is_widened, kept)
        # Bytes can be equal by chance, and a mask can hide a difference by chance.
        runs = 2 if is_in_bytes else 1
        if any(kind in program.kinds for kind in _MASKS):
            runs = _RUNS_WITH_MASKS
        placed = partial(_placed, program, copies)
        sides = Sides(*(Computation(module, [at], placed) for at in (1, 0)), is_pass=True)
        outcome = RegionOutcome()
        for seed in range(self._seed, self._seed + runs):
            if is_widened:
                verdict = conclude_widened(experiment, [(new, old)], sides, seed).verdict
            else:
                verdict = experiment.conclude(seed).verdict
            if failure := verdict.failure:
                narrows_to = narrower_dtypes(real.program, rounds_more=failure.kind == "rounding")
                difference = _difference(verdict, real.program, program)
                if narrows_to and failure.kind != "rounding":
                    types = " and ".join(sorted(narrows_to))
                    difference += f"; the pass rounds to {types}, which the original does not"
                return RegionOutcome(difference, narrows_to=narrows_to)
            outcome = RegionOutcome(
                error=verdict.largest_error or 0, allowed=verdict.tolerance or 0
            )
        return outcome

    def _experiment(
        self,
        module: Module,
        paths: tuple[Path, Path],
        copies: list[tuple[int, ...]],
        is_widened: bool,
        kept: frozenset[str],
    ) -> Experiment:
        """`paths` are those of the new value and of the old."""
        program, devices = module.program, self._old.program.devices
        first = first_variant([paths], old_dtypes(program) - kept)
        arguments = list(_arguments(program, copies))
        if is_widened:
            precision, extremes = (
                precision_when_widened(*paths),
                _extremes(program, paths, arguments),
            )
            seeding = wide_seeding(arguments, devices, [paths])
        else:
            precision, extremes = precision_by_reference(*paths, self._tolerance), []
            seeding = Seeding(arguments, devices)
        if only_moves_data(program):
            precision = Precision(0.0, reads_arguments=precision.reads_arguments)
            seeding = Seeding(_tagged(seeding.arguments), devices)
        if kept:
            # The ops in those types are shared, so their rounding is the same on both sides.
            precision = Precision(tolerance_of(SINGLE, 0))

        @cache
        def compiled(variant: Variant) -> Runnable:
            return Runnable(variant.of(module) if is_widened else module)

        def placed(variant: Variant, inputs: list[Host]) -> list[Host]:
            return _placed(program, copies, compiled(variant), inputs)

        def run(variant: Variant, inputs: list[Host]) -> Results:
            before, after = compiled(variant).run(placed(variant, inputs))
            if not program.is_per_device:
                one, other = compiled(variant).results
                before, after = other.cut(one.join(before)), other.without_padding(after)
            return Results([by_device("it", after, before)], [before])

        compiled(first)  # Before any inputs are drawn, since it may not fit.
        return Experiment(
            seeding,
            run,
            [precision],
            AGAINST,
            is_by_device=True,
            states=partial(placed, first),
            extremes=extremes,
            hazards=hazards_in([program]),
            variant=first,
        )


def _extremes(
    program: Program, paths: tuple[Path, Path], arguments: Sequence[Argument]
) -> list[Extreme]:
    extremes = extremes_for([paths], arguments, spares_weights=False)
    if has_limits(program):
        extremes += map(Extreme, PAST_LIMITS)
    return list(dict.fromkeys(extremes))


def _arguments(program: Program, copies: Sequence[tuple[int, ...]]) -> Iterator[Argument]:
    """Each has a first dimension for the distinct copies that the devices have."""
    for port, domain, numbers in zip(program.arguments, domains_of(program), copies, strict=True):
        shape = (max(numbers) + 1, *(size or 0 for size in port.value.type.shape))
        yield Argument(shape, numpy_dtype(port.value.type.dtype), domain)


def _placed(
    program: Program, copies: Sequence[tuple[int, ...]], runnable: Runnable, inputs: Sequence[Host]
) -> list[Host]:
    if not program.is_per_device:
        return runnable.cut([each[0] for each in inputs])
    return [_on_devices(*pair) for pair in zip(runnable.cast(inputs), copies, strict=True)]


def _on_devices(distinct: Host, copies: tuple[int, ...]) -> Host:
    return distinct if copies == tuple(range(len(distinct))) else distinct[list(copies)]


def _tagged(arguments: Sequence[Argument]) -> list[Argument]:
    """Gives every element of the data a number of its own, where the type has room for that."""
    tagged: list[Argument] = []
    start: int = 1
    for argument in arguments:
        has_room = argument.dtype.itemsize >= (8 if is_float(argument.dtype) else 4)
        if has_room and not argument.domain.indices:
            tags = np.arange(start, start + argument.size).astype(argument.dtype)
            start += argument.size
            tagged.append(replace(argument, given=tags.reshape(argument.shape)))
        else:
            tagged.append(argument)
    return tagged


def _difference(verdict: Verdict, real: Program, run: Program) -> str:
    was, now = real.results[0].value.type, run.results[0].value.type
    if was.shape != now.shape or now.dtype == "s8" != was.dtype:
        return f"{verdict.summary}; {was} was run as {now}"
    return verdict.summary
