# pyright: reportUnknownMemberType=false
"""AdamW, with its moments in float32."""

from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from .replay import replayed

LEARNING_RATE = 3e-4
MOMENTUM_DECAY = 0.9
VARIANCE_DECAY = 0.95
EPSILON = 1e-8
WEIGHT_DECAY = 0.1


def adamw(params: Any, gradients: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The new weights and state. The state has `step`, `momentum` and `variance`."""
    step = state["step"] + 1
    momentum_scale, variance_scale = (1 / (1 - d**step) for d in (MOMENTUM_DECAY, VARIANCE_DECAY))

    def update(weight: Array, gradient: Array, momentum: Array, variance: Array) -> list[Array]:
        wide, gradient = weight.astype(jnp.float32), gradient.astype(jnp.float32)
        momentum = MOMENTUM_DECAY * momentum + (1 - MOMENTUM_DECAY) * gradient
        variance = VARIANCE_DECAY * variance + (1 - VARIANCE_DECAY) * lax.square(gradient)
        direction = momentum * momentum_scale / (lax.sqrt(variance * variance_scale) + EPSILON)
        wide -= LEARNING_RATE * (direction + WEIGHT_DECAY * wide)
        return [wide.astype(weight.dtype), momentum, variance]

    updated = jax.tree.map(
        replayed(update), params, gradients, state["momentum"], state["variance"]
    )
    structure = cast(Any, jax.tree.structure(params))
    params, momentum, variance = jax.tree.transpose(structure, None, updated)
    return params, {"step": step, "momentum": momentum, "variance": variance}
