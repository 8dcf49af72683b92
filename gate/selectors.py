"""Finds what an expectation is about. A name that the program lacks is an error, never a pass."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..passes.backend_dependent_op import BackendDependentOp
from ..passes.finding import Occurrence
from ..passes.report import CallSite, CollectiveFact, CollectiveMatmul, Report, Tensor
from ..support.errors import BadInput, unknown
from ..support.names import fold, in_scope, matches
from ..support.text import some_of
from .expectation import Expectation

_NAMES_SHOWN = 12


def check_names(expectation: Expectation, report: Report) -> None:
    dimensions = (dimension_axes(each) for each in expectation.sharding or ())
    axes = [*(expectation.axis_names or ()), *(axis for each in dimensions for axis in each)]
    for axis in axes + ([] if expectation.over is None else [expectation.over]):
        if axis not in report.mesh and _whole(axis) not in report.mesh:
            raise unknown("mesh axis", axis, report.mesh)
    scope = expectation.scope
    if scope is not None and not any(in_scope(each, scope) for each in _scopes(report)):
        raise _matches_nothing("scope", scope, _scopes(report))
    for what, glob, tensors in (
        ("argument", expectation.argument, report.arguments),
        ("result", expectation.result, report.results),
    ):
        if glob is not None and not any(matches(each.name, glob) for each in tensors):
            raise _matches_nothing(what, glob, (each.name for each in tensors))


def _scopes(report: Report) -> list[str]:
    """The program's scopes, with those of a combined op's members in the place of its own."""
    sites = [site for fact in report.collectives for site in fact.call_sites]
    combined = {site.scope for site in sites if site.is_combined}
    members = (member.scope for site in sites for member in site.members)
    scopes = dict.fromkeys((*report.scopes, *members))
    return [each for each in scopes if each and each not in combined]


def collectives(expectation: Expectation, report: Report) -> list[CollectiveFact]:
    """Returns the selected collectives, each with only the call sites that are selected."""
    found: list[CollectiveFact] = []
    for fact in report.collectives:
        if sites := [site for site in fact.call_sites if _selects(expectation, fact, site)]:
            found.append(fact.at(*sites))
    return found


def _selects(expectation: Expectation, fact: CollectiveFact, site: CallSite) -> bool:
    argument, dtype = expectation.argument, expectation.dtype
    if expectation.kind in (None, fact.kind):
        names = [name for name in (*site.arguments, *site.gathers) if name not in site.biases]
    elif expectation.kind == "all_gather" and argument is not None:
        # The partitioner also gathers with masked sums and rings of permutes.
        names = site.gathers
    else:
        return False
    return (
        (argument is None or any(matches(name, argument) for name in names))
        and expectation.runs_as in (None, fact.runs_as)
        and expectation.in_loop in (None, site.in_loop)
        and (dtype is None or any(type.startswith(f"{dtype}[") for type in fact.operands))
        and any(
            expectation.phase in (None, each.phase)
            and is_placed(expectation, each.scope, fact.axes)
            for each in site.selected_as
        )
    )


def undecided(expectation: Expectation, report: Report) -> list[CollectiveFact]:
    """Returns the collectives that are left out, but that an unknown member might bring in."""
    anywhere = replace(expectation, scope=None, phase=None)
    return [
        fact
        for fact in collectives(anywhere, report)
        for site in fact.call_sites
        if site.has_unknown_member and not _selects(expectation, fact, site)
    ]


def is_in_scope(expectation: Expectation, occurrence: Occurrence) -> bool:
    scopes = (occurrence.scope, *occurrence.member_scopes)
    return any(is_placed(expectation, scope) for scope in scopes)


def dependent_ops(expectation: Expectation, report: Report) -> list[BackendDependentOp]:
    """Returns the ops for which another back end could add a collective that is selected."""
    glob = expectation.argument
    wanted = {_whole(axis) for axis in expectation.axis_names or ()}
    if expectation.over is not None:
        wanted.add(_whole(expectation.over))
    return [
        op
        for op in report.backend_dependent_ops
        if wanted <= set(map(_whole, op.axes))
        and expectation.phase in (None, op.phase)
        and (glob is None or any(matches(name, glob) for name in op.arguments))
        and (expectation.in_loop is not False or not op.in_loop)
        and (expectation.scope is None or in_scope(op.scope, expectation.scope))
    ]


def collective_matmuls(
    expectation: Expectation, among: Sequence[CollectiveMatmul]
) -> list[CollectiveMatmul]:
    return [
        each
        for each in among
        if expectation.collective_matmul in ("any", each.pattern)
        and is_placed(expectation, each.scope, each.axes)
    ]


def tensors(expectation: Expectation, report: Report) -> list[Tensor]:
    if expectation.argument is not None:
        return [each for each in report.arguments if matches(each.name, expectation.argument)]
    return [each for each in report.results if matches(each.name, expectation.result or "")]


def is_placed(expectation: Expectation, scope: str, axes: Sequence[str] = ()) -> bool:
    """A part of an axis, such as `model:(1)2`, also goes by the name of the whole."""
    names, wholes = set(axes), set(map(_whole, axes))
    return (
        (expectation.scope is None or in_scope(scope, expectation.scope))
        and (expectation.axis_names is None or set(expectation.axis_names) in (names, wholes))
        and expectation.over in (None, *names, *wholes)
    )


def dimension_axes(dimension: str | list[str]) -> list[str]:
    """Returns the axes of one dimension of a `sharding`. Both `""` and `[]` mean none."""
    if isinstance(dimension, str):
        return [dimension] if dimension else []
    return dimension


def _whole(axis: str) -> str:
    return axis.partition(":(")[0]


def _matches_nothing(what: str, glob: str, names: Iterable[str]) -> BadInput:
    folded = [group.names[0] for group in fold(names, lambda name: (name,), lambda _: None)]
    shown = some_of(folded, _NAMES_SHOWN)
    return BadInput(f"{glob!r} matches no {what} of the program, which has: {shown or 'none'}")
