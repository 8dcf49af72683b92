"""What all jobs have: where they run, and one method."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from ...lowering.files.failures import PartFailure
from ...lowering.keys import target_key
from ...lowering.options import CompileOptions
from ...lowering.targets import Function, IrFile, Script, Target
from ...support import cache
from ...support.errors import ShardcheckError

if TYPE_CHECKING:
    from ...ir.module import Module
    from ...lowering.modules import Lowering

T = TypeVar("T")


@dataclass(frozen=True)
class Surroundings:
    """What a job needs from the worker that runs it."""

    folder: str
    options: CompileOptions = CompileOptions()
    """These choose the environment and the time limit."""
    needs_jax: bool = False
    program: tuple[str, ...] | None = None
    """Equal for jobs that are likely to import the same packages."""

    @classmethod
    def of(cls, target: Target) -> "Surroundings":
        needs_jax, source = not isinstance(target, IrFile), _source_of(target)
        # JAX's settings differ between the partitioners, and an import may read them.
        partitioner = target.options.partitioner or "shardy"
        program = (source, target.options.compiler, partitioner) if source else None
        return cls(target.folder, target.options, needs_jax, program)


def _source_of(target: Target) -> str | None:
    """The file or module of a user's program."""
    if isinstance(target, Script):
        return target.command.source
    return target.name.rpartition(":")[0] if isinstance(target, Function) else None


class Job(ABC, Generic[T]):
    """A value that is sent to a worker, which calls `run` and sends back the result."""

    @property
    @abstractmethod
    def surroundings(self) -> Surroundings: ...

    @abstractmethod
    def run(self) -> T: ...


@dataclass(frozen=True)
class PartialAnswer:
    data: bytes | None
    """None if no part worked."""
    failures: tuple[PartFailure, ...] = ()


@dataclass(frozen=True)
class CachedJob(Job[bytes]):
    """A job whose answer follows from its target's IR, and is kept in the cache."""

    target: Target

    @abstractmethod
    def answer(self, modules: "list[Module]") -> bytes: ...

    @abstractmethod
    def other_inputs(self) -> tuple[object, ...] | None:
        """What the answer depends on besides the IR; None if that cannot be known."""

    def import_what_answers(self) -> None:
        """Imports the modules that `answer` needs, if they take long."""

    @property
    def surroundings(self) -> Surroundings:
        return Surroundings.of(self.target)

    def stored(self) -> bytes | None:
        """Returns the cached answer, if its key is known without starting a worker."""
        # Users' code must be traced, and only another environment's worker knows its releases.
        options = self.target.options
        if isinstance(self.target, Function | Script) or options.jax or options.python:
            return None
        key = self._key(target_key(self.target))
        return cache.read(key) if key else None

    def run(self) -> bytes:
        from ...lowering.modules import Lowering

        lowering = Lowering(self.target)
        return cache.remember(self._key(lowering.key), lambda: self._answer_to(lowering))

    def _answer_to(self, lowering: "Lowering") -> bytes:
        # Importing while XLA compiles makes a first report 5% quicker. It starts after tracing,
        # since two threads cannot safely import JAX's modules or the user's at once.
        if isinstance(self.target, IrFile):
            return self.answer(lowering.modules)
        _traced = lowering.inputs
        importing = threading.Thread(target=self.import_what_answers)
        importing.start()
        try:
            modules = lowering.modules
        finally:
            importing.join()
        return self.answer(modules)

    def run_on_each_part(self) -> PartialAnswer:
        """Answers for the parts of a file that work. Only a whole answer is kept in the cache."""
        from ...lowering.modules import Lowering

        lowering = Lowering(self.target)
        key = self._key(lowering.key)
        if key and (stored := cache.read(key)):
            return PartialAnswer(stored)
        parts = lowering.parts
        try:
            data = self.answer(parts.values) if parts.working else None
        except ShardcheckError:
            if len(parts.working) == 1 and not parts.failures:
                raise
            parts = parts.then(self._if_answerable)
            if not parts.working and not lowering.failures:
                raise
            data = self.answer(parts.values) if parts.working else None
        if key and data and not parts.failures:
            cache.write(key, data)
        return PartialAnswer(data, parts.failures)

    def _if_answerable(self, module: "Module") -> "list[Module]":
        self.answer([module])
        return [module]

    def _key(self, key_of_ir: str | None) -> str | None:
        # The code of users' passes is not part of any key.
        if key_of_ir is None or self.target.options.pipeline:
            return None
        others = self.other_inputs()
        return None if others is None else cache.key(key_of_ir, type(self).__name__, *others)


@dataclass(frozen=True)
class EachPartJob(Job[PartialAnswer]):
    """Runs a job on a file so that one part's failure does not lose the others."""

    job: CachedJob

    @property
    def surroundings(self) -> Surroundings:
        return self.job.surroundings

    def run(self) -> PartialAnswer:
        return self.job.run_on_each_part()
