"""Types, shardings, groups and locations, decoded from the bytes of HLO's protos."""

import re
import struct
from functools import lru_cache
from typing import Any, TypeAlias

from ..graph import Convolution, DotSide, Window
from ..groups import Groups, chunks, groups_along, iota
from ..location import Frame, Location
from ..mesh import Axis, Mesh, check_device_count
from ..sharding import Tiling
from ..types import DEVICE_MEMORY, TensorType
from .proto import decode

Shape: TypeAlias = "TensorType | tuple[Shape, ...]"

_TUPLE_SHAPE, _TUPLE_SHARDING, _UNKNOWN_SHARDING = 13, 2, 5
_MAXIMAL_SHARDING = 1
_HOST_MEMORY_SPACE = 5
_SUBGROUPS = {0: "replicated", 4: "manual", 6: "unreduced"}
_LIBRARY_PRECISION = re.compile(rb'"precision_config": *\{[^{}]*\}')
_ALGORITHMS = dict(
    enumerate(
        """unset any_f8_any_f8_f32 any_f8_any_f8_f32_fast_accum f16_f16_f16 f16_f16_f32
        bf16_bf16_bf16 bf16_bf16_f32 bf16_bf16_f32_x3 bf16_bf16_f32_x6 tf32_tf32_f32
        tf32_tf32_f32_x3 f32_f32_f32 f64_f64_f64 bf16_bf16_f32_x9""".split()  # noqa: SIM905
    )
)
_DTYPES = dict(
    enumerate(
        """invalid pred s8 s16 s32 s64 u8 u16 u32 u64 f16 f32 f64 tuple opaque c64 bf16 token c128
        f8e5m2 f8e4m3fn s4 u4 f8e4m3b11fnuz f8e5m2fnuz f8e4m3fnuz s2 u2 f8e4m3 f8e3m4 s1 u1 f4e2m1fn
        f8e8m0fnu buffer f6e3m2fn f6e2m3fn f8e5m3fnu""".split()  # noqa: SIM905
    )
)


@lru_cache(maxsize=8192)
def shape(data: bytes) -> Shape:
    proto = decode("Shape", data)
    if proto.element_type == _TUPLE_SHAPE:
        return tuple(map(shape, proto.tuple_shapes))
    dynamic = list(proto.is_dynamic_dimension) or [False] * len(proto.dimensions)
    sizes = (None if flag else size for size, flag in zip(proto.dimensions, dynamic, strict=True))
    return TensorType(_DTYPES.get(proto.element_type, "opaque"), tuple(sizes))


def memory_kinds(data: bytes) -> list[str]:
    """Where each leaf of a shape lies, by its layout."""
    proto = decode("Shape", data)
    if proto.element_type == _TUPLE_SHAPE:
        return [kind for part in proto.tuple_shapes for kind in memory_kinds(part)]
    return ["pinned_host" if proto.layout.memory_space == _HOST_MEMORY_SPACE else DEVICE_MEMORY]


def leaves(nested: Shape) -> list[TensorType]:
    if isinstance(nested, TensorType):
        return [nested]
    return [leaf for part in nested for leaf in leaves(part)]


@lru_cache(maxsize=256)
def integers(data: bytes) -> tuple[int, ...] | None:
    """The elements of a literal, if they are booleans or integers of 32 or 64 bits."""
    literal = decode("Literal", data)
    numbers = literal.s32s or literal.u32s or literal.s64s or literal.u64s or literal.preds
    return tuple(numbers) or None


def real(data: bytes) -> float | None:
    """The value of a literal of one element, if it is a float of 16, 32 or 64 bits."""
    literal = decode("Literal", data)
    if literal.f16s:
        return struct.unpack("<e", literal.f16s)[0]
    if literal.bf16s:
        return struct.unpack("<f", bytes(2) + literal.bf16s)[0]
    return next(iter(literal.f32s or literal.f64s), None)


