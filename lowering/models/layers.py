# pyright: reportUnknownMemberType=false
"""The small pieces that the blocks share."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from .layout import STREAM, TOKENS
from .projection import Matmul, project
from .views import View, Weights


def rms_norm(view: View, x: Array, scale: Array) -> Array:
    wide = x.astype(jnp.float32)
    mean_square = jnp.mean(wide * wide, axis=-1, keepdims=True)
    return (wide * lax.rsqrt(mean_square + view.layout.config.norm_epsilon)).astype(x.dtype) * scale


def block_input(view: View, stream: Array, scale: Array, *, for_matmuls: bool = False) -> Array:
    """The normalised stream, whole on each device of the model axis.

    If it is only `for_matmuls`, the plan `auto` leaves the gather to them: XLA overlaps a gather
    with a matmul only where the matmul itself asks for it.
    """
    x = rms_norm(view, view.pin(stream, STREAM), view.pin(scale, "hidden"))
    if for_matmuls and view.layout.options.plan == "auto":
        return view.pin(x, STREAM)
    return view.send(x, STREAM, TOKENS)


def swiglu(
    view: View,
    weights: Weights,
    prefix: str,
    x: Array,
    dims: tuple[str, str, str],
    scale: Array | None = None,
    matmul: Matmul | None = None,
) -> Array:
    """A gated MLP. `dims` names the dimensions of its input, its wide middle and its result.

    `scale` weighs the middle, so that a weighted sum of experts is part of the last product.
    """
    narrow, wide, result = dims
    x = view.share(x, wide.split()[-1])
    gate = project(view, weights, f"{prefix}gate_proj", x, narrow, wide, matmul=matmul)
    up = project(view, weights, f"{prefix}up_proj", x, narrow, wide, matmul=matmul)
    middle = jax.nn.silu(gate) * up
    if scale is not None:
        middle *= scale[..., None].astype(middle.dtype)
    return project(view, weights, f"{prefix}down_proj", middle, wide, result, matmul=matmul)


def mlp(view: View, weights: Weights, stream: Array) -> Array:
    x = block_input(view, stream, weights["mlp_norm"], for_matmuls=True)
    return stream + swiglu(view, weights, "", x, (TOKENS, "batch seq ffn", STREAM))
