"""Adds up a device's work over a step."""

from collections import Counter
from dataclasses import dataclass, field

from ....ir.graph import Op
from ....ir.mesh import size_of
from ....ir.program import Program
from ...footprint import Work
from ..decisions import Conditions
from ..memory.fusion import FusedBody, fused_entry
from ..memory.opaque import about_each, dynamic_shapes
from .flops import MAY_COMPUTE, flops_of, operand_dtype
from .memory_traffic import memory_traffic
from .offloading import offloaded_bytes

_RECOMPUTED = "rematted_computation"
"""The scope that `jax.checkpoint` puts around what it computes again."""


@dataclass
class _Flops:
    by_dtype: Counter[str] = field(default_factory=Counter[str])
    replicated: int = 0
    rematerialized: int = 0

    def add(self, other: "_Flops", times: int) -> None:
        for dtype, flops in other.by_dtype.items():
            self.by_dtype[dtype] += flops * times
        self.replicated += other.replicated * times
        self.rematerialized += other.rematerialized * times


def count_work(program: Program) -> Work | None:
    """A device's FLOPs and memory traffic in one step; None before partitioning."""
    if not program.is_per_device:
        return None
    counter = _FlopCounter(program)
    flops = counter.of_body(fused_entry(program))
    return Work(
        flops=flops.by_dtype.total(),
        flops_by_dtype={dtype: count for dtype, count in flops.by_dtype.most_common() if count},
        memory_traffic_bytes=memory_traffic(program),
        replicated_flops=flops.replicated,
        rematerialized_flops=flops.rematerialized,
        uncounted=dynamic_shapes(program) + about_each(counter.uncounted, "has no cost estimate"),
        is_lower_bound=counter.has_unknown_trips,
        conditional_flops=dict(sorted(counter.conditional.items())),
        offloaded_bytes=offloaded_bytes(program),
    )


class _FlopCounter:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.uncounted: list[Op] = []
        self.conditional = Counter[str]()
        self.has_unknown_trips = False

    def of_body(self, body: FusedBody) -> _Flops:
        total = _Flops()
        for kernel in body.kernels:
            op = kernel.op
            if op.kind in MAY_COMPUTE or "." in op.kind:
                self._add_op(op, total)
            elif op.bodies:
                self._add_bodies(op, [self.of_body(each) for each in body.inner[op]], total)
        return total

    def _add_bodies(self, op: Op, bodies: list[_Flops], total: _Flops) -> None:
        if op.kind == "case":
            total.add(max(bodies, key=lambda each: each.by_dtype.total()), 1)
        elif op.kind == "while" and (trips := self._program.loop(op).trips) is not None:
            total.add(bodies[0], trips + 1)
            total.add(bodies[1], trips)
        else:
            for each in bodies:
                total.add(each, 1)
                self.has_unknown_trips |= each.by_dtype.total() > 0

    def _add_op(self, op: Op, total: _Flops) -> None:
        flops = flops_of(op)
        if flops is None:
            self.uncounted.append(op)
        if not flops:
            return
        total.by_dtype[operand_dtype(op)] += flops
        total.replicated += flops - flops // self._copies(op)
        if _RECOMPUTED in op.location.name:
            total.rematerialized += flops
        if conditions := self._program.analysis(Conditions).of(op):
            times = self._program.loops.frequency(op).times
            place = " x ".join(str(each.without_test()) for each in conditions)
            self.conditional[place] += flops * times

    def _copies(self, op: Op) -> int:
        """How many devices compute the same result."""
        if not op.results:
            return 1
        variance = self._program.variance
        same = variance.everywhere & ~variance.of(op.results[0])
        return size_of(variance.axes(same)) if same else 1
