# pyright: reportUnknownMemberType=false
"""A mixture of experts: the router, the shared expert, and the dispatches of fixed shape."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from .config import Experts
from .grouped import megablox, ragged
from .layers import block_input, swiglu
from .layout import STREAM, TOKENS
from .projection import project
from .views import View, Weights


def moe(view: View, weights: Weights, stream: Array, *, experts: Experts) -> Array:
    x = block_input(view, stream, weights["mlp_norm"])
    dispatch = {"dense": dense, "capacity": capacity, "ragged": ragged, "megablox": megablox}
    y = dispatch[view.layout.options.moe](
        view, weights, x, *_route(view, weights, x, experts), experts
    )
    if experts.shared_width:
        gate = jax.nn.sigmoid(project(view, weights, "shared_router", x, TOKENS, "batch seq one"))
        dims = (TOKENS, "batch seq shared_ffn", STREAM)
        y += swiglu(view, weights, "shared_", x, dims, scale=gate[..., 0])
    return stream + y


def _route(view: View, weights: Weights, x: Array, experts: Experts) -> tuple[Array, Array]:
    """Each token's experts and their weights: both [batch, seq, top_k]."""
    scores = project(view, weights, "router", x, TOKENS, "batch seq scores")
    shares = jax.nn.softmax(scores.astype(jnp.float32))
    # XLA partitions a sort along the tokens, but gathers every token's scores for lax.top_k.
    choices = jnp.argsort(-lax.stop_gradient(shares))[..., : experts.top_k]
    gates = (jax.nn.one_hot(choices, experts.count) * shares[..., None, :]).sum(axis=-1)
    if experts.renormalise:
        gates /= gates.sum(axis=-1, keepdims=True)
    return choices, gates.astype(x.dtype)


def dense(
    view: View, weights: Weights, x: Array, choices: Array, gates: Array, experts: Experts
) -> Array:
    """Every expert sees every token, and the router only weighs the results."""
    chosen = jax.nn.one_hot(choices, experts.count, dtype=x.dtype)
    scale = (chosen * gates[..., None]).sum(axis=-2)
    tokens = "expert_batch seq hidden"
    scale = view.send(scale, "batch seq scores", "expert_batch seq experts")
    x = view.send(x, TOKENS, tokens)
    dims = (tokens, "expert_batch seq experts expert_ffn", STREAM)
    return swiglu(view, weights, "expert_", x, dims, scale=scale)


def capacity(
    view: View, weights: Weights, x: Array, choices: Array, gates: Array, experts: Experts
) -> Array:
    """Each device fills a fixed number of slots an expert, and the slots travel by all-to-all.

    First choices are seated before second choices. A choice that finds no slot is dropped.
    """
    batch, seq, hidden = x.shape
    batch_groups = view.layout.token_groups[0] // view.parts("batch")
    seq_groups = view.layout.token_groups[1] // view.parts("seq")
    grid = (batch_groups, batch // batch_groups, seq_groups, seq // seq_groups)
    tokens = grid[1] * grid[3]
    even_share = tokens * experts.top_k / experts.count
    slots = math.ceil(min(tokens, even_share * view.layout.options.capacity_factor))

    def by_group(values: Array) -> Array:
        return values.reshape(*grid, -1).swapaxes(1, 2).reshape(*grid[::2], tokens, -1)

    def seat(x: Array, choices: Array) -> tuple[Array, Array]:
        chosen = jax.nn.one_hot(choices.T.ravel(), experts.count, dtype=jnp.int32)
        queued = ((chosen.cumsum(axis=0) - 1) * chosen).sum(axis=-1).reshape(-1, tokens).T
        empty = jnp.zeros((experts.count, slots, hidden), x.dtype)
        return empty.at[choices, queued].add(x[:, None], mode="drop"), queued

    def collect(done: Array, choices: Array, queued: Array, gates: Array) -> Array:
        results = done.at[choices, queued].get(mode="fill", fill_value=0)
        return (results * gates[..., None]).sum(axis=1)

    choices = by_group(choices)
    seated, queued = jax.vmap(jax.vmap(seat))(by_group(x), choices)
    home, away = "scores batch seq slot hidden", "experts expert_batch seq slot hidden"
    seated = view.send(jnp.moveaxis(seated, 2, 0), home, away)
    wide = "experts expert_batch seq slot expert_ffn"
    done = view.send(swiglu(view, weights, "expert_", seated, (away, wide, away)), away, home)
    y = jax.vmap(jax.vmap(collect))(jnp.moveaxis(done, 0, 2), choices, queued, by_group(gates))
    y = y.reshape(*grid[::2], *grid[1::2], hidden).swapaxes(1, 2).reshape(x.shape)
    return view.move(y, TOKENS, STREAM)
