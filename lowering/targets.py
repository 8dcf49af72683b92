"""The kinds of thing that can be analysed. `resolving.resolve` makes one from a request."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..ir.mesh import Mesh
    from .models.config import ModelConfig
    from .options import CompileOptions, ModelOptions
    from .script.command import Command


@dataclass(frozen=True)
class _Target:
    name: str
    """As the user wrote it."""
    options: CompileOptions
    folder: str
    """Where the worker runs. It is absolute."""
    topology: str | None = field(default=None, kw_only=True)
    """The physical links that `--topology` states, by which JAX orders the devices of a mesh."""


@dataclass(frozen=True)
class Model(_Target):
    """A preset or a Hugging Face configuration, with its mesh and partitioner filled in."""

    config: ModelConfig
    model: ModelOptions


@dataclass(frozen=True)
class Function(_Target):
    """A user's `file.py:name` or `module:name`."""


@dataclass(frozen=True)
class Script(_Target):
    """A user's `python train.py ARGS`."""

    command: Command


@dataclass(frozen=True)
class IrFile(_Target):
    content: bytes
    mesh: Mesh | None = None
    """Names for the axes, from `--mesh`."""

    @property
    def shown_name(self) -> str:
        return "<stdin>" if self.name == "-" else self.name


Target = Model | Function | Script | IrFile
