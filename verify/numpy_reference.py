# pyright: reportUnknownMemberType=false
"""Compares a program with a reference that JAX cannot trace, in double precision.

NumPy code computes in the type of its arguments, unless it says otherwise. So the reference is
called on doubles, and counts for each output that it then gives as a smooth function of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from ..support.errors import BadInput, CompilerFailure
from .constants import adjustable
from .dtypes import BFLOAT16, DOUBLE, HALF, SINGLE, Host, epsilon, in_double, is_float
from .experiment import Experiment
from .gaps import change_of, distances, overall_size, size_of, typical_distance, updated_input
from .inputs.seeding import Argument, Seeding
from .paths import Path
from .precision import Precision, tolerance_of
from .running import ComparedProgram
from .traces import stirred
from .trials import Conclusion, Results, Trial
from .wide.fitting import MOST_CONSTANTS, conclude_with_fitted_constants
from .wide.variant import Variant

# Five points this far apart span a step of bfloat16.
_STEP = BFLOAT16 / 4
_FOURTH_DIFFERENCE = {-2: 1, -1: -4, 0: 6, 1: -4, 2: 1}
_MOST_ROUNDING = 0.1
_TIMES_THE_ROUGHNESS = 4

Reference = Callable[[Sequence[Host]], list[Host]]


def compare_in_double(
    subject: ComparedProgram, reference: Reference, written: Trial, against: str
) -> tuple[Conclusion | None, set[int]]:
    """Returns a failure, if there is one, and the places of the outputs that were compared.

    `written` is a trial that passed in the types as written.
    """
    inputs = stirred(written.inputs)
    precisions = {
        place: precision
        for place, roughness in _roughness(reference, inputs, written.results.expected).items()
        if (precision := _precision(subject.paths[place], roughness))
    }
    places = set(precisions)
    if not places:
        return None, places
    rewritten, expected = cache(subject.rewritten), reference(inputs)
    experiment = Experiment(
        Seeding([Argument(each.shape, each.dtype, given=each) for each in inputs], 1),
        lambda variant, given: Results(
            rewritten(variant).outputs(given),
            expected if all(map(np.array_equal, given, inputs)) else reference(given),
        ),
        [precisions.get(place) for place in range(len(subject.paths))],
        against,
        is_second_opinion=True,
    )
    constants = adjustable({each for at in places for each in subject.paths[at].constants}, ())
    failures: list[Conclusion] = []
    try:
        # The reference may round a table that the program computes and then rounds.
        for variant in (Variant(), Variant(rounds_from=HALF, rounds_only_tables=True)):
            reading = replace(experiment, variant=variant)
            verdict, trial = conclude_with_fitted_constants(reading, constants, written.draw.seed)
            if verdict.passed:
                return None, places
            failures.append(Conclusion(verdict, trial._replace(draw=written.draw)))
    except (BadInput, CompilerFailure):
        return None, set()
    return failures[0], places


def _can_be_widened(path: Path) -> bool:
    coarse = [each for each in path.constants if each.epsilon > SINGLE and each.is_rounded]
    can_be_fitted = len(coarse) <= MOST_CONSTANTS and not any(each.elements for each in coarse)
    return can_be_fitted and not (path.reads_bits or path.fixed or path.quantised or path.counting)


def _precision(path: Path, roughness: float) -> Precision | None:
    """Leaves room for what the reference has in float32. Returns None if it rounds more."""
    least = tolerance_of(SINGLE, 0)
    most = HALF if path.coarsest > SINGLE else least
    if not (roughness <= most and _can_be_widened(path)):
        return None
    tolerance = min(max(least, _TIMES_THE_ROUGHNESS * roughness), most)
    return Precision(tolerance, DOUBLE, constant_error=SINGLE, has_single_constants=True)


def _roughness(
    reference: Reference, inputs: Sequence[Host], as_written: Sequence[Host]
) -> dict[int, float]:
    """Returns how much each output jumps as the inputs move along a line, as rounding makes it."""
    random = np.random.default_rng(0)
    slopes = [random.uniform(1, 2, x.shape) * random.choice([-1, 1], x.shape) for x in inputs]

    def moved(steps: int) -> list[Host]:
        pairs = zip(inputs, slopes, strict=True)
        return [x * (1 + steps * _STEP * by) if is_float(x.dtype) else x for x, by in pairs]

    try:
        runs = {steps: reference(moved(steps)) for steps in _FOURTH_DIFFERENCE}
    except BadInput:
        return {}  # It takes only the types that it was written for.

    def roughness(place: int) -> float:
        wanted = runs[0][place]
        if not 0 < epsilon(wanted.dtype) <= SINGLE or wanted.shape != as_written[place].shape:
            return math.inf
        apart = typical_distance(distances(wanted, as_written[place]))
        if apart > _MOST_ROUNDING * size_of(wanted) or np.array_equal(wanted, runs[1][place]):
            return math.inf
        with np.errstate(all="ignore"):
            bend = sum(
                times * in_double(runs[steps][place]) for steps, times in _FOURTH_DIFFERENCE.items()
            )
        state = updated_input(wanted, inputs)
        signal = size_of(wanted if state is None else change_of(wanted, state))
        return overall_size(np.asarray(bend)) / signal if signal else math.inf

    return {place: roughness(place) for place, each in enumerate(as_written) if each.size}
