# pyright: reportUnknownMemberType=false
"""Tells a constant that was rounded differently from one that is wrong.

`x * 0.1` and `x / 10` stay apart in any type, since the 0.1 was rounded to 16 bits when it was
written. A tolerance that wide would also pass `x * 0.1005`, and any other fault of that size. So
each such constant is moved, within the numbers that round to it, to where the programs agree best,
and they are compared there as strictly as ever.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..constants import Constant
from ..dtypes import Host, in_double, is_float
from ..experiment import Experiment
from ..gaps import root_mean_square
from ..trials import Conclusion, Results, Trial

MOST_CONSTANTS = 12
_MOST_ELEMENTS = 4096
_PROBE = 1e-4
_REFINEMENTS = 3
_CONVERGED = 1e-7
_BEYOND_OTHER_ROUNDING = 1e-5
# A constant may matter only on later inputs, as an epsilon does on small ones.
_MOST_TRIALS = 3
# Below this, two constants have the same effect but for the error of the probe.
_LEAST_SINGULAR_VALUE = 1e-5


def conclude_with_fitted_constants(
    experiment: Experiment, constants: Sequence[Constant], seed: int
) -> Conclusion:
    """Concludes a widened experiment, with other sizes for these constants if it takes that."""
    first = latest = experiment.conclude(seed)
    trials: list[Trial] = []
    while constants and len(trials) < _MOST_TRIALS:
        failure = latest.verdict.failure
        if not failure or failure.kind != "value" or latest.trial.draw in (t.draw for t in trials):
            break
        trials.append(latest.trial)
        sizes = _fitted(experiment, constants[:MOST_CONSTANTS], trials)
        if sizes is None:
            break
        variant = replace(experiment.variant, sizes=sizes)
        latest = replace(experiment, variant=variant).conclude(seed)
    return latest if latest.verdict.passed else first


def _fitted(
    experiment: Experiment, constants: Sequence[Constant], trials: Sequence[Trial]
) -> tuple[tuple[Constant, float], ...] | None:
    """Returns the sizes at which the programs agree best; None if moving them does not help."""

    def sizes_at(shifts: Host) -> tuple[tuple[Constant, float], ...]:
        """A shift of 1 is half a step, which is as far as rounding moves a number."""
        pairs = zip(constants, shifts.tolist(), strict=True)
        return tuple((each, each.size + by * each.step / 2) for each, by in pairs if by)

    def errors_at(shifts: Host) -> Host:
        parts: list[Host] = []
        for trial in trials:
            scales = [root_mean_square(_sample(each)) or 1 for each in trial.results.expected]
            variant = replace(trial.variant, sizes=sizes_at(shifts))
            parts.append(_errors(experiment.run(variant, trial.inputs), scales))
        return np.concatenate(parts)

    errors = errors_at(np.zeros(len(constants)))
    unfitted = root_mean_square(errors)
    probes = np.eye(len(constants)) * _PROBE
    slopes = np.stack([(errors_at(probe) - errors) / _PROBE for probe in probes], axis=1)
    shifts = _best_shifts(slopes, -errors)
    rest = root_mean_square(errors + slopes @ shifts)
    if rest >= unfitted * (1 - _PROBE) or rest > max(unfitted / 2, _BEYOND_OTHER_ROUNDING):
        return None
    for _ in range(_REFINEMENTS):
        errors = errors_at(shifts)
        refined = _best_shifts(slopes, slopes @ shifts - errors)
        if np.abs(refined - shifts).max() < _CONVERGED:
            break
        shifts = refined
    return sizes_at(shifts)


def _errors(results: Results, scales: Sequence[float]) -> Host:
    """Returns a sample of the relative errors of all floating-point outputs."""
    parts = [
        (_sample(output.whole) - _sample(wanted)) / scale
        for output, wanted, scale in zip(*results, scales, strict=True)
        if is_float(output.whole.dtype) and output.whole.shape == wanted.shape
    ]
    errors = np.concatenate([np.zeros(1), *parts])
    return np.concatenate([errors.real, errors.imag])


def _sample(array: Host) -> Host:
    if not array.size:
        return np.zeros(1)
    places = np.random.default_rng(0).integers(array.size, size=_MOST_ELEMENTS)
    values = in_double(array.flat[places] if array.size > _MOST_ELEMENTS else array.ravel())
    return np.where(np.isfinite(values), values, 0)


def _best_shifts(slopes: Host, wanted: Host) -> Host:
    """Solves `slopes @ shifts = wanted` by least squares, with each shift between -1 and 1."""
    shifts = np.zeros(slopes.shape[1])
    free = np.ones(len(shifts), bool)
    while free.any():
        rest = wanted - slopes[:, ~free] @ shifts[~free]
        shifts[free] = np.linalg.lstsq(slopes[:, free], rest, _LEAST_SINGULAR_VALUE)[0]
        worst = int(np.argmax(np.abs(shifts)))
        if abs(shifts[worst]) <= 1:
            break
        shifts[worst], free[worst] = np.sign(shifts[worst]), False
    return shifts
