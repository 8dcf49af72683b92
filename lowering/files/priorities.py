"""Says when XLA ignores the priorities in Shardy's shardings, as in `{"x"}p1`."""

import os
import re

from ...ir import bindings
from ...ir.module import Module
from ...ir.sharding import Sharding
from ...support.release import release_numbers
from ..jax_internals import NAMED_SHARDINGS, version

FIRST_WITH_NAMED_SHARDINGS = "0.11.2"
"""From this release on, shardings go through HLO with their mesh, and lose their priorities."""
_STRING_OR_PRIORITY = re.compile(r'"(?:[^"\\]|\\.)*+"|\}p(\d+)')


def has_named_hlo_shardings() -> bool:
    return release_numbers(version()) >= release_numbers(FIRST_WITH_NAMED_SHARDINGS)


def with_note_on_priorities(file: Module, staged: Module) -> Module:
    """Adds a note to `staged` if `file` has priorities that this release's XLA drops."""
    if not _xla_drops_priorities() or not _has_priorities(file):
        return staged
    went_through_xla = isinstance(staged.content, bytes)
    effect = (
        "so this result does not follow them, and neither does a real compile"
        if went_through_xla
        else "so a real compile can differ from this stage, at which Shardy follows them"
    )
    note = (
        f"XLA in JAX {version()} drops the priorities in this file's shardings, {effect}; "
        f"releases before {FIRST_WITH_NAMED_SHARDINGS} keep them"
    )
    propagated = () if went_through_xla else _left_to_propagation(file)
    return staged.having(notes=(*staged.facts.notes, note), follows_dropped_priorities=propagated)


def _left_to_propagation(file: Module) -> tuple[str, ...]:
    """The names of the arguments and results whose shardings the file does not fix."""
    return tuple(
        port.name
        for port in (*file.program.arguments, *file.program.results)
        if not isinstance(port.annotation, Sharding) or port.annotation.is_open
    )


def _xla_drops_priorities() -> bool:
    """Whether it does by default in this release, or by the user's flag."""
    settings = re.findall(rf"--{NAMED_SHARDINGS}(?:=(\w+))?", os.environ.get("XLA_FLAGS", ""))
    if settings:
        return settings[-1].lower() not in ("false", "0")
    return has_named_hlo_shardings()


def _has_priorities(module: Module) -> bool:
    """A sharding with no priority has the highest, `p0`, so only the others matter."""
    if isinstance(module.content, bytes):
        return False
    text = bindings.asm(module.content.operation, large_elements_limit=0)
    return any(int(found[1] or 0) for found in _STRING_OR_PRIORITY.finditer(text))
