"""Concludes a comparison in double precision, where a program has parts that cannot be widened.

None of those parts earns a wider tolerance. The programs are read in each way that takes such a
part's rounding out of the comparison, and pass only if one reading makes them strictly equal.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...ir.program import Program
from ..constants import Constant, adjustable
from ..dtypes import BFLOAT16, HALF, SINGLE
from ..experiment import Experiment, Inconclusive
from ..inputs.seeding import Argument, Seeding
from ..paths import Path
from ..precision import tolerance_of
from ..trials import Conclusion
from .extra_rounding import Sides
from .fitting import conclude_with_fitted_constants
from .narrowing import narrowing_in
from .tables import stored_tables
from .variant import Variant
from .widening import QUANTISED, WIDER, wider_dtype

_ONE_ROUNDING = 1 / 8
"""Of a type's tolerance, which is for a whole program that rounds."""

Paths = Sequence[tuple[Path, Path]]
"""For each output, the path of the program under test and that of its reference."""


def first_variant(paths: Paths, dtypes: Collection[str] = (*WIDER, *QUANTISED)) -> Variant:
    """Widens `dtypes`, but floats of 8 bits or fewer only if there is arithmetic in them."""
    widened = frozenset(dtypes)
    if widened & {"bf16", "f16", *QUANTISED}:
        # Or a pass that sums bfloat16 in float32 would seem to lose bits.
        widened |= {"f32"}
    if any(path.epsilon > BFLOAT16 for pair in paths for path in pair):
        return Variant(widened)
    return Variant(widened - QUANTISED)


def wide_seeding(arguments: Sequence[Argument], devices: int, paths: Paths) -> Seeding:
    """Draws floats in double precision, where they do not tie, unless their bits are read."""
    wide = [
        replace(each, dtype=wider_dtype(each.dtype), stored_as=each.dtype) for each in arguments
    ]
    seeding = Seeding(wide, devices)
    return seeding.as_stored() if any(p.reads_bits for pair in paths for p in pair) else seeding


def conclude_widened(experiment: Experiment, paths: Paths, sides: Sides, seed: int) -> Conclusion:
    """Raises `Inconclusive` if the programs differ by no more than rounding that has to stay."""
    constants, failures = _constants_to_fit(paths), list[Conclusion]()
    programs = list(dict.fromkeys(each.module.program for each in (sides.ours, sides.theirs)))
    for variant in _readings(experiment.variant, paths, programs):
        reading = replace(experiment, variant=variant)
        conclusion = conclude_with_fitted_constants(reading, constants, seed)
        if conclusion.verdict.passed:
            return narrowing_in(reading, conclusion.trial, paths, sides) or conclusion
        failures.append(conclusion)
    _refuse_if_in_doubt(experiment, paths, failures[0], seed)
    return failures[0]


def _readings(first: Variant, paths: Paths, programs: Sequence[Program]) -> Iterator[Variant]:
    yield first
    if not QUANTISED.isdisjoint(first.dtypes):
        # One side may convert to fp8 what the other computes in it.
        yield replace(first, rounds_from=2 * BFLOAT16)
    # One side may compute the table that the other has stored.
    tables = {min(each.epsilon, HALF) for pair in paths for each in _one_sided_tables(*pair)}
    for gap in sorted(tables, reverse=True):
        stored = stored_tables(programs)
        yield replace(first, rounds_from=gap, rounds_only_tables=True, stored_tables=stored)


def _one_sided_tables(ours: Path, theirs: Path) -> list[Constant]:
    return [
        each
        for each in ours.constants ^ theirs.constants
        if each.elements and each.epsilon >= SINGLE and _is_expected(each, theirs)
    ]


def _is_expected(constant: Constant, reference: Path) -> bool:
    """Whether the reference has a type as narrow. If not, the constant's rounding is a fault."""
    return constant in reference.constants or constant.epsilon <= max(reference.coarsest, SINGLE)


def _constants_to_fit(paths: Paths) -> list[Constant]:
    found = (
        each
        for ours, theirs in paths
        for each in adjustable(ours.constants, theirs.constants)
        if _is_expected(each, theirs)
    )
    return list(dict.fromkeys(found))


def _doubt(ours: Path, theirs: Path) -> tuple[float, str]:
    """Returns the epsilon of the coarsest rounding that widening leaves in, and its cause."""
    both = ours | theirs
    tables = (each.epsilon for each in _one_sided_tables(ours, theirs))
    causes = [
        (max(tables, default=0.0), "a table of constants that only one side has"),
        (both.bitcast, "a bitcast of a computed value"),
        (both.fixed if both.fixed > SINGLE else 0.0, "a custom call in 16 bits or fewer"),
    ]
    coarsest = max((theirs.coarsest, SINGLE, *(each.epsilon for each in theirs.constants)))
    return max((each for each in causes if each[0] <= coarsest), default=(0.0, ""))


def _refuse_if_in_doubt(
    experiment: Experiment, paths: Paths, failed: Conclusion, seed: int
) -> None:
    failure = failed.verdict.failure
    if failure is None or failure.kind != "value":
        return
    doubts = [_doubt(*pair) for pair in paths]
    names = [each.name for each in failed.trial.results.outputs]
    gap, cause = doubts[names.index(failure.output or "")]
    if not gap:
        return
    lenient = [
        replace(
            precision,
            tolerance=tolerance_of(gap, (ours | theirs).matmuls) * _ONE_ROUNDING,
            epsilon=gap,
        )
        if precision and precision.tolerance and gap
        else precision
        for precision, (gap, _), (ours, theirs) in zip(
            experiment.precisions, doubts, paths, strict=True
        )
    ]
    if replace(experiment, precisions=lenient).conclude(seed).verdict.passed:
        raise Inconclusive(
            f"{failure.message}\n  That is within the rounding of {cause}, which cannot be "
            "widened, so it may or may not be a fault. Write that part alike on both sides, or "
            "give a tolerance to compare in the types as written"
        )
