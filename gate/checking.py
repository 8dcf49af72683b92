"""Checks a report against expectations and rule policies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..ir.sharding import format_sharding
from ..passes.analyses.fit import Need
from ..passes.finding import Finding, Occurrence
from ..passes.options import CheckOptions
from ..passes.report import CollectiveFact, Report, bytes_in_a_step, step_total
from ..support.errors import BadInput, unknown
from ..support.text import plural
from ..support.units import format_bytes
from . import selectors, uncheckable
from .expectation import Expectation, Topic, size_in_bytes
from .problems import Problem, Selection, source_of


def with_needed_rules(checks: CheckOptions) -> CheckOptions:
    """Returns the options that expectations and goldens need.

    They need the scopes. A claim of absence also needs the rule `unknown-collective`, so `select`
    cannot leave it out, and only `ignore` can.
    """
    select = (*checks.select, uncheckable.UNKNOWN_COLLECTIVE) if checks.select else ()
    return replace(checks, select=select, scopes=True)


def check(expectation: Expectation, report: Report) -> Problem | None:
    """Returns how the expectation fails. Raises BadInput if the report cannot decide it."""
    selectors.check_names(expectation, report)
    problem = _CHECKS[expectation.topic](expectation, report)
    return problem and replace(problem, summary=f"expected {expectation}, but {problem.summary}")


def unexpected_errors(report: Report, expectations: Sequence[Expectation]) -> Problem | None:
    """Returns the findings that are errors, less those that an expectation limits in number."""
    about_rules = [e for e in expectations if e.topic == "findings" and e.sets_upper_limit]

    def is_counted(finding: Finding) -> bool:
        own = (each for each in finding.seen_at if each.rule == finding.rule)
        return all(any(_selects(claim, each) for claim in about_rules) for each in own)

    errors = [each for each in report.findings if each.severity == "error" and not is_counted(each)]
    if not errors:
        return None
    return _problem([f"the rules found {plural(len(errors), 'error')}"], Selection(findings=errors))


def unjudged_policies(checks: CheckOptions, report: Report) -> Problem | None:
    """Returns why the absence that `forbid_gather` or `error` claims cannot be checked."""
    raised = (name.strip() for listed in checks.error for name in listed.split(","))
    claim = "forbid_gather"
    try:
        if checks.forbid_gather:
            uncheckable.require_shards(report)
            uncheckable.require_no_hidden_gather(report)
        for rule in (name for name in raised if name in report.rules):
            claim = f'error = "{rule}"'
            uncheckable.require_all_findings(Expectation(rule=rule, count=0), report)
    except BadInput as error:
        return Problem(f"cannot check {claim}: {error}", status=error.status)
    return None


def _problem(complaints: Sequence[str], shown: Selection) -> Problem | None:
    if not complaints:
        return None
    source = source_of(*shown.collectives, *shown.findings)
    return Problem(" and ".join(complaints), evidence=shown, source=source)


def _check_collectives(expectation: Expectation, report: Report) -> Problem | None:
    uncheckable.require_all_collectives(expectation, report)
    found = selectors.collectives(expectation, report)
    complaints = [
        *_wrong_count(expectation, len(found)),
        *_wrong_traffic(expectation, found),
        *_wrong_schedule(expectation, found),
    ]
    if not complaints:
        uncheckable.require_one_meaning(expectation, report)
    if found:
        return _problem(complaints, Selection("Selected:", found))
    problem = _problem(complaints, Selection("None is selected from:", report.collectives))
    return problem and replace(problem, source=None)


def _wrong_count(expectation: Expectation, count: int) -> Iterator[str]:
    least, most = expectation.min_count, expectation.max_count
    if expectation.count is not None:
        least = most = expectation.count
    elif least is None:
        limits = most, expectation.executions, expectation.max_executions, expectation.max_bytes
        least = 1 if all(limit is None for limit in limits) else 0
    if count < least or (most is not None and count > most):
        yield f"found {count}"


def _wrong_traffic(expectation: Expectation, found: Sequence[CollectiveFact]) -> Iterator[str]:
    exactly, most = expectation.executions, expectation.max_executions
    if (exactly, most, expectation.max_bytes) == (None, None, None):
        return
    for each in found:
        # The costliest branch bounds a limit, but gives no exact count.
        if each.is_in_unbounded_loop:
            remedy = "`in_loop = false` selects the others"
        elif each.executions is None and exactly is not None:
            remedy = "`max_executions` takes the costliest branch"
        else:
            continue
        raise BadInput(
            f"the {each.kind} at {each.source or 'an unknown line'} runs a number of times "
            f"that is not static, so there is no total; {remedy}"
        )
    executions = step_total(found, lambda _: 1)
    if exactly not in (None, executions) or (most is not None and executions > most):
        yield f"they run {plural(executions, 'time')}"
    types = [type for each in found for type in (*each.operands, *each.results)]
    yield from _over_budget("a device sends", bytes_in_a_step(found), expectation.max_bytes, types)


def _wrong_schedule(expectation: Expectation, found: Sequence[CollectiveFact]) -> Iterator[str]:
    if expectation.asynchronous is None:
        return
    if any(each.asynchronous is None for each in found):
        raise BadInput('only a final schedule shows what is asynchronous; use stage "optimized"')
    if wrong := [each for each in found if each.asynchronous != expectation.asynchronous]:
        how = "not asynchronous" if expectation.asynchronous else "asynchronous"
        yield f"{len(wrong)} of {len(found)} are {how}"


def _over_budget(
    what: str, size: int, budget: int | str | None, types: Sequence[str] = ()
) -> Iterator[str]:
    """`types` are those that `size` was counted from."""
    if budget is None:
        return
    if dynamic := uncheckable.first_dynamic(types):
        raise BadInput(f"{dynamic} has a dynamic dimension, so its bytes are not known")
    if (excess := size - size_in_bytes(budget)) > 0:
        yield f"{what} {format_bytes(size)}, which is {format_bytes(excess)} too much"


def _check_tensors(expectation: Expectation, report: Report) -> Problem | None:
    found = selectors.tensors(expectation, report)
    for each in found:
        if each.sharding is None:
            raise BadInput(f"{each.name} has no sharding at the stage {report.stage}")
    size, types = sum(each.bytes_per_device for each in found), [each.type for each in found]
    complaints = list(_over_budget("a device has", size, expectation.max_bytes_per_device, types))
    if expectation.sharding is not None:
        wanted = [selectors.dimension_axes(each) for each in expectation.sharding]
        if wrong := [
            each
            for each in found
            if each.name not in report.unsettled_shardings
            and (each.unreduced or _splits(each.sharding or [], report) != _splits(wanted, report))
        ]:
            complaints.append(f"{len(wrong)} of {len(found)} are not {format_sharding(wanted)}")
            found = wrong
        elif not complaints:
            uncheckable.require_settled(found, len(wanted), report)
    elif not complaints and report.stage in ("propagated", "explicit"):
        # At the other stages, the bytes of an unsettled sharding are exact or an upper bound.
        uncheckable.require_settled(found, 0, report)
    if not complaints:
        uncheckable.require_all_arguments(expectation, report)
    return _problem(complaints, Selection(tensors=found))


def _splits(sharding: list[list[str]], report: Report) -> dict[int, list[str]]:
    """The dimensions that are split. An axis of size 1 splits nothing, and GSPMD drops it."""
    real = ([axis for axis in axes if report.mesh.get(axis) != 1] for axes in sharding)
    return {dimension: axes for dimension, axes in enumerate(real) if axes}


def _check_matmuls(expectation: Expectation, report: Report) -> Problem | None:
    if report.cannot_tell:
        raise BadInput(f"cannot tell: {report.cannot_tell}")
    found = selectors.collective_matmuls(expectation, report.collective_matmuls or [])
    complaints = list(_wrong_count(expectation, len(found)))
    if expectation.sets_upper_limit and not complaints:
        uncheckable.require_all_collectives(expectation, report)
    return _problem(complaints, Selection(matmuls_of=report))


def _check_findings(expectation: Expectation, report: Report) -> Problem | None:
    rule = str(expectation.rule)
    if rule in report.rules_not_run:
        raise BadInput(f"the rule {rule} did not run: {report.rules_not_run[rule]}")
    if rule not in report.rules:
        raise unknown("rule, or one that did not run:", rule, report.rules)
    # A finding merges the layers and the rules that show one cause, and each still counts.
    counts = [sum(_selects(expectation, at) for at in each.seen_at) for each in report.findings]
    found = [each for each, count in zip(report.findings, counts, strict=True) if count]
    complaints = list(_wrong_count(expectation, sum(counts)))
    if expectation.sets_upper_limit and not complaints:
        uncheckable.require_all_findings(expectation, report)
    return _problem(complaints, Selection(findings=found))


def _selects(expectation: Expectation, occurrence: Occurrence) -> bool:
    is_of_rule = occurrence.rule == expectation.rule
    return is_of_rule and selectors.is_in_scope(expectation, occurrence)


def _check_memory(expectation: Expectation, report: Report) -> Problem | None:
    if not report.peak:
        raise BadInput(f'the stage {report.stage} has no peak of memory; use stage "partitioned"')
    assert expectation.max_memory is not None
    need, limit = Need.of(report.peak), size_in_bytes(expectation.max_memory)
    uncheckable.require_own_peak(report)
    if need.least + need.padding <= limit:
        uncheckable.require_ceiling_under(limit, report)
    complaints = list(_over_budget("a device needs", need.likely, limit))
    return _problem(complaints, Selection(memory_of=report))


_CHECKS: dict[Topic, Callable[[Expectation, Report], Problem | None]] = {
    "collectives": _check_collectives,
    "tensors": _check_tensors,
    "collective matmuls": _check_matmuls,
    "findings": _check_findings,
    "memory": _check_memory,
}
