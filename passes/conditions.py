"""What the data decides about how often an op runs, and totals over such ops."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar, cast

Amount = TypeVar("Amount", int, float)


@dataclass(frozen=True)
class Condition:
    """A loop with no static count, or one branch of a conditional."""

    number: int
    """Tells the loops and conditionals of a program apart."""
    branch: int | None = None
    """None for a loop."""
    bound: str = ""
    """What is static about the decision, as in `limit 128` or `using 50`."""
    test: str = ""
    """When it runs, as in `== 0`; empty if an index or one counter decides."""

    def __str__(self) -> str:
        name = "while" if self.branch is None else f"branch {self.branch}"
        details = ", ".join(filter(None, (self.bound, self.test and f"if {self.test}")))
        return f"{name}({details})" if details else name


def costliest_path(costs: Iterable[tuple[tuple[Condition, ...], Amount]]) -> Amount:
    """Adds up costs, each under its conditions. Of a conditional, the costliest branch counts."""
    amounts: list[Amount] = []
    inside: dict[Condition, list[tuple[tuple[Condition, ...], Amount]]] = defaultdict(list)
    for conditions, cost in costs:
        if conditions:
            inside[conditions[0]].append((conditions[1:], cost))
        else:
            amounts.append(cost)
    alternatives: dict[int, list[Amount]] = defaultdict(list)
    for condition, inner in inside.items():
        alternatives[condition.number].append(costliest_path(inner))
    return cast(Amount, sum([*amounts, *map(max, alternatives.values())]))
