"""An op of the graph whose attributes come from an HLO instruction."""

import re
from collections.abc import Hashable

from ..graph import Convolution, DotSide, Op, Transfer
from ..location import Location
from . import attributes as hlo_attributes
from . import proto as hlo_proto


class HloOp(Op, eq=False):
    def own_location(self) -> Location:
        return self.reader.locations.of(self.native.metadata)

    @property
    def identity(self) -> object:
        return self.native.name

    @property
    def target(self) -> str:
        return self.native.custom_call_target

    @property
    def constant(self) -> tuple[int, ...] | None:
        if self.kind != "constant" or len(self.results) != 1 or len(self.results[0].type.shape) > 1:
            return None
        return hlo_attributes.integers(self.native.literal)

    @property
    def real_constant(self) -> float | None:
        if self.kind != "constant" or len(self.results) != 1 or self.results[0].type.elements != 1:
            return None
        return hlo_attributes.real(self.native.literal)

    @property
    def slice_starts(self) -> tuple[int, ...]:
        return tuple(hlo_proto.decode("Slice", each).start for each in self.native.slices)

    @property
    def slice_strides(self) -> tuple[int, ...]:
        return tuple(hlo_proto.decode("Slice", each).stride for each in self.native.slices)

    @property
    def permutation(self) -> tuple[int, ...]:
        return tuple(self.native.dimensions) if self.kind == "transpose" else ()

    @property
    def sorted_dimension(self) -> int:
        return self.native.dimensions[0] if self.kind == "sort" else -1

    @property
    def pinned_device(self) -> int | None:
        return hlo_attributes.pinned_device(self.native.sharding)

    @property
    def comparison(self) -> str:
        return self.native.comparison_direction

    @property
    def memory_kind(self) -> str:
        return hlo_attributes.memory_kinds(self.native.shape)[0]

    @property
    def known_trips(self) -> int | None:
        found = re.search(rb'"known_trip_count":\s*\{\s*"n":\s*"?(\d+)', self.backend_config)
        return int(found[1]) if found else None

    @property
    def has_side_effect(self) -> bool:
        return self.native.has_side_effect or self.native.is_host_transfer

    @property
    def is_synchronous(self) -> bool:
        return bool(re.search(rb'"is_sync":\s*true', self.backend_config))

    @property
    def backend_config(self) -> bytes:
        payload = self.native.backend_config_payload
        if payload.HasField("id"):
            return self.reader.module.payloads[payload.id]
        return payload.value or self.native.backend_config

    @property
    def attributes_key(self) -> Hashable:
        proto = self.native
        match self.kind:
            case "broadcast_in_dim" | "transpose" | "reduce" | "iota" | "concatenate" | "reverse":
                return tuple(proto.dimensions[:])
            case "constant":
                # A dump leaves out the elements of large constants.
                return proto.literal or proto.name
            case "compare":
                return proto.comparison_direction
            case "dot_general":
                return proto.dot_dimensions
            case "convolution":
                return proto.convolution_dimensions, proto.window
            case "slice":
                return tuple(proto.slices[:])
            case "pad":
                return proto.padding
            case "gather":
                return proto.gather_dimensions
            case _:
                return proto.name

    @property
    def paired_dimensions(self) -> tuple[int, ...]:
        proto = self.native
        return hlo_attributes.paired_dimensions(proto.dot_dimensions, proto.ragged_dot_dimensions)

    @property
    def dot_sides(self) -> tuple[DotSide, DotSide] | None:
        return hlo_attributes.dot_sides(self.native.dot_dimensions)

    @property
    def precision(self) -> str:
        return hlo_attributes.precision(self.native.precision, self.backend_config)

    @property
    def convolution(self) -> Convolution | None:
        dimensions = self.native.convolution_dimensions
        return hlo_attributes.convolution(dimensions, self.native.window) if dimensions else None

    @property
    def window_steps(self) -> tuple[tuple[int, int], ...]:
        return hlo_attributes.window_steps(self.native.window)

    @property
    def overwritten_operands(self) -> dict[int, int]:
        return {
            next(iter(alias.output_shape_index), 0): alias.operand_index
            for alias in self.native.aliasing
        }

    def frontend_attribute(self, name: str) -> str | None:
        if not self.native.HasField("frontend_attributes"):
            return None
        return hlo_proto.attributes(self.native).get(name)

    def inner_names(self) -> list[str]:
        callees = () if self.bodies else self.native.called_computation_ids
        return [name for id in callees for name in self.reader.computing_opcodes(id)]

    def transfer(self) -> Transfer:
        proto = self.native
        return Transfer(
            groups=hlo_attributes.groups(proto),
            channel=proto.channel_id or None,
            global_ids=proto.use_global_device_ids,
            dimensions=tuple(proto.dimensions),
            slice_sizes=tuple(proto.dynamic_slice_sizes),
            inserted=hlo_proto.attributes(proto).get("is_spmd_generated") == "true" or None,
        )
