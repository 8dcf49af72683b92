"""An op of the graph whose attributes come from an MLIR operation."""

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import cache

from jaxlib.mlir import ir

from ..bindings import sdy, stablehlo, untyped
from ..graph import Convolution, DotSide, Op, Transfer, Window
from ..groups import axes_of_pairs
from ..location import Location
from ..mesh import Axis, Mesh, size_of
from ..mlir_symbols import descendants
from ..sharding import Annotation, Sharding, pairs_between
from . import attributes as mlir_attributes
from .attributes import FRONTEND_ATTRIBUTES, lookup, value_of

_KINDS = {"if": "case", "dot": "dot_general", "broadcast": "broadcast_in_dim", "top_k": "topk"}
KNOWN_DIALECTS = ("stablehlo", "mhlo", "chlo", "sdy", "func")
SCALAR_BODIES = frozenset(
    {"reduce", "reduce_window", "scatter", "select_and_scatter", "sort", "map"}
    | {"all_reduce", "reduce_scatter"}
)
_DIMENSIONS = ("all_gather_dim", "scatter_dimension", "split_dimension", "concat_dimension")
_BACKEND_CONFIGS = ("backend_config", "mhlo.backend_config")
_RIGHT_DIMENSIONS = re.compile(r"rhs_(?:contracting|batching|group)_dimensions = \[([\d, ]*)\]")
_ALGORITHM_TYPES = ("lhs_precision_type", "rhs_precision_type", "accumulation_type")
_SHARDINGS = ("sdy.sharding", "mhlo.sharding")
_PINNED = re.compile(r"(?:@maximal_mesh_|@single_device_|maximal device=)([0-9]+)")
_SDY_AXES = ("gathering_axes", "reduction_axes", "reduce_scatter_axes", "params")


@cache
def kind_of(name: str) -> str:
    dialect, _, kind = name.partition(".")
    return _KINDS.get(kind, kind) if dialect in KNOWN_DIALECTS else name


