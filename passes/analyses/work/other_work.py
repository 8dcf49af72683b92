"""Work that takes time and has no FLOPs: sorts, FFTs, kernels, and the trips of loops."""

import re

from ....ir.graph import Op, Value
from ....ir.program import Program
from ....ir.walks import ELEMENTWISE
from .flops import flops_of

MAY_BE_COSTLY = frozenset({"sort", "topk", "reduce"})
_SPREADING = ELEMENTWISE | {"broadcast_in_dim", "convert", "reshape", "transpose"}
_LEAST_SPREAD = 16
_MOST_SEARCHED = 32
_SORTING_KERNEL = re.compile(r"topk|PartialReduce|__cub\$|cub_sort", re.IGNORECASE)


def kernel_name(op: Op) -> str | None:
    """The name under which the op's elements are counted; None if it is cheap or has FLOPs."""
    if op.kind == "reduce":
        return "reduced outer products" if _is_outer_product(op.operands[0]) else None
    if op.kind in ("sort", "topk") or _SORTING_KERNEL.search(op.target):
        return "sort" if "sort" in f"{op.kind}{op.target}".lower() else "top_k"
    return (op.target or op.kind) if flops_of(op) is None else None


def _is_outer_product(value: Value) -> bool:
    """Whether `value` combines far smaller tensors, as a matmul does that is written as a sum."""
    pending, tensors = [value], set[Value]()
    for each in pending:
        op = each.op
        if each.type.elements * _LEAST_SPREAD <= value.type.elements:
            # Masks and one-hot codes spread integers, and are part of ordinary arithmetic.
            if each.type.elements > 1 and "f" in each.type.dtype:
                tensors.add(each)
        elif op and op.kind in _SPREADING and len(pending) < _MOST_SEARCHED:
            pending += op.operands
        else:
            return False
    return len(tensors) > 1


def elements_of(op: Op) -> int:
    """The size of its largest operand or result."""
    return max((value.type.elements for value in (*op.operands, *op.results)), default=0)


def loop_trips(program: Program) -> int:
    """How often the body of any loop starts in a step. A loop with no static count runs once."""
    bodies = (op.bodies[1] for op in program.ops_of(["while"]))
    return sum(program.loops.frequency(body.ops[-1]).times for body in bodies)
