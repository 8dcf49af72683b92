"""Refuses the claims that a report would meet only because of what it cannot show."""

from collections.abc import Sequence
from dataclasses import replace

from ..passes.analyses.fit import Need, is_of_another_compiler
from ..passes.analyses.hardware import load_hardware
from ..passes.opaque_kernel import needs_vouching
from ..passes.report import Report, Tensor
from ..support.errors import BadInput
from ..support.names import dotted, matches
from ..support.text import plural, some_of
from ..support.units import format_bytes
from . import selectors
from .expectation import Expectation

UNKNOWN_COLLECTIVE = "unknown-collective"
OUT_OF_MEMORY = "out-of-memory"
_NAMES_SHOWN = 3
_RULES_ABOUT_COLLECTIVES = (
    "accumulated-all-reduce",
    "argument-gathered",
    "collective-in-loop-condition",
    "collective-wider-than-use",
    "gather-kept-for-backward",
    "gather-then-slice",
    "large-gather-small-result",
    "loop-invariant-collective",
    "reduce-then-slice",
    "ring-order",
    "slow-link-traffic",
)
_MAY_BE_UNPARTITIONED = 'the file may not be partitioned yet; if it is, use stage "input"'
_TYPES_SHOWN = 3
_ONE_DEVICE = "the program runs on one device, so nothing in it was partitioned"


def require_partitioned(report: Report) -> None:
    """Raises BadInput if the report has only the collectives that were written by hand."""
    if not report.has_all_collectives:
        raise BadInput(
            f"the partitioner has not added its collectives at the stage {report.stage}; "
            'use stage "partitioned"'
        )


def require_shards(report: Report) -> None:
    """Raises BadInput unless the report is known to show what each of several devices does."""
    if report.devices == 1:
        raise BadInput(_ONE_DEVICE)
    if report.may_be_unpartitioned:
        raise BadInput(_MAY_BE_UNPARTITIONED)


def require_no_hidden_gather(report: Report) -> None:
    """Raises BadInput if an opaque kernel is given an argument that a policy forbids gathering."""
    if given := [each for each in report.opaque_kernels if each.forbidden]:
        raise needs_vouching(given)


def require_all_collectives(expectation: Expectation, report: Report) -> None:
    """Raises BadInput if the program may have selected collectives that the report lacks."""
    require_partitioned(report)
    if report.devices == 1:
        raise BadInput(_ONE_DEVICE)
    if expectation.sets_upper_limit:
        if report.may_be_unpartitioned:
            raise BadInput(_MAY_BE_UNPARTITIONED)
        for finding in report.findings:
            if finding.rule == UNKNOWN_COLLECTIVE:
                raise BadInput(f"{finding.message}; if it is none, ignore the rule {finding.rule}")
        if report.opaque_kernels:
            raise needs_vouching(report.opaque_kernels)
        if report.is_backend_assumed and (ops := selectors.dependent_ops(expectation, report)):
            raise ops[0].needs_backend()
        _require_known_places(expectation, report)


def _require_known_places(expectation: Expectation, report: Report) -> None:
    """Raises BadInput if `scope` or `phase` may leave out a collective for lack of a name."""
    if expectation.phase == "backward" and report.no_backward_pass:
        raise BadInput(f"{report.no_backward_pass}; leave out `phase`")
    if expectation.scope is None and expectation.phase is None:
        return
    if undecided := selectors.undecided(expectation, report):
        fact = undecided[0]
        remedy = 'use stage "partitioned"' if report.stage == "optimized" else "keep its locations"
        raise BadInput(
            f"the IR does not give the scope and phase of all that the {fact.kind} of "
            f"{some_of(fact.operands, _TYPES_SHOWN)} sends; {remedy}, "
            "or leave out `scope` and `phase`"
        )


def require_all_findings(expectation: Expectation, report: Report) -> None:
    """Raises BadInput if the expectation's rule ran, and may have missed something."""
    if expectation.rule in _RULES_ABOUT_COLLECTIVES:
        require_all_collectives(expectation, report)
    if (
        expectation.rule == UNKNOWN_COLLECTIVE
        and expectation.sets_upper_limit
        and report.opaque_kernels
    ):
        raise needs_vouching(report.opaque_kernels)
    if expectation.rule == OUT_OF_MEMORY:
        require_own_peak(report)
        is_found = any(each.rule == OUT_OF_MEMORY for each in report.findings)
        memory = report.hardware and load_hardware(report.hardware).usable_bytes
        if memory and report.peak and not is_found:
            require_ceiling_under(memory, report)
    types = [each.type for each in (*report.arguments, *report.results)]
    types += (type for each in report.collectives for type in each.results)
    if (dynamic := first_dynamic(types)) and _spares_small_tensors(str(expectation.rule)):
        raise BadInput(
            f"the rule goes by size, and {dynamic} has a dynamic dimension; give it a static shape"
        )


