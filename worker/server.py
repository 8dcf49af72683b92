"""The worker's side: imports JAX once, and forks a fresh process for each job.

So each job has its own devices, settings and user's modules, and its crash is only a result.
"""

import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import chain
from typing import NoReturn

from ..lowering.jax_internals import newer_jax_explained
from ..lowering.script import clock
from ..support import cache, errors, native_log
from ..support.errors import BadInput, CompilerFailure, OwnFault, ShardcheckError
from ..support.file_changes import Lookup
from ..support.files_read import FilesRead
from ..support.import_hooks import distrust_stale_bytecode
from ..support.user_code import SettingsChanged
from .forks import Fork
from .jax_import import import_jax
from .jobs.base import Job
from .protocol import Answer, Order, Outcome, Reply, decode, encode, receive, send, stream_of
from .sharing.journal import JournalReader
from .sharing.observations import as_lookups
from .sharing.plan import Import, Plan
from .sharing.recording import Recording
from .sharing.replay import STRAYED, Replay
from .twin import fork_twins
from .users_output import UsersOutput

# JAX imports these only when it first lowers.
_LAZY_DIALECTS = ("jaxlib.mlir.dialects.mhlo", "jaxlib.mlir.dialects.builtin")
_fork: Fork | None = None


def serve(channel_descriptor: int, users_output: int, for_one_job: bool) -> NoReturn:
    native_log.worker_log = os.dup(2)
    distrust_stale_bytecode()
    command = socket.socket(fileno=channel_descriptor)
    command.set_inheritable(False)
    with suppress(ConnectionError):
        (_serve_one_job if for_one_job else _serve_in_forks)(command, users_output)
    _leave()


def _serve_one_job(command: socket.socket, users_output: int) -> None:
    channel = stream_of(command)
    if data := receive(channel):
        threading.Thread(target=_leave_with, args=(command,), daemon=True).start()
        send(channel, _answer(decode(data), None, users_output))


def _serve_in_forks(command: socket.socket, users_output: int) -> None:
    global _fork
    signal.signal(signal.SIGTERM, _leave)
    channel, replay = stream_of(command), None
    while data := receive(channel):
        order: Order = decode(data)
        if order.plan or order.journal or (order.job and order.job.surroundings.needs_jax):
            _import_what_jobs_share()
        if order.plan and not replay:
            _end_fork()  # One that waits lacks the plan's imports.
            replay = _replayed(order.plan.imports, is_of_a_script=order.plan.is_of_a_script)
        if order.journal and not order.job:
            _end_fork()
            has_closed = partial(_has_closed, command)
            replay = _followed(
                JournalReader(order.journal, is_eager=order.is_eager, until=has_closed)
            )
            send(channel, encode(Reply(Answer(None), replay and replay.plan)))
            if replay and (twins_socket := fork_twins(command)):
                channel.close()
                command.close()
                command, channel = twins_socket, stream_of(twins_socket)
        answer = partial(_answer, replay=replay, users_output=users_output)
        if order.job:
            if _fork and _fork.has_ended():
                _end_fork()
            _fork = _fork or Fork(answer, command, is_ahead=False)
            send(channel, _fork.reply_to(data))
            _end_fork()
        if order.is_watched and "jax" in sys.modules:
            _fork = Fork(answer, command, is_ahead=True)


def _end_fork() -> None:
    global _fork
    if _fork:
        _fork.end()
    _fork = None


def _import_what_jobs_share() -> None:
    """Nearly every job that needs JAX needs these too, and each would import them again."""
    import_jax()
    from ..lowering import modules  # noqa: F401  # pyright: ignore[reportUnusedImport]
    from .reporting import import_analyses

    import_analyses()
    cache.own_code_digest()
    for name in _LAZY_DIALECTS:
        with suppress(ImportError):
            import_module(name)


def _followed(journal: JournalReader) -> Replay | None:
    """Makes the journal's imports, if they come to be worth sharing."""
    imports, first = journal.imports(), list[Import]()
    for each in imports:
        first.append(each)
        if Plan(tuple(first)).is_worth_sharing:
            return _replayed(chain(first, imports), is_of_a_script=journal.is_of_a_script)
    return None


def _replayed(imports: Iterable[Import], *, is_of_a_script: bool) -> Replay:
    try:
        return Replay(imports, is_of_a_script=is_of_a_script)
    except BaseException:
        # The job runs again in a plain worker, which shows any error where the user's code has it.
        os._exit(STRAYED)


def _answer(order: Order, replay: Replay | None, users_output: int) -> bytes:
    assert order.job, "an order to get ready has no answer"
    clock.count_from(order.made_at)
    # What the user's code prints is for them to see, and is never part of a result.
    sys.stdout = sys.stderr = output = UsersOutput(users_output)
    files = FilesRead() if order.is_watched else None
    recording = Recording(order.journal) if order.record_imports else None
    if replay:
        replay.start()
    outcome = _run(order.job)
    if replay and isinstance(outcome, Answer):
        replay.finish()
    with suppress(OSError, ValueError):
        sys.stderr.flush()
        output.end_line()
    paths = files.paths() if files else set[Lookup]()
    for each in replay.plan.imports if files and replay else ():
        paths.update(as_lookups(each.observations))
    return encode(Reply(outcome, recording and recording.plan, frozenset(paths)))


def _run(job: Job[object]) -> Outcome:
    try:
        os.chdir(job.surroundings.folder)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 5000))
        with newer_jax_explained():
            return Answer(job.run())
    except ShardcheckError as error:
        # The command could not import a subclass that a user's plugin defines.
        known = next(each for each in type(error).__mro__ if each.__module__ == errors.__name__)
        return known(str(error))
    except SettingsChanged as change:
        return change
    except KeyboardInterrupt:
        # Ctrl-C never reaches a worker, which is in a session of its own.
        return BadInput("your code raised KeyboardInterrupt")
    except MemoryError:
        return CompilerFailure("the worker ran out of memory")
    except Exception:
        return OwnFault.being_handled()


def _has_closed(command: socket.socket) -> bool:
    """Whether the command has gone. It sends nothing while it waits for a reply."""
    return bool(select.select([command], [], [], 0)[0])


def _leave_with(command: socket.socket) -> None:
    select.select([command], [], [])
    _leave()


def _leave(*_: object) -> NoReturn:
    """Ends the job and anything that it started, and then this process."""
    _end_fork()
    os.killpg(0, signal.SIGKILL)
    os._exit(0)
