"""The messages between a command and its worker: an order one way, and a reply the other.

They are pickled. Both ends are this copy of shardcheck, run by the same user on a private socket.
"""

import pickle
import socket
import time
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

from ..support.errors import ShardcheckError
from ..support.file_changes import Lookup
from ..support.user_code import SettingsChanged
from .jobs.base import Job
from .sharing.plan import Plan

# The worker may run under a newer Python than the command.
_PICKLE_PROTOCOL = 5
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class Answer:
    value: Any


@dataclass(frozen=True)
class Exit:
    """The job's process ended with no answer."""

    code: int
    """Negative for a signal."""


Outcome = Answer | Exit | ShardcheckError | SettingsChanged


@dataclass(frozen=True)
class Order:
    job: Job[Any] | None
    """None if the worker is only to get ready."""
    plan: Plan | None = None
    """The imports to make before the job, which is the same for all of a worker's orders."""
    record_imports: bool = False
    journal: str | None = None
    """A job notes its imports there as it records them. With no job, the worker makes those, and
    replies with their plan. If there is one, it then waits to be asked for twins."""
    is_eager: bool = False
    """Whether to make a journal's slow imports before they are known to be safe to share."""
    is_watched: bool = False
    """If so, the job notes the files that it reads, and the worker prepares for the next."""
    made_at: float = field(default_factory=time.monotonic, init=False, compare=False)
    """By the machine's clock, which the worker shares."""


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    plan: Plan | None = None
    files: frozenset[Lookup] = frozenset()


def encode(message: object) -> bytes:
    return pickle.dumps(message, _PICKLE_PROTOCOL)


def decode(data: bytes) -> Any:
    return pickle.loads(data)


def stream_of(connection: socket.socket) -> BinaryIO:
    return cast(BinaryIO, connection.makefile("rwb"))


def send(stream: BinaryIO, data: bytes) -> None:
    stream.write(len(data).to_bytes(_LENGTH_BYTES))
    stream.write(data)
    stream.flush()


def receive(stream: BinaryIO) -> bytes | None:
    """Returns the next message, or None if the other side has gone."""
    header = stream.read(_LENGTH_BYTES)
    if len(header) < _LENGTH_BYTES:
        return None
    data = stream.read(size := int.from_bytes(header))
    return data if len(data) == size else None
