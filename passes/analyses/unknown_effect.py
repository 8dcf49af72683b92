"""Tells apart two ops that look like communication and are not understood."""

import base64
import json
from functools import lru_cache
from hashlib import sha256

from jaxlib.mlir import ir

from ...ir import bindings
from ...ir.graph import Op
from ..report import Effect

TPU_KERNEL = "tpu_custom_call"
_PAIRS_ATTRIBUTE = "_xla_send_recv_source_target_pairs"
_GPU_KERNEL = "mosaic_gpu"


def effect_of_unknown(op: Op) -> Effect:
    """Returns a digest of the op's attributes, since any of them may decide where data goes."""
    written = _description(op)
    return Effect(attributes=sha256(written).hexdigest()[:16] if written else "")


def _description(op: Op) -> bytes:
    if op.kind != "custom_call":
        return (op.frontend_attribute(_PAIRS_ATTRIBUTE) or repr(op.transfer().groups)).encode()
    if op.target == TPU_KERNEL:
        return tpu_kernel(op.backend_config)
    if op.target.startswith(_GPU_KERNEL):
        return _gpu_kernel(op.backend_config)
    return op.backend_config


@lru_cache(maxsize=64)
def tpu_kernel(config: bytes) -> bytes:
    """Returns the text of the Pallas kernel in a custom call's config."""
    try:
        return _without_names(base64.b64decode(json.loads(config)["custom_call_config"]["body"]))
    except (ValueError, LookupError, TypeError, ir.MLIRError):
        return config


@lru_cache(maxsize=64)
def _gpu_kernel(config: bytes) -> bytes:
    try:
        attributes = bindings.untyped.Attribute.parse(config.decode(), bindings.new_context())
        return _without_names(attributes["module"].value_bytes)
    except (ValueError, LookupError, TypeError, ir.MLIRError):
        return config


def _without_names(kernel: bytes) -> bytes:
    """Prints a kernel without its name and source lines, which harmless edits change."""
    module = bindings.untyped.Module.parse(kernel, bindings.kernel_context())
    if "sym_name" in module.operation.attributes:
        del module.operation.attributes["sym_name"]
    return bindings.asm(module.operation).encode()
