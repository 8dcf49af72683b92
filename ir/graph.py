"""The program graph that MLIR and HLO are both read into. Analyses never change it.

Calls, fusions and manual computations are spliced into their callers, and HLO's tuples are taken
apart, so a walk follows data with no knowledge of either. Only loops and branches have bodies.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from .groups import Groups
from .location import Location
from .mesh import Axis, Mesh
from .sharding import Annotation, Sharding
from .types import DEVICE_MEMORY, TensorType

COLLECTIVE_KINDS = (
    "all_gather",
    "all_reduce",
    "reduce_scatter",
    "all_to_all",
    "ragged_all_to_all",
    "collective_permute",
    "collective_broadcast",
)

PLACEMENT_CALL = "annotate_device_placement"
PLACEMENT_ATTRIBUTE = "_xla_buffer_placement"
"""Names the kind of memory that a placement call, or a copy, moves its operand to."""
COMPUTE_ATTRIBUTE = "_xla_compute_type"
"""Is `host` on a call that `compute_on` moves there."""

GSPMD_TO_LOCAL, GSPMD_TO_GLOBAL = "SPMDFullToShardShape", "SPMDShardToFullShape"
"""The custom calls at the edges of a `shard_map` under GSPMD."""

CUSTOM_CALL_KINDS = {
    "Sharding": "sharding_constraint",
    GSPMD_TO_LOCAL: "to_local",
    GSPMD_TO_GLOBAL: "to_global",
    "xla.sdy.GlobalToLocalShape": "to_local",
    "xla.sdy.LocalToGlobalShape": "to_global",
    "ragged_all_to_all": "ragged_all_to_all",
}


@dataclass(frozen=True)
class Transfer:
    """A collective's attributes, as written."""

    groups: Groups = ()
    """Replica groups, or a permute's (source, target) pairs."""
    channel: int | None = None
    global_ids: bool = False
    dimensions: tuple[int, ...] = ()
    """The dimension gathered or scattered; for an all-to-all, those split and joined."""
    slice_sizes: tuple[int, ...] = ()
    """For a permute in place, the shapes of the slices that it sends, one after another."""
    axes: tuple[Axis, ...] | None = None
    """Set by Shardy's collectives, which name axes and have global types."""
    operand_sharding: Sharding | None = None
    """Also set by Shardy's collectives."""
    mesh: Mesh | None = None
    inserted: bool | None = None


class Window(NamedTuple):
    """How a convolution slides along one spatial dimension."""

    input_dimension: int
    kernel_dimension: int
    output_dimension: int
    stride: int = 1
    padding_low: int = 0
    input_dilation: int = 1
    kernel_dilation: int = 1
    padding_high: int = 0


@dataclass(frozen=True)
class Convolution:
    """The dimensions of a convolution that decide how much it computes."""

    output_batch_dimension: int
    windows: tuple[Window, ...]
    input_feature_dimension: int


class DotSide(NamedTuple):
    """The dimensions of one operand of a dot that are paired with the other's."""

    batch: tuple[int, ...]
    contracting: tuple[int, ...]


class _Node(Struct, eq=False):
    """A graph has millions of these, and a `Struct` is quicker to make than a class's instance."""

    def __repr__(self) -> str:
        return object.__repr__(self)


class Value(_Node, eq=False):
    """The result of `op` or, with no op, an argument of `body`."""

    type: TensorType
    body: Body
    op: Op | None
    index: int
    users: list[Op] = []
    annotation: Annotation | None = None

    def free_part(self, sharding: Sharding) -> Sharding:
        """`sharding` less the axes that have already cut this value, in a manual computation."""
        cut = self.op.manual_axes if self.op and self.op.kind == "to_local" else None
        return sharding.without(cut) if cut else sharding


class Body:
    """A function's ops in order, or a loop's or a branch's. The last op is its `return`."""

    __slots__ = ("arguments", "ops", "owner")

    def __init__(self, owner: Op | None = None) -> None:
        self.owner = owner
        self.arguments: list[Value] = []
        self.ops: list[Op] = []

    @property
    def results(self) -> Sequence[Value]:
        return self.ops[-1].operands

    def add_argument(self, type: TensorType) -> Value:
        self.arguments.append(Value(type, self, None, len(self.arguments)))
        return self.arguments[-1]

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield op
            for body in op.bodies:
                yield from body.walk()

    def enclosing(self) -> Iterator[Body]:
        """This body and those around it, from the inside out."""
        body: Body | None = self
        while body:
            yield body
            body = body.owner.body if body.owner else None


