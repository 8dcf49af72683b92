# pyright: reportUnknownMemberType=false
"""Rotary position embeddings."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from .config import ModelConfig

Rotation = tuple[Array, Array]
"""The cosine and the sine of each position's angles: [seq, head_dim / 2]."""


def rotation(config: ModelConfig, positions: Array) -> Rotation:
    angles = positions[:, None].astype(jnp.float32) * _frequencies(config).astype(np.float32)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    if scaling := config.rope_scaling:
        return cos * scaling.amplitude, sin * scaling.amplitude
    return cos, sin


def rotate(x: Array, rotation: Rotation) -> Array:
    """Turns the pairs (i, i + head_dim / 2) of [batch, seq, heads, head_dim]."""
    cos, sin = (part[:, None].astype(x.dtype) for part in rotation)
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _frequencies(config: ModelConfig) -> NDArray[np.float64]:
    pairs = np.arange(config.head_dim // 2, dtype=np.float64)
    frequencies = config.rope_theta ** (-pairs / len(pairs))
    scaling = config.rope_scaling
    if scaling is None:
        return frequencies
    turns = scaling.original_length * frequencies / math.tau
    if scaling.kind == "llama3":
        stretched = (scaling.fast_turns - turns) / (scaling.fast_turns - scaling.slow_turns)
    elif scaling.kind == "yarn":
        # YaRN blends by the index of the pair, where Llama 3 blends by its turns.
        first, last = (
            len(pairs) * math.log(turns[0] / count, config.rope_theta)
            for count in (scaling.fast_turns, scaling.slow_turns)
        )
        if scaling.truncate:
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, config.head_dim - 1)
        stretched = (pairs - first) / (last - first or 1e-3)
    else:
        stretched = np.ones_like(pairs)
    stretched = np.clip(stretched, 0, 1)
    return frequencies * (1 - stretched + stretched / scaling.factor)
