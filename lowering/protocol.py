"""The messages between a command and its worker."""

from typing import BinaryIO

from msgspec import Struct

from .options import Request


class Job(Struct, frozen=True):
    function: str
    """`module:name` within shardcheck, called with the request and the payload."""
    request: Request
    payload: bytes


class Reply(Struct, frozen=True):
    result: bytes = b""
    error: str = ""
    """The name of the class in `ir.errors` to raise, with `message`."""
    message: str = ""
    exit_code: int | None = None
    """Set if the job's process ended with no answer; negative for a signal."""
    restart_with: dict[str, str] = {}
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
