"""Runs the user's passes and then the analyses, in a worker or in the caller's own process."""

from collections.abc import Iterable
from contextlib import nullcontext
from importlib import import_module

from ..ir.module import Module
from ..lowering import jax_internals
from ..lowering.options import CompileOptions
from ..passes import registry
from ..passes.analyses.reporting import build_report
from ..passes.base import Rule
from ..passes.options import CheckOptions
from ..passes.pipeline.runner import apply_pipeline
from ..passes.plugins import load_plugins
from ..passes.report import Report
from ..support.user_code import users_code


def reports_on(
    modules: list[Module],
    options: CompileOptions,
    checks: CheckOptions,
    rules: Iterable[type[Rule]] = (),
) -> list[Report]:
    """Returns a report on each module. The caller's `rules` and plugins do not stay registered."""
    with registry.additions_undone():
        load_plugins(checks.plugin)
        has_plugins = bool(registry.added())
        for rule in rules:
            registry.add(rule)
        modules = after_pipeline(modules, options)
        if options.slices > 1:
            modules = [module.having(slices=options.slices) for module in modules]
        with users_code("a rule") if has_plugins else nullcontext():
            return [build_report(module, checks, jax_internals.version()) for module in modules]


def import_analyses() -> None:
    import_module("..ir.reading", __package__)
    registry.passes(Rule)


def after_pipeline(modules: list[Module], options: CompileOptions) -> list[Module]:
    """Returns the modules after the user's passes, whose meaning is checked if that is asked."""
    if not options.pipeline:
        return modules
    if not options.check_meaning:
        return apply_pipeline(modules, options.pipeline)
    # Only this check needs JAX.
    from ..verify.meaning.check import CannotCheck, MeaningCheck

    try:
        return apply_pipeline(modules, options.pipeline, MeaningCheck)
    except CannotCheck as error:
        remedy = "to go on without this check, set check_meaning = false"
        raise CannotCheck(f"{error}\n  {remedy}") from None
