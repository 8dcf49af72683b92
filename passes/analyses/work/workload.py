"""Tells apart work that takes different times: matmuls by type, sorts, kernels and loop trips."""

import math
import re
from collections import Counter

from ....ir.deciding_constants import is_integer
from ....ir.graph import Op, Value
from ....ir.program import Program
from ....ir.walks import ELEMENTWISE
from ...footprint import Workload
from ..call_sites import Conditions
from ..unknown_effect import TPU_KERNEL, tpu_kernel
from .flops import MAY_COMPUTE, flops_of
from .precision import split_by_type

_MAY_BE_COSTLY = MAY_COMPUTE | {"sort", "topk", "reduce"}
_GRID = re.compile(rb"iteration_bounds = array<i64: ([-0-9, ]+)>")
_SPREADING = ELEMENTWISE | {"broadcast_in_dim", "convert", "reshape", "transpose"}
_LEAST_SPREAD = 16
_MOST_SEARCHED = 32
_SORTING_KERNEL = re.compile(r"topk|PartialReduce|__cub\$|cub_sort", re.IGNORECASE)


def workload_of(program: Program) -> Workload:
    """For one device or, before partitioning, with the types that the program has."""
    flops, elements = Counter[str](), Counter[str]()
    foreign = (kind for kind in program.kinds if "." in kind)
    for op in program.ops_of([*_MAY_BE_COSTLY, *foreign]):
        times = program.loops.frequency(op).times
        conditions = " x ".join(map(str, program.analysis(Conditions).of(op)))
        place = conditions and f" in {conditions}"
        if own := flops_of(op):
            for type, part in split_by_type(program, op, own).items():
                flops[type + place] += part * times
        elif name := _kernel_name(op):
            sizes = (value.type.elements for value in (*op.operands, *op.results))
            elements[name + place] += max(sizes, default=0) * times
    by_name = (dict(sorted((+each).items())) for each in (flops, elements))
    return Workload(*by_name, loop_trips=_loop_trips(program))


def _kernel_name(op: Op) -> str | None:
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


def _loop_trips(program: Program) -> int:
    """How often the body of any loop starts in a step. A loop with no static count runs once."""
    loops = (op for op in program.ops_of(["while"]) if not _is_threefry(program, op))
    trips = sum(program.loops.frequency(op.bodies[1].ops[-1]).times for op in loops)
    kernels = (op for op in program.ops_of(["custom_call"]) if op.target == TPU_KERNEL)
    return trips + sum(program.loops.frequency(op).times * _grid_size(op) for op in kernels)


def _is_threefry(program: Program, loop: Op) -> bool:
    """Whether it is the rounds of JAX's random numbers, which only a CPU runs as a loop."""
    return program.loop(loop).trips == 5 and all(map(is_integer, loop.operands))


def _grid_size(kernel: Op) -> int:
    """A TPU runs the blocks of a Pallas kernel one after another. A dynamic size counts as 1."""
    bounds = _GRID.search(tpu_kernel(kernel.backend_config))
    return math.prod(max(int(size), 1) for size in bounds[1].split(b",")) if bounds else 1
