"""Describes how both programs of a comparison are rewritten for one run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...ir import bindings
from ...ir.mlir_symbols import descendants
from ...ir.module import Module
from ...ir.program import Program
from ..constants import Constant
from ..paths import rounding_of, rounding_of_integers
from .adjusting import adjust_constants
from .loops import limit_trips, open_loops
from .saturation import keep_order
from .tables import computed_tables, prefer_stored
from .widening import WIDER, widen


@dataclass(frozen=True)
class Variant:
    dtypes: frozenset[str] = frozenset(WIDER)
    """The types that are widened."""
    rounds_from: float | None = None
    """Results still round as written if their type has this epsilon, or a larger one."""
    rounds_only_tables: bool = False
    """Whether that is so only for the arrays that no argument goes into."""
    stored_tables: tuple[str, ...] = ()
    """Each takes the place of such an array that rounds to it."""
    rounds_only_integers: bool = False
    """Whether the only results that round are the floats that are made from integers."""
    rounded_ops: frozenset[int] = frozenset()
    """The places, among the program's ops, of further ones that round as written."""
    sizes: tuple[tuple[Constant, float], ...] = ()
    """Other sizes for constants of 16 bits or fewer."""
    jitter: int = 0
    """Unless 0, seeds a move of the rounded float32 constants by about their rounding."""
    most_trips: int | None = None
    keeps_order: bool = False
    """Whether saturating functions are kept from making ties."""

    def of(self, module: Module) -> Module:
        """Returns a rewritten copy."""
        copy = replace(module, content=bindings.copy_of(module.mlir))
        with copy.mlir.context:
            rounded = dict(self._rounded(copy.program)) if self.rounds_from else {}
            for op in (copy.program.ops[place] for place in self.rounded_ops):
                rounded |= {op.native.results[r.index]: rounding_of(op, r) for r in op.results}
            loops = open_loops(copy.program) if self.most_trips else []
            for loop in dict.fromkeys(each.native for each in loops):
                with loop.location:
                    limit_trips(loop, self.most_trips or 0)
            widen(copy.mlir, self.dtypes, rounded)
            if self.stored_tables:
                prefer_stored(copy.mlir, self.stored_tables)
            if self.sizes or self.jitter:
                adjust_constants(copy.mlir, dict(self.sizes), self.jitter)
            for op in descendants(copy.mlir.operation) if self.keeps_order else ():
                with op.location:
                    keep_order(op)
        # A new one, since the other has cached the program as it was.
        return replace(copy)

    def _rounded(self, program: Program) -> Iterator[tuple[Any, float]]:
        """Yields the MLIR values that keep their rounding, each with its epsilon."""
        tables = computed_tables(program) if self.rounds_only_tables else None
        rounding = rounding_of_integers if self.rounds_only_integers else rounding_of
        for op in program.ops:
            for result in op.results:
                gap = rounding(op, result)
                if gap and gap >= (self.rounds_from or 0) and (tables is None or result in tables):
                    yield op.native.results[result.index], gap
