"""The messages between a command and its worker."""

from dataclasses import dataclass, field
from typing import BinaryIO

from .options import Request


@dataclass(frozen=True)
class Job:
    function: str
    """`module:name` within shardcheck, called with the request and the payload."""
    request: Request
    payload: bytes


@dataclass(frozen=True)
class Reply:
    result: bytes = b""
    error: str = ""
    """The name of the class in `ir.errors` to raise, with `message`."""
    message: str = ""
    exit_code: int | None = None
    """Set if the job's process ended with no answer; negative for a signal."""
    restart_with: dict[str, str] = field(default_factory=dict[str, str])
    """Variables that must be set before JAX is imported."""


def send(stream: BinaryIO, data: bytes) -> None:
    stream.write(len(data).to_bytes(8))
    stream.write(data)
    stream.flush()


def receive(stream: BinaryIO) -> bytes | None:
    """None if the other side has gone."""
    header = stream.read(8)
    if len(header) < 8:
        return None
    data = stream.read(size := int.from_bytes(header))
    return data if len(data) == size else None
