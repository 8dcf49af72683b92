"""How a tensor lies on a mesh, in one form for both partitioners."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import lru_cache

from .groups import Groups, Run, axes_of_runs, find_runs, groups_along
from .mesh import Axis, Mesh, size_of
from .types import TensorType


@dataclass(frozen=True)
class Sharding:
    """For each dimension, the axes that split it, from major to minor."""

    dimensions: tuple[tuple[Axis, ...], ...]
    unreduced: tuple[Axis, ...] = ()
    """Axes along which devices have partial sums."""
    manual: tuple[Axis, ...] = ()
    """Axes along which GSPMD leaves the value to hand-written code."""
    mesh: Mesh | None = None
    is_open: bool = field(default=False, compare=False)
    """Whether it was written with a dimension that propagation may split further."""

    @classmethod
    def replicated(cls, rank: int) -> "Sharding":
        return cls(((),) * rank)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Every axis along which devices have different data."""
        split = tuple(axis for dimension in self.dimensions for axis in dimension)
        return split + self.unreduced + self.manual

    def local(self, whole: TensorType) -> TensorType:
        """What one device stores, padded where the axes do not divide."""
        sizes = zip(whole.shape, self.dimensions, strict=False)
        shape = tuple(size and -(-size // size_of(axes)) for size, axes in sizes)
        return TensorType(whole.dtype, shape) if self.dimensions else whole

    def whole(self, local: TensorType) -> TensorType:
        sizes = zip(local.shape, self.dimensions, strict=False)
        shape = tuple(size and size * size_of(axes) for size, axes in sizes)
        return TensorType(local.dtype, shape) if self.dimensions else local

    def without(self, axes: Collection[Axis]) -> "Sharding":
        kept = (tuple(axis for axis in each if axis not in axes) for each in self.dimensions)
        return replace(self, dimensions=tuple(kept))

    def names(self) -> list[list[str]]:
        return [[str(axis) for axis in dimension] for dimension in self.dimensions]

    def __str__(self) -> str:
        text = format_sharding(self.names())
        for label, axes in (("unreduced", self.unreduced), ("manual", self.manual)):
            if axes:
                text += f" {label}={{{','.join(map(str, axes))}}}"
        return text


@lru_cache(maxsize=256)
def pairs_between(before: Sharding, after: Sharding) -> Groups:
    """The (source, target) pairs that turn one sharding into another with the same shards."""
    mesh = after.mesh
    assert mesh, "Shardy's shardings name their mesh"
    used = {axis.name for axis in (*before.axes, *after.axes)}
    unused = tuple(mesh.axis(name) for name in mesh.shape if name not in used)
    old, new = (
        zip(*groups_along(each.mesh or mesh, each.axes + unused), strict=True)
        for each in (before, after)
    )
    pairs: list[tuple[int, ...]] = []
    for holding, wanting in zip(map(set, old), map(set, new), strict=True):
        pairs += zip(sorted(holding - wanting), sorted(wanting - holding), strict=True)
    return tuple(sorted(pairs))


def format_sharding(names: list[list[str]]) -> str:
    """`[{data}, {}]`, as Shardy writes it, without the quotes."""
    return "[" + ", ".join("{" + ",".join(axes) + "}" for axes in names) + "]"


@dataclass(frozen=True)
class Tiling:
    """GSPMD's form: a grid of device ids, which means axes only beside a mesh.

    The grid has a dimension for each of the tensor's, then one for each of `subgroups`
    ("replicated", "manual" or "unreduced"). With no grid, `subgroups` applies to all devices.
    """

    tiles: tuple[int, ...] = ()
    devices: tuple[int, ...] = ()
    subgroups: tuple[str, ...] = ()
    mesh: Mesh | None = None
    """From JAX 0.12 on, Shardy's shardings keep their mesh in HLO."""

    def along(self, dimension: int) -> tuple[int, ...]:
        """The devices met from the first along one dimension of the grid."""
        stride = math.prod(self.tiles[dimension + 1 :])
        return self.devices[: stride * self.tiles[dimension] : stride]

    def runs(self) -> list[Run]:
        lines = (self.along(dimension) for dimension in range(len(self.tiles)))
        return [run for line in lines for run in find_runs(line) or ()]


Annotation = Sharding | Tiling


@lru_cache(maxsize=4096)
def resolve(annotation: Annotation, mesh: Mesh, rank: int) -> Sharding:
    if isinstance(annotation, Sharding):
        padding = ((),) * (rank - len(annotation.dimensions))
        dimensions = annotation.dimensions + padding
        return Sharding(dimensions, annotation.unreduced, annotation.manual, annotation.mesh)
    if annotation.tiles:
        grid = [_axes_along(annotation, index, mesh) for index in range(len(annotation.tiles))]
    else:
        everywhere = tuple(Axis(name, size) for name, size in mesh.axes if size > 1)
        grid = [()] * rank + [everywhere] * len(annotation.subgroups)
    split = len(grid) - len(annotation.subgroups)
    subgroups = dict(zip(annotation.subgroups, grid[split:], strict=True))
    unreduced, manual = subgroups.get("unreduced", ()), subgroups.get("manual", ())
    return Sharding(tuple(grid[:split]), unreduced, manual, mesh)


def _axes_along(tiling: Tiling, dimension: int, mesh: Mesh) -> tuple[Axis, ...]:
    places = [mesh.positions.get(device, -1) for device in tiling.along(dimension)]
    runs = find_runs(places) if min(places) >= 0 else None
    axes = None if runs is None else axes_of_runs(mesh, runs)
    # A device order that no axes give still splits the dimension, and must not read as replicated.
    return (Axis(f"?{len(places)}", len(places)),) if axes is None else axes
