# pyright: reportUnknownMemberType=false
"""Strengthens a comparison in the types as written, as with saved outputs or a NumPy reference."""

import math
from collections.abc import Collection, Sequence

from ..support.errors import BadInput, CompilerFailure
from .dtypes import HALF, SINGLE, epsilon
from .experiment import Inconclusive
from .gaps import (
    distances,
    overall_size,
    root_mean_square,
    rounding_of_update,
    size_of,
    updated_input,
)
from .inputs.seeding import Extreme
from .precision import Precision
from .running import ComparedProgram
from .traces import Trace
from .trials import Conclusion, Trial
from .wide.extra_rounding import growing_roundings, loss_by, rounded_statistics
from .wide.loops import open_loops
from .wide.narrowing import rounds_more, rounds_value
from .wide.saturation import SATURATE
from .wide.variant import Variant

_PERIODIC = frozenset({"sine", "cosine", "tan"})
_MAGNIFY_ROUNDING = frozenset({*SATURATE, *_PERIODIC, "power"})
_MOST_GAIN_OF_AN_ANGLE = 30
# Two runs that both round to 16 bits are hardly ever so unlike, even in a single number.
_TIMES_THE_REFERENCES = 300


def extremes_as_written(
    extremes: Sequence[Extreme], sides: Sequence[ComparedProgram]
) -> list[Extreme]:
    """Returns those that right programs agree on with no rewriting."""
    programs = [side.module.program for side in sides]
    is_narrow = any(path.coarsest >= HALF for side in sides for path in side.paths)
    is_fragile = any(open_loops(p) or not _MAGNIFY_ROUNDING.isdisjoint(p.kinds) for p in programs)
    if is_narrow or is_fragile:
        return [each for each in extremes if each.has_padding or each.has_repeats]
    return list(extremes)


def extremes_in_double(extremes: Sequence[Extreme], subject: ComparedProgram) -> list[Extreme]:
    """Returns those to try with a NumPy reference, whose constants and loops stay as they are."""
    program = subject.module.program
    most = _MOST_GAIN_OF_AN_ANGLE if _PERIODIC.intersection(program.kinds) else math.inf
    most = 1 if open_loops(program) else most
    scaled = [each for each in extremes if each.gain != 1 and each.gain <= most]
    return [*(each for each in extremes if each.has_padding or each.has_repeats), *scaled]


def check_updates_show(
    trial: Trial, precisions: Sequence[Precision | None], vouched_for: Collection[int]
) -> None:
    """Refuses to pass 16-bit weights whose change is lost in their rounding.

    Another output of the same shape, such as a gradient or a moment, is taken to show the change.
    """
    outputs, expected = trial.results

    def is_hidden(place: int) -> bool:
        precision, wanted = precisions[place], expected[place]
        if not precision or precision.epsilon <= SINGLE or place in vouched_for or wanted.size < 2:
            return False
        if (state := updated_input(wanted, trial.inputs)) is None:
            return False
        rounding = rounding_of_update(outputs[place].whole, wanted, state, precision)
        return overall_size(distances(wanted, state)) < size_of(rounding)

    hidden = list(filter(is_hidden, range(len(outputs))))
    shown = {each.shape for place, each in enumerate(expected) if place not in hidden}
    for place in (each for each in hidden if expected[each].shape not in shown):
        raise Inconclusive(
            f"{outputs[place].name} differs from an argument by less than its rounding, so a wrong "
            "update would pass too; return the gradients as well, or give a reference that JAX can "
            "trace, or a tolerance"
        )


def growing_rounding(
    subject: ComparedProgram, trial: Trial, against: str, places: Sequence[int]
) -> Conclusion | None:
    """Fails a 16-bit accumulator, angle or statistic, in outputs that the reference keeps wide."""
    if all(subject.paths[place].rounding < HALF for place in places):
        return None
    trace = Trace(subject.computation(places))
    suspects = [*growing_roundings(trace), *rounded_statistics(trace)]
    extra = loss_by(suspects, trace, Variant(), trial.inputs)
    if extra is None:
        return None
    return Conclusion(rounds_value(subject.names[places[extra.place]], extra, against), trial)


def narrowing_beside_values(
    subject: ComparedProgram, trial: Trial, against: str
) -> Conclusion | None:
    """Fails an output that is rounded to a type of the program's own choice, if that shows.

    It shows when the expected values are far closer to the program's exact result than its own.
    """
    suspects: list[int] = []
    for place, path in enumerate(subject.paths):
        read = (each for at, each in enumerate(trial.inputs) if path.arguments >> at & 1)
        given = max((epsilon(each.dtype) for each in read), default=0.0)
        # With no matmul to speed up, a wide result is meant to have its digits.
        is_wide = 0 < path.result <= SINGLE and not path.matmuls
        if path.rounding >= HALF and given and (is_wide or path.rounding > given):
            suspects.append(place)
    if not suspects:
        return None
    for place, (ours, theirs) in _losses(subject, trial, against, suspects).items():
        output, wanted = trial.results.outputs[place], trial.results.expected[place]
        error = ours / (size_of(wanted) or 1)
        if ours > _TIMES_THE_REFERENCES * theirs and error > HALF / _TIMES_THE_REFERENCES:
            verdict = rounds_more(output.name, subject.results[place], HALF, error, against)
            return Conclusion(verdict, trial)
    return None


def _losses(
    subject: ComparedProgram, trial: Trial, against: str, places: Collection[int]
) -> dict[int, tuple[float, float]]:
    """Returns how far each output, and its expected value, is from the program's exact result."""
    try:
        exact = subject.rewritten(Variant()).outputs(trial.inputs)
    except (BadInput, CompilerFailure) as error:
        raise BadInput(
            f"the program rounds to 16 bits or fewer, and whether {against} does too cannot be "
            f"told, since it cannot run in double precision: {error}\n  Give a tolerance"
        ) from None
    outputs, expected = trial.results
    return {
        place: (
            root_mean_square(distances(outputs[place].whole, exact[place].whole)),
            root_mean_square(distances(expected[place], exact[place].whole)),
        )
        for place in places
    }
