"""A kernel that may communicate unseen, as the report lists it."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from ..support.errors import BadInput


@dataclass(frozen=True)
class OpaqueKernel:
    name: str
    """A custom call's target, or the name of another dialect's op."""
    source: str | None
    forbidden: tuple[str, ...] = ()
    """The sharded arguments that it is given, and that a policy forbids gathering."""


def needs_vouching(kernels: Sequence[OpaqueKernel]) -> BadInput:
    """The error for a claim of absence that these kernels could break."""
    first, names = kernels[0], [each.name for each in kernels]
    flags = " ".join(f"--local-kernel {shlex.quote(name)}" for name in names)
    others = ", and so may others" if kernels[1:] else ""
    return BadInput(
        f"the kernel {first.name} at {first.source or 'an unknown line'} may communicate{others}; "
        f"if {'each' if others else 'it'} stays on its device, "
        f"set local_kernel = {json.dumps(names)} ({flags})"
    )
