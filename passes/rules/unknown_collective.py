import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...ir.graph import COLLECTIVE_KINDS, Op
from ...ir.program import Program
from ..base import Rule
from ..report import Finding

_LOOKS_LIKE = re.compile(
    r"all.?(gather|reduce)|reduce.?scatter|all.?to.?all|collective|nccl|nvshmem|point.?to.?point",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class UnknownCollective(Rule):
    """An op looks like communication and is not understood, so the totals leave it out.

    These are sends and receives between devices, and custom calls and other dialects' ops that
    are named like a collective.
    """

    name = "unknown-collective"

    def check(self, program: Program) -> Iterator[Finding]:
        kinds = {op.kind for op in program.ops}.difference(COLLECTIVE_KINDS)
        suspects = {kind for kind in kinds if _LOOKS_LIKE.search(kind)}
        suspects |= {"custom_call", "send", "recv"}
        found = {op.identity: op for op in program.ops if op.kind in suspects and _travels(op)}
        for op in found.values():
            yield self.warning(
                op,
                f"{op.target or op.name} looks like a collective, and is not counted as one",
                "check the program before it is lowered to this op",
            )


def _travels(op: Op) -> bool:
    if op.kind == "custom_call":
        return bool(_LOOKS_LIKE.search(op.target))
    return op.kind not in ("send", "recv") or not op.has_side_effect
