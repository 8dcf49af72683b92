from collections.abc import Iterator
from dataclasses import dataclass

from ...ir.collective import Collective
from ...ir.graph import COLLECTIVE_KINDS, Op, Value
from ...ir.program import Program
from ...ir.walks import continuations, sources, uses
from ..analyses.attribution import attribute
from ..analyses.flow import KEEP_PLACES, all_but_one_part, cut_axes, names_of, replicated_downstream
from ..analyses.step_costs import bytes_in_step
from ..base import PerDeviceRule
from ..diagnosis import SymptomRule
from ..finding import Cost
from ..symptom import Symptom

_THREEFRY_KERNEL = "cu_threefry2x32"
_MAKE_BITS = ("xor", "rng_bit_generator", "custom_call")
_KEY_ELEMENTS = 8
_OWN_KEYS = "draw them in shard_map, from a key folded with lax.axis_index"


@dataclass(frozen=True)
class UnshardedRandomBits(SymptomRule, PerDeviceRule):
    """Random bits are made whole on every device, or travel, where each could make its own.

    The partitioner cannot split the `rbg` generators, nor Threefry while
    `jax_threefry_partitionable` is off.
    """

    name = "unsharded-random-bits"

    def symptoms(self, program: Program) -> Iterator[Symptom]:
        seen: set[Value] = set()
        for op in program.ops_of(_MAKE_BITS):
            if op.kind == "custom_call" and not op.target.startswith(_THREEFRY_KERNEL):
                continue
            bits = op.results[-1]
            if bits in seen or not _is_bits(bits):
                continue
            values = _connected_bits(bits)
            seen.update(values)
            if max(each.type.bytes for each in values) >= self.min_bytes:
                yield from self._of_generator(program, op, values)

    def _of_generator(self, program: Program, first: Op, values: list[Value]) -> Iterator[Symptom]:
        ops = list(dict.fromkeys(value.op for value in values if value.op))
        counters = [op.results[0].type for op in ops if op.kind == "iota"]
        is_rbg = any(op.kind == "rng_bit_generator" for op in ops)
        if not (is_rbg or counters) or any(each in program.argument_names for each in values):
            return
        collectives: list[Collective] = []
        if is_rbg:
            advice = f"use threefry2x32 keys with jax_threefry_partitionable, or {_OWN_KEYS}"
        elif any(type.dtype == "u64" for type in counters):
            # Only the partitionable Threefry counts in 64 bits.
            advice = (
                "give the draw the sharding of its use, by out_sharding or a constraint, or "
                f"{_OWN_KEYS}"
            )
        else:
            advice = 'turn on jax.config.update("jax_threefry_partitionable", True)'
            sent = (program.variance.collective_at(op) for op in ops if op.kind in COLLECTIVE_KINDS)
            collectives = [each for each in sent if attribute(each).inserted is not False]
        whole = max(values, key=lambda value: value.type.bytes)
        # Bits that are larger than XLA's own peak are fused, so each device makes only its part.
        compiled = program.compiled_peak_bytes
        is_fused = compiled is not None and whole.type.bytes > compiled
        over = 0 if is_fused else _cut_everywhere(program, whole)
        if not (over or collectives):
            return
        if over:
            what = f"are made whole on the devices along {names_of(program, over)}"
            message = f"the random bits {whole.type} {what}, and each keeps only its part"
        else:
            message = f"the random bits {whole.type} travel between devices while they are made"
        yield self.symptom(
            "warning",
            first,
            message,
            advice,
            cause=advice,
            cost=Cost(
                bytes_sent=sum(bytes_in_step(program, each) for each in collectives),
                memory_bytes=all_but_one_part(program, whole.type.bytes, over),
            ),
            explains={*ops, *(replicated_downstream(program, [whole], over) if over else ())},
        )


def _is_bits(value: Value) -> bool:
    return value.type.dtype[0] == "u" and value.type.elements > _KEY_ELEMENTS


def _connected_bits(start: Value) -> list[Value]:
    """The unsigned tensors that `start` is computed from and into: one call of a generator."""
    found, seen = [start], {start}
    for value in found:
        neighbours = list(sources(value) or (value.op.operands if value.op else ()))
        for user in value.users:
            neighbours += continuations(value, user) or user.results
        for each in neighbours:
            if each not in seen and _is_bits(each):
                seen.add(each)
                found.append(each)
    return found


def _cut_everywhere(program: Program, bits: Value) -> int:
    """The axes along which every use of `bits` takes only the device's own part."""
    variance = program.variance

    def stays_whole(op: Op) -> bool:
        is_on_the_way = op.kind in KEEP_PLACES or op.kind == "concatenate"
        return is_on_the_way and not cut_axes(program, op.operands[0], op)

    over, is_used = variance.everywhere, False
    for value, op in uses([bits], stays_whole):
        is_used = True
        if not (over := over & cut_axes(program, value, op)):
            break
    return over if is_used else 0
