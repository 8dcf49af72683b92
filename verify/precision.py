"""How closely two ways to compute an output must agree, from the ops on their paths."""

import math
from dataclasses import dataclass, replace

from .constants import has_near_miss
from .dtypes import BFLOAT16, DOUBLE, HALF, SINGLE
from .paths import Path

# By the gap between numbers. Each leaves room for summing in another order, not for a lost term.
_TOLERANCES = {DOUBLE: 1e-10, SINGLE: 1e-4, HALF: 2**-8, BFLOAT16: 2**-6}
SURELY_ROUNDING = 1e-5
"""An error that float32 gives a short sum, and that needs no other proof."""
_COARSEST_TOLERANCE = 2**-4
_WIDENED_TOLERANCE = 1e-9
_MATMULS_WITHOUT_GROWTH = 4


@dataclass(frozen=True)
class Precision:
    """How closely two ways to compute one output must agree."""

    tolerance: float
    epsilon: float = 0.0
    constant_error: float = 0.0
    """How far the two sides may be apart, relatively, because they round constants differently."""
    reads_arguments: bool = True
    has_steps: bool = False
    is_stated: bool = False
    """Whether the user gave the tolerance, which is then all that is allowed."""
    has_single_constants: bool = False
    """Whether rounded float32 constants may explain a small difference."""


def tolerance_of(epsilon: float, matmuls: int) -> float:
    """Returns a type's tolerance. Below 32 bits it grows as rounding does along a deep program."""
    if not epsilon:
        return 0.0
    growth = math.sqrt(max(1, matmuls / _MATMULS_WITHOUT_GROWTH)) if epsilon > SINGLE else 1
    return min(_TOLERANCES.get(epsilon, _COARSEST_TOLERANCE) * growth, _COARSEST_TOLERANCE)


def at_least(precision: Precision, tolerance: float) -> Precision:
    """Widens a tolerance, unless the output must be exact."""
    if not precision.tolerance:
        return precision
    return replace(precision, tolerance=max(precision.tolerance, tolerance))


def precision_as_written(path: Path, stated: float | None = None) -> Precision:
    """Returns what the types on a path allow. `stated` is the user's tolerance."""
    return Precision(
        tolerance_of(path.coarsest, path.matmuls) if stated is None else stated,
        path.coarsest,
        reads_arguments=path.reads_arguments,
        has_steps=path.has_steps,
        is_stated=stated is not None,
    )


def precision_by_reference(got: Path, wanted: Path, stated: float | None = None) -> Precision:
    """Like `precision_as_written`, but a type that only `got` has earns no tolerance."""
    both = got | wanted
    gap = wanted.coarsest or min(got.coarsest, SINGLE)
    allowed = Path(gap, matmuls=both.matmuls, arguments=both.arguments, has_steps=both.has_steps)
    return precision_as_written(allowed, stated)


def precision_when_widened(got: Path, wanted: Path) -> Precision:
    """Returns what is allowed once both sides compute in double precision."""
    both = got | wanted
    rounded = [each for each in both.constants if each.is_rounded and each.epsilon >= SINGLE]
    tolerance, gap = _WIDENED_TOLERANCE, DOUBLE
    if rounded and not has_near_miss(got.constants, wanted.constants):
        tolerance = SINGLE / 2
    if both.bitcast == SINGLE:
        tolerance, gap = SINGLE, SINGLE
    if both.fixed == SINGLE:
        tolerance, gap = tolerance_of(SINGLE, 0), SINGLE
    shared = got.constants & wanted.constants
    unlike = [each for each in rounded if each.is_coarse or each not in shared]
    return Precision(
        tolerance,
        gap,
        min(len(unlike), 2) * SINGLE / 2,
        both.reads_arguments,
        both.has_steps,
        has_single_constants=any(each.dtype == "f32" for each in rounded),
    )
