# pyright: reportUnknownMemberType=false
"""Measures how far an array is from the expected one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .dtypes import HALF, SINGLE, Host, epsilon, in_double, is_float, least_step
from .precision import Precision

# A tolerance bounds the root mean square of the errors. One element may be this many times off.
_OUTLIER = 8
# Values this large are masks, such as -1e30, and say nothing about the scale of the others.
MASK = 1e9
_STEPS_OF_A_STATE = 4
_MANY_STEPS_OF_A_DOUBLE = 1e-12
_MOST_DECAY = 0.05
# Adam turns a gradient near zero, which rounding can give either sign, into a whole step.
_ROUNDING_OF_A_CHANGE = 0.4
_SAMPLE = 256
FEWEST_TO_FIT = 16
"""A factor or a constant could be fitted to fewer numbers, whatever their fault."""


@dataclass(frozen=True)
class Gap:
    """How far apart two arrays are, and where they are furthest."""

    relative: float
    """What the tolerance bounds."""
    index: tuple[int, ...]
    got: Any
    wanted: Any
    beyond: int
    """How many elements are beyond the tolerance; 0 if the arrays count as equal."""
    change: float | None = None
    """For an update, the expected change at `index`; 0 if it is a plain multiple of the old."""

    @property
    def error(self) -> float:
        return abs(self.got - self.wanted)


def exact_gap(got: Host, wanted: Host) -> Gap | None:
    """Returns None for equal arrays."""
    unequal = got != wanted
    if not unequal.any():
        return None
    index = first_largest(unequal)
    return Gap(math.inf, index, got[index].item(), wanted[index].item(), int(unequal.sum()))


def widest_gap(
    got: Host,
    wanted: Host,
    precision: Precision,
    state: Host | None = None,
    noise: float | Host = 0.0,
) -> Gap | None:
    """Returns None for equal arrays.

    `state` is the input that the arrays are an update of. An error up to `noise` is rounding.
    """
    unequal, allowed = got != wanted, precision.tolerance
    if not (allowed and unequal.any() and is_float(got.dtype)):
        return exact_gap(got, wanted)
    with np.errstate(all="ignore"):
        signal = in_double(wanted)
        errors, floor = in_double(got) - signal, np.maximum(noise, least_step(got.dtype))
        if state is not None:
            state = in_double(state)
            floor = np.maximum(floor, rounding_of_update(got, wanted, state, precision))
            multiple = _multiple(signal, state, otherwise=1)
            signal = signal - multiple * state
            # A decay such as `1 - rate` may be rounded on one side only.
            drift = precision.constant_error * abs(multiple)
            errors = errors - np.clip(_multiple(errors, state, otherwise=0), -drift, drift) * state
        sizes = np.abs(signal)
        relative = np.abs(errors) / np.maximum(sizes + _typical(sizes), floor / allowed)
        relative = np.where(unequal & (errors != 0), np.nan_to_num(relative, nan=np.inf), 0)
        index = first_largest(relative if relative.any() else unequal)
        overall = max(root_mean_square(relative), float(relative[index]) / _OUTLIER)
    beyond = int((relative > allowed).sum()) if overall > allowed else 0
    change = None
    if state is not None:
        is_multiple = root_mean_square(signal) <= root_mean_square(np.asarray(floor))
        change = 0.0 if is_multiple else float(sizes[index])
    return Gap(overall, index, got[index].item(), wanted[index].item(), beyond, change)


def change_of(updated: Host, state: Host) -> Host:
    """Returns what is left of an updated array without its multiple of the old one."""
    updated, state = in_double(updated), in_double(state)
    return updated - _multiple(updated, state, otherwise=1) * state


def rounding_of_update(got: Host, updated: Host, state: Host, precision: Precision) -> Host:
    """Returns how far each element of an updated state may be off by rounding alone."""
    wide = in_double(updated)
    steps = _STEPS_OF_A_STATE * np.abs(wide)
    rounding = np.maximum(steps * precision.epsilon, np.abs(wide) * _MANY_STEPS_OF_A_DOUBLE)
    if precision.is_stated or precision.epsilon <= SINGLE:
        return rounding
    if epsilon(got.dtype) > SINGLE or fits_16_bits(updated):
        return rounding
    if abs(_multiple(wide, in_double(state), otherwise=0) - 1) > _MOST_DECAY:
        return rounding
    # Master weights: only their change was computed in 16 bits.
    of_change = _ROUNDING_OF_A_CHANGE * size_of(change_of(updated, state))
    return np.minimum(rounding, steps * SINGLE + of_change)


def fits_16_bits(values: Host) -> bool:
    """Whether floats have no more digits than a type of 16 bits has."""
    digits = np.frexp(distances(values, np.zeros(())))[0] * 2 / HALF
    return bool((digits % 1 == 0).all())


def updated_input(output: Host, inputs: Iterable[Host]) -> Host | None:
    """Returns the input that `output` is mostly a multiple of, as a new state is of the old."""
    if not (is_float(output.dtype) and output.size):
        return None
    stride = max(output.size // _SAMPLE, 1)
    sample = in_double(output.flat[::stride])
    best, least = None, root_mean_square(sample) / 2
    for each in inputs:
        if each.shape == output.shape and is_float(each.dtype):
            old = in_double(each.flat[::stride])
            with np.errstate(all="ignore"):
                change = root_mean_square(sample - _multiple(sample, old, otherwise=1) * old)
            if change < least:
                best, least = each, change
    return best


def _multiple(values: Host, of: Host, *, otherwise: float) -> float:
    """Returns the multiple of one array that is nearest to another. A few elements fit any."""
    if values.size < FEWEST_TO_FIT:
        return otherwise
    factor = float(np.vdot(of, values).real / np.vdot(of, of).real)
    return factor if math.isfinite(factor) else otherwise


def root_mean_square(values: Host) -> float:
    with np.errstate(all="ignore"):
        return math.sqrt(np.square(np.abs(values)).sum() / max(values.size, 1))


def distances(one: Host, other: Host) -> Host:
    """Returns how far apart the elements are; 0 where either is not finite."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.abs(in_double(one) - in_double(other)), posinf=0)


def size_of(values: Host) -> float:
    """Returns the root mean square, with 0 for what is not finite."""
    return root_mean_square(distances(values, np.zeros(())))


def overall_size(values: Host) -> float:
    """Returns the root mean square or, if that is more, what the largest element counts as."""
    return max(size_of(values), float(distances(values, np.zeros(())).max()) / _OUTLIER)


def typical_distance(apart: Host) -> float:
    """Returns the root mean square, whatever a few elements that took another branch do."""
    return root_mean_square(np.minimum(apart, np.quantile(apart, 0.9)))


def _typical(sizes: Host) -> Host:
    """Returns the root mean square of the array, or of an element's row or column if larger.

    A sum that cancels to nearly zero keeps the rounding of its terms, which are of about this size.
    """
    finite = np.where(np.isfinite(sizes), sizes, 0)
    ordinary = np.where(finite < MASK, finite, 0)
    if not ordinary.any():
        ordinary = finite
    largest = ordinary.max() or 1
    squares = np.square(ordinary / largest)
    typical = squares.sum() / max(1, np.count_nonzero(ordinary))
    for axis in range(sizes.ndim)[-2:]:
        typical = np.maximum(typical, squares.mean(axis, keepdims=True))
    return np.sqrt(typical) * largest


def first_largest(values: Host) -> tuple[int, ...]:
    """Returns the index of the first of the largest values."""
    return tuple(map(int, np.unravel_index(np.argmax(values), np.shape(values))))
