# pyright: reportUnknownMemberType=false
"""Causal grouped-query attention, with or without a KV cache."""

import jax.numpy as jnp
from jax import Array, lax

from .layers import block_input, rms_norm
from .layout import STREAM, TOKENS
from .projection import project
from .rope import Rotation, rotate
from .views import View, Weights

Cache = dict[str, Array]
"""One layer's `keys` and `values`."""

CACHE = "batch keys kv_heads head_dim"
MIXED = "batch seq heads"


def attention(
    view: View,
    weights: Weights,
    stream: Array,
    positions: Array,
    rotation: Rotation,
    cache: Cache | None,
    *,
    window: int | None,
) -> tuple[Array, Cache | None]:
    config = view.layout.config
    x = view.share(block_input(view, stream, weights["attention_norm"]), "heads")
    # Columns of empty heads that even out the axis. XLA would pad too, but gathers as it does so.
    padding = -config.heads % view.layout.size(view.layout.axes_of("heads")) * config.head_dim

    def heads(name: str, dim: str) -> Array:
        dims = f"batch seq {dim}"
        y = project(view, weights, f"{name}_proj", x, TOKENS, dims, bias=f"{name}_bias")
        if padding and dim == "heads":
            y = view.pin(jnp.pad(y, ((0, 0), (0, 0), (0, padding))), dims)
        y = y.reshape(*y.shape[:2], -1, config.head_dim)
        return rms_norm(view, y, weights[f"{name}_norm"]) if f"{name}_norm" in weights else y

    queries = rotate(heads("q", "heads"), rotation)
    new = {"keys": rotate(heads("k", "kv_heads"), rotation), "values": heads("v", "kv_heads")}
    if cache is not None:
        seen = cache = {name: view.write(cache[name], new[name], positions[0]) for name in new}
    else:
        # Along a seq axis, each device keeps its own queries and sees every key.
        seen = {name: view.send(new[name], "batch seq kv_heads head_dim", CACHE) for name in new}

    mixed = view.pin(_attend(view, queries, seen["keys"], seen["values"], positions, window), MIXED)
    if padding:
        mixed = view.pin(mixed[..., :-padding], MIXED)
    y = project(view, weights, "o_proj", mixed, MIXED, STREAM)
    if config.output_bias:
        y += weights["o_bias"]
    return stream + y, cache


def _attend(
    view: View, queries: Array, keys: Array, values: Array, positions: Array, window: int | None
) -> Array:
    """Gives [batch, seq, heads * head_dim]."""
    batch, seq, heads, head_dim = queries.shape
    if view.layout.spec("kv_heads") != view.layout.spec("heads"):
        keys, values = (_for_each_head(view, x, heads) for x in (keys, values))
    grouped = queries.reshape(batch, seq, keys.shape[2], -1, head_dim)
    scores = jnp.einsum("bqhgd,bkhd->bhqgk", grouped, keys).astype(jnp.float32) * head_dim**-0.5

    length = keys.shape[1]
    distance = positions[:, None, None] - (view.start("keys", length) + jnp.arange(length))
    visible = distance >= 0 if window is None else (distance >= 0) & (distance < window)
    scores = jnp.where(visible, scores, -jnp.inf)

    # A softmax whose keys may lie on several devices.
    peak = view.max(lax.stop_gradient(scores).max(axis=-1, keepdims=True), "keys")
    odds = jnp.exp(scores - peak)
    shares = (odds / view.sum(odds.sum(axis=-1, keepdims=True), "keys")).astype(values.dtype)
    mixed = view.sum(jnp.einsum("bhqgk,bkhd->bqhgd", shares, values), "keys")
    return mixed.reshape(batch, seq, heads * head_dim)


def _for_each_head(view: View, x: Array, padded_heads: int) -> Array:
    """Where the axis cuts through groups, each head gets its own copy of the keys or values."""
    heads = view.layout.config.heads
    copies = jnp.repeat(x, heads // x.shape[2], axis=2)
    padded = jnp.pad(copies, ((0, 0), (0, 0), (0, padded_heads - heads), (0, 0)))
    return view.send(padded, "batch keys _ _", "batch keys heads _")
