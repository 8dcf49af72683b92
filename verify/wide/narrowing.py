# pyright: reportUnknownMemberType=false
"""Fails a program that rounds to a narrower type than its reference, which widening forgives.

The types on an output's paths tell where that may be so. Each side then runs in double precision
with its rounding put back, and is compared with its own exact run. A narrow type that loses
nothing, such as that of a mask or of a sum with zeros, is no fault.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...ir.graph import Op, Value
from ...ir.walks import sources
from ...support.errors import BadInput, CompilerFailure
from ..dtypes import BFLOAT16, HALF, SINGLE, Host, is_float
from ..experiment import Experiment, Inconclusive
from ..gaps import distances, root_mean_square, size_of, typical_distance
from ..inputs.seeding import Draw
from ..paths import Path, rounding_of, rounding_of_integers
from ..sites import site_at
from ..trials import Conclusion, Trial
from ..verdict import Failure, Verdict
from .extra_rounding import NOISE_OF_DOUBLES, ExtraRounding, Sides, extra_rounding
from .variant import Variant

_MOST_TIMES_THE_REFERENCES = 4
# One rounding error may be small by chance, and few rankings flip.
_ENOUGH_ELEMENTS = 4096
_MOST_ROUNDS = 32
_NAMES = {SINGLE: "float32", HALF: "float16", BFLOAT16: "bfloat16"}


@dataclass
class _Errors:
    """Sums of squares over the rounds, for one output."""

    ours: float = 0.0
    theirs: float = 0.0
    size: float = 0.0

    @property
    def is_excessive(self) -> bool:
        allowed = _MOST_TIMES_THE_REFERENCES**2 * self.theirs + NOISE_OF_DOUBLES**2 * self.size
        return self.ours > allowed


def narrowing_in(
    experiment: Experiment, first: Trial, paths: Sequence[tuple[Path, Path]], sides: Sides
) -> Conclusion | None:
    """Returns a failure, if there is one."""
    by_value = _narrowing_of_a_value(experiment, first, sides)
    return by_value or _narrowing_of_an_output(experiment, first, paths, sides)


def _narrowing_of_an_output(
    experiment: Experiment, first: Trial, paths: Sequence[tuple[Path, Path]], sides: Sides
) -> Conclusion | None:
    results = [sides.ours.module.program.results[place].value for place in sides.ours.results]
    suspects = {place: gap for place, pair in enumerate(paths) if (gap := _narrower_from(*pair))}
    # Rounding that made the two sides equal is part of what they mean.
    exactly = replace(first.variant, most_trips=experiment.hazards.most_trips)
    if exactly.rounds_only_tables:
        exactly = replace(exactly, rounds_from=None, rounds_only_tables=False, stored_tables=())
    for gap in sorted(set(suspects.values())):
        errors = {place: _Errors() for place in suspects if suspects[place] == gap}
        rounding = replace(exactly, rounds_from=min(gap, exactly.rounds_from or gap))
        seeding = experiment.seeding.as_stored()
        fewest = min(first.results.expected[place].size for place in errors)
        for draw in _draws(experiment, first.draw, fewest):
            inputs = seeding.values(draw)
            exact, rounded = (experiment.run(each, inputs) for each in (exactly, rounding))
            for place, sums in errors.items():
                ours, theirs = paths[place]
                # Where both sides round, either may take another branch by chance.
                may_branch = theirs.rounding >= gap and (ours | theirs).has_steps
                wanted = exact.expected[place]
                got = exact.outputs[place].whole, rounded.outputs[place].whole
                sums.ours += _error(*got, may_branch=may_branch) ** 2
                sums.theirs += _error(wanted, rounded.expected[place], may_branch=may_branch) ** 2
                sums.size += size_of(wanted) ** 2
        for place, sums in errors.items():
            if sums.is_excessive:
                error = math.sqrt(sums.ours / (sums.size or 1))
                name = first.results.outputs[place].name
                verdict = rounds_more(name, results[place], gap, error, experiment.against)
                return Conclusion(verdict, first)
    return _narrowing_of_integers(experiment, first, exactly, paths, results)


def _narrowing_of_a_value(experiment: Experiment, first: Trial, sides: Sides) -> Conclusion | None:
    """Fails one more rounding to a type that the reference has elsewhere."""
    as_stored = experiment.seeding.as_stored().values(first.draw)
    try:
        extra = extra_rounding(sides, first.variant, first.inputs, as_stored)
    except (BadInput, CompilerFailure) as error:
        raise Inconclusive(
            f"whether the program rounds where {experiment.against} does not cannot be told: "
            f"{error}\n  Give a tolerance to compare in the types as written"
        ) from None
    if extra is None:
        return None
    name = first.results.outputs[extra.place].name
    return Conclusion(rounds_value(name, extra, experiment.against), first)


def rounds_value(name: str, extra: ExtraRounding, against: str) -> Verdict:
    """Returns the failure of an output with a value on its way that should not be rounded."""
    gap = max(rounding_of(extra.op, each) for each in extra.op.results)
    return _failure(name, extra.op, gap, extra.error, against, "first")


def _narrowing_of_integers(
    experiment: Experiment,
    first: Trial,
    exactly: Variant,
    paths: Sequence[tuple[Path, Path]],
    results: Sequence[Value],
) -> Conclusion | None:
    """Fails positions that pass through 16 bits, even in a program that computes in 16 bits.

    An integer that only scales a value costs it one more rounding. A position costs far more.
    """
    suspects = [at for at, (ours, theirs) in enumerate(paths) if ours.counting > theirs.counting]
    if not suspects:
        return None
    rounding = replace(exactly, rounds_from=HALF, rounds_only_integers=True)
    for draw in _draws(experiment, first.draw, _ENOUGH_ELEMENTS):
        inputs = experiment.seeding.values(draw)
        exact, rounded = (experiment.run(each, inputs).outputs for each in (exactly, rounding))
        for place in suspects:
            gap, name, wanted = paths[place][0].counting, exact[place].name, exact[place].whole
            may_branch = paths[place][0].has_steps
            error = _error(wanted, rounded[place].whole, may_branch=may_branch)
            error /= size_of(wanted) or 1
            if error > gap:
                against = experiment.against
                verdict = rounds_more(
                    name, results[place], gap, error, against, rounding_of_integers
                )
                return Conclusion(verdict, first)
    return None


def rounds_more(
    name: str,
    result: Value,
    least: float,
    error: float,
    against: str,
    rounding: Callable[[Op, Value], float] = rounding_of,
) -> Verdict:
    """Returns the failure of an output that rounds to a type whose epsilon is `least` or more."""
    return _failure(name, *_nearest_rounding(result, least, rounding), error, against, "last")


def _failure(name: str, op: Op, gap: float, error: float, against: str, which: str) -> Verdict:
    site = site_at(op.kind, op.location)
    message = (
        f"{name} is rounded to {_NAMES.get(gap, 'a float of 8 bits or fewer')} where {against} is "
        f"not, for a relative error of {error:.1e}; if that is meant, give a tolerance that "
        f"allows it\n  the {which} value to be rounded so is that of {site}"
    )
    failure = Failure("rounding", message, name, error=error, source=site.source, first=site)
    return Verdict(False, message, failure)


def _narrower_from(ours: Path, theirs: Path) -> float | None:
    """Returns the least epsilon of the types that only our side may be rounding to."""
    # A bfloat16 function of bfloat16 arguments may well have a float32 reference.
    declared = max(theirs.result, ours.result if ours.result <= theirs.coarsest else 0)
    usual = max(theirs.rounding, declared) or SINGLE
    # As with master weights: the reference rounds too, but not on the way from this argument.
    if declared <= SINGLE < usual and theirs.unrounded & ours.arguments & ~ours.unrounded:
        return HALF
    return 2 * usual if ours.rounding > usual else None


def _draws(experiment: Experiment, first: Draw, elements: int) -> Iterator[Draw]:
    for round in range(min(math.ceil(_ENOUGH_ELEMENTS / max(elements, 1)), _MOST_ROUNDS)):
        yield replace(first, round=round)
    # Small integers fit any float.
    wide = [each for each in experiment.extremes if each.integer_bits]
    for extreme in wide[:2]:
        yield replace(first, extreme=extreme)


def _error(exact: Host, rounded: Host, *, may_branch: bool) -> float:
    apart = distances(exact, rounded)
    if not apart.size or (may_branch and not is_float(exact.dtype)):
        return 0.0
    return typical_distance(apart) if may_branch else root_mean_square(apart)


def _nearest_rounding(
    result: Value, least: float, rounding: Callable[[Op, Value], float]
) -> tuple[Op, float]:
    queue, seen = deque([result]), {result}
    while True:
        value = queue.popleft()
        if value.op and (gap := rounding(value.op, value)) >= least:
            return value.op, gap
        earlier = [*sources(value), *(value.op.operands if value.op else ())]
        queue += (each for each in dict.fromkeys(earlier) if each not in seen)
        seen.update(earlier)
