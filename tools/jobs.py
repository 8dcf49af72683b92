"""The jobs that run in a worker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module

import msgspec

from ..ir.module import Module
from ..lowering import cache, early_stop, jax_internals
from ..lowering.modules import Subject
from ..lowering.options import Request
from ..lowering.user_function import users_code
from ..passes.options import CheckOptions
from .dump import Dump, DumpStyle
from .plugins import installed_plugins, load_plugins


def report(request: Request, payload: tuple[CheckOptions, str | None]) -> msgspec.Raw:
    checks, name = payload
    subject = _subject(request)
    # For other targets the command has already looked in the cache.
    key = subject.key(name) if name and request.is_function else None
    return msgspec.Raw(cache.remember(key, lambda: _report(subject, request, checks, bool(name))))


def _subject(request: Request) -> Subject:
    """What goes into a pipeline does not depend on it, and so can still come from the cache."""
    return Subject(replace(request, compile=replace(request.compile, pipeline=())))


def _after_pipeline(modules: list[Module], request: Request) -> list[Module]:
    if not request.compile.pipeline:
        return modules
    from .opt.pipeline import apply_pipeline

    return apply_pipeline(modules, request.compile.pipeline)


def _report(subject: Subject, request: Request, checks: CheckOptions, is_built_in: bool) -> bytes:
    """`is_built_in` if none of the user's passes or rules will run, which might compile too."""
    _ = subject.inputs
    early_stop.is_last_compile = is_built_in and not request.content
    with ThreadPoolExecutor(1) as background:
        # XLA releases the interpreter while it partitions, which hides this start-up.
        loading = background.submit(_load_analyses)
        modules = subject.modules
    loading.result()
    from ..passes.facts import build_report

    load_plugins(checks.plugin)
    modules = _after_pipeline(modules, request)
    has_plugins = checks.plugin or installed_plugins()
    with users_code("a rule") if has_plugins else nullcontext():
        built = [build_report(module, checks, jax_internals.version()) for module in modules]
    return msgspec.msgpack.encode(built)


def _load_analyses() -> None:
    for name in ("..ir.hlo_reader", "..passes.facts"):
        import_module(name, __package__)
    from ..passes.base import Rule
    from ..passes.registry import passes

    passes(Rule)
    installed_plugins()


def dump(request: Request, style: DumpStyle) -> Dump:
    modules = _after_pipeline(_subject(request).modules, request)
    texts = [_text(module, style) for module in modules]
    notes = tuple(note for module in modules for note in module.facts.notes)
    return Dump("\n// -----\n\n".join(texts), any(map(_stays_hlo, modules)), notes)


def _stays_hlo(module: Module) -> bool:
    """StableHLO has no way to write layouts, fusions or a schedule."""
    if not isinstance(module.content, bytes):
        return False
    return (module.facts.stage or module.program.stage) == "optimized"


def _text(module: Module, style: DumpStyle) -> str:
    from ..ir import printing

    if isinstance(module.content, bytes) and _stays_hlo(module):
        return printing.hlo_text(module.content, module)
    if style == "normalised":
        return printing.normalised_text(module)
    return printing.mlir_text(module, locations=style == "locations")