class Op(_Node, eq=False):
    """One op at one call site. Readers override the attributes, which are decoded on demand.

    `kind` is StableHLO's name without its dialect, and `name` is the op's name as written. A
    `while` has its condition and its body; a `case` has its branches. The graph adds `return`,
    and `to_local` and `to_global` at the edges of a manual computation.
    """

    kind: str
    name: str
    operands: Sequence[Value]
    body: Body
    caller: Op | None
    native: Any = None
    """What the op was read from."""
    reader: Any = None
    results: Sequence[Value] = ()
    bodies: Sequence[Body] = ()
    _location: Location | None = None

    def place(self, types: Sequence[TensorType]) -> Sequence[Value]:
        """Appends the op to its body and gives it results. For readers only."""
        self.body.ops.append(self)
        for operand in self.operands:
            operand.users.append(self)
        self.results = [Value(type, self.body, self, index) for index, type in enumerate(types)]
        return self.results

    def place_one(self, type: TensorType) -> Value:
        """`place` for the one result that nearly all ops have, in half the time."""
        self.body.ops.append(self)
        for operand in self.operands:
            operand.users.append(self)
        self.results = (result := Value(type, self.body, self, 0),)
        return result

    @property
    def location(self) -> Location:
        if self._location is None:
            own = self.own_location()
            self._location = own.inside(self.caller.location) if self.caller else own
        return self._location

    def own_location(self) -> Location:
        return Location()

    @property
    def identity(self) -> object:
        """Equal for all call sites of one op in the module."""
        return self

    @property
    def target(self) -> str:
        """A custom call's target."""
        return ""

    @property
    def constant(self) -> tuple[int, ...] | None:
        """A constant's elements, if it is a scalar or a vector of integers."""
        return None

    @property
    def real_constant(self) -> float | None:
        """A constant's value, if it is one real number for all its elements."""
        return None

    @property
    def slice_starts(self) -> tuple[int, ...]:
        """For a static slice, where it starts in each dimension."""
        return ()

    @property
    def slice_strides(self) -> tuple[int, ...]:
        return ()

    @property
    def permutation(self) -> tuple[int, ...]:
        """For a transpose, the operand's dimension that each of the result's comes from."""
        return ()

    @property
    def sorted_dimension(self) -> int:
        """For a sort, the dimension along which it orders; otherwise the last."""
        return -1

    @property
    def pinned_device(self) -> int | None:
        """The one device that its sharding puts it on, as that of a callback does."""
        return None

    @property
    def comparison(self) -> str:
        """LT, EQ and so on."""
        return ""

    @property
    def backend_config(self) -> bytes:
        """What the back end is told about the op, or has noted about it, as text."""
        return b""

    @property
    def memory_kind(self) -> str:
        """Where its first result lies. Only a back end's final module says so."""
        return DEVICE_MEMORY

    @property
    def known_trips(self) -> int | None:
        """A loop's trip count, if the compiler wrote it down."""
        return None

    @property
    def has_side_effect(self) -> bool:
        return False

    @property
    def is_synchronous(self) -> bool:
        """Whether the back end runs a start and its done as one blocking op."""
        return False

    @property
    def manual_axes(self) -> tuple[Axis, ...] | None:
        """The axes that a `to_local` or `to_global` is about, if the op lists them."""
        return None

    @property
    def attributes_key(self) -> Hashable:
        """Equal for ops of one kind that have the same attributes, apart from their reducers."""
        return self.identity

    @property
    def paired_dimensions(self) -> tuple[int, ...]:
        """The contracting, batch and group dimensions of a dot's right operand."""
        return ()

    @property
    def dot_sides(self) -> tuple[DotSide, DotSide] | None:
        """For a `dot_general`, its left operand's and its right one's."""
        return None

    @property
    def precision(self) -> str:
        """A matmul's algorithm, or else its precision, as in `highest`; empty for the default."""
        return ""

    @property
    def convolution(self) -> Convolution | None:
        return None

    @property
    def window_steps(self) -> tuple[tuple[int, int], ...]:
        """For a `reduce_window`, the window's size and stride in each dimension."""
        return ()

    @property
    def overwritten_operands(self) -> dict[int, int]:
        """For each result that a custom call writes in place, the index of its operand."""
        return {}

    def frontend_attribute(self, name: str) -> str | None:
        return None

    def inner_names(self) -> list[str]:
        """The ops of a reducer or a comparator, which the graph leaves out."""
        return []

    def transfer(self) -> Transfer:
        return Transfer()

    def text(self) -> str:
        """The op on one line, for people."""
        operands = ", ".join(str(value.type) for value in self.operands)
        return f"{self.kind}({operands}) -> {', '.join(str(each.type) for each in self.results)}"
