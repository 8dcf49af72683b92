# pyright: reportUnknownMemberType=false
"""Looks for the values of a program among those that its reference computes on the way.

In double precision, two computed numbers are hardly ever equal by chance. So a few numbers tell
which of the reference's values an array is, however it was cut or transposed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..ir.graph import Value
from .dtypes import Host
from .gaps import MASK, size_of
from .memory import check_fits

SAME = 1e-9
"""Relative."""

_SAMPLES = 16
_MOST_OF_THEM = 0.75
# Times any power of two. A mean over one device or one microbatch differs by such a factor.
_FACTORS = np.array([1, 3, 5, 7, 1 / 3, 1 / 5, 1 / 7])
_LEAST_SURPRISE = 16
"""Equal numbers count if chance would give them less often than once in e to this power."""
_BITS_OF_PLAIN_NUMBERS = 20
_BYTES_TO_SORT_ONE = 64


@dataclass(frozen=True)
class Counterpart:
    value: Value
    factor: float
    """What the reference's value is multiplied by to give the program's."""
    samples: frozenset[int]
    """Which of the sampled numbers it has."""


@dataclass(frozen=True)
class Found:
    """The reference's values that have a program's numbers."""

    counterparts: Sequence[Counterpart]
    samples: int
    pieces: Host
    """Each device's or, for a partial sum, each group's total."""
    is_partial: bool

    def mostly(self, test: Callable[[Counterpart], bool]) -> bool:
        """Whether most of the numbers are in counterparts that pass a test."""
        found = set[int]().union(*(each.samples for each in self.counterparts if test(each)))
        return len(found) >= _MOST_OF_THEM * self.samples


class Counterparts:
    def __init__(self, values: Mapping[Value, Host], tolerance: float) -> None:
        """`values` has each device's piece of the reference's values."""
        self._tolerance, self._pieces = tolerance, values
        self._values = [value for value, each in values.items() if each.dtype == np.float64]
        distinct = [np.unique(values[each][_is_telling(values[each])]) for each in self._values]
        self._distinct = dict(zip(self._values, distinct, strict=True))
        self._sizes = np.array([len(each) for each in distinct], int)
        check_fits(int(self._sizes.sum()) * _BYTES_TO_SORT_ONE, lambda _: "Use smaller shapes.")
        numbers = np.concatenate([np.zeros(0), *distinct])
        order = np.argsort(_mantissas(numbers))
        self._numbers = numbers[order]
        self._keys = _mantissas(self._numbers)
        self._owners = np.repeat(np.arange(len(distinct), dtype=np.int32), self._sizes)[order]

    def find(self, pieces: Host) -> Found | None:
        """Looks for the devices' numbers or, failing that, for their sums over some devices."""
        for candidate in _with_sums(pieces):
            if len(sample := _sample(candidate)):
                found = Found(self._having(sample), len(sample), candidate, candidate is not pieces)
                if found.mostly(lambda _: True):
                    return found
        return None

    def has_reciprocals(self, pieces: Host) -> bool:
        """Whether the reference divides by what the program multiplies with, or the reverse."""
        with np.errstate(all="ignore"):
            found = self.find(1 / pieces)
        return bool(found and not found.is_partial and self.factor_of(found) == 1)

    def factor_of(self, found: Found) -> float | None:
        """Returns the factor, 1 if possible, by which every number is one of the reference's."""
        numbers = found.pieces[_is_telling(found.pieces)]
        allowed = self._tolerance * (np.abs(numbers) + size_of(numbers))
        for factor in sorted({each.factor for each in found.counterparts}, key=_distance_from_one):
            owners = [each.value for each in found.counterparts if each.factor == factor]
            known = np.sort(np.concatenate([self._distinct[each] for each in owners]) * factor)
            after = np.searchsorted(known, numbers)
            nearest = (np.abs(known.take(at, mode="clip") - numbers) for at in (after - 1, after))
            if (np.minimum(*nearest) <= allowed).all():
                return factor
        return None

    def has_tiles(self, found: Found, factor: float) -> bool:
        """Whether the pieces tile a counterpart, and so have its numbers in their places."""
        count = len(np.unique(found.pieces))
        owners = (each.value for each in found.counterparts if each.factor == factor)
        # A few rows of a table are tiles of it too, whichever rows they are.
        owners = (each for each in owners if len(self._distinct[each]) <= count)
        wholes = [self._pieces[each][0].squeeze() * factor for each in owners]

        def is_tile(piece: Host) -> bool:
            shapes = dict.fromkeys(
                [piece.shape, piece.squeeze().shape, (1, *piece.squeeze().shape)]
            )
            fitting = ((s, whole) for whole in wholes for s in shapes if _divides(s, whole.shape))
            return any(self._is_tile(piece.reshape(shape), whole) for shape, whole in fitting)

        return all(map(is_tile, found.pieces))

    def _having(self, sample: Host) -> list[Counterpart]:
        keys = _mantissas(np.outer(1 / _FACTORS, sample)).ravel()
        starts, ends = (self._keys.searchsorted(keys * (1 + s * self._tolerance)) for s in (-1, 1))
        surprises: dict[tuple[int, float], dict[int, float]] = defaultdict(dict)
        for query in np.flatnonzero(ends > starts).tolist():
            near, index = slice(starts[query], ends[query]), query % len(sample)
            owners, odd = self._owners[near], _FACTORS[query // len(sample)]
            apart = np.abs(self._keys[near] / keys[query] - 1) + np.finfo(float).eps
            surprise = -np.log(4 * apart * self._sizes[owners] * len(sample))
            ratios = sample[index] / self._numbers[near] / odd
            factors = np.sign(ratios) * 2 ** np.log2(np.abs(ratios)).round() * odd
            for owner, factor, each in zip(owners, factors, surprise.tolist(), strict=True):
                if each > 0:
                    surprises[int(owner), float(factor)][index] = each
        return [
            Counterpart(self._values[owner], factor, frozenset(found))
            for (owner, factor), found in surprises.items()
            if sum(found.values()) >= _LEAST_SURPRISE
        ]

    def _is_tile(self, tile: Host, whole: Host) -> bool:
        tile, whole = np.atleast_1d(tile, whole)
        pairs = zip(whole.shape, tile.shape, strict=True)
        tiles = whole.reshape([n for size, part in pairs for n in (size // part, part)])
        spread = tile.reshape([n for part in tile.shape for n in (1, part)])
        margin = self._tolerance * size_of(tile[_is_telling(tile)])
        is_close = np.isclose(tiles, spread, self._tolerance, margin)
        return bool(is_close.all(axis=tuple(range(1, tiles.ndim, 2))).any())


def can_be_found(pieces: Host) -> bool:
    """Whether an array has numbers to look for, which a mask or a count has not."""
    return pieces.dtype == np.float64 and bool(_is_telling(pieces).any())


def _is_telling(array: Host) -> Host:
    """Zeros, masks, infinities and numbers of a few bits can be anywhere."""
    with np.errstate(invalid="ignore"):
        return (np.abs(array) < MASK) & (np.frexp(array)[0] * 2**_BITS_OF_PLAIN_NUMBERS % 1 != 0)


def _mantissas(numbers: Host) -> Host:
    return np.abs(np.frexp(numbers)[0])


def _sample(array: Host) -> Host:
    numbers = array[_is_telling(array)]
    return np.unique(numbers[_places(len(numbers))])


@cache
def _places(size: int) -> Host:
    """Even steps would find the same numbers in each replica."""
    return np.random.default_rng(0).choice(size, min(size, _SAMPLES), replace=False)


def _with_sums(pieces: Host) -> Iterator[Host]:
    """Yields the pieces, and then their sums along each axis that a mesh of them could have."""
    yield pieces
    devices = len(pieces)
    if (pieces == pieces[0]).all():
        return
    for size in range(devices, 1, -1):
        for stride in (each for each in range(1, devices) if devices % (size * each) == 0):
            with np.errstate(all="ignore"):
                sums = pieces.reshape(-1, size, stride, *pieces.shape[1:]).sum(axis=1)
            yield sums.reshape(-1, *pieces.shape[1:])


def _distance_from_one(factor: float) -> tuple[float, bool]:
    return abs(np.log(abs(factor))), factor < 0


def _divides(part: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    if len(part) != len(whole) or 0 in part:
        return False
    return all(size % each == 0 for each, size in zip(part, whole, strict=True))
