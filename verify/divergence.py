# pyright: reportUnknownMemberType=false
"""Names the first value that went wrong on the way to an output that differs."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from ..ir.graph import Op, Value
from ..ir.walks import is_matmul, sources
from ..support.errors import BadInput, CompilerFailure
from .compare import Comparison
from .counterparts import SAME, Counterparts
from .dtypes import Host
from .flow import OVER_DEVICES, moved_from
from .precision import precision_when_widened
from .probes import probed
from .references import places_of
from .running import ComparedProgram
from .sites import site_at, site_of
from .suspects import DIVERGES, PLACE_DATA, Blame, Suspects
from .traces import Trace, stirred
from .unsharded import unsharded
from .verdict import Verdict
from .wide.variant import Variant

_WIDENED = Variant()


def explained(
    verdict: Verdict,
    subject: ComparedProgram,
    reference: ComparedProgram | None,
    inputs: Sequence[Host],
    variant: Variant = _WIDENED,
    *,
    is_itself: bool = False,
) -> Verdict:
    """Adds the op to a failure. With `is_itself`, the reference is the subject unsharded."""
    failure = verdict.failure
    if failure is None or failure.output is None or failure.kind in ("shape", "rounding"):
        return verdict
    place, blame = subject.names.index(failure.output), None
    result = subject.results[place]
    sums = _open_sums(result) if failure.kind == "replica" else []
    try:
        if reference and is_itself and not sums:
            blame = _first_unequal(subject.rewritten(variant), place, inputs)
        elif reference and not is_itself:
            blame = _by_counterparts(subject, reference, place, variant, inputs)
    except (BadInput, CompilerFailure):
        pass  # The values in between cannot be had. The op that makes the output still can.
    if not (blame := blame or _by_structure(result, sums)):
        return verdict
    site, line = blame
    message = f"{failure.message}\n  {line}"
    failure = replace(failure, message=message, source=site.source, first=site)
    return replace(verdict, summary=message, failure=failure)


def _first_unequal(subject: ComparedProgram, place: int, inputs: Sequence[Host]) -> Blame | None:
    """Compares each value with the same one in the unsharded run."""
    probe = probed(subject.module, place)
    if not probe.values:
        return None
    sharded = replace(subject, module=probe.module, names=list(map(str, range(len(probe.values)))))
    whole = replace(sharded, module=unsharded(probe.module))
    precisions = [precision_when_widened(path, path) for path in sharded.paths]
    expected = [each.whole for each in whole.outputs(inputs)]
    failure = Comparison("", precisions).verdict(sharded.outputs(inputs), expected).failure
    if failure is None or failure.output is None:
        return None
    site = site_of(probe.values[int(failure.output)].owner.operation)
    return Blame(site, f"{DIVERGES} {site}")


def _by_counterparts(
    subject: ComparedProgram,
    reference: ComparedProgram,
    place: int,
    variant: Variant,
    inputs: Sequence[Host],
) -> Blame | None:
    their_place = places_of(subject.names, reference.names, "the reference")[place]
    ours = Trace(subject.computation([place]), is_partitioned=True)
    theirs, inputs = Trace(reference.computation([their_place])), stirred(inputs)
    precision = precision_when_widened(subject.paths[place], reference.paths[their_place])
    tolerance = max(SAME, 4 * precision.constant_error)
    counterparts = Counterparts(theirs.values(variant, inputs), tolerance)
    return Suspects(ours, ours.values(variant, inputs), counterparts).blame()


def _by_structure(result: Value, sums: Sequence[Op]) -> Blame | None:
    if not (op := sums[0] if sums else _maker(result)):
        return None
    site = site_at(op.kind, op.location)
    if not sums:
        return Blame(site, f"the output is made by {site}")
    if len(sums) == 1:
        return Blame(site, f"{DIVERGES} {site}, which sums one device's part")
    return Blame(
        site, f"no collective completes the last {len(sums)} sums, of which {site} is last"
    )


def _maker(value: Value) -> Op | None:
    while value.op and value.op.kind not in PLACE_DATA and (earlier := moved_from(value)):
        value = earlier
    return value.op


def _open_sums(result: Value) -> list[Op]:
    """Returns the sums in a `shard_map` that no collective completes, the nearest first."""
    queue, seen, sums = deque([result]), {result}, list[Op]()
    while queue:
        value = queue.popleft()
        op = value.op
        if op and (is_matmul(op) or op.kind == "reduce"):
            sums.append(op)
        if op is None or op.kind not in (*OVER_DEVICES, "to_local"):
            earlier = sources(value) or (op.operands if op else ())
            queue += (each for each in dict.fromkeys(earlier) if each not in seen)
            seen.update(earlier)
    return sums
