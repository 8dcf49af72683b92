"""`shardcheck.analyze`: a report on a program of the caller's, or on a target."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from ..gate.checking import with_needed_rules
from ..gate.format1 import as_compiled_for_format_1
from ..gate.keys import CaseKeys, Table, part_of, read_keys
from ..gate.places import TomlPlace
from ..gate.runner import only_report
from ..ir.module import Module
from ..lowering import jax_internals, tracing
from ..lowering.lowered import from_lowered
from ..lowering.options import CompileOptions, ModelOptions, Request
from ..lowering.placements import has_lost_placements, lower_with_placements
from ..lowering.resolving import checked_options, resolve
from ..lowering.stages import at_stage
from ..lowering.traceable import is_jitted
from ..passes.base import Rule
from ..passes.options import CheckOptions
from ..passes.report import Report
from ..support.collector import collector_paused
from ..support.errors import BadInput
from ..worker.pool import Workers
from ..worker.reporting import reports_on
from .api_report import ProgramReport

# The others set up a worker, or describe a model or a file.
_IN_PROCESS = (
    "partitioner",
    "stage",
    "xla_option",
    "pipeline",
    "slices",
    "backend",
    "check_meaning",
    *CheckOptions.__annotations__,
)


@collector_paused()
def analyze(
    program: object,
    /,
    *args: object,
    kwargs: Mapping[str, object] | None = None,
    rules: Iterable[type[Rule]] = (),
    **options: Any,
) -> ProgramReport:
    """Partitions a program and reports on it. Nothing is run, and no code is generated.

    `program` is a `jax.stages.Lowered`, or a jitted function with its `args` and `kwargs`, which
    may be abstract; these are analysed in this process. It may also be a target of the command
    line, such as `"qwen2.5-7b"`, which is analysed in a worker. `options` are the keys of
    shardcheck.toml, and `rules` are your own, for this call alone.
    """
    settings = _settings(options)
    compile, checks = part_of(settings, CompileOptions), part_of(settings, CheckOptions)
    if isinstance(program, str | Path):
        if args or kwargs or rules:
            raise BadInput("analyze: a target takes no arguments, and its rules come from `plugin`")
        report_with = partial(_in_worker, str(program), part_of(settings, ModelOptions), checks)
        old_report_with = report_with
    else:
        compile = _options_in_process(settings)
        lower = partial(_module, program, args, dict(kwargs or {}))
        module = lower(compile)
        # A golden of format 1 was recorded without placements.
        old = lower(as_compiled_for_format_1(compile)) if module.facts.has_placements else module
        checked = partial(_in_process, with_needed_rules(checks), tuple(rules))
        report_with, old_report_with = partial(checked, module), partial(checked, old)
    return ProgramReport.of(
        report_with(compile), partial(old_report_with, as_compiled_for_format_1(compile)), checks
    )


def _settings(options: Table) -> Table:
    given = {key: value for key, value in options.items() if value is not None}
    settings = read_keys(given, TomlPlace("analyze", ()))
    for key, value in settings.items():
        if isinstance(value, list) or key in (each.name for each in fields(CaseKeys)):
            raise BadInput(f"analyze: `{key}` = {value!r} has a meaning only in shardcheck.toml")
    return settings


def _in_worker(
    target: str, model: ModelOptions, checks: CheckOptions, options: CompileOptions
) -> Report:
    with Workers() as workers:
        return only_report(workers, resolve(Request(target, model, options)), checks)


def _in_process(
    checks: CheckOptions, rules: Iterable[type[Rule]], module: Module, options: CompileOptions
) -> Report:
    return reports_on([at_stage(module, options)], options, checks, rules)[0]


def _options_in_process(given: Table) -> CompileOptions:
    options = checked_options(part_of(given, CompileOptions), Path())
    if for_models := [each.name for each in fields(ModelOptions) if each.name in given]:
        raise BadInput(
            f"analyze: `{for_models[0]}` does not apply to a jitted function, "
            "whose arguments give its sizes and its mesh"
        )
    refused = given.keys() - _IN_PROCESS
    if options.compiler != "cpu":
        refused.add("backend")
    if refused:
        key = min(refused)
        raise BadInput(f'analyze: `{key}` needs a worker; give a target such as "file.py:build"')
    return options


def _module(
    program: Any, args: tuple[object, ...], kwargs: Table, options: CompileOptions
) -> Module:
    partitioner = options.partitioner
    with jax_internals.using_partitioner(partitioner) if partitioner else nullcontext():
        module = from_lowered(_lowered(program, args, kwargs, options))
    tracing.confirm_partitioner(module, partitioner)
    return module


def _lowered(program: Any, args: tuple[object, ...], kwargs: Table, options: CompileOptions) -> Any:
    if lowered := jax_internals.as_jax_lowered(program):
        if args or kwargs:
            raise BadInput("analyze: a program that is already lowered takes no arguments")
        if has_lost_placements(lowered):
            raise BadInput(
                "analyze: this program uses the host's memory, and JAX dropped the moves to and "
                "from it when it lowered for the CPU; give the jitted function and its arguments"
            )
        return lowered
    if not is_jitted(program):
        raise BadInput(
            "analyze takes jax.jit(f) and its arguments, a jax.stages.Lowered, or a target; "
            f"it was given {program!r:.200}"
        )
    if options.is_for_format_1:
        return jax_internals.as_jax_lowered(program.lower(*args, **kwargs))
    return jax_internals.as_jax_lowered(lower_with_placements(program, args, kwargs))
