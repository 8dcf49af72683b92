"""Groups a body's ops into the kernels that XLA would launch. Only their results take memory."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from itertools import zip_longest
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import replace

from ....ir.graph import COLLECTIVE_KINDS, Body, Op, Value
from ....ir.program import Program
from . import copies
from .buffers import is_on_host
from .copies import Copy
from .duplicates import find_duplicates
from .fusion_rules import Demand, Kernel, computes_on_whole, fuses, merged, slices_all_reduce
from .loop_state import is_rolled_threefry
from .op_kinds import (
    ELEMENTWISE,
    EXPANDING,
    FUSION_ROOTS,
    INDEXING,
    is_outer_product,
    is_running_total,
    is_short_reduction,
    is_small_vector_product,
    is_view,
    reads_its_target,
    updated_operands,
    viewed,
)
from .opaque import destination
from .possible_copies import possible_copies, scales_by_group


class FusedBody(Struct, eq=False):
    kernels: list[Kernel]
    """In the program's order, without dead code. The last one is the `return`."""
    originals: dict[Value, Value]
    inner: dict[Op, list[FusedBody]]
    """The bodies of its loops and branches."""
    captured: list[Value]
    """What it reads from the bodies around it."""
    returned: dict[Value, Value]
    """The copies that it returns in the place of some of its results."""
    may_store: int
    """The bytes of the largest fused value that XLA might store instead, here or in `inner`."""

    def stored(self, value: Value) -> Value:
        """The value whose buffer an op that fuses nothing reads for its operand `value`."""
        while True:
            value = self.originals.get(value, value)
            op = value.op
            if op is None or not is_view(op) or value.index >= len(op.operands):
                return value
            value = op.operands[value.index]


_FUSIBLE = ELEMENTWISE | INDEXING | EXPANDING
_FUSIBLE_IF = {
    "reduce": is_short_reduction,
    "dot_general": is_outer_product,
    "reduce_window": is_running_total,
}
_NOT_FOR_TRITON = frozenset({"c64", "c128", "f64", "s32", "s64", "u32", "u64"})
"""A matmul of these types takes in none of the ops before it."""
_EFFECTS = frozenset({"return", "custom_call", "while", "case", "outfeed", "send", "send_done"})

_fused: WeakKeyDictionary[Program, FusedBody] = WeakKeyDictionary()


def fused_entry(program: Program) -> FusedBody:
    """The kernels of the entry function, worked out once."""
    if program not in _fused:
        entry = program.functions[0].body
        on_host = {port.value for port in program.arguments if is_on_host(port)}
        _fused[program] = _Fuser(entry, find_duplicates(entry)).run(on_host)
    return _fused[program]


def stored_values(program: Program) -> set[Value]:
    """The values that some kernel writes to memory."""
    bodies = [fused_entry(program)]
    for body in bodies:
        bodies += (each for inner in body.inner.values() for each in inner)
    return {value for body in bodies for kernel in body.kernels for value in kernel.op.results}


