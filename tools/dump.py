"""The answer to `dump-mlir`, as it comes from the worker."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dump:
    text: str
    is_hlo: bool
    notes: tuple[str, ...]


DumpStyle = Literal["locations", "plain", "normalised"]
