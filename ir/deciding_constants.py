"""The constants that decide how often a loop or a branch runs, such as the 50 of `step % 50 == 0`.

They give no count, yet a program runs differently when one changes, so goldens record them.
"""

from collections.abc import Callable, Iterable, Iterator

from ..support.text import shortened
from .device_values import DeviceValues
from .graph import Op, Value
from .walks import COPIES, LAYOUT, trace_back

LOGIC = LAYOUT | {"and", "or", "xor", "not", "select", "compare", "reduce", "all_reduce"}
"""Ops that pass a decision on."""
SAME_NUMBER = COPIES | {"reshape", "convert", "bitcast", "broadcast_in_dim"}
_ARITHMETIC = frozenset(
    {"add", "subtract", "multiply", "divide", "remainder", "negate", "square"}
    | {"minimum", "maximum", "clamp", "select"}
)


def describe_branching(case: Op, device_values: DeviceValues) -> str:
    """Returns the constants that choose a conditional's branch, as in `using 50`; empty if none."""
    index = trace_back(case.operands[0], SAME_NUMBER)
    if index.op and index.op.kind == "clamp":
        index = index.op.operands[1]  # Its bounds only repeat the number of branches.
    return describe_constants(constants_behind([index], device_values))


def describe_constants(constants: Iterable[float]) -> str:
    listed = " and ".join(dict.fromkeys(map(format_constant, sorted(constants))))
    return listed and f"using {shortened(listed)}"


def format_constant(number: float) -> str:
    return f"{number:g}" if isinstance(number, float) else str(number)


def constants_behind(
    values: Iterable[Value],
    device_values: DeviceValues,
    is_setting: Callable[[Value], bool] = lambda _: False,
) -> Iterator[float]:
    """The constants in the tests and the scalar arithmetic that `values` come from.

    Real numbers are a model's data, whose arithmetic may be rewritten freely. They are followed
    only where `is_setting` says so.
    """
    pending = list(values)
    seen = set(pending)
    for term in pending:
        value = trace_back(term, SAME_NUMBER)
        op, earlier = value.op, list[Value]()
        if (number := constant_of(value, device_values)) is not None:
            if abs(number) not in (0, 1):
                yield number
        elif op and op.kind == "compare":
            yield from _thresholds(op, device_values)
            earlier = [each for each in op.operands if constant_of(each, device_values) is None]
        elif op and value.type.dtype == "pred" and op.kind in LOGIC:
            earlier = [each for each in op.operands if each.type.dtype == "pred"]
        elif op and op.kind in _ARITHMETIC and value.type.elements == 1:
            # Arithmetic on the device's id is the partitioner's, and says nothing of the program.
            is_counter = is_integer(value) and device_values.of(value) is None
            earlier = list(op.operands) if is_counter or is_setting(value) else []
        pending += (each for each in earlier if each not in seen)
        seen.update(earlier)


def constant_of(value: Value, device_values: DeviceValues) -> float | None:
    """The number that every element is on every device, if it is known."""
    source = trace_back(value, SAME_NUMBER)
    if (number := device_values.uniform(source)) is not None:
        return number
    return source.op.real_constant if source.op else None


def is_integer(value: Value) -> bool:
    return value.type.dtype[0] in "su"


def _thresholds(test: Op, device_values: DeviceValues) -> Iterator[float]:
    """The constants that `test` compares with, other than 0. `i <= 9` and `i < 10` both give 10."""
    for operand, inclusive in zip(test.operands, (("GE", "LT"), ("LE", "GT")), strict=True):
        if (number := constant_of(operand, device_values)) is not None:
            if is_integer(operand) and test.comparison in inclusive:
                number += 1
            if number:
                yield number
