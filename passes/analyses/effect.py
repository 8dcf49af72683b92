"""Works out what a collective does to its data, in a form that is short on any mesh."""

from functools import lru_cache

from ...ir.collective import Collective
from ...ir.graph import Op
from ...ir.groups import Groups, axes_of_runs, find_runs, groups_along
from ...ir.mesh import Axis, Mesh, size_of
from ...ir.walks import COPIES, uses
from ...support.text import shortened
from ..report import Effect
from .sent_elements import describe_pieces, offset_of
from .traffic import Traffic

_REDUCING = ("all_reduce", "reduce_scatter")
# Back ends wrap a reducer in these when they widen its type.
_NOT_ARITHMETIC = ("convert", "copy", "bitcast")
_KEEP_ORDER = COPIES | {"reshape", "bitcast"}
_ON_BOOLEANS = {"maximum": "or", "add": "or", "minimum": "and", "multiply": "and"}


def effect_of(collective: Collective, traffic: Traffic) -> Effect:
    mesh, axes, groups = collective.mesh, collective.axes, collective.groups
    if collective.kind == "collective_permute":
        sent, pairs = collective.op.operands[0], _describe_pairs(mesh, axes, groups)
        return Effect(pairs=pairs, offset=offset_of(sent), pieces=describe_pieces(sent))
    if traffic.runs_as == "all_reduce":
        # Every member gets the same total, in whatever order they are listed.
        groups = _in_mesh_order(mesh, axes, groups)
    return Effect(
        reduction=_reduction(collective.op) if collective.kind in _REDUCING else "",
        dimensions=_dimensions(collective) if traffic.dimension is None else (traffic.dimension,),
        groups=_describe_groups(mesh, axes, groups),
        attributes=_exchange_as_lowered(collective),
    )


def _reduction(op: Op) -> str:
    names = [name.rpartition(".")[2].replace("-", "_") for name in op.inner_names()]
    if op.name.startswith("sdy."):
        return "add"
    if op.results[0].type.dtype == "pred":
        names = [_ON_BOOLEANS.get(name, name) for name in names]
    return " ".join(name for name in names if name not in _NOT_ARITHMETIC) or "none"


def _dimensions(collective: Collective) -> tuple[int, ...]:
    written = collective.transfer.dimensions
    if collective.kind != "all_to_all" or not written or written[0] != written[-1]:
        return written
    return written[0], _joined_dimension(collective, split=written[0])


def _joined_dimension(collective: Collective, split: int) -> int:
    """HLO joins along the dimension that it split, and then transposes the parts into place.

    The parts get a dimension of their own by a reshape, either before the all-to-all or after it.
    """
    op = collective.op
    shape = op.results[0].type.shape
    after = uses(op.results, lambda user: user.kind in _KEEP_ORDER)
    for operand, user in after:
        order = user.permutation
        if not order or user.location != op.location:
            continue
        if len(order) == len(shape) + 1:
            return min(order.index(split), len(shape) - 1)
        if operand.type.shape == shape and shape[split] == collective.group_size:
            following = order[order.index(split) + 1 :]
            joined = following[0] if following else len(shape)
            return split if joined == split + 1 else joined
    return split


def _exchange_as_lowered(collective: Collective) -> str:
    """The dimensions of a hand-written all-to-all, which a back end turns into local copies."""
    program, source = collective.program, collective.op.location.source
    if collective.kind != "all_to_all" or program.stage != "optimized" or not program.read_lowered:
        return ""
    written = {
        op.transfer().dimensions
        for op in program.read_lowered().ops_of(["all_to_all"])
        if op.location.source == source
    }
    return " ".join(f"split {each[0]}, joined {each[-1]}" for each in sorted(written) if each)


@lru_cache(maxsize=1024)
def _in_mesh_order(mesh: Mesh, axes: tuple[Axis, ...], groups: Groups) -> Groups:
    usual = {frozenset(group): group for group in groups_along(mesh, axes)}
    return tuple(usual.get(frozenset(group)) or tuple(sorted(group)) for group in groups)


@lru_cache(maxsize=1024)
def _describe_groups(mesh: Mesh, axes: tuple[Axis, ...], groups: Groups) -> str:
    written = sorted(groups)
    if written == sorted(groups_along(mesh, axes)):
        return ""
    runs = find_runs([mesh.positions.get(device, -1) for device in written[0]])
    order = axes_of_runs(mesh, runs) if runs else None
    if order and written == sorted(groups_along(mesh, order)):
        return f"ordered by {','.join(map(str, order))}"
    return shortened(" ".join(",".join(map(str, group)) for group in written))


@lru_cache(maxsize=1024)
def _describe_pairs(mesh: Mesh, axes: tuple[Axis, ...], pairs: Groups) -> str:
    """Describes pairs by their places along `axes`, if they are the same in every such group."""
    lines = groups_along(mesh, axes)
    place = {device: index for line in lines for index, device in enumerate(line)}
    moves = sorted({(place.get(source, -1), place.get(target, -1)) for source, target in pairs})
    if len(moves) * len(lines) != len(pairs):
        return shortened(f"devices {_listed(sorted(pairs))}")
    if not moves:
        return "none"
    size, step = size_of(axes), moves[0][1] - moves[0][0]
    if moves == [(source, (source + step) % size) for source in range(size)]:
        return f"shift {step - size if step > size // 2 else step:+d}"
    if moves == [(source, source + step) for source in range(size) if 0 <= source + step < size]:
        return f"shift {step:+d}, not wrapping"
    return shortened(_listed(moves))


def _listed(pairs: list[tuple[int, ...]] | list[tuple[int, int]]) -> str:
    return " ".join(f"{source}>{target}" for source, target in pairs)
