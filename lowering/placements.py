"""Lowers a function in the caller's process with its moves between kinds of memory."""

import threading
from importlib import import_module
from typing import Any

from ..ir.mlir_symbols import Symbols, signature
from .jax_internals import newer_jax_explained, platforms

_ONE_AT_A_TIME = threading.RLock()


@newer_jax_explained()
def has_lost_placements(lowered: Any) -> bool:
    """Whether a program that the user lowered has moves between memories that JAX left out.

    JAX drops them for the CPU. It states kinds of memory in the signature only if the program
    uses another one than the device's.
    """
    main = Symbols(lowered.compiler_ir("stablehlo")).main
    if "cpu" not in platforms(lowered) or main is None:
        return False
    return any(entry.stated_memory_kind for entries in signature(main) for entry in entries)


def lower_with_placements(jitted: Any, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
    """Does for one call what `keep_placements_on_cpu` does for a whole process.

    A wrapper such as `nnx.jit` passes on no lowering rules, so they are added where JAX lowers.
    """
    with newer_jax_explained():
        dispatch: Any = import_module("jax._src.dispatch")
        mlir: Any = import_module("jax._src.interpreters.mlir")
        traced_class: Any = import_module("jax._src.stages").Traced
        rules = ((dispatch.device_put_p, dispatch._tpu_gpu_device_put_lowering),)
        parameters = mlir.LoweringParameters(override_lowering_rules=rules)
    caller = threading.current_thread()

    def lower(traced: Any, **options: Any) -> Any:
        if threading.current_thread() is caller:
            options.setdefault("_private_parameters", parameters)
        return original(traced, **options)

    with _ONE_AT_A_TIME:
        original, traced_class.lower = traced_class.lower, lower
        try:
            return jitted.lower(*args, **kwargs)
        finally:
            traced_class.lower = original
