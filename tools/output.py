"""Where results and progress go."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from ..ir.errors import BadInput
from ..lowering.atomic import write_atomically
from .render.safe_text import printable


def write_result(text: str | bytes, path: str | None) -> None:
    """To standard output or, whole or not at all, to `path`."""
    if path in (None, "-"):
        if isinstance(text, bytes):
            sys.stdout.flush()
            sys.stdout.buffer.write(text)
        else:
            sys.stdout.write(text)
        return
    try:
        data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
        write_atomically(Path(path), data)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def say(message: str) -> None:
    print(printable(message, keep_lines=True), file=sys.stderr)


@contextmanager
def progress(doing: str) -> Generator[None]:
    """A spinner with the time so far on a terminal, and nothing in a pipe."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as shown:
        shown.add_task(printable(doing))
        yield


def as_json(*values: object) -> str:
    """One indented JSON object after another."""
    import msgspec

    text = "".join(msgspec.json.format(msgspec.json.encode(v)).decode() + "\n" for v in values)
    # JSON allows these raw, and terminals act on them.
    return text.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})
