"""What a result depends on, as names in the cache. Imports neither JAX nor MLIR."""

from dataclasses import replace
from pathlib import Path

from . import cache
from .environments import GPU_COMPILERS, installed_version
from .options import CompileOptions, Request


def compiler_settings(options: CompileOptions) -> tuple[object, ...]:
    """The options that change the IR, and the releases that make it."""
    packages = ["jax", "jaxlib"] + [*GPU_COMPILERS] * (options.platform == "cuda")
    target = Path(options.backend)
    described = target.read_bytes() if target.is_absolute() else None
    relevant = replace(options, timeout=0, no_cache=False)
    return relevant, described, *map(installed_version, packages)


def request_key(request: Request, *parts: object) -> str | None:
    """None with the cache off, or if users' code has a say: their function, or their passes."""
    if request.is_function or request.compile.pipeline or request.compile.no_cache:
        return None
    options = request.compile
    if request.config:
        options = replace(options, partitioner=options.partitioner or "shardy", devices=None)
    subject = request.config or request.target
    return cache.key(
        request.content or b"", subject, request.model, compiler_settings(options), *parts
    )
