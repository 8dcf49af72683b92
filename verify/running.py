# pyright: reportUnknownMemberType=false
"""Compiles and runs a program on the simulated devices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from ..ir.graph import Value
from ..ir.module import Module
from ..lowering.backends.xla import parse_options, xla_errors
from ..lowering.lowered import from_lowered
from ..lowering.options import CompileOptions, is_for_libtpu
from ..lowering.stages import at_stage
from ..lowering.tracing import confirm_partitioner
from ..passes.pipeline.runner import apply_pipeline, as_mlir
from ..support.errors import BadInput, CompilerFailure
from .dtypes import Host, is_packed_in_bytes
from .execution import Runnable, options_to_run, sole_devices
from .inputs.domains import Domain, domains_of
from .meaning.check import MeaningCheck
from .memory import check_fits, compiled_bytes
from .outputs import Output, is_key, output_names, outputs_of
from .paths import Path, result_paths
from .traces import Computation
from .unsharded import without_prints
from .wide.variant import Variant


@dataclass(frozen=True)
class ComparedProgram:
    """One of the two programs that are compared, as a module."""

    module: Module
    kept: Sequence[bool]
    """For each of the function's arguments, whether the module takes it."""
    names: Sequence[str]
    options: CompileOptions = CompileOptions()

    def compile(self) -> Runnable:
        return self._runnable

    @cached_property
    def _runnable(self) -> Runnable:
        runnable = Runnable(without_prints(self.module), self.options)
        if len(runnable.arguments) != sum(self.kept):
            raise BadInput("the program's module does not take the arguments of its function")
        return runnable

    @cached_property
    def paths(self) -> list[Path]:
        # Tokens for ordered effects come first.
        places = [place for place, is_kept in enumerate(self.kept) if is_kept]
        return result_paths(self.module.program, places)[-len(self.names) :]

    @property
    def results(self) -> list[Value]:
        return [port.value for port in self.module.program.results[-len(self.names) :]]

    @cached_property
    def domains(self) -> list[Domain]:
        found = domains_of(self.module.program)
        own = iter(found[len(found) - sum(self.kept) :])
        return [next(own) if is_kept else Domain() for is_kept in self.kept]

    def computation(self, places: Iterable[int]) -> Computation:
        """Returns the part that makes some of the outputs."""
        return Computation(
            self.module,
            [place - len(self.names) for place in places],
            lambda runnable, inputs: runnable.cut(self.taken(inputs)),
            self.options,
        )

    def rewritten(self, variant: Variant) -> "ComparedProgram":
        return replace(self, module=variant.of(self.module))

    def taken(self, inputs: Sequence[Host]) -> list[Host]:
        return [values for values, is_kept in zip(inputs, self.kept, strict=True) if is_kept]

    def outputs(self, inputs: Sequence[Host]) -> list[Output]:
        return self._runnable.outputs(self.taken(inputs), self.names)


class Jitted:
    """A lowered function, compiled and run by JAX itself."""

    def __init__(self, lowered: Any, options: CompileOptions, remedy: str) -> None:
        """`remedy` says what to do if it does not fit in memory."""
        module = from_lowered(lowered)
        confirm_partitioner(module, options.partitioner)
        known = tuple(each for each in options.xla_option if not is_for_libtpu(each))
        options = replace(options, xla_option=known)
        self.compiled = compiled = _compile(lowered, (*options_to_run(module.program), *known))
        check_fits(compiled_bytes(compiled), lambda _: remedy)
        self.names = output_names(lowered.out_info)
        self._infos: list[Any] = jax.tree.leaves(lowered.args_info)
        # None stands for an argument that the program does not use.
        self._shardings = compiled.in_tree.flatten_up_to(compiled.input_shardings)
        self.side = ComparedProgram(
            module, [each is not None for each in self._shardings], self.names, options
        )

    def arguments(self, inputs: Sequence[Host]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Returns flat inputs as the function's `args` and `kwargs`, whole on one device."""
        return self.compiled.in_tree.unflatten(jax.device_put(self._leaves(inputs)))

    def host_arguments(self, inputs: Sequence[Host]) -> tuple[Sequence[Any], dict[str, Any]]:
        return self.compiled.in_tree.unflatten(self._leaves(inputs))

    def outputs(self, inputs: Sequence[Host]) -> list[Output]:
        pairs = zip(self._leaves(inputs), self._shardings, strict=True)
        placed = [_placed(leaf, sharding) for leaf, sharding in pairs]
        outputs = outputs_of(run(self.compiled, *self.compiled.in_tree.unflatten(placed)))
        owners = sole_devices(self.compiled.runtime_executable())
        # Tokens for ordered effects come first.
        for place, device in zip(reversed(range(len(outputs))), reversed(owners), strict=False):
            if device is not None:
                outputs[place] = outputs[place].only_on(device)
        return outputs

    def _leaves(self, inputs: Sequence[Host]) -> list[Any]:
        return [
            jax.random.wrap_key_data(jax.device_put(np.array(values)), dtype=info.dtype)
            if is_key(info)
            else np.array(values)
            for values, info in zip(inputs, self._infos, strict=True)
        ]


def _placed(leaf: Any, sharding: Any) -> Any:
    if not is_key(leaf) and is_packed_in_bytes(leaf.dtype):
        # JAX 0.10's `device_put` gives it a layout that the executable refuses. The call does not.
        return leaf
    # A copy, because an argument may be donated.
    return jax.device_put(leaf, sharding, may_alias=False)


def piped(side: ComparedProgram) -> ComparedProgram:
    """Returns the program after the user's passes, which run at the stage that they chose."""
    options = side.options
    staged = at_stage(side.module, options)
    check = MeaningCheck if options.check_meaning else None
    (module,) = apply_pipeline([staged], options.pipeline, check)
    return replace(side, module=replace(module, content=as_mlir(module)))


def _compile(lowered: Any, xla_options: Sequence[str]) -> Any:
    try:
        with xla_errors():
            return lowered.compile(parse_options(xla_options) or None)
    except CompilerFailure as error:
        if "UNIMPLEMENTED" in str(error):
            raise BadInput(f"the CPU cannot run this program: {error}") from None
        raise


def run(compiled: Any, args: Sequence[Any], kwargs: dict[str, Any] | None = None) -> Any:
    try:
        return jax.block_until_ready(compiled(*args, **(kwargs or {})))  # pyright: ignore
    except RuntimeError as error:
        raise CompilerFailure(f"the program failed as it ran: {error}") from None
