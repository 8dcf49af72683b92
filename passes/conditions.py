"""What the data decides about how often an op runs, and totals over such ops."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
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
    """The decision's constants, as in `limit 128` or `using 50`. Golden format 2 has only these."""
    test: str = ""
    """When it runs, as in `step % 50 == 0`."""

    def without_test(self) -> "Condition":
        return replace(self, test="")

    def __str__(self) -> str:
        name = "while" if self.branch is None else f"branch {self.branch}"
        details = f"if {self.test}" if self.test else self.bound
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