class MlirOp(Op, eq=False):
    def own_location(self) -> Location:
        own = mlir_attributes.location(self.native.location, self.reader.stacks)
        return Location(own.name, own.frames, self.reader.callers).in_file(self.reader.file)

    @property
    def identity(self) -> object:
        return self.native

    @property
    def target(self) -> str:
        return value_of(self.native.attributes, "call_target_name") or ""

    @property
    def constant(self) -> tuple[int, ...] | None:
        is_readable = self.kind == "constant" and not self._is_complex_constant()
        value = lookup(self.native.attributes, "value") if is_readable else None
        if isinstance(value, ir.DenseIntElementsAttr) and len(self.results[0].type.shape) <= 1:
            return mlir_attributes.integers(value)
        return None

    @property
    def real_constant(self) -> float | None:
        is_readable = self.kind == "constant" and not self._is_complex_constant()
        value = lookup(self.native.attributes, "value") if is_readable else None
        if isinstance(value, ir.DenseFPElementsAttr) and value.is_splat:
            return ir.FloatAttr(value.get_splat_value()).value
        return None

    def _is_complex_constant(self) -> bool:
        """MLIR's bindings abort the process when they are asked for the value of one."""
        return self.kind == "constant" and self.results[0].type.dtype in ("c64", "c128")

    @property
    def slice_starts(self) -> tuple[int, ...]:
        return tuple(lookup(self.native.attributes, "start_indices") or ())

    @property
    def slice_strides(self) -> tuple[int, ...]:
        return tuple(lookup(self.native.attributes, "strides") or ())

    @property
    def permutation(self) -> tuple[int, ...]:
        return tuple(lookup(self.native.attributes, "permutation") or ())

    @property
    def sorted_dimension(self) -> int:
        written = value_of(self.native.attributes, "dimension") if self.kind == "sort" else None
        return -1 if written is None else written

    @property
    def pinned_device(self) -> int | None:
        shardings = (lookup(self.native.attributes, name) for name in _SHARDINGS)
        found = _PINNED.search(" ".join(map(str, shardings)))
        return int(found[1]) if found else None

    @property
    def comparison(self) -> str:
        direction = str(lookup(self.native.attributes, "comparison_direction"))
        return direction.rstrip(">")[-2:]

    @property
    def backend_config(self) -> bytes:
        found = (lookup(self.native.attributes, name) for name in _BACKEND_CONFIGS)
        return b"".join(
            each.value_bytes if isinstance(each, ir.StringAttr) else str(each).encode()
            for each in found
            if each is not None
        )

    @property
    def has_side_effect(self) -> bool:
        attributes = self.native.attributes
        return bool(
            value_of(attributes, "has_side_effect") or value_of(attributes, "is_host_transfer")
        )

    @property
    def manual_axes(self) -> tuple[Axis, ...] | None:
        names, mesh = lookup(self.native.attributes, "manual_axes"), self._manual_mesh()
        if names is None or mesh is None:
            return None
        listed = sdy.ManualAxesAttr(names)
        return tuple(mesh.axis(listed[index]) for index in range(len(listed)))

    def _manual_mesh(self) -> Mesh | None:
        """The mesh of the nearest manual computation, this op included."""
        op: Op | None = self
        while op and not (isinstance(op, MlirOp) and op.name == "sdy.manual_computation"):
            op = op.caller
        if not isinstance(op, MlirOp):
            return None
        edges = (op.native.attributes[name] for name in ("in_shardings", "out_shardings"))
        shardings = (
            sharding for edge in edges for sharding in self.reader.annotations.decode(edge)
        )
        meshes = (each.mesh for each in shardings if isinstance(each, Sharding))
        # An empty mesh stands for one that propagation has yet to fill in.
        return next((mesh for mesh in meshes if mesh and mesh.axes), None)

    @property
    def attributes_key(self) -> Hashable:
        if self._is_complex_constant():
            return self.identity
        attributes = self.native.attributes
        return tuple(attributes[index].attr for index in range(len(attributes)))

    @property
    def paired_dimensions(self) -> tuple[int, ...]:
        attributes = self.native.attributes
        numbers = lookup(attributes, "dot_dimension_numbers") or lookup(
            attributes, "ragged_dot_dimension_numbers"
        )
        if numbers is None:
            # A plain `dot` contracts the first dimension of its right operand.
            return (0,)
        # StableHLO, MHLO and CHLO each have their own attribute, and print it alike.
        listed = " ".join(_RIGHT_DIMENSIONS.findall(str(numbers)))
        return tuple(map(int, re.findall(r"\d+", listed)))

    @property
    def dot_sides(self) -> tuple[DotSide, DotSide] | None:
        written = lookup(self.native.attributes, "dot_dimension_numbers")
        if written is None or not stablehlo.DotDimensionNumbers.isinstance(written):
            return None
        dot = stablehlo.DotDimensionNumbers(written)
        return (
            DotSide(tuple(dot.lhs_batching_dimensions), tuple(dot.lhs_contracting_dimensions)),
            DotSide(tuple(dot.rhs_batching_dimensions), tuple(dot.rhs_contracting_dimensions)),
        )

    @property
    def precision(self) -> str:
        attributes = self.native.attributes
        if (algorithm := lookup(attributes, "algorithm")) is not None:
            fields = dict(re.findall(r"(\w+) = (\w+)", str(algorithm)))
            passes = fields.get("num_primitive_operations", "1")
            types = [fields.get(name, "") for name in _ALGORITHM_TYPES]
            return "_".join(types if passes == "1" else [*types, f"x{passes}"]).lower()
        levels = re.findall(r"HIGH\w*", str(lookup(attributes, "precision_config")))
        return max(levels, default="").lower()

    @property
    def window_steps(self) -> tuple[tuple[int, int], ...]:
        sizes = list(lookup(self.native.attributes, "window_dimensions") or ())
        strides = list(lookup(self.native.attributes, "window_strides") or [1] * len(sizes))
        return tuple(zip(sizes, strides, strict=True))

    @property
    def convolution(self) -> Convolution | None:
        attributes = self.native.attributes
        written = lookup(attributes, "dimension_numbers")
        if written is None or not stablehlo.ConvDimensionNumbers.isinstance(written):
            return None
        numbers = stablehlo.ConvDimensionNumbers(written)
        rank = len(numbers.input_spatial_dimensions)
        strides, input_dilation, kernel_dilation = (
            list(lookup(attributes, name) or [1] * rank)
            for name in ("window_strides", "lhs_dilation", "rhs_dilation")
        )
        padding = lookup(attributes, "padding")
        edges = mlir_attributes.integers(padding) if padding else [0] * 2 * rank
        windows = map(
            Window,
            numbers.input_spatial_dimensions,
            numbers.kernel_spatial_dimensions,
            numbers.output_spatial_dimensions,
            strides,
            edges[::2],
            input_dilation,
            kernel_dilation,
            edges[1::2],
        )
        return Convolution(
            numbers.output_batch_dimension, tuple(windows), numbers.input_feature_dimension
        )

    @property
    def overwritten_operands(self) -> dict[int, int]:
        written = lookup(self.native.attributes, "output_operand_aliases") or ()
        aliases = (
            stablehlo.OutputOperandAlias(each)
            for each in written
            if stablehlo.OutputOperandAlias.isinstance(each)
        )
        return {next(iter(each.output_tuple_indices), 0): each.operand_index for each in aliases}

    def frontend_attribute(self, name: str) -> str | None:
        attributes = lookup(self.native.attributes, FRONTEND_ATTRIBUTES)
        return None if attributes is None else value_of(attributes, name)

    def inner_names(self) -> list[str]:
        inner = descendants(self.native)[1:] if self.kind in SCALAR_BODIES else []
        return [op.name for op in inner if kind_of(op.name) != "return"]

    def transfer(self) -> Transfer:
        attributes = self.native.attributes
        if self.name.startswith("sdy."):
            return self._shardy_transfer()
        if self.target:
            attributes = lookup(attributes, "backend_config") or attributes
        written = lookup(attributes, "replica_groups")
        if written is None:
            written = lookup(attributes, "source_target_pairs")
        handle = lookup(attributes, "channel_handle")
        if handle is None:
            channel = value_of(attributes, "channel_id")
        elif stablehlo.ChannelHandle.isinstance(handle):
            channel = stablehlo.ChannelHandle(handle).handle
        else:
            channel = int(re.findall(r"handle = (-?\d+)", str(handle))[0])
        return Transfer(
            groups=() if written is None else self.reader.annotations.groups(written),
            channel=channel if channel and channel > 0 else None,
            global_ids="use_global_device_ids" in attributes,
            dimensions=tuple(attributes[name].value for name in _DIMENSIONS if name in attributes),
            mesh=self._manual_mesh(),
        )

    def _shardy_transfer(self) -> Transfer:
        after = self.results[0].annotation
        assert isinstance(after, Sharding) and after.mesh, "the verifier demands an out_sharding"
        before = self._declared_for_operand() or self.operands[0].annotation
        if not isinstance(before, Sharding) or not before.axes:
            before = Sharding.replicated(len(after.dimensions))
        before = self.operands[0].free_part(before)
        transfer = Transfer(mesh=after.mesh, inserted=True, operand_sharding=before)
        attributes = self.native.attributes
        listed = next((attributes[name] for name in _SDY_AXES if name in attributes), None)
        if listed is None:
            moves = pairs_between(before, after)
            return replace(transfer, groups=moves, axes=axes_of_pairs(after.mesh, moves))
        pairs = list(zip(before.dimensions, after.dimensions, strict=False))
        grown = [index for index, (a, b) in enumerate(pairs) if size_of(b) > size_of(a)]
        shrunk = [index for index, (a, b) in enumerate(pairs) if size_of(b) < size_of(a)]
        axes = mlir_attributes.printed_axes(listed, after.mesh)
        return replace(transfer, dimensions=(*grown, *shrunk), axes=axes)

    def _declared_for_operand(self) -> Annotation | None:
        """What a callee declares for its argument, which the graph loses when it is spliced."""
        argument = self.native.operands[0]
        if self.caller is None or not isinstance(argument, untyped.BlockArgument):
            return None
        owner, annotations = argument.owner.owner.operation, self.reader.annotations
        if owner.name == "func.func" and "arg_attrs" in owner.attributes:
            found = annotations.find(owner.attributes["arg_attrs"][argument.arg_number])
            return next(iter(found), None)
        if owner.name == "sdy.named_computation" and "in_shardings" in owner.attributes:
            return annotations.decode(owner.attributes["in_shardings"])[argument.arg_number]
        return None
