"""IR in either form, beside the facts about it that the IR itself does not contain.

The readers are imported only when they are used, so that XLA can start before they load.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from jaxlib.mlir import ir

from .facts import Facts, Slot
from .mlir.attributes import tensor_type
from .mlir_symbols import Symbols, signature

if TYPE_CHECKING:
    from .program import Program


@dataclass(frozen=True, eq=False)
class Module:
    content: ir.Module | bytes
    """MLIR, or a serialised `HloModuleProto`."""
    facts: Facts = field(default_factory=Facts)
    lowered: Module | None = None
    """The module that this one was compiled from."""
    owner: object = None
    """JAX's lowering, which keeps alive the Python callbacks that the module names."""

    def having(self, **facts: object) -> Module:
        return replace(self, facts=replace(self.facts, **facts))

    @cached_property
    def program(self) -> Program:
        from .reading import read_program

        lowered = self.lowered
        return read_program(self.content, self.facts, lowered and (lambda: lowered.program))

    @cached_property
    def slots(self) -> tuple[tuple[Slot, ...], tuple[Slot, ...]]:
        """The arguments and the results of `@main`."""
        arguments, results = (
            tuple(
                Slot(
                    each.name,
                    tensor_type(each.type),
                    each.is_annotated,
                    each.is_donated,
                    each.memory_kind,
                    each.memory_layout,
                )
                for each in entries
            )
            for entries in signature(Symbols(self.mlir).main)
        )
        return arguments, results

    @cached_property
    def mlir(self) -> ir.Module:
        """The module as MLIR. It may be JAX's own: copy it before changing it."""
        if not isinstance(self.content, bytes):
            return self.content
        from .hlo.to_mlir import hlo_to_mlir

        return hlo_to_mlir(self.content, self.facts)
