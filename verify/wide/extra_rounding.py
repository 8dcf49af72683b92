# pyright: reportUnknownMemberType=false
"""Finds a value that a program rounds to 16 bits, and that its reference keeps wider.

Where both sides round somewhere, the loss at an output says little: one rounding at the end can
outweigh the others. So each value that the program rounds is looked for among the reference's.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...ir.graph import Op, Value
from ...ir.walks import is_matmul, uses
from ...support.errors import BadInput
from ..counterparts import Counterparts, Found, can_be_found
from ..dtypes import DOUBLE, SINGLE, Host
from ..flow import OVER_DEVICES, handed_on, is_move, is_sum, origin, reached, terms_of
from ..gaps import distances, root_mean_square, size_of
from ..paths import rounding_of
from ..sites import site_at
from ..traces import Computation, Trace, ops_before, stirred
from .held_wide import HeldWide, angles, is_made_narrow, is_wide_sum, rounds, widened_matmuls
from .variant import Variant

NOISE_OF_DOUBLES = 1e-12
# Constants that were rounded or fitted keep equal values this far apart.
_TOLERANCE = 2e-6
_ADDS_OF_AN_ACCUMULATOR = 3


class Sides(NamedTuple):
    ours: Computation
    theirs: Computation
    is_pass: bool = False
    """Whether theirs is the program before a pass, in which every type is meant."""


class ExtraRounding(NamedTuple):
    op: Op
    place: int
    """Of the output that it moves most."""
    error: float


def extra_rounding(
    sides: Sides, variant: Variant, inputs: Sequence[Host], as_stored: Sequence[Host]
) -> ExtraRounding | None:
    """The two sides are equal on `inputs`. The loss is measured on `as_stored`.

    Raises `BadInput` if the answer lies in values that cannot be seen.
    """
    if not _may_round_more(sides.ours.ops, sides.theirs.ops):
        return None
    search = partial(_search, sides, variant, stirred(inputs), as_stored)
    extra, unseen = search(in_full=False)
    if unseen:
        extra, unseen = search(in_full=True)
    if unseen:
        raise BadInput(
            f"{site_at(unseen.op.kind, unseen.op.location)} rounds, and the values to judge it by "
            "may be in a loop that is too long to unroll, or whose length is not known"
        )
    return extra


def _search(
    sides: Sides,
    variant: Variant,
    inputs: Sequence[Host],
    as_stored: Sequence[Host],
    *,
    in_full: bool,
) -> tuple[ExtraRounding | None, ExtraRounding | None]:
    """Returns an extra rounding or, failing that, one that the traces lack the values to judge."""
    ours, theirs = Trace(sides.ours, in_full=in_full), Trace(sides.theirs, in_full=in_full)
    counterparts = Counterparts(theirs.values(variant, inputs), _TOLERANCE)
    judge = _Judge(
        ours, ours.values(variant, inputs), counterparts, HeldWide(theirs), sides.is_pass
    )
    rounding = list(filter(rounds, ours.ops))
    suspects = [op for op in rounding if any(map(judge.is_extra, op.results))]
    if extra := loss_by(suspects, ours, variant, as_stored):
        return extra, None
    if theirs.lacks_values or _has_wide_arithmetic(theirs.inner_ops):
        is_seen = judge.has_counterpart
    elif ours.lacks_values or ours.inner_ops:
        is_seen = judge.shows_numbers
    else:
        return None, None
    seen = set(ours.with_copies(op for op in rounding if any(map(is_seen, op.results))))
    unseen = [op for op in (*rounding, *filter(rounds, ours.inner_ops)) if op not in seen]
    return None, loss_by(unseen, ours, variant, as_stored)


def growing_roundings(trace: Trace) -> list[Op]:
    """Returns the ops whose rounding grows with the number of steps or with the position."""
    turns = angles(trace.ops)
    return [
        op
        for op in trace.ops
        if rounds(op)
        and (not turns.isdisjoint(op.results) or (op.kind == "add" and _is_accumulator(op)))
    ]


def rounded_statistics(trace: Trace) -> list[Op]:
    """Returns the ops that round a wide sum which is used further, as a variance is.

    With a matmul in the program, a wide reference does not show that its type was meant.
    """
    if any(map(is_matmul, trace.ops)):
        return []
    returned = reached(trace.results, handed_on)

    def rounds_a_sum(value: Value) -> bool:
        is_sum_of_many = (is_wide_sum(each, ["reduce"]) for each in reached([value], terms_of))
        return value not in returned and any(is_sum_of_many)

    converts = (op for op in trace.ops if op.kind == "convert" and rounds(op))
    return [op for op in converts if rounds_a_sum(op.results[0])]


def loss_by(
    suspects: Sequence[Op], ours: Trace, variant: Variant, as_stored: Sequence[Host]
) -> ExtraRounding | None:
    """Measures what the rounding of some ops costs. Returns None if that is nothing."""
    if not suspects:
        return None
    copies = ours.with_copies(suspects)
    exact, rounded = (ours.values(variant, as_stored, ops) for ops in ((), copies))
    errors = [
        root_mean_square(distances(exact[each], rounded[each])) / (size_of(exact[each]) or 1)
        for each in ours.results
    ]
    place = int(np.argmax(errors))
    if errors[place] <= NOISE_OF_DOUBLES:
        return None
    first = next((op for op in ops_before([ours.results[place]]) if op in suspects), suspects[0])
    return ExtraRounding(first, place, errors[place])


def _may_round_more(ours: Sequence[Op], theirs: Sequence[Op]) -> bool:
    """Spares the runs where the reference has no wide arithmetic, or has each rounding too."""

    def roundings(ops: Iterable[Op]) -> Counter[Hashable]:
        return Counter((op.kind, op.location) for op in ops if rounds(op))

    return _has_wide_arithmetic(theirs) and not roundings(ours) <= roundings(theirs)


def _has_wide_arithmetic(ops: Sequence[Op]) -> bool:
    gaps = {rounding_of(op, each) for op in ops for each in op.results}
    return not gaps.isdisjoint((SINGLE, DOUBLE)) or bool(widened_matmuls(ops))


class _Judge:
    def __init__(
        self,
        ours: Trace,
        values: dict[Value, Host],
        counterparts: Counterparts,
        theirs: HeldWide,
        is_pass: bool,
    ) -> None:
        self._values, self._counterparts, self._theirs = values, counterparts, theirs
        self._is_strict = is_pass or not theirs.only_rounds_results
        self._returned = [reached([each], handed_on) for each in ours.results]
        self._used = {each for op in ours.ops for each in op.results}
        self._angles = angles(ours.ops) if theirs.keeps_angles else set[Value]()
        self._is_pass = is_pass
        self._found = cache(self._find)

    def is_extra(self, rounded: Value) -> bool:
        """Whether the reference keeps wide what this value rounds."""
        if rounded in self._angles or self._narrows_a_sum(rounded):
            return True
        return any(self._is_held_wide(each, rounded) for each in self._makers(rounded))

    def shows_numbers(self, rounded: Value) -> bool:
        """Whether there was anything to look for."""
        return bool(self._makers(rounded))

    def has_counterpart(self, rounded: Value) -> bool:
        """Whether the reference was seen to have the value, or a sum that it is a term of."""
        makers = self._makers(rounded)
        return any(map(self._found, makers)) or bool(makers and self._sums_with(rounded))

    def _makers(self, rounded: Value) -> list[Value]:
        """Returns the traced values that this one takes its numbers from."""
        earlier = reached([rounded], lambda each: () if each in self._values else handed_on(each))
        return list(filter(self._has_numbers, earlier))

    def _has_numbers(self, value: Value) -> bool:
        return value in self._values and can_be_found(self._values[value])

    def _find(self, value: Value) -> Found | None:
        return self._counterparts.find(self._values[value]) if self._has_numbers(value) else None

    def _is_held_wide(self, value: Value, rounded: Value) -> bool:
        theirs, found = self._theirs, self._found(value)
        if found is None:
            # A part of a sum is judged by the sum, unless the reference rounds such parts too.
            return any(
                self._is_never_rounded(each)
                and not any(theirs.has_rounded_terms(one.value) for one in each.counterparts)
                for each in self._sums_with(rounded)
            )
        if self._is_never_rounded(found):
            return not self._is_part_of_rounded_sum(rounded)
        return self._is_wide_output(found, rounded)

    def _is_part_of_rounded_sum(self, rounded: Value) -> bool:
        """Whether a value only goes into a sum over devices, which the reference rounds too.

        Where a device has just one of the terms, as with experts, its part is the reference's term.
        """
        users = [user for _, user in uses([rounded], is_move) if not is_move(user)]
        if self._is_pass or not users or any(each.kind not in OVER_DEVICES for each in users):
            return False
        sums = [self._found(each) for user in users for each in user.results]
        return all(
            each and each.mostly(lambda one: self._theirs.is_rounded(one.value)) for each in sums
        )

    def _is_wide_output(self, found: Found, rounded: Value) -> bool:
        """Whether both return the value, and the reference rounds it only for other uses."""
        if not self._is_strict or found.mostly(lambda each: is_made_narrow(each.value)):
            return False
        outputs = zip(self._returned, self._theirs.returned, strict=True)
        wide = {value for ours, theirs in outputs if rounded in ours for value in theirs}
        return found.mostly(lambda each: each.value in wide)

    def _is_never_rounded(self, found: Found) -> bool:
        theirs = self._theirs
        if found.mostly(lambda each: theirs.is_rounded(each.value)):
            return False
        if self._is_strict:
            return True
        # All that such a reference insists on is a statistic, like a variance.
        is_statistic = found.mostly(lambda each: is_wide_sum(each.value, ["reduce"]))
        return is_statistic and not theirs.has_wide_matmuls

    def _narrows_a_sum(self, value: Value) -> bool:
        """Whether a sum rounds at each of many steps, where the reference rounds once at most."""
        op = value.op
        if op is None or not is_sum(op) or not self._has_numbers(value):
            return False
        if op.kind in ("add", "subtract"):
            kinds = ("add", "reduce", "while", *OVER_DEVICES) if _is_accumulator(op) else ()
        else:
            kinds = OVER_DEVICES if op.kind in OVER_DEVICES else (op.kind,)
        if not kinds:
            return False
        sums = [found] if (found := self._found(value)) else self._sums_with(value)
        # A matmul adds in float32 too.
        matmuls = self._theirs.widened_matmuls if op.kind in ("add", "subtract") else ()
        if any(each.mostly(lambda one: one.value in matmuls) for each in sums):
            return True
        return any(
            each.mostly(lambda one: is_wide_sum(one.value, kinds))
            and not each.mostly(lambda one: is_made_narrow(one.value))
            for each in sums
        )

    def _sums_with(self, term: Value) -> list[Found]:
        """Returns the nearest sums that a value is a term of, and that the reference has."""

        def sums(value: Value) -> Iterable[Value]:
            if value is not term and self._found(value):
                return ()
            results = (each for user in value.users for each in user.results if each in self._used)
            return (each for each in results if value in terms_of(each))

        return [found for each in reached([term], sums) if (found := self._found(each))]


def _is_accumulator(add: Op) -> bool:
    """Whether one line has added to a total several times, and not on the way round a ring."""
    latest = add
    for _ in range(_ADDS_OF_AN_ACCUMULATOR - 1):
        totals = (origin(each) for each in latest.operands if len(each.users) == 1)
        makers = (each.op for each in totals if each.op and not is_move(each.op))
        earlier = next((op for op in makers if op.native.location == add.native.location), None)
        if earlier is None:
            return False
        latest = earlier
    return all(op.kind != "collective_permute" for op in ops_before(add.results))
