"""A bounded store of bytes on disk that parallel runs share, and that is never needed.

An entry is a checksum and its data, so a damaged one reads as missing. Any failure of the disk
only means that the work is done again.
"""

import hashlib
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from . import package
from .atomic import write_atomically
from .locks import locked

MAX_BYTES = 1 << 30
MAX_ENTRIES = 2000
_CHECKSUM_BYTES = 32
_SUFFIX = ".entry"


def folder() -> Path:
    if moved := os.environ.get("SHARDCHECK_CACHE"):
        return Path(moved).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("shardcheck")


def key(*parts: object) -> str:
    """Returns an entry's name: a hash of `parts`, shardcheck's source and JAX's variables."""
    # Workers pin JAX's platform, so a command and its worker differ in that alone.
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith(("XLA_", "JAX_")) and not name.startswith("JAX_PLATFORM")
    )
    digest = hashlib.sha256(own_code_digest())
    for part in (settings, *parts):
        data = part if isinstance(part, bytes) else repr(part).encode()
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()


def read(name: str) -> bytes | None:
    path = _entries() / f"{name}{_SUFFIX}"
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        path.touch()
    data = stored[_CHECKSUM_BYTES:]
    return data if stored[:_CHECKSUM_BYTES] == _checksum(name, data) else None


def write(name: str, data: bytes) -> None:
    with suppress(OSError):
        _entries().mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(
            _entries() / f"{name}{_SUFFIX}", _checksum(name, data) + data, durable=False
        )
        _evict()


@contextmanager
def building(name: str) -> Generator[None]:
    """Makes other processes wait for this entry instead of building it too."""
    path = _entries() / f"{name}.lock"
    with suppress(OSError):
        _entries().mkdir(parents=True, exist_ok=True, mode=0o700)
    with locked(path):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()


def remember(name: str | None, build: Callable[[], bytes]) -> bytes:
    """The entry, built if it is missing. With no name, nothing is stored."""
    if name is None:
        return build()
    if (data := read(name)) is None:
        with building(name):
            if (data := read(name)) is None:
                write(name, data := build())
    return data


def entries() -> list[tuple[Path, os.stat_result]]:
    """The files of the store, least recently used first."""
    found: list[tuple[Path, os.stat_result]] = []
    for path in _entries().glob(f"*{_SUFFIX}*"):
        with suppress(OSError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda entry: entry[1].st_mtime)


def _evict() -> None:
    stored = entries()
    excess = sum(status.st_size for _, status in stored) - MAX_BYTES
    for removed, (path, status) in enumerate(stored):
        if excess <= 0 and len(stored) - removed <= MAX_ENTRIES:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size


def _entries() -> Path:
    return folder() / "entries"


def _checksum(name: str, data: bytes) -> bytes:
    digest = hashlib.sha256(name.encode())
    digest.update(data)
    return digest.digest()


@cache
def own_code_digest() -> bytes:
    """Returns a hash of shardcheck's source and of its folder, which cached locations name."""
    digest = hashlib.sha256(os.fsencode(package.ROOT))
    for source in package.source_folders():
        for place, _, names in sorted(os.walk(source)):
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(os.path.join(place, name), "rb", buffering=0) as file:
                    digest.update(file.read())
    return digest.digest()
