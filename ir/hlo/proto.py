"""The fields of XLA's `HloModuleProto` that the reader needs.

jaxlib's HLO objects have no accessors for replica groups or metadata, and ship no Python protos,
so the field numbers are declared here; protobuf keeps the others. Messages that repeat across
thousands of instructions are declared as bytes, to be decoded once for each distinct value.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# name:number:type, with * for a repeated field.
_MESSAGES = {
    "Dump": "module:1:bytes",
    "Module": """name:1:string entry_computation_name:2:string computations:3:*Computation
        host_program_shape:4:Signature entry_computation_id:6:int64 schedule:7:Schedule
        input_output_alias:8:Aliases buffer_donor:18:Donors spmd_output_sharding:12:bytes
        spmd_parameters_shardings:14:*bytes stack_frame_index:17:FrameIndex
        frontend_attributes:19:Attributes payloads:22:*bytes""",
    "Signature": "parameters:1:*bytes result:2:bytes",
    "Aliases": "entries:1:*Alias",
    "Alias": "parameter_number:2:int64 parameter_shape_index:3:*int64",
    "Donors": "entries:1:*Donor",
    "Donor": "parameter_number:1:int64 parameter_shape_index:2:*int64",
    "Schedule": "sequences:1:*Sequence",
    "Sequence": "computation_id:1:int64 order:2:Order",
    "Order": "instruction_ids:1:*int64",
    "Computation": "name:1:string instructions:2:*Instruction id:5:int64 root_id:6:int64",
    "Instruction": """name:1:string opcode:2:string shape:3:bytes metadata:7:bytes literal:8:bytes
        parameter_number:9:int64 tuple_index:13:int64 dimensions:14:*int64 channel_id:26:int64
        custom_call_target:28:string id:35:int64 operand_ids:36:*int64
        called_computation_ids:38:*int64 sharding:40:bytes backend_config:43:bytes
        replica_groups:49:*bytes source_target_pairs:52:*bytes comparison_direction:63:string
        has_side_effect:65:bool frontend_attributes:68:Attributes use_global_device_ids:71:bool
        is_host_transfer:47:bool listed_groups:87:bytes iota_groups:92:bytes mesh_groups:93:bytes
        backend_config_payload:99:Payload dynamic_slice_sizes:20:*int64 window:15:bytes
        convolution_dimensions:16:bytes slices:17:*bytes padding:21:bytes dot_dimensions:30:bytes
        gather_dimensions:33:bytes ragged_dot_dimensions:90:bytes aliasing:74:*OperandAlias
        precision:51:bytes""",
    "Precision": "operands:1:*int32 algorithm:2:int32",
    "Slice": "start:1:int64 stride:3:int64",
    "OperandAlias": "output_shape_index:1:*int64 operand_index:2:int64",
    "DotDimensions": """lhs_contracting:1:*int64 rhs_contracting:2:*int64 lhs_batch:3:*int64
        rhs_batch:4:*int64""",
    "RaggedDotDimensions": "dot:1:DotDimensions rhs_group:3:*int64",
    "ConvolutionDimensions": """kernel_spatial:6:*int64 output_batch:9:int64
        input_feature:8:int64 input_spatial:11:*int64 output_spatial:12:*int64""",
    "Window": "dimensions:1:*WindowDimension",
    "WindowDimension": """size:1:int64 stride:2:int64 padding_low:3:int64 window_dilation:5:int64
        padding_high:4:int64 base_dilation:6:int64""",
    "Payload": "value:1:bytes id:2:int64",
    "Attributes": "entries:1:*Attribute",
    "Attribute": "key:1:string value:2:bytes",
    "Shape": """element_type:2:int32 dimensions:3:*int64 tuple_shapes:4:*bytes
        layout:5:Layout is_dynamic_dimension:6:*bool""",
    "Layout": "memory_space:8:int64",
    "Metadata": "op_name:2:bytes source_file:3:bytes source_line:4:int32 stack_frame_id:15:int32",
    "FrameIndex": "file_names:1:*string file_locations:3:*FileLocation stack_frames:4:*StackFrame",
    "FileLocation": "file_name_id:1:int32 line:3:int32",
    "StackFrame": "file_location_id:1:int32 parent_frame_id:2:int32",
    "Literal": """preds:2:*bool s32s:4:*int32 s64s:5:*int64 u32s:6:*uint32 u64s:7:*uint64
        f32s:8:*float f64s:9:*double f16s:11:bytes bf16s:13:bytes""",
    "Sharding": """type:1:int32 tile_assignment_dimensions:3:*int64 tile_assignment_devices:4:*int64
        tuple_shardings:5:*bytes replicate_on_last_tile_dim:6:bool last_tile_dims:8:*int32
        iota_reshape_dims:9:*int64 iota_transpose_perm:10:*int32 named_sharding:14:NamedSharding""",
    "NamedSharding": """mesh:2:Mesh dim_shardings:3:*DimensionSharding unreduced_axes:5:*AxisRef
        manual_axes:7:*AxisRef""",
    "DimensionSharding": "axes:1:*AxisRef",
    "Mesh": "axes:1:*MeshAxis device_ids:2:*int64 iota_transform:3:IotaTransform",
    "MeshAxis": "name:1:string size:2:int64",
    "IotaTransform": "reshape_dims:1:*int64 transpose_perm:2:*int64",
    "AxisRef": "mesh_axis_index:1:int64 sub_axis_info:2:SubAxis",
    "SubAxis": "pre_size:1:int64 size:2:int64",
    "Group": "ids:1:*int64",
    "ListedGroups": "groups:1:*Group iota:2:IotaGroups",
    "IotaGroups": """num_devices_per_group:2:int64 iota_reshape_dims:3:*int64
        iota_transpose_perm:4:*int32""",
    "MeshGroups": "mesh:1:Mesh axes:2:*AxisRef",
    "Pair": "source:1:int64 target:2:int64",
}


def _declare() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="hlo_subset.proto", package="hlo")
    kinds = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, number, spelling in (field.split(":") for field in fields.split()):
            label = kinds.LABEL_REPEATED if spelling[0] == "*" else kinds.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            spelling = spelling.lstrip("*")
            if spelling in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".hlo.{spelling}"
            else:
                field.type = getattr(kinds, f"TYPE_{spelling.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"hlo.{name}"))
        for name in _MESSAGES
    }


MESSAGES = _declare()


def decode(message: str, data: bytes) -> Any:
    return MESSAGES[message].FromString(data)


def attributes(holder: Any) -> dict[str, str]:
    """The frontend attributes of an instruction or a module."""
    return {entry.key: entry.value.decode() for entry in holder.frontend_attributes.entries}
