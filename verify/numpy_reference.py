# pyright: reportUnknownMemberType=false
"""Compares a program with a reference that JAX cannot trace, in double precision.

NumPy code computes in the type of its arguments, unless it says otherwise. So the reference is
called on doubles, and counts for each output that it then gives as a smooth function of them.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ..support.errors import BadInput, CompilerFailure
from .constants import adjustable
from .dtypes import BFLOAT16, DOUBLE, HALF, SINGLE, Host, epsilon, in_double, is_float
from .experiment import Experiment
from .gaps import (
    FEWEST_TO_FIT,
    change_of,
    distances,
    overall_size,
    size_of,
    typical_distance,
    updated_input,
)
from .inputs.seeding import Argument, Seeding
from .outputs import Output
from .paths import Path
from .precision import SURELY_ROUNDING, Precision, tolerance_of
from .running import ComparedProgram
from .traces import stirred
from .trials import Conclusion, Results, Run, Trial
from .wide.fitting import MOST_CONSTANTS, conclude_with_fitted_constants
from .wide.variant import Variant

# Five points this far apart span a step of bfloat16.
_STEP = BFLOAT16 / 4
# These span a few steps of float32, and hardly ever the corner of a clip.
_FINE_STEP = 4 * SINGLE
_FOURTH_DIFFERENCE = {-2: 1, -1: -4, 0: 6, 1: -4, 2: 1}
_MOST_ROUNDING = 0.1
_TIMES_THE_ROUGHNESS = 4

Reference = Callable[[Sequence[Host]], list[Host]]


class InDoubleResult(NamedTuple):
    failure: Conclusion | None = None
    compared: frozenset[int] = frozenset()
    """The places of the outputs that were compared."""
    smooth: frozenset[int] = frozenset()
    """Those of them in which the reference showed no rounding beyond float32's."""
    is_close: bool = False
    """Whether they agree so closely that no small fault can hide in the difference."""


def compare_in_double(
    subject: ComparedProgram,
    reference: Reference,
    written: Trial,
    against: str,
    smooth: Collection[int] = (),
) -> InDoubleResult:
    """`written` is a trial in the types as written. `smooth` is known from an earlier one."""
    inputs, as_written = stirred(written.inputs), written.results.expected
    roughness = _roughness(reference, inputs, as_written, _STEP)
    if smooth:
        fine = _roughness(reference, inputs, as_written, _FINE_STEP)
        roughness |= {
            at: min(each, fine[at]) for at, each in roughness.items() if at in smooth and at in fine
        }
    precisions = {
        place: precision
        for place, each in roughness.items()
        if (precision := _precision(subject.paths[place], each))
    }
    places = frozenset(precisions)
    if not places:
        return InDoubleResult()
    least = tolerance_of(SINGLE, 0)
    found_smooth = frozenset(at for at in places if precisions[at].tolerance <= least)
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
    # The reference may round a table or an integer as the program does, which no step reveals.
    variants = [Variant(), Variant(rounds_from=HALF, rounds_only_tables=True)]
    if any(subject.paths[place].counting for place in places):
        variants.append(Variant(rounds_from=HALF, rounds_only_integers=True))
    attempts = [experiment]
    # Large floats magnify the reference's own rounding, so they can only show a failure.
    if written.draw.extreme.gain <= 1:
        strict = [
            each and replace(each, tolerance=SURELY_ROUNDING) for each in experiment.precisions
        ]
        few = [at for at in places if constants and expected[at].size < FEWEST_TO_FIT]
        run = _with_more_numbers(experiment.run, rewritten, reference, inputs, few)
        attempts.insert(0, replace(experiment, precisions=strict, run=run))
    try:
        for attempt, variant in product(attempts, variants):
            reading, is_close = replace(attempt, variant=variant), attempt is not experiment
            verdict, trial = conclude_with_fitted_constants(reading, constants, written.draw.seed)
            if verdict.passed:
                return InDoubleResult(None, places, found_smooth, is_close)
            if not is_close:
                failures.append(Conclusion(verdict, trial._replace(draw=written.draw)))
    except (BadInput, CompilerFailure):
        return InDoubleResult()
    return InDoubleResult(failures[0], places, found_smooth)


def _with_more_numbers(
    run: Run,
    rewritten: Callable[[Variant], ComparedProgram],
    reference: Reference,
    inputs: Sequence[Host],
    places: Sequence[int],
) -> Run:
    """Lengthens these outputs by their values on other inputs, which one fit must suit too."""
    if not places:
        return run

    def on_others(call: Reference) -> list[Host]:
        rows = [[each[at].ravel() for at in places] for each in map(call, _shrunk_copies(inputs))]
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    more_expected = cache(lambda: on_others(reference))

    def longer_run(variant: Variant, given: list[Host]) -> Results:
        first = run(variant, given)
        outputs, expected = list(first.outputs), list(first.expected)
        more = on_others(lambda other: [each.whole for each in rewritten(variant).outputs(other)])
        for at, ours, theirs in zip(places, more, more_expected(), strict=True):
            outputs[at] = Output(outputs[at].name, np.append(outputs[at].whole, ours))
            expected[at] = np.append(expected[at], theirs)
        return Results(outputs, expected)

    return longer_run


def _shrunk_copies(inputs: Sequence[Host]) -> Iterator[list[Host]]:
    """Yields other inputs with the same signs and no larger floats, which should be valid too."""
    random = np.random.default_rng(0)

    def shrunk(x: Host) -> Host:
        return np.asarray(x * random.uniform(0.5, 1) * random.uniform(0.5, 1, x.shape))

    for _ in range(FEWEST_TO_FIT):
        yield [shrunk(x) if is_float(x.dtype) else x for x in inputs]


def _can_be_widened(path: Path) -> bool:
    coarse = [each for each in path.constants if each.epsilon > SINGLE and each.is_rounded]
    can_be_fitted = len(coarse) <= MOST_CONSTANTS and not any(each.elements for each in coarse)
    return can_be_fitted and not (path.reads_bits or path.fixed or path.quantised)


def _precision(path: Path, roughness: float) -> Precision | None:
    """Leaves room for what the reference has in float32. Returns None if it rounds more."""
    least = tolerance_of(SINGLE, 0)
    most = HALF if path.coarsest > SINGLE else least
    if not (roughness <= most and _can_be_widened(path)):
        return None
    tolerance = min(max(least, _TIMES_THE_ROUGHNESS * roughness), most)
    return Precision(tolerance, DOUBLE, constant_error=SINGLE, has_single_constants=True)


def _roughness(
    reference: Reference, inputs: Sequence[Host], as_written: Sequence[Host], step: float
) -> dict[int, float]:
    """Returns how much each output jumps as the inputs move along a line, as rounding makes it."""
    random = np.random.default_rng(0)
    slopes = [random.uniform(1, 2, x.shape) * random.choice([-1, 1], x.shape) for x in inputs]

    def moved(steps: int) -> list[Host]:
        pairs = zip(inputs, slopes, strict=True)
        return [x * (1 + steps * step * by) if is_float(x.dtype) else x for x, by in pairs]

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
