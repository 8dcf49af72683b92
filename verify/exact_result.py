# pyright: reportUnknownMemberType=false
"""Holds expected values that have no IR to widen against the program's exact result.

A type's tolerance has room for a small fault: a lost bias in 16 bits, and another form of GELU even
in float32.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

import numpy as np

from ..support.errors import BadInput, CompilerFailure
from .constants import adjustable
from .dtypes import SINGLE, Host, epsilon, in_double
from .experiment import Experiment, Inconclusive
from .gaps import distances, fits_16_bits, updated_input, widest_gap
from .inputs.seeding import Argument, Seeding
from .precision import SURELY_ROUNDING, Precision
from .running import ComparedProgram
from .trials import Results, Trial
from .verdict import Verdict
from .wide.fitting import conclude_with_fitted_constants
from .wide.variant import Variant

# Rounding to 16 bits absorbs all but a few of float32's errors, and of a small fault's too.
_BEYOND_HALF_A_STEP = 2e-6
# Two ways to compute in float32 lose about as much as each other.
_TIMES_THE_PROGRAMS = 4
_BETTER_REFERENCE = "Give a reference that JAX can trace, or one that rounds less"


def doubtful_differences(
    trial: Trial, precisions: Sequence[Precision | None], vouched_for: Collection[int]
) -> dict[int, float]:
    """Returns each output that has passed only by its type's tolerance, with that tolerance."""
    outputs, expected = trial.results

    def is_doubtful(place: int, precision: Precision) -> bool:
        got, wanted = outputs[place].whole, expected[place]
        if precision.epsilon == SINGLE:
            return _error(got, wanted, trial) > SURELY_ROUNDING
        return precision.epsilon > SINGLE and bool(distances(got, wanted).any())

    return {
        place: precision.tolerance
        for place, precision in enumerate(precisions)
        if precision and place not in vouched_for and is_doubtful(place, precision)
    }


def check_expected_is_exact(
    subject: ComparedProgram, trial: Trial, against: str, differences: Mapping[int, float]
) -> None:
    """Refuses to pass unless each is the program's result in float64, but for a last rounding."""
    if not differences:
        return
    name = subject.names[next(iter(differences))]
    remedy = f"state how much may differ, as in --tolerance {max(differences.values()):.2g}"
    try:
        if not (failure := _against_exact(subject, trial, against, differences).failure):
            return
        name, remedy = failure.output, f"{_BETTER_REFERENCE}, or {remedy}"
    except (BadInput, CompilerFailure) as error:
        remedy = f"The program cannot run in double precision: {error}\n  So {remedy}"
    raise Inconclusive(
        f"{name} differs from {against} within its type's tolerance; that may be rounding, but a "
        f"small fault would look the same. {remedy}"
    )


def _against_exact(
    subject: ComparedProgram, trial: Trial, against: str, places: Collection[int]
) -> Verdict:
    outputs, expected = trial.results
    gaps = {
        at: epsilon(outputs[at].whole.dtype)
        for at in places
        if epsilon(outputs[at].whole.dtype) > SINGLE and fits_16_bits(expected[at])
    }
    rewritten = cache(subject.rewritten)

    def run(variant: Variant, inputs: list[Host]) -> Results:
        exact, before_rounding = rewritten(variant).outputs(inputs), list(expected)
        for at, gap in gaps.items():
            before_rounding[at] = _nearest_that_rounds_to(expected[at], exact[at].whole, gap)
        return Results(exact, before_rounding)

    @cache
    def exact_outputs() -> list[Host]:
        return [each.whole for each in rewritten(Variant()).outputs(trial.inputs)]

    def precision(place: int) -> Precision:
        tolerance = _BEYOND_HALF_A_STEP if place in gaps else SURELY_ROUNDING
        if subject.paths[place].coarsest <= SINGLE:
            own = _error(outputs[place].whole, exact_outputs()[place], trial)
            tolerance = max(tolerance, _TIMES_THE_PROGRAMS * own)
        return Precision(tolerance, SINGLE, is_stated=True)

    precisions = [precision(at) if at in places else None for at in range(len(outputs))]
    seeding = Seeding([Argument(each.shape, each.dtype, given=each) for each in trial.inputs], 1)
    experiment = Experiment(seeding, run, precisions, against, is_second_opinion=True)
    constants = adjustable({each for at in places for each in subject.paths[at].constants}, ())
    return conclude_with_fitted_constants(experiment, constants, trial.draw.seed).verdict


def _error(got: Host, wanted: Host, trial: Trial) -> float:
    """Returns what a tolerance for float32 would have to allow."""
    state = updated_input(wanted, trial.inputs)
    gap = widest_gap(got, wanted, Precision(SURELY_ROUNDING, SINGLE), state)
    return gap.relative if gap else 0.0


def _nearest_that_rounds_to(rounded: Host, exact: Host, gap: float) -> Host:
    """Returns the numbers nearest to `exact` that a type with this epsilon stores as `rounded`."""
    wide = in_double(rounded)
    half_a_step = np.where(wide == 0, 0, np.ldexp(gap / 4, np.frexp(wide)[1]))
    return np.clip(in_double(exact), wide - half_a_step, wide + half_a_step)
