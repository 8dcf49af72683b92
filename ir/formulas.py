"""Sums and tests as text, in one form for all their spellings: `n + n` and `2 * n` are equal.

An argument is a single character that stands for its position, until `with_names` names it. So
its name has no part in the order of terms, or in a digest.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from .deciding_constants import format_constant
from .loops import MIRRORED

TRIP = "trip"
"""The number of a loop's finished trips."""
DIGESTED = "formula_"
"""Starts the name of a long formula."""
BEFORE_DRAWS = "; "
"""Stands between a test and the name of its random draws."""
NEGATED = {"EQ": "NE", "NE": "EQ", "LT": "GE", "GE": "LT", "LE": "GT", "GT": "LE"}
_SYMBOLS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_NEUTRAL = {"and": "true", "or": "false"}
_FIRST_ARGUMENT = 0x10000
_ARGUMENT = re.compile("[\U00010000-\U0010ffff]")
_BRACKETED = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")
_LONGEST = 100


def argument(position: int) -> str:
    return chr(_FIRST_ARGUMENT + position)


def with_names(text: str, names: Sequence[str]) -> str:
    return _ARGUMENT.sub(lambda match: names[ord(match[0]) - _FIRST_ARGUMENT], text)


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]


def table(elements: object) -> str:
    """Names a constant array."""
    return f"table_{digest(repr(elements))}"


def compact(text: str) -> str:
    """Writes a long formula as a function of its arguments, which is named by a digest."""
    if len(text) <= _LONGEST:
        return text
    return DIGESTED + _as_call(text)


def of_draws(description: str, arguments: Sequence[int]) -> str:
    """Names a test's random draws, as in `; draws_17c2f271(key, step)`."""
    return f"{BEFORE_DRAWS}draws_{_as_call(' '.join([*map(argument, arguments), description]))}"


def _as_call(text: str) -> str:
    used = list(dict.fromkeys(_ARGUMENT.findall(text)))
    body = _ARGUMENT.sub(lambda match: f"${used.index(match[0])}", text)
    return f"{digest(body)}({', '.join(used)})"


def as_operand(formula: object) -> str:
    """Puts a formula in brackets if it has an operator outside of them."""
    outside, count = str(formula), 1
    while count:
        outside, count = _BRACKETED.subn("", outside)
    return f"({formula})" if " " in outside else str(formula)


def subscript(start: "Sum", size: int | None, stride: int, extent: int | None) -> str:
    """Writes the part of one dimension that a slice takes, as Python does."""
    if size == extent:
        return ":"
    if size is None or size == 1:
        return str(start)
    stop = start.plus(Sum((size - 1) * stride + 1))
    return f"{start}:{stop}" if stride == 1 else f"{start}:{stop}:{stride}"


class Residue(NamedTuple):
    """The parts of `(step + 1) % 4`: `step % 4`, 1 and 4."""

    unshifted: str
    shift: float
    modulus: float
    truncates: bool = False
    """Whether it takes the dividend's sign, and so equals `%` only where it is 0."""

    def equals_modulo_at(self, number: float) -> bool:
        return number == 0 if self.truncates else 0 <= number < self.modulus


class Term(NamedTuple):
    text: str
    place: tuple[int, ...] = ()
    """Keeps apart, and orders, different values that have one text."""
    is_natural: bool = False
    """Whether it is an integer that is never negative."""
    residue: Residue | None = None

    @property
    def rank(self) -> tuple[object, ...]:
        """Trips come first, then what is computed, and then arguments."""
        return TRIP not in self.text, len(self.text) == 1, self.text, self.place