class _Fuser:
    """Walks a body backwards, so that a value's users are in their kernels before it is placed."""

    def __init__(self, body: Body, originals: dict[Value, Value]) -> None:
        self._body = body
        self._originals = originals
        self._demands: dict[Value, list[Demand]] = {}
        self._kernels: dict[Op, Kernel] = {}
        self._copies: dict[Copy, Op] = {}
        self._returned: dict[Value, Value] = {}
        self._inner: dict[Op, list[FusedBody]] = {}
        self._may_store = 0

    def run(self, on_host: Container[Value] = ()) -> FusedBody:
        demands, original = self._demands, self._originals.get
        for op in reversed(self._body.ops):
            kind, results = op.kind, op.results
            is_fusible = kind in _FUSIBLE or (kind in _FUSIBLE_IF and _FUSIBLE_IF[kind](op))
            if len(results) != 1 or not (is_fusible or is_view(op)):
                self._place_root(op)
                continue
            waiting = demands.pop(results[0], None)
            if waiting is None:
                continue
            demand = waiting[0] if len(waiting) == 1 else merged(waiting)
            if is_fusible and not fuses(op, demand):
                kernel = self._launch(op)
                _read(results[0], demand)
                kernel.is_elementwise = True
                demand = Demand((kernel,))
            elif kind == "reduce" and demand.is_broadcast:
                # It runs again for each copy. XLA's cost model goes either way, by the shapes.
                self._may_store = max(self._may_store, results[0].type.bytes)
            elif kind == "tanh" and len(demand.kernels) > 1:
                # As with a soft cap on logits, XLA may store it rather than compute it again.
                self._may_store = max(self._may_store, results[0].type.bytes)
            elif demand.feeds_matmul and kind in ELEMENTWISE and scales_by_group(op):
                for kernel in demand.kernels:
                    kernel.may_need += (Copy(results[0], results[0].type),)
            if kind == "reduce_window":
                totals = self._read_copy(demand.kernels, copies.for_running_total(op))
                # XLA stores one that is slow to compute, such as a `cumlogsumexp`.
                self._may_store = max(self._may_store, results[0].type.bytes + totals.type.bytes)
            if kind in INDEXING or kind == "reduce_window":
                _note_shuffle(op, demand)
                demand = Demand(demand.kernels, False, demand.feeds_matmul, (op,))
            elif kind == "broadcast_in_dim" and _repeats_an_array(op):
                demand = replace(demand, is_broadcast=True)
            # `_ask`, written out for the path that nearly every op takes.
            for operand in op.operands:
                operand = original(operand, operand)
                if operand in demands:
                    demands[operand].append(demand)
                else:
                    demands[operand] = [demand]
        for value in [value for value in demands if value in on_host]:
            self._fetch(value)
        for value, waiting in demands.items():
            _read(value, merged(waiting))
        captured = [value for value in demands if value.body is not self._body]
        kernels = list(reversed(self._kernels.values()))
        return FusedBody(
            kernels, self._originals, self._inner, captured, self._returned, self._may_store
        )

    def _place_root(self, op: Op) -> None:
        """Places an op that fuses into no other."""
        demands = self._demands
        needed = [(each, merged(demands.pop(each))) for each in op.results if each in demands]
        if is_view(op):
            for result, demand in needed:
                self._ask(op.operands[result.index : result.index + 1], demand)
            return
        if not needed and op.kind not in _EFFECTS:
            return
        if op.kind == "all_reduce" and needed and _is_only_sliced(op, needed[0][1]):
            (scatter,) = needed[0][1].kernels
            scatter.is_collective, scatter.is_elementwise = True, False
            self._ask(op.operands, Demand((scatter,), needs_buffer=True))
            return
        if op.kind == "while" and needed and is_rolled_threefry(op):
            demand = merged([demand for _, demand in needed])
            if not demand.needs_buffer:
                self._ask(op.operands, demand)
                return
        for result, demand in needed:
            _read(result, demand)
        kernel = self._launch(op)
        kernel.may_need = tuple(possible_copies(op))
        from_memory = Demand((kernel,), needs_buffer=True)
        if op.kind in FUSION_ROOTS:
            updated = len(updated_operands(op))
            self._ask(op.operands[:updated], from_memory)
            self._ask(op.operands[updated:], Demand((kernel,), needs_buffer=reads_its_target(op)))
        elif op.kind == "dot_general":
            self._ask_for_dot(kernel)
        elif op.kind == "convolution":
            self._ask_or_copy(op.operands, copies.for_convolution(op), from_memory)
        elif op.kind == "return" and op.body.owner is None:
            for result in dict.fromkeys(op.operands):
                if copy := copies.for_result(result):
                    self._returned[result] = self._read_copy((kernel,), copy)
                else:
                    self._ask((result,), from_memory)
        elif op.kind == "optimization_barrier":
            self._ask([op.operands[result.index] for result, _ in needed], from_memory)
        elif op.kind == "while":
            carried = zip(op.operands, op.results, strict=True)
            self._ask([a for a, b in carried if b not in self._originals], from_memory)
        else:
            kernel.is_collective = op.kind in COLLECTIVE_KINDS or destination(op) is not None
            self._ask(op.operands, from_memory)
        if op.bodies:
            self._inner[op] = [_Fuser(body, self._originals).run() for body in op.bodies]
            for inner in self._inner[op]:
                self._ask(inner.captured, from_memory)
                self._may_store = max(self._may_store, inner.may_store)

    def _ask_for_dot(self, kernel: Kernel) -> None:
        op = kernel.op
        if is_small_vector_product(op):
            for operand in op.operands:
                # XLA stores gathered rows, transposed, rather than gather them in a reduction.
                source = viewed(operand).op
                is_gathered = source is not None and source.kind == "gather"
                self._ask((operand,), Demand((kernel,), needs_buffer=is_gathered))
            return
        needed = map(copies.for_dot, op.operands, op.dot_sides or ())
        is_triton = all(each.type.dtype not in _NOT_FOR_TRITON for each in op.operands)
        if not is_triton:
            # Each operand may then be stored once more, in another order.
            self._may_store = max(self._may_store, sum(each.type.bytes for each in op.operands))
        demand = Demand((kernel,), needs_buffer=not is_triton, feeds_matmul=is_triton)
        self._ask_or_copy(op.operands, needed, demand)

    def _ask_or_copy(
        self, operands: Sequence[Value], needed: Iterable[Copy | None], demand: Demand
    ) -> None:
        for operand, copy in zip_longest(operands, needed):
            if copy:
                self._read_copy(demand.kernels, copy)
            else:
                self._ask((operand,), demand)

    def _read_copy(self, readers: Sequence[Kernel], copy: Copy) -> Value:
        """Makes the kernels read a copy, which is made before the first of all that read it."""
        copy = copy._replace(source=self._originals.get(copy.source, copy.source))
        if op := self._copies.get(copy):
            self._kernels[op] = self._kernels.pop(op)
        else:
            op = self._copies[copy] = copy.op_for(readers[0].op)
            self._ask(op.operands, Demand((self._launch(op),)))
        for reader in readers:
            if op.results[0] not in reader.reads:
                reader.reads.append(op.results[0])
        return op.results[0]

    def _fetch(self, value: Value) -> None:
        """Copies an argument from the host. Lowering for a CPU leaves that copy out."""
        waiting = self._demands[value]
        if whole := [demand for demand in waiting if computes_on_whole(demand)]:
            waiting[:] = [demand for demand in waiting if not computes_on_whole(demand)]
            copy = Copy(value, value.type, "on the device")
            self._read_copy(merged(whole).kernels, copy)
            self._kernels[self._copies[copy]].is_collective = True

    def _launch(self, op: Op) -> Kernel:
        kernel = self._kernels[op] = Kernel(op)
        return kernel

    def _ask(self, values: Sequence[Value], demand: Demand) -> None:
        for value in values:
            self._demands.setdefault(self._originals.get(value, value), []).append(demand)


def _read(value: Value, demand: Demand) -> None:
    for kernel in demand.kernels:
        kernel.reads.append(value)


def _repeats_an_array(broadcast: Op) -> bool:
    operand = broadcast.operands[0].type
    return bool(operand.shape) and operand.elements < broadcast.results[0].type.elements


def _is_only_sliced(all_reduce: Op, demand: Demand) -> bool:
    if len(all_reduce.results) > 1 or len(demand.kernels) > 1:
        return False
    user = demand.kernels[0].op
    return slices_all_reduce(user) and viewed(user.operands[0]).op is all_reduce


def _note_shuffle(op: Op, demand: Demand) -> None:
    """A kernel that reads an element's neighbours cannot write over them."""
    size = op.operands[0].type.bytes
    for kernel in demand.kernels:
        if kernel.is_elementwise and kernel.op.results[0].type.bytes == size:
            kernel.is_elementwise = False
