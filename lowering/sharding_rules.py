"""Gives custom calls the sharding rules that `--sharding-rule` declares for them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from ..ir import bindings
from ..ir.mlir.attributes import FRONTEND_ATTRIBUTES, tensor_type
from ..ir.mlir_symbols import descendants
from ..ir.module import Module
from ..support.errors import BadInput
from ..support.release import release_numbers
from .jax_internals import version

_DECLARATION = re.compile(r"(.+)=(?:elementwise|batch:([1-9]\d?))", re.ASCII)
_FIRST_TO_SPLIT_EVERY_DIMENSION = "0.12.2"
_SHARDINGS = ("sdy.sharding", "mhlo.sharding")
_RESHAPE = "stablehlo.reshape"
_FIRST_FACTORS = "ijklmnopqrstuvwxyz"


def with_sharding_rules(module: Module, declarations: Sequence[str]) -> Module:
    """Returns a copy in which the partitioner can split the declared calls.

    XLA keeps its list of such calls for the life of the process, so this belongs in a worker.
    """
    if not declarations:
        return module
    import jax  # Reading a file needs no JAX.

    rules = dict(map(_parse, declarations))
    mlir = bindings.copy_of(module.mlir)
    found: set[str] = set()
    notes: set[str] = set()
    for op in descendants(mlir.operation):
        if op.name == "stablehlo.custom_call" and (target := _target(op)) in rules:
            found.add(target)
            rank = _batch_rank(op, rules[target])
            if _needs_one_more_dimension(op, rank):
                _add_unit_dimension(op)
                notes.add(
                    f"JAX {version()} cannot split every dimension of a custom call, so the "
                    f"tensors of {target} were given one more, of size 1"
                )
            _declare(op, rank)
    for target in found:
        jax.ffi.register_ffi_target_as_batch_partitionable(target)
    notes.update(
        f"--sharding-rule: no custom call is named {name}" for name in rules.keys() - found
    )
    facts = replace(module.facts, notes=(*module.facts.notes, *sorted(notes)))
    return replace(module, content=mlir, facts=facts)


def _parse(declaration: str) -> tuple[str, int | None]:
    """The target, and how many leading dimensions may be split; None for all of them."""
    if not (match := _DECLARATION.fullmatch(declaration)):
        raise BadInput(
            f"--sharding-rule: {declaration!r} is not TARGET=elementwise or TARGET=batch:N"
        )
    return match[1], int(match[2]) if match[2] else None


def _target(call: Any) -> str:
    return call.attributes["call_target_name"].value


def _shapes(call: Any) -> list[tuple[int | None, ...]]:
    return [tensor_type(value.type).shape for value in (*call.operands, *call.results)]


def _batch_rank(call: Any, batch_rank: int | None) -> int:
    """How many leading dimensions may be split. Raises BadInput if the call's shapes disagree."""
    shapes = _shapes(call)
    if not (call.operands and call.results):
        raise BadInput(f"--sharding-rule: {_target(call)} has no operand or no result")
    is_elementwise = batch_rank is None
    rank = max(map(len, shapes)) if is_elementwise else batch_rank
    batch = shapes[0][:rank]
    if len(batch) < rank or None in batch or any(shape[:rank] != batch for shape in shapes):
        alike = "one static shape" if is_elementwise else f"the same first {rank} dimensions"
        raise BadInput(
            f"--sharding-rule: the operands and results of {_target(call)} must have {alike}, "
            f"and have {', '.join(str(list(shape)) for shape in shapes)}"
        )
    return rank


def _needs_one_more_dimension(call: Any, rank: int) -> bool:
    """Whether an operand has only batch dimensions, which older releases of XLA would gather."""
    is_old = release_numbers(version()) < release_numbers(_FIRST_TO_SPLIT_EVERY_DIMENSION)
    return is_old and rank > 0 and rank in map(len, _shapes(call)[: len(call.operands)])


def _add_unit_dimension(call: Any) -> None:
    """Reshapes the call's operands to one more dimension, and its results back."""
    untyped = bindings.untyped

    def longer(type: Any) -> Any:
        return untyped.RankedTensorType.get([*type.shape, 1], type.element_type)

    with call.context, call.location:
        with untyped.InsertionPoint(call):
            for index, operand in enumerate(list(call.operands)):
                reshape = untyped.Operation.create(_RESHAPE, [longer(operand.type)], [operand])
                call.operands[index] = reshape.result
        with untyped.InsertionPoint.after(call):
            for result in call.results:
                reshape = untyped.Operation.create(_RESHAPE, [result.type], [result])
                for name in _SHARDINGS if len(call.results) == 1 else ():
                    if name in call.attributes:
                        reshape.attributes[name] = call.attributes[name]
                result.replace_all_uses_except(reshape.result, reshape.operation)
                result.set_type(longer(result.type))
    # These describe the old shapes.
    for name in ("operand_layouts", "result_layouts", *_SHARDINGS):
        if name in call.attributes:
            del call.attributes[name]


def _declare(call: Any, rank: int) -> None:
    """Writes the rule that Shardy propagates by, and the batch rank that XLA splits by."""
    shapes, attribute = _shapes(call), bindings.untyped.Attribute
    with call.context:
        rule = _shardy_rule(shapes, len(call.operands), rank)
        call.attributes["sdy.sharding_rule"] = attribute.parse(rule)
        key = FRONTEND_ATTRIBUTES
        entries = {e.name: e.attr for e in call.attributes[key]} if key in call.attributes else {}
        entries["num_batch_dims"] = attribute.parse(f'"{rank}"')
        call.attributes[key] = bindings.untyped.DictAttr.get(entries)
        if "operand_layouts" not in call.attributes:
            # XLA aborts on splitting a call that states no layouts.
            operands = len(call.operands)
            call.attributes["operand_layouts"] = attribute.parse(_row_major(shapes[:operands]))
            call.attributes["result_layouts"] = attribute.parse(_row_major(shapes[operands:]))


def _row_major(shapes: list[tuple[int | None, ...]]) -> str:
    orders = (list(reversed(range(len(shape)))) for shape in shapes)
    layouts = (f"dense<{order or ''}> : tensor<{len(order)}xindex>" for order in orders)
    return f"[{', '.join(layouts)}]"


def _shardy_rule(shapes: list[tuple[int | None, ...]], operands: int, rank: int) -> str:
    """The batch dimensions share their factors. Each other one has its own, which stays whole."""
    names = (_factor_name(index) for index in count())
    batch = {next(names): size for size in shapes[0][:rank]}
    own = [{next(names): size for size in shape[rank:]} for shape in shapes]
    tensors = [f"[{', '.join([*batch, *factors])}]" for factors in own]
    whole = {name: size for factors in own for name, size in factors.items()}
    sizes = ", ".join(f"{name}={size}" for name, size in (batch | whole).items())
    text = f"({', '.join(tensors[:operands])})->({', '.join(tensors[operands:])})"
    if sizes:
        text += f" {{{sizes}}}"
    if whole:
        text += f" need_replication={{{', '.join(whole)}}}"
    return f"#sdy.op_sharding_rule<{text}, custom>"


def _factor_name(index: int) -> str:
    """Shardy's names for factors, in the order that it requires."""
    beyond = index - len(_FIRST_FACTORS)
    return _FIRST_FACTORS[index] if beyond < 0 else f"z_{beyond + 1}"
