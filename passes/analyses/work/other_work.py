"""Work that takes time and has no FLOPs: sorts, FFTs, kernels, and the trips of loops."""

import re

from ....ir.graph import Op
from ....ir.program import Program
from .flops import flops_of

SORTS = frozenset({"sort", "topk"})
_SORTING_KERNEL = re.compile(r"topk|PartialReduce|__cub\$|cub_sort", re.IGNORECASE)


def kernel_name(op: Op) -> str | None:
    """The name under which the op's elements are counted; None if it is cheap or has FLOPs."""
    if op.kind in SORTS or _SORTING_KERNEL.search(op.target):
        return "sort" if "sort" in f"{op.kind}{op.target}".lower() else "top_k"
    return (op.target or op.kind) if flops_of(op) is None else None


def elements_of(op: Op) -> int:
    """The size of its largest operand or result."""
    return max((value.type.elements for value in (*op.operands, *op.results)), default=0)


def loop_trips(program: Program) -> int:
    """How often the body of any loop starts in a step. A loop with no static count runs once."""
    bodies = (op.bodies[1] for op in program.ops_of(["while"]))
    return sum(program.loops.frequency(body.ops[-1]).times for body in bodies)
