# pyright: reportUnknownMemberType=false
"""The dispatches that drop nothing: sort the tokens by expert, multiply in groups, unsort.

Each device sorts its own rows, so these run in `shard_map` under every plan.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from . import typed_jax
from .config import Experts
from .layers import swiglu
from .layout import STREAM, TOKENS
from .projection import Matmul
from .tpu_ops import grouped_matmul, ragged_all_to_all
from .views import View, Weights


def ragged(
    view: View, weights: Weights, x: Array, choices: Array, gates: Array, experts: Experts
) -> Array:
    """Each device sees the tokens of the whole expert axis and serves those of its own experts."""
    tokens = "expert_batch seq hidden"
    x = view.share(x, "expert_ffn")
    x, choices, gates = (view.move(value, TOKENS, tokens) for value in (x, choices, gates))
    own = experts.count // view.parts("experts")
    # Its own experts come first. The other rows lie past the last group, and give zeros.
    choices = (choices - view.start("experts", own)) % experts.count

    def serve(rows: Array, sizes: Array) -> Array:
        return _experts(view, weights, rows, lambda x, w: lax.ragged_dot(x, w, sizes[:own]))

    y = _sorted_by_expert(serve, x, choices, gates, experts)
    return view.move(y, tokens, STREAM, partial="experts expert_ffn")


def megablox(
    view: View, weights: Weights, x: Array, choices: Array, gates: Array, experts: Experts
) -> Array:
    """Each row travels to its expert's device by `ragged_all_to_all`, and back."""
    interpret, axes = view.layout.interpret, view.layout.axes_of("experts")
    devices = view.parts("experts")
    own = experts.count // devices

    def multiply(rows: Array, sizes: Array) -> Array:
        return _experts(view, weights, rows, lambda x, w: grouped_matmul(x, w, sizes, interpret))

    def exchange(rows: Array, sizes: Array) -> Array:
        me = lax.axis_index(axes)
        # Both are [sender, receiver, the receiver's expert].
        counts = typed_jax.all_gather(sizes, axes).reshape(devices, devices, own)
        starts = _starts(counts.reshape(devices, -1)).reshape(counts.shape)
        # A receiver lays its rows out by expert and then by sender, so it need not sort them.
        arrivals = counts.transpose(1, 2, 0)
        places = _starts(arrivals.reshape(devices, -1)).reshape(arrivals.shape).transpose(2, 0, 1)
        sent, received = counts[me], counts[:, me]

        most = devices * len(rows) // experts.top_k * min(experts.top_k, own)
        there = (starts[me], sent, places[me], received)
        back = (places[:, me], received, starts[:, me], sent)
        arrived = ragged_all_to_all(rows, most, there, axes, interpret)
        done = multiply(arrived, received.sum(axis=0))
        return ragged_all_to_all(done, len(rows), back, axes, interpret)

    y = _sorted_by_expert(exchange if axes else multiply, x, choices, gates, experts)
    return view.move(y, TOKENS, STREAM, partial="expert_ffn")


def _sorted_by_expert(
    serve: Callable[[Array, Array], Array], x: Array, choices: Array, gates: Array, experts: Experts
) -> Array:
    """`serve` takes a row for each choice, in order of expert, and the rows that each one has."""
    order = jnp.argsort(choices.ravel())
    sizes = jnp.bincount(choices.ravel(), length=experts.count)
    done = serve(x.reshape(-1, x.shape[-1])[order // experts.top_k], sizes)
    return (done[jnp.argsort(order)].reshape(*choices.shape, -1) * gates[..., None]).sum(axis=-2)


def _experts(view: View, weights: Weights, rows: Array, matmul: Matmul) -> Array:
    # "columns" is no weight's dimension, so the sum over the model axis is left to the caller,
    # who has top_k times fewer rows to send.
    dims = ("rows hidden", "rows columns", "rows hidden")
    return swiglu(view, weights, "expert_", rows, dims, matmul=matmul)


def _starts(sizes: Array) -> Array:
    return sizes.cumsum(axis=-1) - sizes
