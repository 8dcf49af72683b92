"""Reads and compares the texts that name branches and loops, as in `branch 1(if step < 9)`."""

import re
from collections.abc import Callable, Iterable

from ..passes.conditions import Condition

# The details have brackets of their own, and end where the next condition starts.
_DETAILS = r"(?:limit|using|if) (?:(?! x (?:while|branch [0-9]))[^\n])+"
CONDITION = re.compile(rf"\b(?:while|branch(?: ([0-9]{{1,9}}))?)(?:\(({_DETAILS})\))?")
_PARAMETER = re.compile(r"(?<![\w.])[^\W\d]\w*(?![\w(])")


def conditions_in(text: str) -> tuple[Condition, ...]:
    conditions: list[Condition] = []
    for number, (branch, details) in enumerate(CONDITION.findall(text)):
        bound, test = ("", details[3:]) if details.startswith("if ") else (details, "")
        conditions.append(Condition(number, int(branch) if branch else None, bound, test))
    return tuple(conditions)


def without_details(text: str) -> str:
    return CONDITION.sub(lambda match: match[0].partition("(")[0], text)


def with_tests_rewritten(text: str, rewrite: Callable[[str], str]) -> str:
    """Rewrites each test in `text`. A test tells a branch apart, so its number is dropped."""

    def rewritten(match: re.Match[str]) -> str:
        if not (test := conditions_in(match[0])[0].test):
            return match[0]
        return f"{'while' if match[0].startswith('while') else 'branch'}(if {rewrite(test)})"

    return CONDITION.sub(rewritten, text)


def with_parameters_renamed(test: str, renames: dict[str, str]) -> str:
    return _PARAMETER.sub(lambda match: renames.get(match[0], match[0]), test)


def changed_tests(before: Iterable[str], after: Iterable[str]) -> dict[str, str]:
    """Pairs the tests that only one side has, if both have equally many for loops or branches."""
    old, new = (
        dict.fromkeys(match[0] for text in side for match in CONDITION.finditer(text))
        for side in (before, after)
    )
    pairs: dict[str, str] = {}
    for start in ("while(if ", "branch(if "):
        gone = [each for each in old if each.startswith(start) and each not in new]
        added = [each for each in new if each.startswith(start) and each not in old]
        if len(gone) == len(added):
            pairs.update(zip(gone, added, strict=True))
    return pairs
