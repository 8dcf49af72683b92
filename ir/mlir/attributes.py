"""Types, shardings, groups and locations, decoded from MLIR's attributes."""

import re
from typing import Any

from jaxlib.mlir import ir

from ...support.errors import BadInput
from ..bindings import hlo, sdy, stablehlo
from ..groups import Groups, chunks, groups_along
from ..location import Frame, Location
from ..mesh import Axis, Mesh, check_device_count
from ..sharding import Annotation, Sharding, Tiling
from ..types import TensorType

FRONTEND_ATTRIBUTES = "mhlo.frontend_attributes"
_DTYPES = {"i1": "pred", "index": "s64", "complex<f32>": "c64", "complex<f64>": "c128"}
_AXIS = re.compile(r'"((?:[^"\\]|\\.)*)"(?::\((\d+)\)(\d+))?')
_STACKS_KEPT = 128
"""Of one location's outer stacks, so that a very deep one takes linear memory."""

Stacks = dict[ir.Attribute, tuple[Frame, ...]]
"""The frames of each call site that has been read."""


def lookup(attributes: Any, name: str) -> Any:
    """An entry of an op's attributes or of a dictionary attribute, or None."""
    return attributes[name] if name in attributes else None  # noqa: SIM401


def value_of(attributes: Any, name: str) -> Any:
    """The Python value of a string, integer, boolean or symbol attribute, or None."""
    attribute = lookup(attributes, name)
    return None if attribute is None else attribute.value


def tensor_type(type: ir.Type) -> TensorType:
    if not isinstance(type, ir.ShapedType):
        return TensorType("token" if "token" in str(type) else _dtype(type))
    if not type.has_rank:
        return TensorType(_dtype(type.element_type), (None,))
    shape = tuple(None if size < 0 else size for size in type.shape)
    return TensorType(_dtype(type.element_type), shape)


def _dtype(type: ir.Type) -> str:
    text = str(type)
    if integer := re.match(r"(?:!quant\.uniform<)?(u|s?)i?(\d+)", text):
        return _DTYPES.get(text) or f"{integer[1] or 's'}{integer[2]}"
    return _DTYPES.get(text) or text.lower()


def integers(attribute: Any) -> tuple[int, ...]:
    dense: Any = ir.DenseIntElementsAttr(attribute)
    return tuple(dense[index] for index in range(len(dense)))


def location(loc: ir.Location, stacks: Stacks | None = None) -> Location:
    """Reads a location. The ops of a module share most of their frames, which `stacks` keeps."""
    frames = _frames(loc, {} if stacks is None else stacks)
    if isinstance(loc, ir.FusedLoc) and loc.locations:
        return Location(location(_fused(loc)[0]).name, frames)
    name = ""
    # JAX may wrap the name stack in the op's type, which ends in a colon.
    while isinstance(loc, ir.NameLoc) and (not name or name.endswith(":")):
        name, loc = loc.name_str, loc.child_loc
    return Location(name, frames)


def _fused(loc: Any) -> list[ir.Location]:
    return loc.locations


def _frames(loc: ir.Location, stacks: Stacks) -> tuple[Frame, ...]:
    frames: list[Frame] = []
    starts: dict[ir.Attribute, int] = {}
    pending = [loc]
    while pending:
        loc = pending.pop()
        if isinstance(loc, ir.FileLineColLoc):
            frames.append(Frame(loc.filename, loc.start_line))
        elif isinstance(loc, ir.NameLoc):
            pending.append(loc.child_loc)
        elif isinstance(loc, ir.CallSiteLoc):
            if (stack := stacks.get(key := loc.attr)) is not None:
                frames += stack
                continue
            if not pending and len(starts) < _STACKS_KEPT:
                starts[key] = len(frames)
            pending += (loc.caller, loc.callee)
        elif isinstance(loc, ir.FusedLoc):
            pending += reversed(_fused(loc))
    stacks.update((key, tuple(frames[start:])) for key, start in starts.items())
    return tuple(frames)


def mesh(attribute: Any) -> Mesh:
    """Reads an `#sdy.mesh` or a `#stablehlo.mesh`."""
    if sdy.MeshAttr.isinstance(attribute):
        proto = sdy.MeshAttr(attribute)
        axes, ids = map(sdy.MeshAxisAttr, proto.axes), proto.device_ids
    else:
        proto = stablehlo.MeshAttr(attribute)
        axes = map(stablehlo.MeshAxisAttr, proto.axes)
        ids = () if proto.device_ids is None else integers(proto.device_ids)
    found = Mesh(tuple((axis.name, axis.size) for axis in axes), tuple(ids))
    check_device_count(found.size, f"the mesh {found}")
    return found