@lru_cache(maxsize=256)
def paired_dimensions(dot: bytes, ragged_dot: bytes) -> tuple[int, ...]:
    ragged = decode("RaggedDotDimensions", ragged_dot)
    numbers = ragged.dot if ragged_dot else decode("DotDimensions", dot)
    return (*numbers.rhs_contracting, *numbers.rhs_batch, *ragged.rhs_group)


@lru_cache(maxsize=256)
def dot_sides(dot: bytes) -> tuple[DotSide, DotSide]:
    numbers = decode("DotDimensions", dot)
    left = DotSide(tuple(numbers.lhs_batch), tuple(numbers.lhs_contracting))
    return left, DotSide(tuple(numbers.rhs_batch), tuple(numbers.rhs_contracting))


def window_steps(window: bytes) -> tuple[tuple[int, int], ...]:
    return tuple((each.size, each.stride) for each in decode("Window", window).dimensions)


@lru_cache(maxsize=256)
def convolution(dimensions: bytes, window: bytes) -> Convolution:
    numbers = decode("ConvolutionDimensions", dimensions)
    places = zip(numbers.input_spatial, numbers.kernel_spatial, numbers.output_spatial, strict=True)
    windows = (
        Window(
            *place,
            each.stride,
            each.padding_low,
            each.base_dilation,
            each.window_dilation,
            each.padding_high,
        )
        for place, each in zip(places, decode("Window", window).dimensions, strict=False)
    )
    return Convolution(numbers.output_batch, tuple(windows), numbers.input_feature)


@lru_cache(maxsize=4096)
def tilings(data: bytes) -> tuple[Tiling | None, ...]:
    """One for each leaf of a tuple, or a single one for them all."""
    proto = decode("Sharding", data)
    if proto.type == _TUPLE_SHARDING:
        return tuple(tiling for part in proto.tuple_shardings for tiling in tilings(part))
    if proto.HasField("named_sharding"):
        return (_named_tiling(proto.named_sharding),)
    if proto.type == _UNKNOWN_SHARDING:
        return (None,)
    if not proto.tile_assignment_dimensions:
        return (Tiling(subgroups=(_SUBGROUPS.get(proto.type, "replicated"),)),)
    devices = proto.tile_assignment_devices or _iota(
        proto.iota_reshape_dims, proto.iota_transpose_perm
    )
    subgroups = [0] if proto.replicate_on_last_tile_dim else proto.last_tile_dims
    names = tuple(_SUBGROUPS[subgroup] for subgroup in subgroups)
    return (Tiling(tuple(proto.tile_assignment_dimensions), tuple(devices), names),)


def pinned_device(data: bytes) -> int | None:
    """The device of a sharding that has only one."""
    proto = decode("Sharding", data)
    if proto.tuple_shardings:
        return pinned_device(proto.tuple_shardings[0])
    if proto.type == _MAXIMAL_SHARDING:
        return next(iter(proto.tile_assignment_devices), 0)
    mesh = proto.named_sharding.mesh
    return None if mesh.axes else next(iter(mesh.device_ids), None)


def _named_tiling(proto: Any) -> Tiling:
    mesh = _mesh(proto.mesh)
    parts = [part.axes for part in proto.dim_shardings] + [proto.unreduced_axes, proto.manual_axes]
    grid = [[_axis(mesh, axis) for axis in part] for part in parts]
    if not any(grid):
        return Tiling(subgroups=("replicated",), mesh=mesh)
    if not proto.dim_shardings:
        return Tiling(subgroups=("manual" if grid[1] else "unreduced",), mesh=mesh)
    replicas = groups_along(mesh, [axis for part in grid for axis in part])
    devices = tuple(device for place in zip(*replicas, strict=True) for device in place)
    tiles = [Mesh(tuple((str(axis), axis.size) for axis in part)).size for part in grid]
    return Tiling((*tiles, len(replicas)), devices, ("unreduced", "manual", "replicated"), mesh)


def groups(instruction: Any) -> Groups:
    """An instruction's replica groups in any of their forms, or its pairs."""
    if instruction.source_target_pairs:
        return _pairs(tuple(instruction.source_target_pairs))
    return _groups(
        instruction.mesh_groups,
        instruction.iota_groups,
        instruction.listed_groups,
        tuple(instruction.replica_groups),
    )


