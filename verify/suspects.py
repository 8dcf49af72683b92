"""Finds where a program parts from its reference, from which of its values the reference has.

A value that the reference lacks need not be wrong: the two may compute in different ways. So an op
is called the first to diverge only on further evidence. Otherwise the message gives what was seen.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..ir.graph import COLLECTIVE_KINDS, Op, Value
from ..ir.walks import COPIES, ELEMENTWISE, is_matmul, uses
from .counterparts import Counterparts, Found, can_be_found
from .dtypes import Host
from .flow import (
    OVER_DEVICES,
    handed_on,
    inputs_of,
    is_move,
    is_sum,
    reached,
    scalar_constant,
)
from .sites import site_at
from .traces import Trace, is_real
from .verdict import Site

DIVERGES = "the first value to diverge is that of"
PLACE_DATA = frozenset(
    {*COLLECTIVE_KINDS, "gather", "scatter", "dynamic_slice", "dynamic_update_slice", "reverse"}
)
_CHANGE_NO_PLACE = COPIES | {"convert", "constant"}
_MOST_LINES = 4


class Blame(NamedTuple):
    site: Site
    text: str


class _Agreement(NamedTuple):
    """How a value has the numbers of one of the reference's."""

    found: Found
    factor: float

    @property
    def is_equal(self) -> bool:
        return self.factor == 1 and not self.found.is_partial


class Suspects:
    def __init__(self, trace: Trace, values: dict[Value, Host], counterparts: Counterparts) -> None:
        self._trace, self._counterparts = trace, counterparts
        self._order = {op: place for place, op in enumerate(trace.ops)}
        data = [value for value in values if value.op is None and is_real(value)]
        data = reached(data, lambda value: (each for op in value.users for each in op.results))
        self._agreements: dict[Value, _Agreement] = {}
        self._lacking = set[Value]()
        """The computed values that the reference has no multiple or sum of."""
        self._inverted = set[Value]()
        for value, pieces in values.items():
            is_number = value not in data and (pieces == pieces.flat[:1]).all()
            if is_number or (value.op and is_move(value.op)) or not can_be_found(pieces):
                continue
            found = counterparts.find(pieces)
            if found and (factor := counterparts.factor_of(found)):
                self._agreements[value] = _Agreement(found, factor)
            elif counterparts.has_reciprocals(pieces):
                self._inverted.add(value)
            elif value.op:
                self._lacking.add(value)

    def blame(self) -> Blame | None:
        suspects = self._suspects()
        if not suspects:
            return self._of_operands(None, self._trace.results) or self._of_places()
        # The compiler adds and merges ops, which then have no line.
        suspects = [op for op in suspects if _site(op).source] or suspects
        firsts = _earliest(self._trace.ops, suspects)
        for op in suspects:
            if blame := self._of_operands(op, op.operands, only_parts=op not in firsts):
                return blame
        first = next(filter(self._has_twin, firsts), firsts[0])
        site, picks = _site(first), self._picks(first.operands)
        has_twin = self._has_twin(first)
        if has_twin and not (is_matmul(first) or _other_lines([site], [*picks, *firsts])):
            return Blame(site, f"{DIVERGES} {site}")
        if has_twin and picks and not any(map(scalar_constant, first.operands)):
            named = _likeliest(picks)
            text = (
                f"the first value with no equal in the reference is that of {site}, which the "
                f"reference makes from the same arrays\n  their elements may be chosen wrongly, "
                f"as by {named}"
            )
            return Blame(named, text + _see_also([site, named], [*picks, *firsts]))
        sources = [each for each in self._sources(first.operands) if each.op]
        sites = [_site(_op(each)) for each in sources]
        text = f"the first value with no equal in the reference is that of {site}"
        if sources:
            last = " and of ".join(dict.fromkeys(map(self._described, sources[:2])))
            text += f"\n  it is made from values that still agree: those of {last}"
        text += "\n  the fault may be before it, or after it if the two compute in different ways"
        multiples = (_op(each) for source in sources for each in self._unequal_before(source))
        return Blame(site, text + _see_also([site, *sites[:2]], [*multiples, *picks, *firsts]))

    def _suspects(self) -> list[Op]:
        """Returns the ops whose values the reference lacks, and lead to none that it has."""
        known = [*self._agreements, *self._inverted]
        cleared = reached(known, lambda value: inputs_of(value.op) if value.op else ())
        suspects = self._lacking - cleared
        return [op for op in self._trace.ops if not suspects.isdisjoint(op.results)]

    def _described(self, value: Value) -> str:
        agreement = self._agreements[value]
        how = "" if agreement.factor == 1 else f" (but for a factor of {agreement.factor:.4g})"
        how += " (once summed over devices)" if agreement.found.is_partial else ""
        return f"{_site(_op(value))}{how}"

    def _sources(self, values: Iterable[Value]) -> list[Value]:
        """Returns the agreeing values that some are moved from, the latest first."""
        moved = reached(values, lambda each: () if each in self._agreements else handed_on(each))
        return sorted(moved & self._agreements.keys(), key=self._place, reverse=True)

    def _place(self, value: Value) -> tuple[int, int]:
        return self._order[value.op] if value.op else -1, value.index

    def _of_operands(
        self, user: Op | None, operands: Sequence[Value], *, only_parts: bool = False
    ) -> Blame | None:
        """Blames a partial sum or a multiple, if it reaches the output or an op that it upsets."""
        agreements = {each: self._agreements[each] for each in self._sources(operands)}
        unequal = [each for each, how in agreements.items() if each.op and not how.is_equal]
        parts = [each for each in unequal if agreements[each].found.is_partial]
        reaches = f"it reaches {_site(user) if user else 'the output'}"
        if parts and (user is None or self._needs_whole(user, parts)):
            chain = [
                _op(each)
                for each in self._unequal_before(parts[0])
                if self._agreements[each].found.is_partial
            ]
            site = _site(chain[0])
            text = f"{site} gives one device's part of a sum, and {reaches} unsummed"
            others = _other_lines([site], chain)
            named = _site(user) if user and _is_summed_later(user) else site
            return Blame(named, text + (f", by way of {others}" if others else ""))
        if parts or only_parts or not unequal:
            return None
        factors = {each.factor for each in agreements.values()}
        if user and (_is_product(user) or (is_sum(user) and len(factors) == 1)):
            return None
        multiples = self._unequal_before(unequal[0])
        sums = [each for each in multiples if _op(each).kind in OVER_DEVICES]
        value = sums[-1] if sums else multiples[0]
        site, factor = _site(_op(value)), self._agreements[value].factor
        text = f"the value of {site} is {factor:.4g} times the reference's, and {reaches} that way"
        others = _other_lines([site], map(_op, multiples))
        return Blame(site, text + (f"; there is a factor at {others} too" if others else ""))

    def _needs_whole(self, user: Op, parts: Sequence[Value]) -> bool:
        """Whether the sum of an op's results on the parts is not its result on their sum."""
        are_parts = [not set(parts).isdisjoint(self._sources([each])) for each in user.operands]
        if user.kind == "divide":
            return are_parts[1]
        if _is_product(user):
            return sum(are_parts) > 1
        if user.kind in ("add", "subtract"):
            sources = self._sources(user.operands)
            return any(not self._agreements[each].found.is_partial for each in sources)
        return not is_sum(user) and user.kind not in ("negate", "while")

    def _unequal_before(self, last: Value) -> list[Value]:
        """Returns the partial sums and multiples that lead up to one, in order."""

        def earlier(value: Value) -> Iterable[Value]:
            sources = self._sources(_op(value).operands)
            return (each for each in sources if each.op and not self._agreements[each].is_equal)

        starts = [] if self._agreements[last].is_equal else [last]
        return sorted(reached(starts, earlier), key=self._place)

    def _of_places(self) -> Blame | None:
        picks = self._picks(self._trace.results)
        if not picks or not self._sources(self._trace.results):
            return None
        site = _likeliest(picks)
        text = f"the reference has these numbers too; they may be chosen wrongly, as by {site}"
        return Blame(site, text + _see_also([site], picks))

    def _picks(self, operands: Iterable[Value]) -> list[Op]:
        """Returns the ops that choose and place the elements of some values, the latest first."""

        def earlier(value: Value) -> Iterable[Value]:
            if value.op is None or value in self._lacking:
                return ()
            agreement = self._agreements.get(value)
            is_in_place = agreement and self._counterparts.has_tiles(*agreement)
            return () if is_in_place else value.op.operands

        ops = {value.op for value in reached(operands, earlier) if value.op}
        picks = [op for op in ops if _is_pick(op) and _site(op).source]
        return sorted(picks, key=self._order.__getitem__, reverse=True)

    def _has_twin(self, op: Op) -> bool:
        """Whether the reference applies such an op to the same values, and nothing else to one."""
        operands = [each for each in op.operands if scalar_constant(each) is None]
        users: list[set[Op]] = []
        for operand in operands:
            agreements = [self._agreements[each] for each in self._sources([operand])]
            if len(agreements) != 1 or not agreements[0].is_equal:
                return False
            equals = (each.value for each in agreements[0].found.counterparts if each.factor == 1)
            users.append({user for _, user in uses(equals, is_move)})
        # A sum over fewer elements may be a right step, as on the way to a sum over devices.
        if not users or not (op.kind in ELEMENTWISE or is_matmul(op)):
            return False
        twins = [each for each in users[0].intersection(*users) if each.kind == op.kind]
        return any(len(each) == 1 for each in users) and any(
            sum(scalar_constant(each) is None for each in twin.operands) == len(operands)
            for twin in twins
        )


