"""From a request to its modules at a stage, tracing and compiling only what the cache lacks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from ..ir import bindings
from ..ir.module import Facts, Module
from . import cache, jax_internals
from .keys import compiler_settings, request_key
from .options import Request
from .stages import at_stage, file_at_stage
from .tracing import trace


class _Stored(msgspec.Struct, frozen=True):
    content: bytes
    is_hlo: bool
    facts: Facts


@dataclass(frozen=True)
class Subject:
    """A request in the worker."""

    request: Request

    @cached_property
    def inputs(self) -> list[Module]:
        """The modules as they were lowered or read."""
        request = self.request
        if request.content is not None:
            from .files import read_modules

            return read_modules(request, request.content)
        as_lowered = replace(request.compile, stage="lowered", xla_option=(), hosts=1)
        name = request_key(replace(request, compile=as_lowered), "module")
        return [_remember(name, lambda: trace(request))]

    @cached_property
    def modules(self) -> list[Module]:
        options = self.request.compile
        if options.stage in ("input", "lowered"):
            return self.inputs
        if self.request.content is not None:
            return [staged for module in self.inputs for staged in file_at_stage(module, options)]
        (lowered,) = self.inputs
        staged = _remember(self.key("module"), lambda: at_stage(lowered, options))
        return [replace(staged, lowered=lowered)]

    def key(self, *parts: object) -> str | None:
        """A name in the cache for something made from the modules; None if it may not be kept."""
        if not self.request.is_function:
            return request_key(self.request, *parts)
        return self._lowered_key and cache.key(self._lowered_key, *parts)

    @cached_property
    def _lowered_key(self) -> str | None:
        options, (lowered,) = self.request.compile, self.inputs
        if options.no_cache or lowered.facts.fingerprint is None:
            return None
        return cache.key(lowered.facts, compiler_settings(options), jax_internals.settings())


def _remember(name: str | None, build: Callable[[], Module]) -> Module:
    if name is None:
        return build()
    built: list[Module] = []

    def serialise() -> bytes:
        built.append(module := build())
        content = module.content
        data = content if isinstance(content, bytes) else bindings.bytecode(content)
        return msgspec.msgpack.encode(_Stored(data, data is content, module.facts))

    data = cache.remember(name, serialise)
    if built:
        return built[0]
    stored = msgspec.msgpack.decode(data, type=_Stored)
    if stored.is_hlo:
        return Module(stored.content, stored.facts)
    return Module(
        bindings.untyped.Module.parse(stored.content, bindings.new_context()), stored.facts
    )
