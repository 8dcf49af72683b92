"""The workers that a command has started, each of them busy, idle or spent."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ..support.errors import CompilerFailure
from .connection import Connection
from .environments import Environment
from .protocol import Order
from .sharing.plan import Plan

# One with a framework imported takes hundreds of megabytes.
_MOST_IDLE_WITH_PLANS = 4


@dataclass(frozen=True)
class WorkerKind:
    """Workers of one kind can stand in for each other."""

    environment: Environment
    variables: tuple[tuple[str, str], ...]
    program: Hashable = None
    plan: Plan | None = None

    @property
    def plain(self) -> "WorkerKind":
        """The kind that has imported nothing of a program's."""
        return WorkerKind(self.environment, self.variables)

    def start(self) -> Connection:
        return Connection.to_new_worker(self.environment, dict(self.variables))


class Roster:
    """Safe across threads."""

    def __init__(self) -> None:
        self._idle: list[tuple[WorkerKind, Connection]] = []
        self._spent: list[Connection] = []
        self._busy: set[Connection] = set()
        self._lock = threading.Lock()
        self._closed = False

    def take(self, kind: WorkerKind) -> Connection:
        with self._lock:
            if self._closed:
                raise CompilerFailure("interrupted")
            # A plain worker has imported JAX already, and can add a plan's packages.
            if entry := self._idle_one(kind) or self._idle_one(kind.plain):
                self._idle.remove(entry)
            worker = entry[1] if entry else kind.start()
            self._busy.add(worker)
        return worker

    def put_back(self, worker: Connection, kind: WorkerKind, *, is_sound: bool) -> None:
        with self._lock:
            self._busy.discard(worker)
            if self._closed or not is_sound:
                unwanted = [worker]
            elif worker.is_reusable:
                self._idle.append((kind, worker))
                unwanted = self._remove_with_plans(max(_MOST_IDLE_WITH_PLANS, len(self._busy) + 1))
            else:
                # It is ending by itself, and is waited for only at the end.
                self._spent.append(worker)
                unwanted = []
        for each in unwanted:
            each.close()

    def add(self, workers: Sequence[Connection], kind: WorkerKind) -> None:
        """Makes them idle, however many there are, since jobs are about to take them."""
        with self._lock:
            if not self._closed:
                self._idle += [(kind, each) for each in workers]
                return
        for each in workers:
            each.close()

    def get_ready(self, kinds: Sequence[WorkerKind]) -> None:
        """Starts a worker for each of the last kinds that has none, without waiting for it."""
        with self._lock:
            for kind in kinds[-_MOST_IDLE_WITH_PLANS:]:
                if not self._idle_one(kind):
                    worker = kind.start()
                    worker.prepare(Order(None, kind.plan, is_watched=True))
                    self._idle.append((kind, worker))

    def end_those_with_plans(self) -> None:
        with self._lock:
            ended = self._remove_with_plans(keep=0)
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

    def _idle_one(self, kind: WorkerKind) -> tuple[WorkerKind, Connection] | None:
        return next((entry for entry in self._idle if entry[0] == kind), None)

    def _remove_with_plans(self, keep: int) -> list[Connection]:
        """Removes and returns the idle workers that have a plan, but for the last `keep`."""
        surplus = [entry for entry in reversed(self._idle) if entry[0].plan][keep:]
        self._idle = [entry for entry in self._idle if entry not in surplus]
        return [worker for _, worker in surplus]