def printed_axes(attribute: Any, mesh: Mesh) -> tuple[Axis, ...]:
    """The axes that a Shardy collective lists, for which the bindings have no accessor."""
    return tuple(
        Axis(name, int(size), int(pre_size)) if size else mesh.axis(name)
        for name, pre_size, size in _AXIS.findall(str(attribute))
    )


class Annotations:
    """Decodes the attributes that may name one of a module's meshes."""

    def __init__(self, meshes: dict[str, Mesh]) -> None:
        self.meshes = meshes
        self.inline_meshes: list[Mesh] = []
        self._decoded: dict[ir.Attribute, list[Annotation | None]] = {}
        self.partitioner: str | None = "shardy" if meshes else None

    def find(self, attributes: Any) -> list[Annotation | None]:
        """The shardings among an op's or an argument's attributes."""
        for name in ("sdy.sharding", "mhlo.sharding"):
            if name in attributes:
                return self.decode(attributes[name])
        return []

    def decode(self, attribute: Any) -> list[Annotation | None]:
        if attribute not in self._decoded:
            self._decoded[attribute] = self._decode(attribute)
        return self._decoded[attribute]

    def _decode(self, attribute: Any) -> list[Annotation | None]:
        if isinstance(attribute, ir.StringAttr):
            self.partitioner = self.partitioner or "gspmd"
            return list(_tilings(attribute.value_bytes))
        self.partitioner = "shardy"
        if sdy.TensorShardingPerValueAttr.isinstance(attribute):
            return [self._sharding(s) for s in sdy.TensorShardingPerValueAttr(attribute).shardings]
        return [self._sharding(attribute)]

    def _sharding(self, attribute: Any) -> Sharding:
        sharding = sdy.TensorShardingAttr(attribute)
        on = self.mesh(sharding.mesh_or_ref)
        dimensions: list[Any] = list(map(sdy.DimensionShardingAttr, sharding.dimension_shardings))
        split = tuple(_axes(sdy, dimension.axes, on) for dimension in dimensions)
        is_open = not all(dimension.is_closed for dimension in dimensions)
        return Sharding(split, _axes(sdy, sharding.unreduced_axes, on), mesh=on, is_open=is_open)

    def mesh(self, attribute: Any) -> Mesh:
        if not isinstance(attribute, ir.FlatSymbolRefAttr):
            self.inline_meshes.append(mesh(attribute))
            return self.inline_meshes[-1]
        if attribute.value not in self.meshes:
            raise BadInput(f"the mesh @{attribute.value} is used and never declared")
        return self.meshes[attribute.value]

    def groups(self, attribute: Any) -> Groups:
        if isinstance(attribute, ir.DenseElementsAttr):
            ids, shape = integers(attribute), ir.ShapedType(attribute.type).shape
            rows = chunks(ids, shape[-1] if shape else 1) if ids else ()
            # Groups of unequal size are padded with -1.
            return tuple(tuple(id for id in row if id != -1) for row in rows)
        if not stablehlo.ReplicaGroupMeshAxesAttr.isinstance(attribute):
            raise BadInput(f"these replica groups are not understood: {attribute}")
        by_axes = stablehlo.ReplicaGroupMeshAxesAttr(attribute)
        on = self.mesh(by_axes.mesh.maybe_downcast())
        return groups_along(on, _axes(stablehlo, by_axes.axes, on))


def _axes(dialect: Any, references: Any, on: Mesh) -> tuple[Axis, ...]:
    axes: list[Axis] = []
    for reference in map(dialect.AxisRefAttr, references):
        if reference.name not in on.shape:
            raise BadInput(f"the mesh {on} has no axis {reference.name!r}")
        if reference.sub_axis_info is None:
            axes.append(on.axis(reference.name))
        else:
            part = dialect.SubAxisInfoAttr(reference.sub_axis_info)
            axes.append(Axis(reference.name, part.size, part.pre_size))
    return tuple(axes)


def _tilings(written: bytes) -> tuple[Tiling | None, ...]:
    """Decodes an `mhlo.sharding`, which is HLO's text or, from older producers, its proto."""
    if written.startswith(b"{"):
        try:
            sharding = hlo().HloSharding.from_string(written.decode())
        except (RuntimeError, ValueError) as error:
            raise BadInput(
                f"bad mhlo.sharding {written.decode(errors='replace')}: {error}"
            ) from None
        written = sharding.to_proto().SerializeToString()
    # It imports protobuf, which XLA need not wait for.
    from ..hlo.attributes import tilings

    return tilings(written)
