"""The command's side of the workers, where JAX, users' code and native passes run."""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from tempfile import NamedTemporaryFile
from typing import NamedTuple, Self, TypeVar

from ..lowering.options import CompileOptions, ModelOptions
from ..passes.report import Report
from ..support.errors import CompilerFailure, ShardcheckError
from ..support.file_changes import Lookup
from ..support.user_code import SettingsChanged
from .connection import Connection
from .environments import environment_for
from .jobs.base import Job
from .launch import has_early_worker
from .protocol import Answer, Exit, Order, Reply
from .roster import Roster, WorkerKind
from .sharing.journal import note
from .sharing.plan import Plan
from .sharing.replay import STRAYED

T = TypeVar("T")


class Reported(NamedTuple):
    """What a report is about, in a form that stays equal when its files are edited."""

    name: str
    folder: str
    options: CompileOptions
    model: ModelOptions | None


Reports = dict[Reported, list[Report]]


class _Lead:
    """The first job of a program, while it runs."""

    def __init__(self) -> None:
        self.journal = NamedTemporaryFile("ab", 0, prefix="shardcheck-imports-")  # noqa: SIM115
        self.waiting = 0
        self.is_followed = threading.Event()


@dataclass
class Pool:
    """Runs each job in a worker that has as many of its imports as is safe. Safe across threads."""

    notes_files: bool = False
    files: set[Lookup] = field(default_factory=set[Lookup])
    """What the jobs have read, if it `notes_files`."""
    reports: Reports = field(default_factory=Reports)
    """And what they have answered, by target."""
    confirm_packages: Callable[[], None] | None = None
    """Is called before any outcome is used, and raises if the workers' imports are out of date."""
    has_queue: bool = False
    """Whether more jobs will come than run at once. If so, a program's other jobs wait for the
    imports of its first. Otherwise it is quicker for each to make its own."""

    def __post_init__(self) -> None:
        self._roster = Roster()
        self._plans: dict[WorkerKind, Plan] = {}
        self._leads: dict[WorkerKind, _Lead] = {}
        self._lock = threading.Lock()
        self._not_shared: set[WorkerKind] = set()

    def run(self, job: Job[T]) -> T:
        """Runs the job in a worker, and returns its result or raises its error."""
        surroundings = job.surroundings
        environment = environment_for(surroundings.options, surroundings.folder)
        variables: dict[str, str] = {}
        while True:
            kind = WorkerKind(environment, tuple(variables.items()), surroundings.program)
            try:
                outcome = self._leading_or_following(job, kind).outcome
            finally:
                if self.confirm_packages:
                    self.confirm_packages()
            if isinstance(outcome, Answer):
                return outcome.value
            if not isinstance(outcome, SettingsChanged):
                assert isinstance(outcome, ShardcheckError), "only a job that strays gives an Exit"
                raise outcome
            variables |= outcome.variables

    def get_ready(self) -> None:
        """Starts a worker for each program that may run again, without waiting for it."""
        worthy = {kind: plan for kind, plan in self._plans.items() if plan.is_worth_sharing}
        self._roster.get_ready([replace(kind, plan=plan) for kind, plan in worthy.items()])

    def forget_imports(self) -> None:
        """Ends the workers that have imported a program's packages. New ones import them again."""
        self._roster.end_those_with_plans()

    def close(self) -> None:
        self._roster.close()

    def _leading_or_following(self, job: Job[T], kind: WorkerKind) -> Reply:
        """A program's first job keeps a journal. The next ones wait for a worker to follow it."""
        is_known = kind in self._plans or kind in self._not_shared
        if is_known or not self.has_queue or not kind.program:
            return self._with_shared_imports(job, kind)
        with self._lock:
            if lead := self._leads.get(kind):
                lead.waiting += 1
            else:
                lead = self._leads[kind] = _Lead()
            place = lead.waiting
        if place == 0:
            return self._lead(job, kind, lead)
        if place == 1:
            try:
                # An eager worker is lost at a slow import that turns out not to be safe.
                if not self._follow(lead, kind, job, is_eager=True):
                    self._follow(lead, kind, job, is_eager=False)
            finally:
                lead.is_followed.set()
        lead.is_followed.wait()
        return self._with_shared_imports(job, kind)

    def _lead(self, job: Job[T], kind: WorkerKind, lead: _Lead) -> Reply:
        try:
            return self._with_shared_imports(job, kind, lead.journal.name)
        finally:
            note(lead.journal, "done")
            with self._lock:
                del self._leads[kind]
            if lead.waiting:
                # Or this thread's next job would import the packages once more.
                lead.is_followed.wait()
            lead.journal.close()

    def _follow(self, lead: _Lead, kind: WorkerKind, job: Job[T], *, is_eager: bool) -> bool:
        """Leaves an idle worker with the leader's imports for each job that leads or waits.

        Returns whether that worked. If not, the jobs can still make their own imports.
        """
        order = Order(None, journal=lead.journal.name, is_eager=is_eager)
        worker, becomes, is_sound = self._roster.take(kind.plain), kind.plain, False
        twins: list[Connection] = []
        try:
            with suppress(CompilerFailure):
                # It may start an import only as the leader ends it.
                reply = worker.run(order, 2 * job.surroundings.options.timeout)
                is_sound = isinstance(reply.outcome, Answer)
                if reply.plan:
                    becomes, twins = replace(kind, plan=reply.plan), worker.to_twins(lead.waiting)
                    self._plans.setdefault(kind, reply.plan)
        finally:
            self._roster.put_back(worker, becomes, is_sound=is_sound)
            self._roster.add(twins, becomes)
        return is_sound

    def _with_shared_imports(
        self, job: Job[T], kind: WorkerKind, journal: str | None = None
    ) -> Reply:
        order, plan = Order(job, is_watched=self.notes_files), self._plans.get(kind)
        if plan and plan.is_worth_sharing:
            reply = self._run(replace(order, plan=plan), replace(kind, plan=plan))
            if not isinstance(reply.outcome, Exit):
                return reply
        # A worker that was started early serves a command with one job.
        records = bool(kind.program) and kind not in self._not_shared and not has_early_worker()
        order = replace(order, record_imports=records, journal=journal)
        reply = self._run(order, kind.plain)
        if plan and plan.is_worth_sharing and reply.plan == plan:
            # It strayed though nothing changed, and would do so again.
            self._not_shared.add(kind)
            self._plans.pop(kind, None)
        elif reply.plan is not None:
            self._plans[kind] = plan.revised(reply.plan) if plan else reply.plan
        return reply

    def _run(self, order: Order, kind: WorkerKind) -> Reply:
        assert order.job
        worker = self._roster.take(kind)
        is_sound = False
        try:
            reply = worker.run(order, order.job.surroundings.options.timeout)
            self.files |= reply.files
            is_sound = not isinstance(reply.outcome, Exit) or worker.has_outlived(reply.outcome)
            if isinstance(reply.outcome, Exit) and not (
                order.plan and reply.outcome.code == STRAYED
            ):
                raise worker.error_for(reply.outcome)
            return reply
        finally:
            self._roster.put_back(worker, kind, is_sound=is_sound)


class Workers:
    """A pool for the length of a `with` block, or the one that `--watch` keeps between runs."""

    _kept: Pool | None = None

    def __init__(self, *, has_queue: bool = False) -> None:
        self.pool = Workers._kept or Pool()
        self.pool.has_queue = has_queue

    def run(self, job: Job[T]) -> T:
        return self.pool.run(job)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception: type[BaseException] | None, *_: object) -> None:
        is_interrupted = exception in (KeyboardInterrupt, SystemExit)
        if self.pool is not Workers._kept or is_interrupted:
            self.pool.close()

    @staticmethod
    @contextmanager
    def kept() -> Generator[Pool]:
        """Makes all `Workers` in the block share one pool, which notes what its jobs read."""
        Workers._kept = pool = Pool(notes_files=True)
        try:
            yield pool
        finally:
            Workers._kept = None
            pool.close()
