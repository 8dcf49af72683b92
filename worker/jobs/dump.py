"""The job behind `dump-mlir` and text goldens."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import msgspec

from ...lowering.targets import Function, Script
from .base import CachedJob

if TYPE_CHECKING:
    from ...ir.module import Module

DumpStyle = Literal["locations", "plain", "normalised"]
_BETWEEN_MODULES = "\n// -----\n\n"


@dataclass(frozen=True)
class Dump:
    text: str
    is_hlo: bool
    notes: tuple[str, ...]

    @classmethod
    def joined(cls, dumps: "list[Dump]") -> "Dump":
        text = _BETWEEN_MODULES.join(dump.text for dump in dumps)
        notes = tuple(note for dump in dumps for note in dump.notes)
        return cls(text, any(dump.is_hlo for dump in dumps), notes)


@dataclass(frozen=True)
class DumpJob(CachedJob):
    """Gives a `Dump`, as MessagePack."""

    style: DumpStyle

    def answer(self, modules: "list[Module]") -> bytes:
        from ..reporting import after_pipeline

        modules = after_pipeline(modules, self.target.options)
        dumps = [Dump(self._text(each), _stays_hlo(each), each.facts.notes) for each in modules]
        return msgspec.msgpack.encode(Dump.joined(dumps))

    def other_inputs(self) -> tuple[object, ...] | None:
        return None if self._records_closed_over_arrays else (self.style,)

    @property
    def _records_closed_over_arrays(self) -> bool:
        """Whether the text adds closed-over arrays, which newer JAX leaves out of the IR."""
        return self.style == "normalised" and isinstance(self.target, Function | Script)

    def _text(self, module: "Module") -> str:
        from ...ir import printing

        if isinstance(module.content, bytes) and _stays_hlo(module):
            with_device_ids = self.style != "normalised"
            return printing.hlo_text(module.content, module, with_device_ids=with_device_ids)
        if self._records_closed_over_arrays:
            from ...lowering import closed_over

            traced = module.lowered or module
            return printing.normalised_text(module, closed_over.contents(traced.owner))
        if self.style == "normalised":
            return printing.normalised_text(module)
        return printing.mlir_text(module, locations=self.style == "locations")


def _stays_hlo(module: "Module") -> bool:
    """Whether the module has layouts, fusions or a schedule, which StableHLO cannot express."""
    if not isinstance(module.content, bytes):
        return False
    return (module.facts.stage or module.program.stage) == "optimized"
