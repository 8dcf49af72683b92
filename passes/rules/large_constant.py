from collections.abc import Iterator
from dataclasses import dataclass

from ...ir.graph import Op, Value
from ...ir.program import Program
from ...ir.sharded_graph import Port
from ..analyses.flow import all_but_one_part, replicated_downstream
from ..base import PerDeviceRule
from ..diagnosis import SymptomRule
from ..finding import Cost
from ..symptom import Symptom

_SLOWS_THE_COMPILER = 256 << 20


@dataclass(frozen=True)
class LargeConstant(SymptomRule, PerDeviceRule):
    """An array that the function closes over became a constant, whole on every device.

    A constant loses the array's sharding, so what is computed from it is often repeated too. From
    256 MiB it is a warning whatever its share, since it also swells the program and its compile.
    """

    name = "large-constant"

    def symptoms(self, program: Program) -> Iterator[Symptom]:
        everywhere = program.variance.everywhere
        for subject, value in _constants(program) if program.devices > 1 else ():
            size = value.type.bytes
            if size < self.min_bytes or value.type.elements <= program.devices:
                continue
            if program.variance.of(value) or (value.op and _is_splat(value.op)):
                continue
            yield self.symptom(
                "warning",
                subject,
                f"the constant {value.type}, an array that the function closes over, is whole on "
                f"all {program.devices} devices",
                "pass the array as an argument of the jitted function, with its sharding",
                cost=Cost(memory_bytes=all_but_one_part(program, size, everywhere)),
                is_weighed=size < _SLOWS_THE_COMPILER or value.op is None,
                explains=replicated_downstream(program, [value], everywhere),
            )


def _constants(program: Program) -> Iterator[tuple[Op | Port, Value]]:
    for op in program.ops_of(["constant"]):
        yield op, op.results[0]
    for port in program.closed_over:
        yield port, port.value


def _is_splat(constant: Op) -> bool:
    """Whether MLIR stores one element for all. HLO writes that as a broadcast."""
    if "." not in constant.name:
        return False
    return bool(getattr(constant.native.attributes["value"], "is_splat", False))
