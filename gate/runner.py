"""Runs cases: against their expectations, and then against their goldens or into them."""

import shlex
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from ..lowering.resolving import resolve
from ..lowering.targets import Target
from ..passes.options import CheckOptions
from ..passes.report import Report
from ..support.errors import BadInput, NotRunnable, ShardcheckError
from ..support.release import installed_version
from ..support.text import plural
from ..worker import service
from ..worker.pool import Workers
from . import checking
from .comparison import notes_on
from .format1 import as_compiled_for_format_1
from .golden import Golden, Observation
from .lint_defaults import CONFIG_NAME
from .ownership import goldens_of, may_write
from .problems import Problem, Result
from .selection import pattern_for
from .suite import Case, Suite


@dataclass(frozen=True)
class _CaseRun:
    case: Case
    result: Result
    seen: Observation | None


@dataclass(frozen=True)
class Gate:
    suite: Suite
    update: bool = False
    forget_releases: bool = False
    jax: str | None = None
    """The release given on the command line, which the command that accepts must repeat."""

    def run(self, cases: Sequence[Case], jobs: int) -> Generator[Result]:
        """Results in the order of `cases`. A bad golden stops the run before any is changed."""
        for case in cases:
            for golden in goldens_of(self.suite, case):
                golden.read()
        with ThreadPoolExecutor(jobs) as pool, Workers(has_queue=len(cases) > jobs) as workers:
            runs = pool.map(partial(_observe, workers), map(self._as_recorded, cases))
            for _, sharing in groupby(runs, lambda run: run.case.stem):
                yield from self._settle(list(sharing))

    def run_one(self, workers: Workers, case: Case) -> Result:
        return self._settle([_observe(workers, self._as_recorded(case))])[0]

    def _as_recorded(self, case: Case) -> Case:
        """Compiles a case as it was compiled for its golden, if that has format 1."""
        release = case.request.compile.jax or installed_version("jax")
        goldens = goldens_of(self.suite, case)
        if self.update or not any(golden.has_format_1_for(release) for golden in goldens):
            return case
        options = as_compiled_for_format_1(case.request.compile)
        return replace(case, request=replace(case.request, compile=options))

    def _settle(self, runs: list[_CaseRun]) -> list[Result]:
        """`runs` share their goldens, and differ in their JAX releases."""
        seen = [(run, run.seen) for run in runs if run.seen]
        sound = [(run.result, each) for run, each in seen if not run.result.problems]
        for golden in goldens_of(self.suite, runs[0].case):
            try:
                for run, each in seen:
                    self._compare(golden, run, each, any(run.result is r for r, _ in sound))
                if self.update and sound and may_write(golden, [each for _, each in sound]):
                    self._record(golden, sound)
            except ShardcheckError as error:
                for run, _ in seen:
                    run.result.updates.clear()
                    run.result.problems.append(Problem(str(error), status=error.status))
        return [run.result for run in runs]

    def _compare(
        self, golden: Golden[Any], run: _CaseRun, seen: Observation, is_sound: bool
    ) -> None:
        outcome, will_write = golden.check(seen), is_sound and self.update
        if not will_write:
            run.result.notes += outcome.notes
        if not (problem := outcome.problem):
            return
        if will_write:
            run.result.add_written(golden.path)
            if problem.evidence or problem.details:
                run.result.updates.append(problem)
            return
        run.result.problems.append(problem)
        if is_sound:
            run.result.accept = self._command_that_accepts(run.case)
        else:
            run.result.notes.append(f"{golden.path} cannot be updated until the rest is fixed")

    def _record(self, golden: Golden[Any], sound: list[tuple[Result, Observation]]) -> None:
        others = golden.update([seen for _, seen in sound], forget_others=self.forget_releases)
        if others is None:
            return
        result = sound[-1][0]
        if not any(golden.path in each.written for each, _ in sound):
            result.add_written(golden.path)
        if others:
            result.notes.append(
                f"the golden keeps its records for JAX {', '.join(others)}; if the program "
                "changed, update under each too, or drop them with --forget-releases"
            )

    def _command_that_accepts(self, case: Case) -> str:
        words = ["shardcheck", "gate", "--update", "-k", pattern_for(case, self.suite.cases)]
        if self.suite.path != Path(CONFIG_NAME):
            words.append(f"--config={self.suite.path}")
        if self.jax:
            words += ["--jax", self.jax]
        return shlex.join(words)


def only_report(workers: Workers, target: Target, checks: CheckOptions) -> Report:
    checks = checking.with_needed_rules(checks)
    return service.only_report(workers, target, checks, "choose one with `module`")


def _observe(workers: Workers, case: Case) -> _CaseRun:
    result, start, seen = Result(case.id), time.monotonic(), None
    try:
        target = resolve(case.request)
        report = only_report(workers, target, case.checks)
        needs_text = case.golden in ("text", "both")
        seen = Observation(report, _text(workers, target) if needs_text else "", case.margin)
        result.problems += _unmet(case, report)
        result.notes += _caveats(report)
    except ShardcheckError as error:
        summary, _, details = str(error).partition("\n")
        result.problems.append(Problem(f"{case.place}: {summary}", details, error.status))
        result.is_runnable = not isinstance(error, NotRunnable)
    result.seconds = time.monotonic() - start
    return _CaseRun(case, result, seen)


def _text(workers: Workers, target: Target) -> str:
    # The report has already checked the pipeline's meaning.
    unchecked = replace(target, options=replace(target.options, check_meaning=False))
    dump = service.dump(workers, unchecked, "normalised")
    if dump.is_hlo:
        raise BadInput("a text golden is MLIR, and the stage optimized exists only as HLO")
    return dump.text


def _unmet(case: Case, report: Report) -> Iterator[Problem]:
    for expectation, place in case.expectations:
        try:
            problem = checking.check(expectation, report)
        except BadInput as error:
            problem = Problem(f"cannot check {expectation}: {error}", status=error.status)
        if problem:
            where = replace(place, label="")
            source = problem.source or (str(Path(place.file).absolute()), place.line or 1)
            yield replace(problem, summary=f"{where}: {problem.summary}", source=source)
    if errors := checking.unexpected_errors(report, [each for each, _ in case.expectations]):
        yield errors
    elif unjudged := checking.unjudged_policies(case.checks, report):
        yield unjudged


def _caveats(report: Report) -> list[str]:
    notes = notes_on(report)
    if warned := [each.rule for each in report.findings if each.severity == "warning"]:
        notes.append(f"{plural(len(warned), 'warning')} from {', '.join(dict.fromkeys(warned))}")
    return list(dict.fromkeys(notes))
