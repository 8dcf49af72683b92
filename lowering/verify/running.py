# pyright: reportUnknownMemberType=false
"""Compiles and runs a program on the simulated devices."""

from collections.abc import Sequence
from typing import Any

import jax

from ...ir.errors import BadInput, CompilerFailure
from ..options import CompileOptions

_BOOLEANS = {"true": True, "false": False}


def compile_program(lowered: Any, options: CompileOptions) -> Any:
    pairs = (setting.lstrip("-").split("=", 1) for setting in options.xla_option)
    settings = {name: _BOOLEANS.get(value.lower(), value) for name, value in pairs}
    try:
        return lowered.compile(settings or None)
    except (RuntimeError, ValueError) as error:
        if any(name in str(error) for name in settings) or (
            settings and "not a valid" in str(error)
        ):
            raise BadInput(f"bad --xla-option: {error}") from None
        if "UNIMPLEMENTED" in str(error):
            raise BadInput(f"the CPU cannot run this program: {error}") from None
        raise CompilerFailure(f"XLA refused the program: {error}") from None


def run(compiled: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
    try:
        return jax.block_until_ready(compiled(*args, **(kwargs or {})))  # pyright: ignore
    except RuntimeError as error:
        raise CompilerFailure(f"the program failed as it ran: {error}") from None
