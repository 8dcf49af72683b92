"""Keeps XLA's memory from growing with the square of the number of arguments and results.

MLIR keeps the attributes of all arguments in one immutable list, and never frees a list. XLA edits
them one argument at a time, so 10,000 arguments leave 10,000 lists of 10,000 entries. Making the
same edits beforehand, all at once, leaves XLA nothing to change.
"""

import os
from collections.abc import Callable
from typing import Any

from jaxlib.mlir import ir

from ...ir import bindings
from ...ir.bindings import untyped
from ...ir.mlir.attributes import FRONTEND_ATTRIBUTES
from ...ir.mlir_symbols import Symbols
from ...ir.module import Module
from ...support.release import release_numbers
from .. import jax_internals

_LONG = 1000
"""For a shorter signature, copying the module costs more than it saves."""


def mlir_for_xla(module: Module) -> ir.Module:
    """Returns MLIR that XLA compiles to the same HLO as the module's own."""
    if max(map(len, module.slots)) < _LONG:
        return module.mlir
    copy = bindings.copy_of(module.mlir)
    attributes = Symbols(copy).main.attributes
    with copy.context:
        if "arg_attrs" in attributes and _carries_shardings_as_text():
            attributes["arg_attrs"] = _each_edited(attributes["arg_attrs"], _add_sharding_as_text)
        if "res_attrs" in attributes:
            attributes["res_attrs"] = _each_edited(attributes["res_attrs"], _drop_name)
    return copy


def _carries_shardings_as_text() -> bool:
    """Whether Shardy's shardings go through HLO as text. Later releases use HLO shardings."""
    is_overridden = jax_internals.NAMED_SHARDINGS in os.environ.get("XLA_FLAGS", "")
    return release_numbers(jax_internals.version()) < (0, 11) and not is_overridden


def _each_edited(dictionaries: Any, edit: Callable[[dict[str, Any]], None]) -> Any:
    edited = [_entries(dictionary) for dictionary in dictionaries]
    for entries in edited:
        edit(entries)
    return untyped.ArrayAttr.get([untyped.DictAttr.get(entries) for entries in edited])


def _entries(dictionary: Any) -> dict[str, Any]:
    return {each.name: each.attr for each in dictionary}


def _drop_name(result: dict[str, Any]) -> None:
    result.pop("jax.result_info", None)


def _add_sharding_as_text(argument: dict[str, Any]) -> None:
    """Copies an argument's Shardy sharding to the attribute that carries it through HLO."""
    if "sdy.sharding" in argument:
        frontend = _entries(argument.get(FRONTEND_ATTRIBUTES, ()))
        frontend["xla.sdy.sharding"] = untyped.StringAttr.get(str(argument["sdy.sharding"]))
        argument[FRONTEND_ATTRIBUTES] = untyped.DictAttr.get(frontend)
