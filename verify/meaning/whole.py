"""Runs a whole module, before and after a pass, on the same inputs."""

from collections.abc import Callable, Sequence
from functools import cache

from ...ir.module import Module
from ...ir.program import Program
from ...ir.sharded_graph import Port
from ...ir.types import TensorType
from ...support.errors import BadInput, CompilerFailure
from ..dtypes import Host, numpy_dtype
from ..execution import Runnable
from ..experiment import Experiment
from ..inputs.domains import domains_of
from ..inputs.extremes import extremes_for, hazards_in
from ..inputs.seeding import Argument, Seeding
from ..paths import result_paths
from ..placement import Placement
from ..precision import precision_by_reference, precision_when_widened
from ..traces import Computation
from ..trials import Results
from ..verdict import Failure, Verdict
from ..wide.comparison import conclude_widened, first_variant, wide_seeding
from ..wide.extra_rounding import Sides
from ..wide.variant import Variant
from .by_device import AGAINST, by_device


class CannotRunAfter(BadInput):
    """The module ran before the pass, and does not after it."""


def compare_whole(
    before: Module,
    after: Module,
    seed: int,
    tolerance: float | None,
    *,
    tries_extremes: bool = False,
) -> Verdict:
    """Extreme inputs are for a change whose regions could not be tried on them."""
    paths = list(zip(result_paths(after.program), result_paths(before.program), strict=False))
    # A type that only the new module has keeps its rounding.
    variant = first_variant(paths, _dtypes(before.program))

    @cache
    def rewritten(variant: Variant) -> tuple[Runnable, Runnable]:
        return Runnable(variant.of(before)), Runnable(variant.of(after))

    is_widened = tolerance is None and _can_compile(rewritten, variant)
    old, new = rewritten(variant) if is_widened else _as_written(before, after)
    if _signature(old, before) != _signature(new, after):
        message = f"its signature was {_signature(old, before)}, and is {_signature(new, after)}"
        return Verdict(False, message, Failure("shape", message))
    names, program = _result_names(after.program), before.program
    arguments = [
        Argument(place.shape, numpy_dtype(port.value.type.dtype), domain)
        for place, port, domain in zip(
            old.arguments, program.arguments, domains_of(program), strict=True
        )
    ]
    if not is_widened:
        experiment = Experiment(
            Seeding(arguments, old.devices),
            lambda _, inputs: _results(old, new, names, inputs),
            [precision_by_reference(*pair, tolerance) for pair in paths],
            AGAINST,
            is_by_device=True,
            states=new.cut,
        )
        return experiment.conclude(seed).verdict
    experiment = Experiment(
        wide_seeding(arguments, old.devices, paths),
        lambda variant, inputs: _results(*rewritten(variant), names, inputs),
        [precision_when_widened(*pair) for pair in paths],
        AGAINST,
        is_by_device=True,
        states=new.cut,
        extremes=extremes_for(paths, arguments, spares_weights=True) if tries_extremes else (),
        hazards=hazards_in([program, after.program]),
        variant=variant,
    )
    places = range(len(paths))
    sides = Sides(Computation(after, places), Computation(before, places), is_pass=True)
    return conclude_widened(experiment, paths, sides, seed).verdict


def _results(old: Runnable, new: Runnable, names: Sequence[str], inputs: list[Host]) -> Results:
    expected = [
        values if was == now else now.cut(was.join(values))
        for values, was, now in zip(_run(old, inputs), old.results, new.results, strict=True)
    ]
    outputs = zip(names, _run(new, inputs), expected, strict=True)
    return Results([by_device(*each) for each in outputs], expected)


def _dtypes(program: Program) -> set[str]:
    values = (value for op in program.ops for value in (*op.operands, *op.results))
    return {value.type.dtype for value in (*values, *program.argument_names)}


def _can_compile(rewritten: Callable[[Variant], object], variant: Variant) -> bool:
    try:
        rewritten(variant)
    except (BadInput, CompilerFailure):
        return False  # It may still fit, or compile, in its own types.
    return True


def _as_written(before: Module, after: Module) -> tuple[Runnable, Runnable]:
    old = Runnable(before)
    try:
        return old, Runnable(after)
    except (BadInput, CompilerFailure) as error:
        raise CannotRunAfter(str(error)) from None


def _run(runnable: Runnable, inputs: Sequence[Host]) -> list[Host]:
    outputs = zip(runnable.results, runnable.run(runnable.cut(inputs)), strict=True)
    return [place.without_padding(values) for place, values in outputs]


def _result_names(program: Program) -> list[str]:
    names = [port.name for port in program.results]
    if len(set(names)) == len(names):
        return names
    return [f"{index}: {name}" for index, name in enumerate(names)]


def _signature(runnable: Runnable, written: Module) -> str:
    """Describes the global types, in the element types that the module was written in."""

    def described(place: Placement, port: Port) -> str:
        type = TensorType(port.value.type.dtype, place.whole.shape)
        return str(type) if place.tiles else f"{type} on each of {place.devices}"

    arguments = map(described, runnable.arguments, written.program.arguments)
    results = map(described, runnable.results, written.program.results)
    return f"({', '.join(arguments)}) -> ({', '.join(results)})"
