"""The job behind `report`, `lint`, `diff` and the gate."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ...passes.options import CheckOptions
from ...passes.plugins import installed_plugins
from .base import CachedJob

if TYPE_CHECKING:
    from ...ir.module import Module


@dataclass(frozen=True)
class ReportJob(CachedJob):
    """Gives a report for each module of the target, as MessagePack."""

    checks: CheckOptions

    def answer(self, modules: "list[Module]") -> bytes:
        from ..reporting import reports_on

        return msgspec.msgpack.encode(reports_on(modules, self.target.options, self.checks))

    def import_what_answers(self) -> None:
        from ..reporting import import_analyses

        import_analyses()

    def other_inputs(self) -> tuple[object, ...] | None:
        checks = self.checks
        if checks.plugin or installed_plugins():
            return None
        names = filter(None, (checks.supported, checks.hardware))
        paths = (Path(self.target.folder, name) for name in names)
        return checks, *(path.read_bytes() for path in paths if path.is_file())
