"""The native code inside jaxlib: MLIR's dialects, and XLA's parser and converters.

None of it needs `import jax`. jaxlib's private module names appear only here.
"""

from collections.abc import Collection
from importlib import import_module
from io import BytesIO
from typing import Any

from jaxlib.mlir import ir

from ..support.errors import CompilerFailure

_LIBRARIES = "jaxlib.mlir._mlir_libs"
untyped: Any = ir
"""`ir`, for the constructors whose stubs name types that they do not import."""
PassManager: Any = import_module("jaxlib.mlir.passmanager").PassManager
# On JAX 0.12.2, loading the extension first leaves JAX's own `sdy` module without its attributes.
import_module("jaxlib.mlir.dialects.sdy")
sdy: Any = import_module(f"{_LIBRARIES}._sdy")
stablehlo: Any = import_module(f"{_LIBRARIES}._stablehlo")


def xla() -> Any:
    return import_module("jaxlib._jax")


def hlo() -> Any:
    return import_module("jaxlib._hlo")


def transforms() -> Any:
    return import_module("jaxlib._xla")


def new_context(*, allow_unregistered: bool = True, without: Collection[str] = ()) -> ir.Context:
    registry = ir.DialectRegistry()
    import_module(f"{_LIBRARIES}._jax_mlir_ext").register_dialects(registry)
    context = ir.Context()
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    if "sdy" not in without:
        sdy.register_dialect(context)
    stablehlo.register_dialect(context)
    if "interpreter" not in without:
        stablehlo.register_interpreter_dialect(context)
    import_module(f"{_LIBRARIES}._chlo").register_dialect(context)
    import_module(f"{_LIBRARIES}._mlirHlo").register_mhlo_dialect(context)
    context.allow_unregistered_dialects = allow_unregistered
    # quant, sparse_tensor and linalg have no binding that loads them, but passes depend on them.
    stablehlo.register_stablehlo_passes()
    empty = untyped.Module.parse("", context)
    run_passes(empty, "vhlo-legalize-to-stablehlo,stablehlo-legalize-to-linalg")
    _allow_complex_constants(context)
    return context


def _allow_complex_constants(context: ir.Context) -> None:
    """The bindings raise, or abort, when they hand Python a dense attribute of complex numbers."""
    dense = untyped.Attribute.parse("dense<0> : tensor<i1>", context).typeid
    import_module(f"{_LIBRARIES}._mlir").register_type_caster(dense, replace=True)(_as_dense)


def _as_dense(attribute: Any) -> Any:
    element = attribute.type.element_type
    if isinstance(element, ir.IntegerType | ir.IndexType):
        return untyped.DenseIntElementsAttr(attribute)
    if isinstance(element, ir.FloatType):
        return untyped.DenseFPElementsAttr(attribute)
    return untyped.DenseElementsAttr(attribute)


def kernel_context() -> ir.Context:
    """A context that also reads the bodies of Pallas kernels, for TPUs and for GPUs."""
    context = new_context()
    for extension in ("_tpu_ext", "_mosaic_gpu_ext"):
        import_module(f"{_LIBRARIES}.{extension}").register_dialect(context)
    return context


def register_passes() -> None:
    """Shardy's and MLIR's passes register themselves; these two sets do not."""
    stablehlo.register_stablehlo_passes()
    import_module(f"{_LIBRARIES}._mlirHlo").register_mhlo_passes()


def run_passes(module: ir.Module, pipeline: str) -> None:
    """Runs native passes in place. Op handles taken earlier must not be used afterwards."""
    try:
        PassManager.parse(f"builtin.module({pipeline})", module.context).run(module.operation)
    except ir.MLIRError as error:
        raise CompilerFailure(str(error)) from None


def string(text: str, context: ir.Context) -> ir.Attribute:
    return untyped.StringAttr.get(text, context)


def bytecode(module: ir.Module, *, with_attribute_names: bool = False) -> bytes:
    """Version 4 is the last that spells out the names of an op's own attributes."""
    buffer = BytesIO()
    module.operation.write_bytecode(buffer, desired_version=4 if with_attribute_names else None)
    return buffer.getvalue()


def asm(op: Any, **flags: object) -> str:
    return op.get_asm(**flags).rstrip("\n") + "\n"


def copy_of(module: ir.Module) -> ir.Module:
    """A copy that can be changed without touching JAX's own cached lowering."""
    return untyped.Module.parse(bytecode(module), module.context)
