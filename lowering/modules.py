"""Takes a target to its modules at a stage, tracing and compiling only what the cache lacks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from ..ir import bindings
from ..ir.facts import Facts
from ..ir.module import Module
from ..support import cache
from . import jax_internals
from .files.failures import PartFailure
from .files.parts import Parts
from .keys import compiler_settings, target_key
from .stages import at_stage, split_for_stage
from .targets import Function, IrFile, Script, Target
from .tracing import trace


class _CachedModule(msgspec.Struct, frozen=True):
    content: bytes
    is_hlo: bool
    facts: Facts


@dataclass(frozen=True)
class Lowering:
    """A target on its way to IR. Each step is taken when it is first needed."""

    target: Target

    @cached_property
    def inputs(self) -> list[Module]:
        """The modules as they were lowered or read."""
        target = self.target
        if isinstance(target, IrFile):
            return _read(target).all_values()
        if isinstance(target, Function | Script):
            return [trace(target)]
        as_lowered = replace(target.options, stage="lowered", xla_option=(), hosts=1)
        return [_remember(target_key(replace(target, options=as_lowered)), lambda: trace(target))]

    @property
    def modules(self) -> list[Module]:
        """The modules at the wanted stage, before the user's pipeline. Raises if any fails."""
        return self.parts.all_values()

    @property
    def failures(self) -> tuple[PartFailure, ...]:
        """The parts of a file that could not be read, or could not be taken to the stage."""
        return self.parts.failures

    @cached_property
    def parts(self) -> Parts[Module]:
        """The modules that reached the wanted stage, and the failures of the others."""
        target, options = self.target, self.target.options
        if isinstance(target, IrFile):
            read = _read(target)
            if options.stage in ("input", "lowered"):
                return read
            functions = read.then(lambda module: split_for_stage(module, options))
            return functions.then(lambda module: [at_stage(module, options)])
        (lowered,) = self.inputs
        if options.stage in ("input", "lowered"):
            return Parts([(target.name, lowered)])
        staged = _remember(self.key, lambda: at_stage(lowered, options))
        return Parts([(target.name, replace(staged, lowered=lowered))])

    @cached_property
    def key(self) -> str | None:
        """The cache's key for `modules`; None if they may not be cached."""
        target = self.target
        if not isinstance(target, Function | Script):
            return target_key(target)
        (lowered,) = self.inputs
        if target.options.no_cache or lowered.facts.fingerprint is None:
            return None
        settings = compiler_settings(target.options)
        return cache.key(lowered.facts, settings, jax_internals.settings())


def _read(file: IrFile) -> Parts[Module]:
    # The parsers take a while to import, and a traced program does without them.
    from .files.reading import read_programs

    return read_programs(file)


def _remember(name: str | None, build: Callable[[], Module]) -> Module:
    if name is None:
        return build()
    built: list[Module] = []

    def serialise() -> bytes:
        built.append(module := build())
        content = module.content
        data = content if isinstance(content, bytes) else bindings.bytecode(content)
        return msgspec.msgpack.encode(_CachedModule(data, data is content, module.facts))

    data = cache.remember(name, serialise)
    if built:
        return built[0]
    stored = msgspec.msgpack.decode(data, type=_CachedModule)
    if stored.is_hlo:
        return Module(stored.content, stored.facts)
    return Module(
        bindings.untyped.Module.parse(stored.content, bindings.new_context()), stored.facts
    )
