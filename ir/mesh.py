"""A named grid of devices, and the axes that a set of device groups runs along."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from .errors import BadInput

MAX_DEVICES = 16384


@dataclass(frozen=True)
class Mesh:
    """Axes from major to minor. `device_ids` lists the grid row by row, if not 0, 1, 2, ..."""

    axes: tuple[tuple[str, int], ...]
    device_ids: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Mesh":
        """Reads `data=2,model=4`."""
        sizes: dict[str, int] = {}
        for part in text.split(","):
            match = re.fullmatch(r"\s*([A-Za-z_]\w*)\s*=\s*0*([1-9]\d{0,17})\s*", part, re.ASCII)
            if not match:
                raise BadInput(
                    f"bad mesh {text!r}: {part.strip()!r} is not NAME=SIZE with a size of 1 or "
                    "more, as in data=2,model=4"
                )
            if match[1] in sizes:
                raise BadInput(f"bad mesh {text!r}: the axis {match[1]!r} appears twice")
            sizes[match[1]] = int(match[2])
        mesh = cls(tuple(sizes.items()))
        check_device_count(mesh.size, f"the mesh {text}")
        return mesh

    @cached_property
    def shape(self) -> dict[str, int]:
        return dict(self.axes)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape.values())

    def __str__(self) -> str:
        return ",".join(f"{name}={size}" for name, size in self.axes)


def check_device_count(count: int, owner: str) -> None:
    if count > MAX_DEVICES:
        raise BadInput(f"{owner} has {count:,} devices; the limit is {MAX_DEVICES:,}")
