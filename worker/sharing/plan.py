"""The imports that a program makes of installed packages, as plain data."""

from dataclasses import dataclass, field, replace

from .observations import Observations

State = dict[tuple[str, str], object]
"""Settings that an import may read or change, by their kind and name. None is unset."""

_WORTH_SHARING_SECONDS = 0.2


@dataclass(frozen=True)
class Import:
    name: str
    settings: State = field(hash=False)
    """How they differed from the worker's own when the import began."""
    observations: Observations = field(hash=False)
    folder: str = field(compare=False)
    arguments: tuple[str, ...] = field(compare=False)
    """The current folder and `sys.argv` at the time."""
    seconds: float = field(compare=False)
    spared_names: frozenset[tuple[str, str]]
    """The modules and names that the program had taken by then, and that it left as they were."""


@dataclass(frozen=True)
class Plan:
    imports: tuple[Import, ...] = ()
    is_of_a_script: bool = False
    """A script's imports are confined, like the rest of it."""

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.imports)

    @property
    def is_worth_sharing(self) -> bool:
        return self.seconds > _WORTH_SHARING_SECONDS

    def revised(self, new: "Plan") -> "Plan":
        """Returns what both plans start with if that is most of the time, so that both jobs fit."""
        common: list[Import] = []
        for old, other in zip(self.imports, new.imports, strict=False):
            if old != other:
                break
            common.append(other)
        shared = replace(new, imports=tuple(common))
        return shared if shared.seconds > new.seconds / 2 else new
