"""Whether a producer fuses into the kernels that need it.

As in XLA's priority fusion, it fuses into all of them or into none: into all if they can take it,
and if computing it in each moves no more bytes than storing it once.
"""

from collections.abc import Sequence

from msgspec import Struct

from ....ir.graph import Op, Value
from .copies import Copy
from .op_kinds import EXPANDING, viewed

_CHEAP_TO_READ = frozenset({"convert", "broadcast_in_dim", "reshape", "transpose"})
_SELECTING = frozenset({"slice", "dynamic_slice", "gather"})
_SLOW = frozenset({"sine", "cosine", "tan"})
_HAND_ON = frozenset(
    {
        "return",
        "custom_call",
        "while",
        "case",
        "copy",
        "dynamic_update_slice",
        "optimization_barrier",
    }
)
_MAX_COPIES = 16
"""How often an op that computes is copied. This keeps the analysis linear."""


class Kernel(Struct, eq=False):
    """One launch: an op with the producers that are fused into it."""

    op: Op
    reads: list[Value] = []
    """The stored values that it reads, each once."""
    is_elementwise: bool = False
    """Whether it may write its result over an operand of the same size."""
    is_collective: bool = False
    """Whether it moves data to or from other devices or the host, while other kernels compute."""
    may_need: tuple[Copy, ...] = ()
    """Further buffers that XLA may give it, which the estimate leaves out."""


class Demand(Struct, eq=False):
    """The kernels that need a value."""

    kernels: Sequence[Kernel]
    needs_buffer: bool = False
    """Whether one of them can only read it from memory."""
    feeds_matmul: bool = False
    indexers: Sequence[Op] = ()
    """The fused slices, pads and the like through which they read it, each at its own indices."""
    is_broadcast: bool = False
    """Whether one of them needs each element several times, through a fused broadcast."""


def merged(demands: list[Demand]) -> Demand:
    if len(demands) == 1:
        return demands[0]
    kernels: list[Kernel] = []
    indexers: list[Op] = []
    needs_buffer = feeds_matmul = is_broadcast = False
    for demand in demands:
        kernels += demand.kernels
        indexers += demand.indexers
        needs_buffer = needs_buffer or demand.needs_buffer
        feeds_matmul = feeds_matmul or demand.feeds_matmul
        is_broadcast = is_broadcast or demand.is_broadcast
    distinct = list(dict.fromkeys(indexers)) if indexers else ()
    return Demand(list(dict.fromkeys(kernels)), needs_buffer, feeds_matmul, distinct, is_broadcast)


def fuses(op: Op, demand: Demand) -> bool:
    """Whether the kernels that need the result of `op` compute it themselves."""
    kind = op.kind
    if demand.needs_buffer:
        return False
    size = op.results[0].type.bytes
    if kind in EXPANDING:
        return kind != "constant" or op.results[0].type.elements <= 1
    if kind == "dynamic_slice" and slices_all_reduce(op):
        return False
    if demand.feeds_matmul:
        return _is_matmul_prologue(op, size)
    copies = max(len(demand.kernels), len(demand.indexers))
    if copies == 1 or kind in _SELECTING:
        return copies <= _MAX_COPIES
    if kind in _SLOW or (kind == "tanh" and op.results[0].type.bits <= 16):
        # It takes longer to compute than its few bytes take to move.
        return False
    read = sum(map(_bytes_to_compute, op.operands))
    return copies <= _MAX_COPIES and (copies - 1) * read <= (copies + 1) * size


def _is_matmul_prologue(op: Op, size: int) -> bool:
    """Triton's matmuls take in the ops before them that do not make them read more."""
    if op.kind in ("gather", "reverse", "dynamic_slice", "reduce"):
        return False
    read = sum(each.type.bytes for each in op.operands if not _is_splat(each))
    return read <= size


def _is_splat(value: Value) -> bool:
    """Whether `value` broadcasts a scalar, or an argument such as a quantization scale."""
    source = viewed(value)
    if source.op is None or source.op.kind != "broadcast_in_dim":
        return False
    while source.op and source.op.kind == "broadcast_in_dim":
        source = viewed(source.op.operands[0])
    return source.op is None or not source.type.shape


def _bytes_to_compute(value: Value) -> int:
    """What a kernel reads to get `value`, given that widening ops are the first to be fused."""
    size = value.type.bytes
    while (op := value.op) and op.kind in _CHEAP_TO_READ:
        value = op.operands[0]
        size = min(size, value.type.bytes)
    return size


def slices_all_reduce(op: Op) -> bool:
    """Whether `op` slices an all-reduce, with which it becomes one reduce-scatter."""
    source = viewed(op.operands[0]).op if op.kind == "dynamic_slice" else None
    return source is not None and source.kind == "all_reduce"


def computes_on_whole(demand: Demand) -> bool:
    """Whether the device computes with all of a value, and does not just slice it or hand it on."""
    if any(op.kind in ("slice", "dynamic_slice") for op in demand.indexers):
        return False
    ops = [kernel.op for kernel in demand.kernels]
    return not any(op.kind in _HAND_ON or _runs_on_host(op) for op in ops)


def _runs_on_host(op: Op) -> bool:
    if op.frontend_attribute("_xla_compute_type") == "host":
        return True
    return op.caller is not None and _runs_on_host(op.caller)
