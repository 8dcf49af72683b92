"""Groups of devices: XLA's compact forms expanded to ids, and ids matched to mesh axes."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from .mesh import Axis, Mesh, size_of

Groups = tuple[tuple[int, ...], ...]


class Run(NamedTuple):
    """`size` devices, `stride` apart."""

    stride: int
    size: int


def offsets(runs: Iterable[Run]) -> list[int]:
    """Every combination of steps along `runs`, the last varying fastest."""
    found = [0]
    for stride, size in runs:
        found = [start + step * stride for start in found for step in range(size)]
    return found


def iota(dimensions: Sequence[int], permutation: Sequence[int]) -> list[int]:
    """The ids that XLA writes `<=[dimensions]T(permutation)`."""
    grid = Mesh(tuple((str(index), size) for index, size in enumerate(dimensions)))
    order = permutation or range(len(dimensions))
    return offsets(Run(grid.strides[str(index)], dimensions[index]) for index in order)


def chunks(ids: Sequence[int], size: int) -> Groups:
    return tuple(tuple(ids[start : start + size]) for start in range(0, len(ids), size))


def groups_along(mesh: Mesh, axes: Sequence[Axis]) -> Groups:
    """The groups of a collective over `axes`."""
    members = offsets(Run(mesh.stride(axis), axis.size) for axis in axes)
    ids = mesh.device_ids or range(mesh.size)
    runs = [(mesh.stride(axis), axis.size) for axis in axes]
    starts = (at for at in range(mesh.size) if all(at // step % size == 0 for step, size in runs))
    return tuple(tuple(ids[start + member] for member in members) for start in starts)


def find_runs(places: Sequence[int]) -> list[Run] | None:
    """The runs whose `offsets` are `places` less the first, or None if there are none."""
    runs: list[Run] = []
    rest = [place - places[0] for place in places]
    wanted = rest
    while len(rest) > 1:
        stride, size = rest[1], 2
        while size < len(rest) and rest[size] == size * stride:
            size += 1
        if stride <= 0:
            return None
        runs.insert(0, Run(stride, size))
        rest = rest[::size]
    return runs if offsets(runs) == wanted else None


def axes_of_runs(mesh: Mesh, runs: Iterable[Run]) -> tuple[Axis, ...] | None:
    """The axes, or parts of axes, that `runs` follow; None if they cut across the mesh."""
    axes: list[Axis] = []
    for run in runs:
        parts: list[Axis] = []
        for name, size in mesh.axes:
            stride = mesh.strides[name]
            low, high = max(stride, run.stride), min(stride * size, run.stride * run.size)
            if low >= high:
                continue
            if low % stride or high % low or stride * size % high:
                return None
            whole = high // low == size
            parts.append(Axis(name, high // low, None if whole else stride * size // high))
        if size_of(parts) != run.size:
            return None
        axes += parts
    return tuple(axes)


@lru_cache(maxsize=4096)
def axes_of_groups(mesh: Mesh, groups: Groups) -> tuple[Axis, ...]:
    """The axes that `groups` run along. Irregular groups get every axis that they cross."""
    placed = [
        sorted(mesh.positions[device] for device in group if device in mesh.positions)
        for group in groups
    ]
    shapes = {tuple(place - group[0] for place in group) for group in placed if group}
    crossed = _axes_crossed(mesh, placed)
    if len(shapes) == 1 and (runs := find_runs(shapes.pop())) is not None:
        axes = axes_of_runs(mesh, runs)
        if axes is not None and {axis.name for axis in axes} == {axis.name for axis in crossed}:
            return mesh.in_order(axes)
    return crossed


@lru_cache(maxsize=4096)
def axes_of_pairs(mesh: Mesh, pairs: Groups) -> tuple[Axis, ...]:
    """The axes along which some source and its target differ."""
    return _axes_crossed(
        mesh, [[mesh.positions[end] for end in pair if end in mesh.positions] for pair in pairs]
    )


def _axes_crossed(mesh: Mesh, groups: Sequence[Sequence[int]]) -> tuple[Axis, ...]:
    def crosses(stride: int, size: int) -> bool:
        steps = (step for group in groups for step in pairwise(group))
        return any(a // stride % size != b // stride % size for a, b in steps)

    return tuple(Axis(name, size) for name, size in mesh.axes if crosses(mesh.strides[name], size))


def infer_mesh(devices: int, runs: Iterable[Run]) -> Mesh:
    """A mesh with made-up names whose axes fit `runs`, for IR that names none."""
    cuts = {1, devices}
    for run in runs:
        for cut in (run.stride, run.stride * run.size):
            if all(cut % other == 0 or other % cut == 0 for other in cuts) and cut < devices:
                cuts.add(cut)
    steps = pairwise(sorted(cuts, reverse=True))
    return Mesh(tuple((f"axis_{index}", high // low) for index, (high, low) in enumerate(steps)))
