# pyright: reportUnknownMemberType=false
"""Measures how much of a difference between two programs rounding can explain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .dtypes import DOUBLE, SINGLE, Host, in_double
from .gaps import distances, root_mean_square, size_of, typical_distance
from .inputs.seeding import Extreme, nudged
from .precision import Precision
from .trials import Results, Run, Trial

_MARGIN = 8
_MOST_STEPS = 1e4
# With several, the moves of two constants do not cancel by chance.
_JITTERS = (1, 2, 3)
_BEYOND_ANY_JITTER = 1e-3
_BEYOND_ANOTHER_JITTER = 1e5


@dataclass(frozen=True)
class Noise:
    run: Run
    trial: Trial
    precisions: Sequence[Precision | None]
    includes_own: bool = False
    """Whether the rounding of the program under test counts, as well as the reference's."""
    is_second_opinion: bool = False
    _jittered: dict[int, Results] = field(default_factory=dict[int, Results])

    def of(self, place: int) -> Iterator[float | Host]:
        """Yields ever larger estimates for an output, each of which takes another run."""
        precision = self.precisions[place]
        assert precision, "only compared outputs are asked about"
        noise = self._of_arithmetic(place, precision)
        yield noise
        got, wanted = self.trial.results.outputs[place].whole, self.trial.results.expected[place]
        apart = root_mean_square(distances(got, wanted))
        is_small = apart <= _BEYOND_ANY_JITTER * size_of(wanted)
        if precision.has_single_constants and (is_small or self._is_extreme):
            for jitter in _JITTERS:
                noise = np.maximum(noise, self._of_constants(place, jitter))
                yield noise
                # Each further jitter compiles both programs again.
                if apart > _BEYOND_ANOTHER_JITTER * np.max(noise):
                    return

    @property
    def _is_extreme(self) -> bool:
        return self.trial.draw.extreme != Extreme()

    @cached_property
    def _nudged(self) -> Results:
        return self.run(self.trial.variant, nudged(self.trial.inputs))

    def _of_arithmetic(self, place: int, precision: Precision) -> float:
        """Runs again on inputs that are one step away, so that everything rounds anew."""
        first, again = self.trial.results, self._nudged
        noise = typical_distance(distances(first.expected[place], again.expected[place]))
        if self.includes_own:
            apart = distances(first.outputs[place].whole, again.outputs[place].whole)
            noise = max(noise, typical_distance(apart))
        noise *= _MARGIN
        size = size_of(first.expected[place])
        is_near_zero = size <= noise
        if is_near_zero and precision.constant_error:
            return noise * max(1, precision.constant_error / (precision.epsilon or DOUBLE))
        if precision.epsilon > SINGLE:
            return noise if is_near_zero or self.is_second_opinion else 0.0
        if self._is_extreme:
            return noise
        # More than this is not rounding but chaos, which must not excuse a difference.
        return min(noise, _MOST_STEPS * precision.epsilon * max(size, 1))

    def _of_constants(self, place: int, jitter: int) -> Host:
        """Returns how far the difference moves when the float32 constants are rounded otherwise.

        A constant that both sides use alike moves both, and so excuses nothing.
        """
        if jitter not in self._jittered:
            variant = replace(self.trial.variant, jitter=jitter)
            self._jittered[jitter] = self.run(variant, self.trial.inputs)
        with np.errstate(all="ignore"):
            before, after = (
                in_double(outputs[place].whole) - in_double(expected[place])
                for outputs, expected in (self.trial.results, self._jittered[jitter])
            )
        moved = distances(before, after)
        return np.maximum(moved, typical_distance(moved))
