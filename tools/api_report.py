"""A report with assertions, which shows itself as a table, or as a page in a notebook."""

import html
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Self, cast
from weakref import finalize

from ..gate import checking, selectors, uncheckable
from ..gate.comparison import compare_reports
from ..gate.expectation import COLLECTIVE_SELECTORS, Expectation, read_expectation
from ..gate.problems import Problem, Selection
from ..ir.types import DEVICE_MEMORY
from ..passes.options import CheckOptions
from ..passes.report import CollectiveFact, Report
from ..support.errors import BadInput
from ..support.text import printable
from .render import rows
from .render.problems import problem_text
from .render.table import report_text

_FRAME_STYLE = "width: 100%; height: 40em; border: 0; resize: vertical"


# By each report's id. A report is plain data that may be pickled, so it cannot keep this itself.
_for_format_1: dict[int, Callable[[], Report]] = {}


def for_format_1(report: Report) -> Report:
    """Returns the report as a golden of format 1 recorded it, compiling again if it can."""
    return _for_format_1.get(id(report), lambda: report)()


@dataclass(frozen=True, repr=False)
class ProgramReport(Report):
    """An assertion raises AssertionError if it is false, and BadInput if it cannot be checked."""

    # Not a field, since the fields are the keys of the JSON report.
    _checks = CheckOptions()

    @property
    def has_policies(self) -> bool:
        """Whether it was analysed with `forbid_gather` or `error`."""
        return bool(self._checks.forbid_gather or self._checks.error)

    @classmethod
    def of(cls, report: Report, as_format_1: Callable[[], Report], checks: CheckOptions) -> Self:
        made = cls(**{each.name: getattr(report, each.name) for each in fields(report)})
        object.__setattr__(made, "_checks", checks)
        _for_format_1[id(made)] = as_format_1
        finalize(made, _for_format_1.pop, id(made))
        return made

    def expect(self, **keys: Any) -> Self:
        """Takes the keys of a `[[case.expect]]`, as in `expect(kind="all_reduce", count=2)`."""
        __tracebackhide__ = True
        expectation = _expectation(keys)
        self._require_no(checking.check(expectation, self))
        memory = getattr(keys.get("sharding"), "memory_kind", None)
        if memory in (None, DEVICE_MEMORY):
            return self
        wrong = [
            each for each in selectors.tensors(expectation, self) if each.memory_kind != memory
        ]
        problem = Problem(f"expected these in {memory}:", evidence=Selection(tensors=wrong))
        return self._require_no(problem if wrong else None)

    def expect_no_collectives(self, **keys: Any) -> Self:
        __tracebackhide__ = True
        return self.expect(**keys, count=0)

    def expect_no_errors(self) -> Self:
        """No finding is an error, under the policies `error` and `forbid_gather` too."""
        __tracebackhide__ = True
        if not self.rules:
            raise BadInput("no rule ran, so nothing was checked")
        self._require_no(checking.unexpected_errors(self, ()))
        if unjudged := checking.unjudged_policies(self._checks, self):
            raise BadInput(unjudged.summary)
        return self

    def expect_same_as(self, other: Report) -> Self:
        """The same collectives and shardings, as `shardcheck diff` judges them."""
        __tracebackhide__ = True
        difference = compare_reports(other, self, (other.module, self.module))
        problem = Problem("the programs differ:", evidence=difference)
        return self._require_no(problem if difference.differs else None)

    def select(self, **keys: Any) -> list[CollectiveFact]:
        """The collectives that an expectation with these selectors is about."""
        expectation = _expectation(keys)
        if wrong := sorted(expectation.given.keys() - COLLECTIVE_SELECTORS):
            raise BadInput(f"`{wrong[0]}` does not select collectives")
        selectors.check_names(expectation, self)
        uncheckable.require_all_collectives(expectation, self)
        return selectors.collectives(expectation, self)

    def _require_no(self, problem: Problem | None) -> Self:
        __tracebackhide__ = True
        if problem:
            raise AssertionError(printable(problem_text(problem), keep_lines=True))
        return self

    def __str__(self) -> str:
        return report_text(self)

    def __repr__(self) -> str:
        return f"<{printable(rows.heading(self))}; {rows.summary(self)[0]}>"

    def _repr_html_(self) -> str:
        """In a frame of its own, so that its scripts and styles cannot reach the notebook."""
        from .render.html import report_page

        page = html.escape(report_page([self]))
        return f'<iframe sandbox="allow-scripts" style="{_FRAME_STYLE}" srcdoc="{page}"></iframe>'


def _expectation(keys: dict[str, Any]) -> Expectation:
    sharding = keys.get("sharding")
    # A NamedSharding or a PartitionSpec, whose dimensions are None, a name or a tuple of names.
    spec = getattr(sharding, "spec", sharding)
    if getattr(spec, "unreduced", None) or getattr(spec, "reduced", None):
        raise BadInput(
            "expect: `sharding` takes no unreduced or reduced axes; see `Tensor.unreduced`"
        )
    if isinstance(spec, Iterable) and not isinstance(spec, str):
        keys = keys | {"sharding": [each or "" for each in cast(Iterable[object], spec)]}
    return read_expectation(keys, "expect")
