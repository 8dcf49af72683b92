from collections.abc import Iterator
from dataclasses import dataclass

from ...ir.collective import is_unknown_collective
from ...ir.program import Program
from ..base import Rule
from ..report import Finding


@dataclass(frozen=True)
class UnknownCollective(Rule):
    """An op looks like communication and is not understood, so the totals leave it out.

    These are sends and receives between devices, Pallas kernels that reach other devices, other
    ops and custom calls that are named like a collective, and an `sdy.reshard` that is left among
    Shardy's collectives.
    """

    name = "unknown-collective"

    def check(self, program: Program) -> Iterator[Finding]:
        found = {op.identity: op for op in program.ops if is_unknown_collective(op)}
        for op in found.values():
            yield self.warning(
                op,
                f"{op.target or op.name} looks like a collective, and is not counted as one",
                "check the program before it is lowered to this op",
            )
        for op in program.ops if program.stage == "explicit" else ():
            if op.kind == "reshard":
                yield self.warning(
                    op,
                    f"{op.name} may become collectives, and is not counted as any",
                    "run -sdy-reshard-to-collectives first",
                )
