"""Compares a function with its reference, with both rewritten for double precision."""

from collections.abc import Sequence
from functools import cache

from .dtypes import Host
from .experiment import Experiment
from .inputs.extremes import hazards_in
from .inputs.seeding import Argument, Extreme
from .precision import precision_when_widened
from .references import paired_paths, places_of
from .running import ComparedProgram
from .trials import Conclusion, Results
from .wide.comparison import conclude_widened, first_variant, wide_seeding
from .wide.extra_rounding import Sides
from .wide.variant import Variant


class InDouble:
    def __init__(self, subject: ComparedProgram, reference: ComparedProgram, against: str) -> None:
        """Raises `BadInput` or `CompilerFailure` if either does not compile in double precision."""
        self._written, self._against = (subject, reference), against
        self._places = places_of(subject.names, reference.names, against)
        self._paths = paired_paths(subject, reference, against)
        self._first = first_variant(self._paths)
        self._rewritten = cache(self._rewrite)
        for each in self._rewritten(self._first):
            each.compile()

    def conclude(
        self, arguments: Sequence[Argument], devices: int, extremes: Sequence[Extreme], seed: int
    ) -> Conclusion:
        programs = [each.module.program for each in self._written]
        experiment = Experiment(
            wide_seeding(arguments, devices, self._paths),
            self._run,
            [precision_when_widened(*pair) for pair in self._paths],
            self._against,
            extremes=extremes,
            hazards=hazards_in(programs),
            variant=self._first,
        )
        ours, theirs = self._written
        sides = Sides(ours.computation(range(len(ours.names))), theirs.computation(self._places))
        return conclude_widened(experiment, self._paths, sides, seed)

    def _rewrite(self, variant: Variant) -> list[ComparedProgram]:
        return [each.rewritten(variant) for each in self._written]

    def _run(self, variant: Variant, inputs: list[Host]) -> Results:
        ours, theirs = self._rewritten(variant)
        expected = theirs.outputs(inputs)
        return Results(ours.outputs(inputs), [expected[place].whole for place in self._places])