def require_one_meaning(expectation: Expectation, report: Report) -> None:
    """Raises BadInput if a limit on reduce-scatters leaves out all-reduces that run as one."""
    is_by_kind = expectation.kind == "reduce_scatter" and expectation.runs_as is None
    if not (is_by_kind and expectation.sets_upper_limit):
        return
    as_fused = replace(expectation, kind="all_reduce", runs_as="reduce_scatter")
    if fused := selectors.collectives(as_fused, report):
        raise BadInput(
            f"the all_reduce at {fused[0].source or 'an unknown line'} runs as a reduce_scatter; "
            'write runs_as = "reduce_scatter" in the place of `kind` to count it, '
            "or beside `kind` to leave it out"
        )


def require_all_arguments(expectation: Expectation, report: Report) -> None:
    """Raises BadInput if a claim about arguments also names some that the program lacks."""
    glob = expectation.argument or ""
    if unused := [dotted(name) for name in report.unused_arguments if matches(name, glob)]:
        raise BadInput(
            f"the function does not use {some_of(unused, _NAMES_SHOWN)}, so JAX dropped what the "
            "claim needs; narrow the glob, or give jax.jit keep_unused=True"
        )


def require_settled(tensors: Sequence[Tensor], dimensions: int, report: Report) -> None:
    """Raises BadInput if the shardings that the report shows cannot decide a claim."""
    for each in tensors:
        if cause := report.unsettled_shardings.get(each.name):
            raise BadInput(f"{each.name} {cause}")
    if all(len(each.sharding or ()) < dimensions for each in tensors):
        raise BadInput(
            f"`sharding` has {plural(dimensions, 'dimension')}, and {tensors[0].name} is "
            f"{tensors[0].type}; leave out the others"
        )


def require_ceiling_under(limit: int, report: Report) -> None:
    """Raises BadInput if XLA's figure may be over the limit."""
    assert report.peak
    need = Need.of(report.peak)
    if report.peak.unknowns:
        raise BadInput(f"the peak may be higher than its estimate: {report.peak.unknowns[0]}")
    ceiling = max(need.most, report.peak.ceiling_bytes + need.most_padding)
    if ceiling > limit:
        raise BadInput(
            f"a device needs about {format_bytes(need.likely)}, but that is an estimate, and XLA "
            f"may take from {format_bytes(need.least + need.padding)} up to "
            f"{format_bytes(ceiling)}, which is over {format_bytes(limit)}; allow that much, or "
            'get XLA\'s own figure with your `backend` and stage "optimized"'
        )
    if report.may_be_unpartitioned:
        raise BadInput(_MAY_BE_UNPARTITIONED)
    if report.is_backend_assumed and report.backend_dependent_ops:
        raise report.backend_dependent_ops[0].needs_backend()


def require_own_peak(report: Report) -> None:
    """Raises BadInput if the peak is one compiler's, and the claim may be about another's."""
    if not report.peak or report.peak.is_estimate:
        return
    if report.backend == "cpu" and (report.is_backend_assumed or report.hardware):
        raise BadInput(
            "at the stage optimized the peak is the CPU's, and an accelerator may need more; "
            'name its `backend`, or use stage "partitioned". For a CPU, set backend = "cpu" and '
            "no `hardware`"
        )
    if report.hardware and is_of_another_compiler(report.backend, load_hardware(report.hardware)):
        raise BadInput(
            f"at the stage optimized the peak is that of {report.backend}, and not of "
            f'{report.hardware}; make that the `backend`, or use stage "partitioned"'
        )


def _spares_small_tensors(rule: str) -> bool:
    # The rules import MLIR, which the gate otherwise starts without.
    from ..passes.base import Rule
    from ..passes.registry import passes

    return passes(Rule).get(rule, Rule).has_min_bytes


def first_dynamic(types: Sequence[str]) -> str | None:
    return next((type for type in types if "?" in type), None)
