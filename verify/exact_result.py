# pyright: reportUnknownMemberType=false
"""Holds expected values that have no IR to widen against the program's exact result.

A type's tolerance has room for a small fault: a lost bias in 16 bits, and another form of GELU even
in float32.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..support.errors import BadInput, CompilerFailure
from .constants import adjustable
from .dtypes import SINGLE, Host, epsilon, in_double, least_step
from .experiment import Experiment, Inconclusive
from .gaps import FEWEST_TO_FIT, distances, fits_16_bits, updated_input, widest_gap
from .inputs.seeding import Argument, Seeding
from .precision import SURELY_ROUNDING, Precision
from .running import ComparedProgram
from .trials import Conclusion, Results, Trial
from .verdict import Verdict
from .wide.fitting import conclude_with_fitted_constants
from .wide.variant import Variant

# Rounding to 16 bits absorbs all but a few of float32's errors, and of a small fault's too.
_BEYOND_HALF_A_STEP = 2e-6
# Two ways to compute in float32 lose about as much as each other.
_TIMES_THE_PROGRAMS = 4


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
    try:
        if not (failure := _against_exact(subject, trial, against, differences).failure):
            return
        name, seen = failure.output, "It differs in double precision too."
    except (BadInput, CompilerFailure) as error:
        seen = f"The program cannot run in double precision: {error}"
    raise Inconclusive(
        f"{name} differs from {against} within its type's tolerance, where a small fault and the "
        f"reference's rounding look the same. {seen}\n  A reference that JAX can trace tells them "
        f"apart. To accept either, give --tolerance {max(differences.values()):.2g}"
    )


def beside_rounded(
    subject: ComparedProgram,
    trial: Trial,
    against: str,
    precisions: Sequence[Precision | None],
    vouched_for: Collection[int],
) -> Conclusion | None:
    """Judges, on unusual inputs, the outputs that a reference rounds to 16 bits at its end."""
    differences = doubtful_differences(trial, precisions, vouched_for)
    rounded = {at: differences[at] for at in rounded_places(trial, differences)}
    try:
        check_expected_is_exact(subject, trial, f"{against} on {trial.draw.extreme}", rounded)
    except Inconclusive:
        judged = [each if at in rounded else None for at, each in enumerate(precisions)]
        as_written = Experiment(
            _as_given(trial),
            lambda _variant, _inputs: trial.results,
            judged,
            against,
            is_second_opinion=True,
        )
        if (verdict := as_written.conclude(trial.draw.seed).verdict).passed:
            raise
        return Conclusion(verdict, trial)
    return None


def check_no_choice_flipped(subject: ComparedProgram, failed: Conclusion, against: str) -> None:
    """Refuses to fail a program that is right in float64, and whose rounding can flip a choice."""
    failure, everywhere = failed.verdict.failure, range(len(subject.names))
    if not (failure and failure.kind == "value" and failure.output):
        return
    if not subject.paths[subject.names.index(failure.output)].has_steps:
        return
    try:
        is_right = _against_exact(subject, failed.trial, against, everywhere).passed
    except (BadInput, CompilerFailure):
        return
    if is_right:
        raise Inconclusive(
            f"{failure.message}\n  In double precision they agree, so rounding may have changed a "
            "comparison or a top-k. Give a reference that JAX can trace, or use float32"
        )


def rounded_places(trial: Trial, places: Collection[int]) -> set[int]:
    """Returns those whose expected values were rounded to 16 bits, as the outputs are."""
    outputs, expected = trial.results
    narrow = (at for at in places if epsilon(outputs[at].whole.dtype) > SINGLE)
    return {at for at in narrow if fits_16_bits(expected[at])}


def _against_exact(
    subject: ComparedProgram, trial: Trial, against: str, places: Collection[int]
) -> Verdict:
    (outputs, expected), rounded = trial.results, rounded_places(trial, places)
    rewritten = cache(subject.rewritten)

    def run(variant: Variant, inputs: list[Host]) -> Results:
        exact, before_rounding = rewritten(variant).outputs(inputs), list(expected)
        for at in rounded:
            dtype = outputs[at].whole.dtype
            before_rounding[at] = _nearest_that_rounds_to(expected[at], exact[at].whole, dtype)
        return Results(exact, before_rounding)

    @cache
    def exact_outputs() -> list[Host]:
        return [each.whole for each in rewritten(Variant()).outputs(trial.inputs)]

    def precision(place: int) -> Precision:
        tolerance = _BEYOND_HALF_A_STEP if place in rounded else SURELY_ROUNDING
        if subject.paths[place].coarsest <= SINGLE:
            own = _error(outputs[place].whole, exact_outputs()[place], trial)
            tolerance = max(tolerance, _TIMES_THE_PROGRAMS * own)
        return Precision(tolerance, SINGLE, is_stated=True)

    precisions = [precision(at) if at in places else None for at in range(len(outputs))]
    experiment = Experiment(_as_given(trial), run, precisions, against, is_second_opinion=True)
    long = (at for at in places if expected[at].size >= FEWEST_TO_FIT)
    constants = adjustable({each for at in long for each in subject.paths[at].constants}, ())
    return conclude_with_fitted_constants(experiment, constants, trial.draw.seed).verdict


def _as_given(trial: Trial) -> Seeding:
    return Seeding([Argument(each.shape, each.dtype, given=each) for each in trial.inputs], 1)


def _error(got: Host, wanted: Host, trial: Trial) -> float:
    """Returns what a tolerance for float32 would have to allow."""
    state = updated_input(wanted, trial.inputs)
    gap = widest_gap(got, wanted, Precision(SURELY_ROUNDING, SINGLE), state)
    return gap.relative if gap else 0.0


def _nearest_that_rounds_to(rounded: Host, exact: Host, dtype: Any) -> Host:
    """Returns the numbers nearest to `exact` that the type stores as `rounded`."""
    wide = in_double(rounded)
    step = np.where(wide == 0, 0, np.ldexp(epsilon(dtype) / 2, np.frexp(wide)[1]))
    half_a_step = np.maximum(step, least_step(dtype)) / 2
    return np.clip(in_double(exact), wide - half_a_step, wide + half_a_step)
