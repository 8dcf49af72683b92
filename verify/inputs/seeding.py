# pyright: reportUnknownMemberType=false
"""Draws the values of arguments from a seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import jax.numpy as jnp
import numpy as np

from ..dtypes import Host, epsilon, in_double, is_float
from .domains import Domain
from .indices import ORDINARY_INTEGERS, IndexRange
from .integers import Freedom

_PADDING_STRIDE = 3
_MOST_FLAGS = 5
_MOST_SHARDS = 16
_MOST_ROUNDS = 32
_MOST_SETTINGS = 16
_SHARES_OF_SEGMENTS = (0.1, 0.7, 0.2)
_EVENNESS_OF_GROUPS = (8.0, 0.3)


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    dtype: Any
    domain: Domain = Domain()
    given: Host | None = None
    """The user's own value."""
    stored_as: Any = None
    """Its dtype before the program was widened."""
    saved: Host | None = None
    """The value that saved outputs were computed from, which takes the place of the first draw."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_placeholder(self) -> bool:
        """Whether the user's value is one number repeated, as `zeros` and `ones` give."""
        given = self.given
        return given is not None and given.size > 1 and bool((given == given.flat[0]).all())

    @property
    def may_be_wide(self) -> bool:
        """Whether it is an integer that indexes nothing, and is ordinarily kept small."""
        if not jnp.issubdtype(self.dtype, jnp.integer) or self.domain.freedom == Freedom.INDEX:
            return False
        return bool(self.domain.indices) or not (self.dtype.itemsize == 1 or self.domain.is_packed)

    @property
    def may_repeat(self) -> bool:
        """Whether equal elements may matter, as in segment ids or an embedding's gradient."""
        indices = self.domain.indices
        return self.size > 1 and (indices.is_summed_at if indices else self.may_be_wide)

    @property
    def may_be_setting(self) -> bool:
        """Whether it is a few floats, such as a temperature or each request's top-p."""
        return is_float(self.dtype) and self.size <= _MOST_SETTINGS


@dataclass(frozen=True)
class Extreme:
    """How a set of inputs departs from ordinary sizes."""

    gain: float = 1.0
    spares_weights: bool = False
    """Whether matmuls' weights keep their scale, so that the gain does not grow with depth."""
    integer_bits: int = 0
    """Unless 0, the size of the integers that index nothing."""
    has_negative_integers: bool = False
    has_padding: bool = False
    """Whether some indices are the number that stands for none."""
    has_repeats: bool = False
    """Whether integers come in runs of equal ones."""
    has_fractions: bool = False
    """Whether the floats that may be settings lie between 0 and 1."""
    infinite: int | None = None
    """The place of an argument whose last element is infinite."""

    def __str__(self) -> str:
        if self.has_repeats:
            return "repeated integers"
        if self.has_fractions:
            return "scalars between 0 and 1"
        if self.infinite is not None:
            return "an infinite element"
        if self.has_padding:
            return "padding among the indices"
        if self.has_negative_integers:
            return "negative integers"
        if self.integer_bits:
            return f"integers up to {2**self.integer_bits:,}"
        return f"floats {self.gain:,g} times their usual size"


@dataclass(frozen=True)
class Draw:
    """One set of inputs."""

    seed: int
    round: int = 0
    gain: float = 1.0
    """Multiplies the scale of every float."""
    positive: frozenset[int] = frozenset()
    """The places of the arguments that are made positive."""
    replaces: Literal["nothing", "placeholders", "everything"] = "nothing"
    """Which of the user's own values are drawn instead."""
    mask_density: float | None = None
    """The share of a mask that is true, if not a half."""
    extreme: Extreme = Extreme()


