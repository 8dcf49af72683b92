# pyright: reportUnknownMemberType=false
"""Runs a program in double precision, and keeps the floats that each device computes on the way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..ir.graph import Op, Value
from ..ir.module import Module
from ..lowering.options import CompileOptions
from ..lowering.stages import at_stage
from ..passes.pipeline.runner import as_mlir
from .dtypes import Host, is_float, numpy_dtype
from .execution import Runnable, without_shardy_collectives
from .flow import inputs_of, is_move
from .probes import MOST_ELEMENTS, returning
from .unrolling import original_of, unrolled
from .unsharded import has_shard_map, without_prints
from .wide.variant import Variant
from .wide.widening import WIDER

_STIR = 2.0**-12


@dataclass(frozen=True)
class Computation:
    """Some of a module's results, and how to run it."""

    module: Module
    results: Sequence[int]
    placed: Callable[[Runnable, Sequence[Host]], list[Host]] = Runnable.cut
    """Gives each device's arguments, from a comparison's inputs."""
    options: CompileOptions = CompileOptions()

    @property
    def ops(self) -> list[Op]:
        """Those on the way to the results, with the ones in their bodies."""
        program = self.module.program
        outer = ops_before(program.results[place].value for place in self.results)
        return [*outer, *(each for op in outer for body in op.bodies for each in body.walk())]


class Trace:
    """A computation with its loops unrolled. The graph has the types as they were written."""

    def __init__(
        self, computation: Computation, *, is_partitioned: bool = False, in_full: bool = False
    ) -> None:
        """A program with a `shard_map` is partitioned in any case, to reach the values inside.

        Large values and the later trips of long loops are kept only with `in_full`.
        """
        self._computation, module = computation, without_prints(computation.module)
        if not module.program.is_per_device and (is_partitioned or has_shard_map(module)):
            if module.program.stage == "explicit":
                module = without_shardy_collectives(module)
            module = at_stage(module, replace(computation.options, stage="partitioned"))
        module = unrolled(replace(module, content=as_mlir(module)), in_full=in_full)
        self.program = program = module.program
        self.results = [program.results[place].value for place in computation.results]
        self.ops = ops_before(self.results)
        self.inner_ops = [each for op in self.ops for body in op.bodies for each in body.walk()]
        """Those that are still inside a loop or a branch, whose values are not kept."""
        floats = _computed_floats(self.ops)
        kept = floats if in_full else self._smallest(floats)
        self._returned = list(dict.fromkeys([*self.results, *kept]))
        self.lacks_values = bool(set(floats).difference(self._returned))
        arguments = [port.value for port in program.arguments]
        natives = [v.op.native.results[v.index] if v.op else v.index for v in self._returned]
        self._module, self._arguments = returning(module, natives), arguments
        self._compiled: dict[Variant, Runnable] = {}

    def values(
        self, variant: Variant, inputs: Sequence[Host], rounded: Iterable[Op] = ()
    ) -> dict[Value, Host]:
        """Returns each device's piece of each value. The ops in `rounded` round as written."""
        places = {op: place for place, op in enumerate(self.program.ops)}
        variant = replace(
            variant,
            dtypes=variant.dtypes.union(WIDER),
            rounded_ops=frozenset(places[op] for op in rounded),
        )
        if variant not in self._compiled:
            self._compiled[variant] = Runnable(variant.of(self._module), self._computation.options)
        runnable = self._compiled[variant]
        arguments = self._computation.placed(runnable, inputs)
        pieces = [*arguments, *runnable.run(arguments)]
        return dict(zip([*self._arguments, *self._returned], pieces, strict=True))

    def with_copies(self, ops: Iterable[Op]) -> list[Op]:
        """Returns some ops, with those that take their place on the other trips of a loop."""
        originals = set(map(original_of, ops))
        return [op for op in (*self.ops, *self.inner_ops) if original_of(op) in originals]

    def _smallest(self, floats: Iterable[Value]) -> Iterable[Value]:
        """Yields as many as there is room for."""
        room = MOST_ELEMENTS // (self.program.devices if self.program.is_per_device else 1)
        for value in sorted(floats, key=lambda value: value.type.elements):
            if (room := room - value.type.elements) >= 0:
                yield value


def _computed_floats(ops: Iterable[Op]) -> list[Value]:
    """What is only moved has no new numbers."""
    computing = (op for op in ops if op.kind != "constant" and not is_move(op))
    return [value for op in computing for value in op.results if is_real(value)]


def is_real(value: Value) -> bool:
    return is_float(numpy_dtype(value.type.dtype)) and value.type.dtype[0] != "c"


def ops_before(values: Iterable[Value]) -> list[Op]:
    """Returns the ops that some values of one body are computed by, in order."""
    needed, found = set(values), list[Op]()
    for op in reversed(next(iter(needed)).body.ops):
        if not needed.isdisjoint(op.results):
            needed.update(inputs_of(op))
            found.append(op)
    return found[::-1]


def stirred(inputs: Sequence[Host]) -> list[Host]:
    """Fills the low bits of floats that have few, so that no two results are equal by chance."""
    random = np.random.default_rng(0)

    def stir(values: Host) -> Host:
        if not is_float(values.dtype) or np.iscomplexobj(values):
            return values
        wide = np.asarray(values, np.float64)
        if (wide != wide.astype(np.float32)).any():
            return wide
        return np.asarray(wide * (1 - _STIR * random.random(wide.shape)))

    return list(map(stir, inputs))
