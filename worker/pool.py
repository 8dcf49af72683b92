"""The command's side of the workers, where JAX, users' code and native passes run."""

import threading
from collections.abc import Callable, Generator, Hashable
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeVar

from ..lowering.options import CompileOptions, ModelOptions
from ..passes.report import Report
from ..support.errors import CompilerFailure, ShardcheckError
from ..support.file_changes import Lookup
from ..support.user_code import SettingsChanged
from .connection import Connection
from .environments import Environment, environment_for
from .jobs.base import Job
from .launch import has_early_worker
from .protocol import Answer, Exit, Order, Reply
from .sharing.plan import Plan
from .sharing.replay import STRAYED

T = TypeVar("T")

# One with a framework imported takes hundreds of megabytes.
_MOST_IDLE_WITH_PLANS = 4


@dataclass(frozen=True)
class _WorkerKind:
    """Workers of one kind can stand in for each other."""

    environment: Environment
    variables: tuple[tuple[str, str], ...]
    program: Hashable = None
    plan: Plan | None = None


class Reported(NamedTuple):
    """What a report is about, in a form that stays equal when its files are edited."""

    name: str
    folder: str
    options: CompileOptions
    model: ModelOptions | None


Reports = dict[Reported, list[Report]]


@dataclass
class Pool:
    """Starts workers as jobs need them, reuses them, and ends them all. Safe across threads."""

    notes_files: bool = False
    files: set[Lookup] = field(default_factory=set[Lookup])
    """What the jobs have read, if it `notes_files`."""
    reports: Reports = field(default_factory=Reports)
    """And what they have answered, by target."""
    confirm_packages: Callable[[], None] | None = None
    """Is called before any outcome is used, and raises if the workers' imports are out of date."""

    def __post_init__(self) -> None:
        self._idle: list[tuple[_WorkerKind, Connection]] = []
        self._spent: list[Connection] = []
        self._busy: set[Connection] = set()
        self._plans: dict[_WorkerKind, Plan] = {}
        self._not_shared: set[_WorkerKind] = set()
        self._lock = threading.Lock()
        self._closed = False

    def run(self, job: Job[T]) -> T:
        """Runs the job in a worker, and returns its result or raises its error."""
        surroundings = job.surroundings
        environment = environment_for(surroundings.options, surroundings.folder)
        variables: dict[str, str] = {}
        while True:
            kind = _WorkerKind(environment, tuple(variables.items()), surroundings.program)
            try:
                outcome = self._with_shared_imports(job, kind).outcome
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
        with self._lock:
            plans = [replace(kind, plan=plan) for kind, plan in self._plans.items()]
            for kind in plans[-_MOST_IDLE_WITH_PLANS:]:
                if kind.plan and kind.plan.is_worth_sharing and not self._idle_one(kind):
                    worker = Connection(kind.environment, dict(kind.variables))
                    worker.prepare(Order(None, kind.plan, is_watched=True))
                    self._idle.append((kind, worker))

    def forget_imports(self) -> None:
        """Ends the workers that have imported a program's packages. New ones import them again."""
        with self._lock:
            ended = [worker for kind, worker in self._idle if kind.plan]
            self._idle = [(kind, worker) for kind, worker in self._idle if not kind.plan]
        for worker in ended:
            worker.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, busy = [worker for _, worker in self._idle] + self._spent, list(self._busy)
            self._idle, self._spent = [], []
        for worker in busy:
            worker.interrupt()
        for worker in idle:
            worker.close()

    def _with_shared_imports(self, job: Job[T], kind: _WorkerKind) -> Reply:
        order, plan = Order(job, is_watched=self.notes_files), self._plans.get(kind)
        if plan and plan.is_worth_sharing:
            reply = self._run(replace(order, plan=plan), replace(kind, plan=plan))
            if not isinstance(reply.outcome, Exit):
                return reply
        # A worker that was started early serves a command with one job.
        records = bool(kind.program) and kind not in self._not_shared and not has_early_worker()
        reply = self._run(replace(order, record_imports=records), replace(kind, program=None))
        if plan and plan.is_worth_sharing and reply.plan == plan:
            # It strayed though nothing changed, and would do so again.
            self._not_shared.add(kind)
            self._plans.pop(kind, None)
        elif reply.plan is not None:
            self._plans[kind] = plan.revised(reply.plan) if plan else reply.plan
        return reply

    def _run(self, order: Order, kind: _WorkerKind) -> Reply:
        assert order.job
        with self._lock:
            if self._closed:
                raise CompilerFailure("interrupted")
            if entry := self._idle_one(kind) or self._idle_one_to_take_plan(kind):
                self._idle.remove(entry)
            worker = entry[1] if entry else Connection(kind.environment, dict(kind.variables))
            self._busy.add(worker)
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
            for each in self._put_back(worker, kind, is_sound=is_sound):
                each.close()

    def _idle_one(self, kind: _WorkerKind) -> tuple[_WorkerKind, Connection] | None:
        return next((entry for entry in self._idle if entry[0] == kind), None)

    def _idle_one_to_take_plan(self, kind: _WorkerKind) -> tuple[_WorkerKind, Connection] | None:
        """A plain worker has imported JAX already, and can add a plan's packages."""
        return self._idle_one(replace(kind, program=None, plan=None))

    def _put_back(
        self, worker: Connection, kind: _WorkerKind, *, is_sound: bool
    ) -> list[Connection]:
        """Returns the workers that are to be closed."""
        with self._lock:
            self._busy.discard(worker)
            if self._closed or not is_sound:
                return [worker]
            if not worker.is_reusable:
                # It is ending by itself, and is waited for only at the end.
                self._spent.append(worker)
                return []
            self._idle.append((kind, worker))
            with_plans = [entry for entry in self._idle if entry[0].plan]
            surplus = with_plans[: -max(_MOST_IDLE_WITH_PLANS, len(self._busy) + 1)]
            self._idle = [entry for entry in self._idle if entry not in surplus]
            return [each for _, each in surplus]


class Workers:
    """A pool for the length of a `with` block, or the one that `--watch` keeps between runs."""

    _kept: Pool | None = None

    def __init__(self) -> None:
        self.pool = Workers._kept or Pool()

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
