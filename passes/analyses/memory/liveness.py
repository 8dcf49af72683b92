"""Lays a step's kernels on one timeline, and finds when each buffer is written and last read.

A loop's body is on the timeline once, and so is each branch of a `case`.
"""

from __future__ import annotations

from ....ir.graph import Op, Value
from ....ir.program import Program
from ....ir.sharded_graph import Port
from ....ir.types import DEVICE_MEMORY
from ....ir.walks import is_carried_unchanged
from .buffers import Buffer, MemorySlot, find_donors, is_on_host
from .copies import Copy
from .fusion import FusedBody, fused_entry
from .fusion_rules import Kernel
from .loop_state import needs_relayout
from .neighbours import with_fills_late, with_reductions_joined
from .op_kinds import scratch_types, updated_operands
from .opaque import destination
from .overlap import overlapped_order
from .rows import RowReductions
from .schedule import KernelGraph


class Timeline:
    def __init__(self, program: Program, overlaps: bool) -> None:
        """With `overlaps`, the order hides collectives behind compute. Without, it saves memory."""
        self._overlaps = overlaps
        self.now = 0
        self.ops: list[Op] = []
        """The op of each kernel, in order. The first runs at the time 1."""
        self.buffers: list[Buffer] = []
        self.possible: dict[Copy, Buffer] = {}
        """The buffers that XLA may add. Kernels that may need equal ones share one."""
        self.constants: list[Buffer] = []
        self.loop_slots: list[MemorySlot] = []
        self.overwrites: list[tuple[Buffer, Buffer]] = []
        """Pairs of an old buffer and a new one that takes its place, unless it is read later."""
        self._buffer_of: dict[Value, Buffer] = {}
        self._copies: dict[Buffer, Buffer] = {}
        self._is_scheduled = program.stage == "optimized"
        self._rows = RowReductions()

        entry = fused_entry(program)
        donors = find_donors(program)
        donated = {port.value for port in donors.values()}
        on_host = {port.value for port in program.arguments if is_on_host(port)}
        for value in program.functions[0].body.arguments:
            self._buffer_of[value] = Buffer(
                value, value.type.bytes, 0, 0, None, value in on_host, value not in donated
            )
        self._run(entry)
        self.result_slots: list[MemorySlot] = []
        self.own_results: list[Port] = []
        """The results that reuse no argument's memory."""
        for index, port in enumerate(program.results):
            first = self._buffer_of[donors[index].value] if index in donors else None
            last = self._find(entry, entry.returned.get(port.value, port.value))
            if first is None:
                self.own_results.append(port)
            if is_on_host(port) and not last.is_read_only:
                last.is_on_host = True
            if is_on_host(port) == last.is_on_host:
                self.result_slots.append(MemorySlot(port.value.type.bytes, first, last, self.now))

    def _schedule(self, kernels: list[Kernel]) -> list[Kernel]:
        if self._is_scheduled:
            return kernels
        graph = KernelGraph(kernels)
        order = with_fills_late(graph, graph.leanest_order())
        if self._overlaps:
            order = overlapped_order(graph, order)
        return [kernels[index] for index in with_reductions_joined(graph, order)]

    def _run(self, body: FusedBody) -> None:
        buffer_of = self._buffer_of
        for kernel in self._schedule(body.kernels):
            op = kernel.op
            self.now += 1
            self.ops.append(op)
            self._read(kernel)
            if kernel.is_elementwise and op.kind != "constant":
                new = self._write(op.results[0])
                self._rows.note(kernel)
                for value in self._rows.overwritable(kernel):
                    self.overwrites.append((buffer_of[value], new))
            elif op.kind == "while":
                self._run_loop(kernel, body)
            elif op.bodies:
                self._run_branches(kernel, body)
            else:
                self._run_other(kernel, body)

    def _run_other(self, kernel: Kernel, body: FusedBody) -> None:
        op = kernel.op
        if op.kind == "optimization_barrier":
            for operand, result in zip(op.operands, op.results, strict=False):
                if buffer := self._buffer_of.get(body.stored(operand)):
                    self._buffer_of[result] = buffer
            return
        if op.kind == "constant":
            for value in op.results:
                buffer = Buffer(value, value.type.bytes, 0, 0, is_read_only=True)
                self._buffer_of[value] = buffer
                self.constants.append(buffer)
            return
        written = [self._write(result) for result in op.results]
        for type in scratch_types(op):
            self._write(Value(type, op.body, op, 0))
        if op.kind == "reduce":
            self._rows.note(kernel)
        updated = updated_operands(op)
        if memory := destination(op):
            written[0].is_on_host = memory != DEVICE_MEMORY
            updated = {0: 0}
        elif op.kind == "dynamic_update_slice":
            written[0].is_on_host = any(self._buffer_of[each].is_on_host for each in kernel.reads)
        for result, operand in updated.items():
            if result < len(written) and operand < len(op.operands):
                self.overwrites.append((self._find(body, op.operands[operand]), written[result]))

    def _run_loop(self, kernel: Kernel, outer: FusedBody) -> None:
        op, start = kernel.op, self.now
        condition, body = outer.inner[op]
        kept = [self._buffer_of[value] for inner in (condition, body) for value in inner.captured]
        carried: list[tuple[Buffer, Buffer, Buffer]] = []
        for index, result in enumerate(op.results):
            if result in outer.originals:
                continue
            initial = self._find(outer, op.operands[index])
            if is_carried_unchanged(op, index):
                if needs_relayout(op.bodies[1].arguments[index]):
                    initial = self._relaid(initial)
                inside = self._buffer_of[result] = initial
                kept.append(initial)
            else:
                state = self._write(result)
                self.overwrites.append((initial, state))
                inside = Buffer(result, state.bytes, start, start, None, initial.is_on_host)
                carried.append((initial, state, inside))
            for each in op.bodies:
                self._buffer_of[each.arguments[index]] = inside
        self._run(condition)
        self._run(body)
        for buffer in kept:
            buffer.end, buffer.last_reader = self.now, buffer.last_reader or op
        for initial, state, inside in carried:
            last = self._find(body, op.bodies[1].results[state.value.index])
            state.end, state.value = self.now, last.value
            if last.is_on_host:
                # A stack of offloaded values is on the host from the start.
                state.is_on_host = inside.is_on_host = True
                initial.is_on_host = initial.is_on_host or initial.value.op is not None
            self.loop_slots.append(MemorySlot(state.bytes, inside, last, self.now))

    def _run_branches(self, kernel: Kernel, outer: FusedBody) -> None:
        op = kernel.op
        returned: list[list[Buffer]] = []
        branches = list(zip(op.bodies, outer.inner[op], strict=True))
        # Returning the step's arguments does not stop another branch from updating them in place.
        computing = [(body, fused) for body, fused in branches if not _returns_arguments(fused)]
        for body, fused in computing or branches:
            for argument in body.arguments:
                self._write(argument)
            self._run(fused)
            returned.append([self._find(fused, value) for value in body.results])
        # A branch writes straight into the results, which are in use once it has ended.
        for index, result in enumerate(op.results):
            new = self._write(result)
            self.overwrites += [(each[index], new) for each in returned[-1:] if index < len(each)]

    def _relaid(self, buffer: Buffer) -> Buffer:
        """The copy of an argument in another layout, which all loops share."""
        if not buffer.value.op and buffer.value.body.owner is None:
            if buffer not in self._copies:
                self._copies[buffer] = Buffer(buffer.value, buffer.bytes, self.now, self.now)
                self.buffers.append(self._copies[buffer])
            return self._copies[buffer]
        return buffer

    def _read(self, kernel: Kernel) -> None:
        for value in kernel.reads:
            buffer = self._buffer_of.get(value) or self._write(value)
            buffer.end, buffer.last_reader = self.now, kernel.op
        for copy in kernel.may_need:
            new = Buffer(copy.source, copy.type.bytes, self.now, self.now)
            self.possible.setdefault(copy, new).end = self.now

    def _write(self, value: Value) -> Buffer:
        buffer = self._buffer_of[value] = Buffer(value, value.type.bytes, self.now, self.now)
        self.buffers.append(buffer)
        return buffer

    def _find(self, body: FusedBody, value: Value) -> Buffer:
        stored = body.stored(value)
        return self._buffer_of.get(stored) or self._write(stored)


def _returns_arguments(branch: FusedBody) -> bool:
    """Whether a branch does nothing but return arguments of the step."""
    are_arguments = (value.op is None and value.body.owner is None for value in branch.captured)
    return len(branch.kernels) == 1 and all(are_arguments)
