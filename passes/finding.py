"""What a rule found, as plain data. Its fields are the keys of a finding in the JSON report."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["note", "warning", "error"]


@dataclass(frozen=True)
class Cost:
    """What a problem wastes on one device in one step."""

    bytes_sent: int = 0
    flops: int = 0
    memory_bytes: int = 0
    share: float = 0.0
    """The largest of the three, each as a fraction of the step's traffic, FLOPs or peak."""


@dataclass(frozen=True)
class Occurrence:
    """One op or tensor at which a rule saw the problem."""

    rule: str
    source: str | None = None
    scope: str = ""
    member_scopes: tuple[str, ...] = ()
    """For a collective, the other scopes on whose behalf it runs."""


@dataclass(frozen=True)
class Finding:
    """One cause. `source` and `scope` are those of its costliest occurrence."""

    rule: str
    severity: Severity
    message: str
    source: str | None = None
    advice: str = ""
    scope: str = ""
    file: str | None = None
    cost: Cost | None = None
    """None for what is wrong whatever it costs."""
    occurrences: tuple[Occurrence, ...] = ()
    """Every place, and every rule, that shows the cause."""

    @property
    def seen_at(self) -> tuple[Occurrence, ...]:
        """Its occurrences. A finding that lists none stands for one, at its own place."""
        return self.occurrences or (Occurrence(self.rule, self.source, self.scope),)

    def line(self, message: str = "", remark: str = "") -> str:
        """The finding as compilers print one. `message` stands in for its own."""
        place = f"{self.source}: " if self.source else ""
        remark = f" ({remark})" if remark else ""
        return f"{place}{self.severity}: {message or self.message}{remark} [{self.rule}]"

    def lines(self, message: str = "", remark: str = "") -> list[str]:
        """Its line and, indented below that, its advice."""
        first = self.line(message, remark)
        return [first, f"  {self.advice}"] if self.advice else [first]
