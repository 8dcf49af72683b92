"""Replaces the `mhlo` ops that XLA's converter leaves in StableHLO, which other tools refuse."""

import re
from typing import Any

from jaxlib.mlir import ir

from ..bindings import untyped
from ..graph import PLACEMENT_ATTRIBUTE, PLACEMENT_CALL
from ..mlir_symbols import descendants
from .attributes import FRONTEND_ATTRIBUTES, lookup

_IDENTITIES = ("mhlo.copy", "mhlo.add_dependency")
_ALSO_IN_CHLO = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "ragged_dot")


def replace_mhlo_ops(module: ir.Module) -> None:
    """Changes `module` in place. An op with no equal in StableHLO or CHLO stays."""
    ops = [op for op in descendants(module.operation) if op.name.startswith("mhlo.")]
    for op in ops:
        with op.context, op.location, ir.InsertionPoint(op):
            replacements = _replacements(op)
        if replacements is not None:
            for result, replacement in zip(op.results, replacements, strict=True):
                result.replace_all_uses_with(replacement)
            op.erase()


def _replacements(op: Any) -> list[Any] | None:
    if op.name == "mhlo.copy" and _names_a_memory(op):
        return _placement_call(op)
    if op.name in _IDENTITIES:
        # After GSPMD's propagation, a copy with a sharding is what is left of a constraint.
        return None if "mhlo.sharding" in op.attributes else [op.operands[0]]
    kind = op.name.removeprefix("mhlo.")
    attributes = {name: op.attributes[name] for name in op.attributes}
    if kind == "topk":
        largest = attributes.pop("largest", None)
        if largest is not None and not largest.value:
            return None
        kind = "top_k"
    elif kind not in _ALSO_IN_CHLO:
        return None
    elif kind == "ragged_dot":
        attributes |= _ragged_dot_attributes(attributes)
    types = [result.type for result in op.results]
    created = untyped.Operation.create(f"chlo.{kind}", types, list(op.operands), attributes)
    return list(created.results)


def _names_a_memory(copy: Any) -> bool:
    return PLACEMENT_ATTRIBUTE in (lookup(copy.attributes, FRONTEND_ATTRIBUTES) or ())


def _placement_call(copy: Any) -> list[Any]:
    """A move between kinds of memory, as JAX writes it."""
    attributes = {name: copy.attributes[name] for name in copy.attributes}
    attributes["call_target_name"] = untyped.StringAttr.get(PLACEMENT_CALL)
    attributes["has_side_effect"] = untyped.BoolAttr.get(True)
    types, operands = [copy.result.type], list(copy.operands)
    call = untyped.Operation.create("stablehlo.custom_call", types, operands, attributes)
    return list(call.results)


def _ragged_dot_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """CHLO has the same attributes, but lists the dimensions of the dot among the others."""
    texts = {
        name: str(attributes[name])
        for name in ("ragged_dot_dimension_numbers", "precision_config")
        if name in attributes
    }
    numbers = texts["ragged_dot_dimension_numbers"]
    texts["ragged_dot_dimension_numbers"] = re.sub(
        r"dot_dimension_numbers = (?:#mhlo\.dot)?<(.*?)>", r"\1", numbers
    )
    return {
        name: untyped.Attribute.parse(text.replace("#mhlo", "#chlo"))
        for name, text in texts.items()
    }
