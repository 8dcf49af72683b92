"""A module's graph with its mesh, its stage and its shardings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from .graph import COLLECTIVE_KINDS, Body, Op, Value
from .groups import Run, find_runs, infer_mesh
from .location import Frame
from .mesh import Mesh, check_device_count
from .sharding import Annotation, Sharding, Tiling, resolve
from .types import DEVICE_MEMORY, TensorType


@dataclass(frozen=True)
class Port:
    """An argument or a result of the entry function."""

    name: str
    value: Value
    annotation: Annotation | None
    whole: TensorType | None = None
    """The global type, where it is known better than by multiplying out the shards."""
    declared: bool = False
    """Whether the user asked for this sharding, as opposed to the partitioner choosing it."""
    donated: bool = False
    """Whether a result may reuse this argument's buffer."""
    memory_kind: str = DEVICE_MEMORY
    memory_layout: str = ""
    """As the program asks for it, as in `{0,1}` or `auto`; empty for the default."""


@dataclass(frozen=True)
class Function:
    name: str
    body: Body
    executions: int = 1
    """0 for a private function that nothing calls."""


@dataclass(frozen=True, eq=False)
class ShardedGraph:
    name: str
    functions: Sequence[Function]
    """The entry function, then the others that nothing calls."""
    arguments: list[Port]
    results: list[Port]
    declared_mesh: Mesh | None = None
    partitions: int | None = None
    replicas: int | None = None
    partitioner: str | None = None
    """The partitioner that the annotations are for."""
    declared_stage: str | None = None
    backend: str | None = None
    """The back end that compiled it; None if it was read or only lowered."""
    compiler_log: str | None = None
    """What XLA wrote while partitioning; None if that was not seen."""
    read_lowered: Callable[[], Self] | None = None
    """Reads the program that this one was partitioned from."""
    definition: Frame | None = None
    """Where the jitted function is defined."""
    device_ids: tuple[int, ...] = ()
    slices: int = 1
    """The physical devices form this many slices, in order."""
    has_shard_map: bool = True
    """False only where it is known, without reading the lowered program, that it has none."""
    constant_arguments: tuple[str, ...] = ()
    file: str | None = None
    """The IR file that was read; None for a traced program."""
    compiled_peak_bytes: int | None = None
    """XLA's own figure for a device's memory, if it compiled the program to the end."""

    @cached_property
    def ops(self) -> list[Op]:
        return [op for function in self.functions for op in function.body.walk()]

    def ops_of(self, kinds: Iterable[str]) -> list[Op]:
        """The ops of these kinds, in order, without a walk through the others."""
        places = sorted(place for kind in set(kinds) for place in self.kinds.get(kind, ()))
        return [self.ops[place] for place in places]

    @cached_property
    def kinds(self) -> dict[str, list[int]]:
        """Each kind of op in the program, with its places in `ops`."""
        places: dict[str, list[int]] = defaultdict(list)
        for place, op in enumerate(self.ops):
            places[op.kind].append(place)
        return dict(places)

    @cached_property
    def collective_ops(self) -> list[Op]:
        return self.ops_of(COLLECTIVE_KINDS)

    @cached_property
    def stage(self) -> str:
        if self.declared_stage:
            return self.declared_stage
        if any(op.name.startswith("sdy.") for op in self.collective_ops):
            return "explicit"
        if "to_local" in self.kinds or "to_global" in self.kinds:
            return "lowered"
        annotated = any(True for _ in self._annotations())
        return "lowered" if annotated and not self.collective_ops else "partitioned"

    @property
    def is_per_device(self) -> bool:
        """Whether types are those of one device's shards."""
        return self.stage in ("partitioned", "optimized")

    @cached_property
    def devices(self) -> int:
        count = (self.partitions or 1) * (self.replicas or 1)
        if self.declared_mesh:
            count = max(count, self.declared_mesh.size)
        elif count == 1:
            # Hand-written files often leave the count out.
            listed = [tiling.devices for tiling in self.tilings()]
            listed += [group for op in self.collective_ops for group in op.transfer().groups]
            count = 1 + max((max(ids, default=0) for ids in listed), default=0)
        check_device_count(count, f"the module {self.name}")
        return max(count, 1)

    @cached_property
    def mesh(self) -> Mesh:
        if self.declared_mesh:
            return self.declared_mesh
        runs: list[Run] = [run for tiling in self.tilings() for run in tiling.runs()]
        if self.partitions and self.replicas:
            runs.insert(0, Run(1, self.partitions))
        for op in self.collective_ops:
            if op.kind != "collective_permute" and (groups := op.transfer().groups) and groups[0]:
                runs += find_runs(sorted(groups[0])) or ()
        return infer_mesh(self.devices, runs)

    @cached_property
    def device_order(self) -> tuple[int, ...]:
        """The physical device at each place in the mesh, row by row; empty if they are in order."""
        partitions = self.mesh.device_ids or range(self.mesh.size)
        order = tuple(map(self.physical_device, partitions))
        return () if order == tuple(range(len(order))) else order

    def physical_device(self, id: int) -> int:
        """The device that runs the partition which replica groups call `id`."""
        return self.device_ids[id] if id < len(self.device_ids) else id

    def sharding(self, holder: Value | Port) -> Sharding | None:
        """The sharding written on a value, an argument or a result."""
        value = holder if isinstance(holder, Value) else holder.value
        annotation = holder.annotation
        return annotation and resolve(annotation, self.mesh, len(value.type.shape))

    def types(self, port: Port) -> tuple[TensorType, TensorType]:
        """The global type and the type on one device."""
        written, sharding = port.value.type, self.sharding(port)
        if sharding is None:
            return port.whole or written, written
        if self.is_per_device:
            return port.whole or sharding.whole(written), written
        return written, sharding.local(written)

    @cached_property
    def argument_names(self) -> dict[Value, str]:
        return {port.value: port.name for port in self.arguments}

    @cached_property
    def closed_over(self) -> list[Port]:
        """The arrays that JAX 0.12 passes as the first arguments, with no names."""
        first = self.arguments[: len(self.constant_arguments)]
        return [port for port in first if not port.declared]

    def _annotations(self) -> Iterator[Annotation]:
        holders = [*self.arguments, *self.results]
        holders += [value for function in self.functions for value in function.body.arguments]
        yield from (holder.annotation for holder in holders if holder.annotation)
        yield from (value.annotation for op in self.ops for value in op.results if value.annotation)

    def tilings(self) -> list[Tiling]:
        distinct = {id(annotation): annotation for annotation in self._annotations()}
        return [tiling for tiling in distinct.values() if isinstance(tiling, Tiling)]
