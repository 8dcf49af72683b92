"""Tells apart work that takes different times: matmuls by type, sorts, kernels and loop trips."""

import math
import re
from collections import Counter

from ....ir.deciding_constants import is_integer
from ....ir.graph import Op, Value
from ....ir.loop_limits import describe_limits
from ....ir.program import Program
from ....ir.walks import ELEMENTWISE
from ...footprint import Workload
from ..decisions import Conditions
from ..unknown_effect import TPU_KERNEL, tpu_kernel
from .flops import MAY_COMPUTE, flops_of
from .precision import split_by_type

_WINDOWS = ("reduce_window", "select_and_scatter")
_MAY_BE_COSTLY = MAY_COMPUTE | {"sort", "topk", "reduce", *_WINDOWS}
_LIMIT = re.compile(r"limit ([0-9]{1,9})\b")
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
        place = (conditions := _place(program, op)) and f" in {conditions}"
        if own := flops_of(op):
            for type, part in split_by_type(program, op, own).items():
                flops[type + place] += part * times
        elif name := _kernel_name(op):
            elements[name + place] += _elements_handled(op, name) * times
    tables = flops, elements, _loop_trips(program)
    return Workload(*(dict(sorted((+each).items())) for each in tables))


def _kernel_name(op: Op) -> str | None:
    """The name under which the op's elements are counted; None if it is cheap or has FLOPs."""
    if op.kind == "reduce":
        return "reduced outer products" if _is_outer_product(op.operands[0]) else None
    if op.kind in _WINDOWS:
        # XLA writes a long sum as windows that lie side by side.
        overlaps = _elements_in_windows(op) > 2 * op.operands[0].type.elements
        return "sliding windows" if overlaps and not _is_cumulative(op) else None
    if op.kind in ("sort", "topk") or _SORTING_KERNEL.search(op.target):
        return "sort" if "sort" in f"{op.kind}{op.target}".lower() else "top_k"
    return (op.target or op.kind) if flops_of(op) is None else None


def _elements_handled(op: Op, name: str) -> int:
    """Counts an element once for each pass: a sort or an FFT of length n takes log2(n) of them."""
    if op.kind in _WINDOWS:
        return _elements_in_windows(op)
    if op.kind in ("sort", "fft"):
        length = _length(op.operands[0], op.sorted_dimension)
        return sum(value.type.elements for value in op.operands) * _passes(length)
    largest = max((value.type.elements for value in (*op.operands, *op.results)), default=0)
    if name in ("sort", "top_k") and op.results:
        return largest * _passes(_length(op.results[0], -1))
    return largest


def _length(value: Value, dimension: int) -> int:
    return (value.type.shape or (1,))[dimension] or 1


def _passes(length: int) -> int:
    return max((length - 1).bit_length(), 1)


def _elements_in_windows(op: Op) -> int:
    one_for_each_window = op.results[0] if op.kind == "reduce_window" else op.operands[1]
    return one_for_each_window.type.elements * math.prod(size for size, _ in op.window_steps)


def _is_cumulative(op: Op) -> bool:
    """JAX writes `cumsum` as a window as long as its dimension, which XLA runs in linear time."""
    dimensions = zip(op.window_steps, op.operands[0].type.shape, strict=False)
    wide = [(size, whole) for (size, _), whole in dimensions if size > 1]
    return len(wide) == 1 and wide[0][0] == wide[0][1]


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


def _loop_trips(program: Program) -> Counter[str]:
    """A loop with no static count is taken to run to its limit, or once if it has none."""
    trips = Counter[str]()
    for op in program.ops_of(["while", "custom_call"]):
        if op.target == TPU_KERNEL:
            inside, count = op, _grid_size(op)
        elif op.kind == "while" and not _is_threefry(program, op):
            inside = op.bodies[1].ops[-1]
            limit = program.loop(op).trips is None and _LIMIT.match(
                describe_limits(program.loop(op))
            )
            count = int(limit[1]) if limit else 1
        else:
            continue
        trips[_place(program, inside) or "static loops"] += (
            program.loops.frequency(inside).times * count
        )
    return trips


def _place(program: Program, op: Op) -> str:
    """The branches and the loops with no static count around `op`; empty if there are none."""
    return " x ".join(map(str, program.analysis(Conditions).of(op)))


def _is_threefry(program: Program, loop: Op) -> bool:
    """Whether it is the rounds of JAX's random numbers, which only a CPU runs as a loop."""
    return program.loop(loop).trips == 5 and all(map(is_integer, loop.operands))


def _grid_size(kernel: Op) -> int:
    """A TPU runs the blocks of a Pallas kernel one after another. A dynamic size counts as 1."""
    bounds = _GRID.search(tpu_kernel(kernel.backend_config))
    return math.prod(max(int(size), 1) for size in bounds[1].split(b",")) if bounds else 1
