"""Says in a sentence why a collective is there. Where the graph does not show it, says nothing."""

from dataclasses import dataclass
from itertools import islice

from ...ir.collective import Collective
from ...ir.graph import Op, Value
from ...ir.location import Frame
from ...ir.program import Program
from ...ir.walks import LAYOUT, is_matmul, trace_back, uses
from ...support.names import plain
from ..base import axis_names
from .attribution import MOVES, attribute
from .needs import ASKING_PRIMITIVES, UNDEMANDING, hands_on_need

_MATMULS = ("dot_general", "conv_general", "ragged_dot", "scaled_", "pallas_call")
_REDUCTIONS = ("reduce", "arg", "cum")
_SEARCHED_OPS = 16


@dataclass(frozen=True)
class Cause:
    reason: str
    op: Op | None = None
    """The op whose line explains it, if that is not the collective's own."""


def cause_of(program: Program, collective: Collective, operand: str | None) -> Cause | None:
    """Explains why the collective is there. `operand` names the argument that it carries."""
    attribution = attribute(collective)
    if attribution.inserted is False and is_from_autodiff(program, collective):
        return Cause("autodiff wrote it, to transpose what this line does in a shard_map")
    if not attribution.inserted:
        return None
    if collective.kind in ("all_reduce", "reduce_scatter"):
        return _cause_of_sum(collective)
    if operand is None:
        return _cause_of_reshard(program, collective, "the operand")
    name = plain(operand)
    return _cause_of_reshard(
        program, collective, name if attribution.argument else f"a value made from {name}"
    )


def is_from_autodiff(program: Program, collective: Collective) -> bool:
    """Whether autodiff wrote the collective.

    A transposed op has the line of a forward op. One in a `custom_vjp` has its own.
    """
    location = collective.op.location
    return location.is_backward and location.source in program.analysis(_forward_frames)


def _forward_frames(program: Program) -> set[Frame]:
    locations = {op.location for op in program.ops}
    return {frame for each in locations if not each.is_backward for frame in each.frames}


def _cause_of_sum(collective: Collective) -> Cause | None:
    """The partitioner names a sum after the op whose results it completes."""
    producer = trace_back(collective.op.operands[0], LAYOUT | {"all_reduce"}).op
    primitive, axes = collective.op.location.primitive, ",".join(axis_names(collective))
    if producer and is_matmul(producer):
        name = _own_name(producer, _MATMULS) or producer.target or producer.kind
        what = f"the {name} contracts a dimension that is sharded over {axes}"
    elif producer and producer.kind in ("reduce", "reduce_window"):
        name = _own_name(producer, _REDUCTIONS) or "reduction"
        what = f"the {name} combines a dimension that is sharded over {axes}"
    elif primitive.startswith(("gather", "dynamic_slice")):
        what = f"the {primitive} looks up a tensor that is sharded over {axes}"
    elif primitive.startswith("scatter"):
        what = f"the {primitive} applies updates that are sharded over {axes}"
    elif primitive in UNDEMANDING:
        return None
    else:
        needer = ASKING_PRIMITIVES.get(primitive, f"the {primitive}")
        return Cause(f"{needer} puts its result together from parts on the devices along {axes}")
    wanted = "the total" if collective.kind == "all_reduce" else "its part of the total"
    return Cause(f"{what}, so its results are partial, and each device needs {wanted}")


def _own_name(op: Op, prefixes: tuple[str, ...]) -> str | None:
    """Its primitive, unless XLA has folded another op into it and kept that one's name."""
    return op.location.primitive if op.location.primitive.startswith(prefixes) else None


def _cause_of_reshard(program: Program, collective: Collective, operand: str) -> Cause | None:
    if not (found := _needer(program, attribute(collective).blamed, collective)):
        return None
    (needer, op), axes = found, ",".join(axis_names(collective))
    if collective.kind == "all_gather":
        where = "".join(f" on dimension {index}" for index in collective.transfer.dimensions[:1])
        whole = ", ".join(map(str, collective.result_types))
        need = f"{operand} is sharded over {axes}{where}, and {needer} needs it whole, as {whole}"
    elif collective.kind == "all_to_all":
        need = f"{operand} has {axes} on one dimension, and {needer} needs it on another"
    else:
        need = f"{needer} needs parts of {operand} that other devices along {axes} have"
    return Cause(need, op)


def _needer(program: Program, blamed: Op, reshard: Collective) -> tuple[str, Op | None] | None:
    """Names what asked for the new sharding; None if several ops might have."""
    # The op's name is only a start: it may be a cast, or the op that made the operand.
    producer = trace_back(reshard.op.operands[0], MOVES).op
    made_by = producer.location if producer else None

    def hands_it_on(op: Op) -> bool:
        return hands_on_need(op, made_by)

    if blamed is not reshard.op and not hands_it_on(blamed) and blamed.location.primitive:
        return _named(blamed)
    own = reshard.op.location
    needers: dict[str, Op | None] = {}
    for value, op in islice(uses(reshard.op.results, hands_it_on), _SEARCHED_OPS):
        if op.kind == "return":
            is_own = own.primitive in ASKING_PRIMITIVES and own != made_by
            name, cause = _named(reshard.op) if is_own else (_result_sharding(program, value), None)
        elif op.location == own and own.primitive not in UNDEMANDING:
            return _named(op)
        else:
            name, cause = _named(op)
        needers.setdefault(name, cause)
    return needers.popitem() if len(needers) == 1 and "" not in needers else None


def _named(op: Op) -> tuple[str, Op | None]:
    """The name is empty for an op that the IR does not trace to JAX."""
    primitive = op.location.primitive
    if primitive in UNDEMANDING:
        return (f"the {op.kind}" if is_matmul(op) else ""), None
    return ASKING_PRIMITIVES.get(primitive, f"the {primitive}"), op


def _result_sharding(program: Program, value: Value) -> str:
    port = next((each for each in program.results if each.value is value), None)
    if port is None:
        return ""
    name = plain(port.name)
    return f"out_shardings for {name}" if port.declared else f"the sharding of {name}"