def _earliest(ops: Sequence[Op], suspects: Collection[Op]) -> list[Op]:
    """Returns the suspects that follow from no other."""
    firsts, after = list[Op](), set[Value]()
    for op in ops:
        is_later = not after.isdisjoint(inputs_of(op))
        if is_later or op in suspects:
            after.update(op.results)
        if op in suspects and not is_later:
            firsts.append(op)
    return firsts


def _likeliest(picks: Sequence[Op]) -> Site:
    return _site(next((op for op in picks if op.kind in PLACE_DATA and not is_sum(op)), picks[0]))


def _is_product(op: Op) -> bool:
    return is_matmul(op) or op.kind in ("multiply", "divide")


def _is_pick(op: Op) -> bool:
    """Whether an op places floats, or computes the indices or the mask that do."""
    if op.kind in _CHANGE_NO_PLACE or op.location.primitive == "axis_index":
        return False
    return is_move(op) or op.kind in PLACE_DATA or not any(map(is_real, op.results))


def _is_summed_later(op: Op) -> bool:
    later = uses(op.results, lambda user: user.kind in ELEMENTWISE or is_move(user))
    return any(user.kind in OVER_DEVICES for _, user in later)


def _op(value: Value) -> Op:
    assert value.op, "an argument is never blamed"
    return value.op


def _site(op: Op) -> Site:
    return site_at(op.kind, op.location)


def _see_also(named: Sequence[Site], ops: Iterable[Op]) -> str:
    others = _other_lines(named, ops)
    return f"; see also {others}" if others else ""


def _other_lines(named: Sequence[Site], ops: Iterable[Op]) -> str:
    known = {None, *(each.source for each in named)}
    lines = dict.fromkeys(_site(op).source for op in ops)
    return ", ".join([each for each in lines if each and each not in known][:_MOST_LINES])