class Seeding:
    def __init__(
        self, arguments: Sequence[Argument], devices: int, *, as_stored: bool = False
    ) -> None:
        self.arguments = arguments
        self._draws_as_stored = as_stored
        self._shards = min(devices, _MOST_SHARDS)
        self._flags = [place for place, each in enumerate(arguments) if self._is_flag(each)]
        self.rounds = max(map(self._rounds_for, arguments), default=1)
        """How many sets of inputs it takes for every index to reach every shard."""

    def as_stored(self) -> "Seeding":
        """Returns a seeding whose floats fit the types that they had before widening."""
        return Seeding(self.arguments, self._shards, as_stored=True)

    def is_drawn(self, argument: Argument, draw: Draw) -> bool:
        if argument.given is None or draw.replaces == "everything":
            return True
        return draw.replaces == "placeholders" and argument.is_placeholder

    def values(self, draw: Draw) -> list[Host]:
        return [self._value(place, each, draw) for place, each in enumerate(self.arguments)]

    def draws_masks(self, draw: Draw) -> bool:
        return any(self._is_mask(each) and self.is_drawn(each, draw) for each in self.arguments)

    def _is_flag(self, argument: Argument) -> bool:
        return argument.dtype == np.bool_ and argument.size <= self._shards

    def _is_mask(self, argument: Argument) -> bool:
        return argument.dtype == np.bool_ and not self._is_flag(argument)

    def _rounds_for(self, argument: Argument) -> int:
        if (argument.given is not None and not argument.is_placeholder) or not argument.size:
            return 1
        if self._is_flag(argument):
            return 2 ** min(len(self._flags), _MOST_FLAGS)
        if argument.domain.total:
            return len(_EVENNESS_OF_GROUPS)
        if indices := argument.domain.indices:
            wanted = min(indices.size, max(self._shards, 4) + len(self._edges(indices)))
            return min(math.ceil(wanted / argument.size), _MOST_ROUNDS)
        return 1

    def _value(self, place: int, argument: Argument, draw: Draw) -> Host:
        if argument.given is not None and not self.is_drawn(argument, draw):
            return argument.given.astype(argument.dtype, copy=False)
        if argument.saved is not None and not draw.round:
            return argument.saved
        random, shape = np.random.default_rng([draw.seed, draw.round, place]), argument.shape
        if is_float(argument.dtype):
            is_fraction = draw.extreme.has_fractions and argument.may_be_setting
            values = _floats(random, argument, is_positive=is_fraction or place in draw.positive)
            values *= draw.gain * (argument.domain.scale or 1)
            if not (draw.extreme.spares_weights and argument.domain.is_weight):
                values *= draw.extreme.gain
            if place == draw.extreme.infinite:
                values.flat[-1] = np.inf
            if self._draws_as_stored:
                values = values.astype(argument.stored_as)
        elif self._is_mask(argument) and draw.mask_density:
            values = random.random(shape) < draw.mask_density
        elif argument.dtype == np.bool_:
            # Each flag follows one bit of the round, so that they meet in every combination.
            bit = self._flags.index(place) % _MOST_FLAGS if place in self._flags else 0
            first = np.random.default_rng([draw.seed, place]).integers(2, size=shape)
            values = (first + (draw.round >> bit)) % 2
        elif argument.domain.total:
            values = _group_sizes(random, argument, argument.domain.total, draw.round)
        elif draw.extreme.integer_bits and argument.may_be_wide:
            values = _wide_integers(random, argument, draw.extreme)
        else:
            limits = cast(Any, jnp.iinfo(argument.dtype))
            if indices := argument.domain.indices:
                values = self._indices(random, argument, indices, draw.round) % (limits.max + 1.0)
            elif limits.bits <= 8:
                values = random.integers(limits.min, limits.max + 1, shape, _byte(limits.min))
            elif argument.domain.is_packed:
                values = random.integers(limits.min, limits.max, shape, argument.dtype, True)
            else:
                values = random.integers(ORDINARY_INTEGERS, size=shape)
            if draw.extreme.has_repeats:
                values = _with_repeats(random, argument, values)
            if draw.extreme.has_padding and argument.domain.padding:
                is_padding = np.arange(argument.size).reshape(shape) % _PADDING_STRIDE == 0
                values = np.where(is_padding, argument.domain.padding, values)
        # Large floats overflow float16, and the outputs that they spoil are left out.
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(argument.dtype, copy=False)

    def _indices(
        self, random: np.random.Generator, argument: Argument, indices: IndexRange, round: int
    ) -> Host:
        """Draws one value from each of many equal parts of the range."""
        count, rounds = argument.size, self._rounds_for(argument)
        parts = np.arange(count) * rounds + round % rounds
        low, high = ((parts + step) * indices.size // (count * rounds) for step in (0, 1))
        values = random.integers(low, np.maximum(high, low + 1))
        random.shuffle(values)
        edges = self._edges(indices)
        if count * rounds > len(edges):
            missing = np.setdiff1d(edges[round % rounds :: rounds], values)
            free = np.flatnonzero(~np.isin(values, edges))[: len(missing)]
            values[free] = missing[: len(free)]
        free = np.flatnonzero(~np.isin(values, edges))
        if len(free) >= 2 * self._shards and not indices.is_unique:
            # Repeats carry a fault at an edge past masks, and tell adding from overwriting.
            repeated = free[: len(free) // 4 + 1]
            values[repeated] = random.choice(edges, len(repeated))
            values[free[-1]] = values[free[-2]]
        return (np.sort(values) if indices.is_sorted else values).reshape(argument.shape)

    def _edges(self, indices: IndexRange) -> list[int]:
        """Returns the indices where off-by-one faults show: beside thresholds and shards' ends."""
        starts = [shard * indices.size // self._shards for shard in range(self._shards + 1)]
        edges = {start + step for start in starts for step in (-1, 0)}
        edges |= {each + step for each in indices.thresholds for step in (-1, 0, 1)}
        return sorted(edge for edge in edges if 0 <= edge < indices.size)


def _wide_integers(random: np.random.Generator, argument: Argument, extreme: Extreme) -> Host:
    """Keeps their sum within 32 bits, since right programs may sum before or after converting."""
    limits = cast(Any, jnp.iinfo(argument.dtype))
    room = max(2**31 // max(argument.size, 1), 2 * ORDINARY_INTEGERS)
    high = min(2**extreme.integer_bits, limits.max + 1, room)
    # A single number has to be large itself.
    values = random.integers(high // 4 if argument.size == 1 else 0, high, argument.size)
    if extreme.has_negative_integers and limits.min and argument.domain.freedom == Freedom.ANY:
        values[::2] *= -1
    return values.reshape(argument.shape)


def _with_repeats(random: np.random.Generator, argument: Argument, values: Host) -> Host:
    if not argument.may_repeat:
        return values
    if argument.domain.indices:
        return values.ravel()[np.arange(argument.size) // 2 * 2].reshape(argument.shape)
    # One segment is long, so that it outlasts a sliding window and crosses shards.
    return np.sort(random.choice(len(_SHARES_OF_SEGMENTS), argument.shape, p=_SHARES_OF_SEGMENTS))


def _group_sizes(random: np.random.Generator, argument: Argument, total: int, round: int) -> Host:
    """Draws groups of about one size and, in the next round, ones of which some are empty."""
    *others, groups = argument.shape or (1,)
    evenness = _EVENNESS_OF_GROUPS[round % len(_EVENNESS_OF_GROUPS)]
    shares = random.dirichlet([evenness] * groups, others)
    return random.multinomial(total, shares).reshape(argument.shape)


def _byte(least: int) -> Any:
    return np.int8 if least else np.uint8


def _floats(random: np.random.Generator, argument: Argument, *, is_positive: bool) -> Host:
    if is_positive:
        # Below 1 too, as a probability or the operand of `acos` must be.
        return np.asarray(random.uniform(0.05, 0.95, argument.shape))
    values = np.asarray(random.standard_normal(argument.shape))
    if jnp.issubdtype(argument.dtype, jnp.complexfloating):
        return np.asarray(values + 1j * random.standard_normal(argument.shape))
    return values


def nudged(inputs: Sequence[Host]) -> list[Host]:
    """Moves each float by about one step of its type, so that all that follows rounds anew."""
    random = np.random.default_rng(0)

    def nudge(values: Host) -> Host:
        if not is_float(values.dtype):
            return values
        steps = random.integers(-1, 2, values.shape) * epsilon(values.dtype)
        return np.asarray(in_double(values) * (1 + steps)).astype(values.dtype)

    return list(map(nudge, inputs))