@lru_cache(maxsize=1024)
def _pairs(pairs: tuple[bytes, ...]) -> Groups:
    return tuple((pair.source, pair.target) for pair in (decode("Pair", data) for data in pairs))


@lru_cache(maxsize=1024)
def _groups(by_mesh: bytes, by_iota: bytes, listed: bytes, plain: tuple[bytes, ...]) -> Groups:
    if by_mesh:
        proto = decode("MeshGroups", by_mesh)
        mesh = _mesh(proto.mesh)
        return groups_along(mesh, [_axis(mesh, axis) for axis in proto.axes])
    lists = decode("ListedGroups", listed)
    proto = decode("IotaGroups", by_iota) if by_iota else lists.iota
    if proto.num_devices_per_group:
        ids = _iota(proto.iota_reshape_dims, proto.iota_transpose_perm)
        return chunks(ids, proto.num_devices_per_group)
    written = lists.groups or [decode("Group", data) for data in plain]
    return tuple(tuple(group.ids) for group in written)


def _iota(dimensions: Any, permutation: Any) -> list[int]:
    grid = Mesh(tuple((str(index), size) for index, size in enumerate(dimensions)))
    check_device_count(grid.size, "a sharding or a replica group")
    return iota(dimensions, permutation)


def _mesh(proto: Any) -> Mesh:
    transform = proto.iota_transform
    ids = proto.device_ids
    if transform.reshape_dims:
        ids = _iota(transform.reshape_dims, transform.transpose_perm)
    mesh = Mesh(tuple((axis.name, axis.size) for axis in proto.axes), tuple(ids))
    check_device_count(mesh.size, "a mesh")
    return mesh


def _axis(mesh: Mesh, proto: Any) -> Axis:
    name, size = mesh.axes[int(proto.mesh_axis_index)]
    part = proto.sub_axis_info
    return Axis(name, part.size, part.pre_size) if part.size else Axis(name, size)


class Locations:
    """The locations of one module, whose instructions share a table of stack frames."""

    def __init__(self, index: Any, file: str | None, callers: frozenset[Frame]) -> None:
        self._file, self._callers = file, callers
        self._decoded: dict[bytes, Location] = {}
        self._stacks: list[tuple[Frame, ...]] = [()]
        for frame in index.stack_frames:
            place = index.file_locations[frame.file_location_id - 1]
            own = Frame(index.file_names[place.file_name_id - 1], place.line)
            self._stacks.append((own, *self._stack(frame.parent_frame_id)))

    def _stack(self, frame_id: int) -> tuple[Frame, ...]:
        return self._stacks[frame_id] if 0 <= frame_id < len(self._stacks) else ()

    def of(self, metadata: bytes) -> Location:
        if metadata not in self._decoded:
            proto = decode("Metadata", metadata)
            frames = self._stack(proto.stack_frame_id)
            if not frames and proto.source_file:
                frames = (Frame(proto.source_file.decode(errors="replace"), proto.source_line),)
            name = re.sub(r"\\(['\"])", r"\1", proto.op_name.decode(errors="replace"))
            self._decoded[metadata] = Location(name, frames, self._callers).in_file(self._file)
        return self._decoded[metadata]


def precision(config: bytes, backend_config: bytes) -> str:
    """Reads a `PrecisionConfig`, which a call of cuBLAS has in its backend's config instead."""
    if found := _LIBRARY_PRECISION.search(backend_config):
        named = re.findall(r"ALG_DOT_(\w+)|(HIGH\w*)", found[0].decode())
        algorithms, levels = ([each[side] for each in named if each[side]] for side in (0, 1))
        return max(algorithms or levels, default="").lower()
    decoded = decode("Precision", config)
    if decoded.algorithm:
        return _ALGORITHMS.get(decoded.algorithm, f"algorithm {decoded.algorithm}")
    return {1: "high", 2: "highest"}.get(max(decoded.operands, default=0), "")