@dataclass(frozen=True)
class Sum:
    """Terms with their factors, and a constant."""

    constant: float = 0
    terms: tuple[tuple[Term, float], ...] = ()

    @classmethod
    def of(cls, term: Term) -> "Sum":
        return cls(0, ((term._replace(text=compact(term.text)), 1),))

    def plus(self, other: "Sum", factor: float = 1) -> "Sum":
        """Returns `self + factor * other`."""
        terms = dict(self.terms)
        for term, own in other.terms:
            terms[term] = terms.get(term, 0) + factor * own
        kept = sorted((each for each in terms.items() if each[1]), key=lambda each: each[0].rank)
        return Sum(self.constant + (other.constant and factor * other.constant), tuple(kept))

    @property
    def is_natural(self) -> bool:
        """Whether it is never negative."""
        return self.constant >= 0 and all(term.is_natural and by > 0 for term, by in self.terms)

    def factored(self) -> tuple[float, "Sum"]:
        """Splits `3 * n` into 3 and `n`. Any other sum has the factor 1."""
        if self.constant or len(self.terms) != 1:
            return 1, self
        ((term, factor),) = self.terms
        return factor, Sum.of(term)

    def __str__(self) -> str:
        parts = [_scaled(term.text, factor) for term, factor in self.terms]
        if self.constant or not parts:
            parts.append(_number(self.constant))
        return " + ".join(parts).replace("+ -", "- ")


def _scaled(text: str, factor: float) -> str:
    if factor == 1:
        return text
    if 1e-12 < factor < 0.9 and math.isclose(
        divisor := round(1 / factor), 1 / factor, rel_tol=1e-12
    ):
        return f"{as_operand(text)} / {divisor}"
    return ("-" if factor == -1 else f"{_number(factor)} * ") + as_operand(text)


def _number(number: float) -> str:
    return format_constant(int(number) if abs(number) < 1e15 and number % 1 == 0 else number)


class Test(NamedTuple):
    """A comparison or a flag; or, with `parts`, the word that joins them."""

    word: str
    parts: tuple[str, ...] = ()

    @classmethod
    def flag(cls, text: str, holds: bool) -> "Test":
        return cls(text if holds else f"not {text}")

    @classmethod
    def joined(cls, word: str, tests: Sequence["Test"]) -> "Test":
        parts: list[str] = []
        for test in tests:
            if test.word == word:
                parts += test.parts
            elif test.word != _NEUTRAL[word]:
                parts.append(f"({test})" if test.parts else str(test))
        if len(parts) < 2:
            return next((test for test in tests if test.word != _NEUTRAL[word]), tests[0])
        joined = cls(word, tuple(sorted(parts)))
        return joined if len(str(joined)) <= _LONGEST else cls(compact(str(joined)))

    @classmethod
    def against_zero(cls, difference: Sum, comparison: str, is_whole: bool) -> "Test":
        """Puts the first term on the left. Of `i < n + 1` and `i <= n`, one form is chosen."""
        if difference.terms and difference.terms[0][1] < 0:
            difference = Sum().plus(difference, -1)
            comparison = MIRRORED.get(comparison, comparison)
        if is_whole and comparison in ("LE", "GT"):
            difference, comparison = difference.plus(Sum(-1)), "LT" if comparison == "LE" else "GE"
        left = Sum(0, tuple(each for each in difference.terms if each[1] > 0))
        right = left.plus(difference, -1)
        is_natural = all(term.is_natural and factor >= 1 for term, factor in left.terms)
        if is_natural and right == Sum(1) and comparison in ("LT", "GE"):
            right, comparison = Sum(), "EQ" if comparison == "LT" else "NE"
        elif is_whole and right.terms and right.constant == 1 and comparison in ("LT", "GE"):
            right, comparison = Sum(0, right.terms), "LE" if comparison == "LT" else "GT"
        if comparison in ("EQ", "NE") and len(left.terms) == 1 and not right.terms:
            ((term, factor),) = left.terms
            if factor == 1 and term.residue and term.residue.equals_modulo_at(right.constant):
                text, shift, modulus, _ = term.residue
                left, right = Sum.of(Term(text)), Sum((right.constant - shift) % modulus)
        return cls(compact(f"{left} {_SYMBOLS[comparison]} {right}"))

    def __str__(self) -> str:
        return f" {self.word} ".join(self.parts) or self.word
