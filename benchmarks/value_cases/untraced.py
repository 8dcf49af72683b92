"""Programs in bfloat16 whose references are NumPy code. Most bugs are within their rounding."""

import jax.numpy as jnp
import numpy as np
from eight_devices import BF16, F32, by_hand, me
from jax import P, lax

BUGS = {
    "descent": ("sum_for_mean", "no_update"),
    "master_descent": ("sum_for_mean",),
    "residual": ("mean_for_sum",),
    "rounded_on_the_way": (),
    "norm_in_float32": ("epsilon", "local_variance"),
    "embedding": ("one_too_many",),
    "cache": ("one_too_many",),
    "rotary": ("frequencies",),
    "mean_gradient": ("summed_in_bf16",),
    "running_total": ("in_bf16",),
    "padded_loss": ("padding_counted", "no_mask"),
    "capped_logits": ("other_limit", "no_limit"),
    "in_place": ("sum_for_mean",),
}
# Their references round on the way, so nothing can show that the right form is right.
CANNOT_BE_SHOWN_RIGHT = ("master_descent", "rounded_on_the_way")


def doubles(*arrays):
    return (np.asarray(each, np.float64) for each in arrays)


def averaged(g, bug):
    return lax.psum(g, "x") if bug == "sum_for_mean" else lax.pmean(g, "x")


def descent_reference(w, x):
    w, x = doubles(w, x)
    return w - 1e-4 * x.T @ np.tanh(x @ w) / len(x)


def descent(bug=""):
    def local(w, x):
        g = averaged(x.T @ jnp.tanh(x @ w) / len(x), bug)
        return w - 1e-4 * (0 * g if bug == "no_update" else g)

    return by_hand(local, P(), ((32, 32), P(), BF16), ((64, 32), P("x"), BF16))


def master_descent_reference(w, x):
    w, x = np.asarray(w), np.asarray(x).astype(BF16).astype(F32)
    hidden = np.tanh(x @ w.astype(BF16).astype(F32)).astype(BF16).astype(F32)
    return w - 1e-4 * x.T @ hidden / len(x)


def master_descent(bug=""):
    def local(w, x):
        return w - 1e-4 * averaged((x.T @ jnp.tanh(x @ w.astype(BF16))).astype(F32) / len(x), bug)

    return by_hand(local, P(), ((32, 32), P()), ((64, 32), P("x"), BF16))


def residual_reference(x, skip, up, down):
    x, skip, up, down = doubles(x, skip, up, down)
    return x @ skip + 0.01 * np.maximum(x @ up, 0) @ down


def residual(bug=""):
    def local(x, skip, up, down):
        part = jnp.maximum(x @ up, 0) @ down
        return x @ skip + 0.01 * (lax.pmean(part, "x") if bug else lax.psum(part, "x"))

    shapes = ((16, 32), P()), ((32, 32), P()), ((32, 64), P(None, "x")), ((64, 32), P("x"))
    return by_hand(local, P(), *((*each, BF16) for each in shapes))


def rounded_on_the_way_reference(x, w):
    x, w = doubles(x, w)
    return np.sin(next(doubles((x @ w).astype(BF16))))


def rounded_on_the_way(bug=""):
    def local(x, w):
        return jnp.sin(lax.psum(x @ w, "x"))

    return by_hand(local, P(), ((16, 64), P(None, "x"), BF16), ((64, 16), P("x"), BF16))


def norm_in_float32_reference(x):
    x = np.asarray(x, np.float32)
    return x / np.sqrt(x.var(-1, keepdims=True) + 1e-6)


def norm_in_float32(bug=""):
    def local(x):
        x = x.astype(F32)
        mean = x.mean(-1, keepdims=True)
        mean = mean if bug == "local_variance" else lax.pmean(mean, "x")
        variance = lax.pmean(jnp.square(x - mean).mean(-1, keepdims=True), "x")
        return (x * lax.rsqrt(variance + (1e-5 if bug == "epsilon" else 1e-6))).astype(BF16)

    return by_hand(local, P(None, "x"), ((4, 4096), P(None, "x"), BF16))


def owns(row, bug):
    return (row >= 0) & (row <= 4 if bug else row < 4)


def embedding_reference(table, tokens):
    return np.asarray(table)[np.asarray(tokens)]


def embedding(bug=""):
    def local(table, tokens):
        rows = tokens - 4 * me()
        return lax.psum(table[jnp.clip(rows, 0, 3)] * owns(rows, bug)[:, None], "x")

    return by_hand(local, P(), ((32, 8), P("x"), BF16), ((32,), P(), jnp.int32))


def cache_reference(keys, key, position):
    keys = keys.copy()
    keys[int(position)] = key
    return keys


def cache(bug=""):
    def local(keys, key, position):
        row = position - 4 * me()
        return jnp.where(owns(row, bug), lax.dynamic_update_index_in_dim(keys, key, row, 0), keys)

    return by_hand(local, P("x"), ((32, 8), P("x"), BF16), ((8,), P(), BF16), ((), P(), jnp.int32))


def rotary_reference(x):
    return np.asarray(x, np.float32) * np.cos(np.arange(64)[:, None] * 1e4 ** -(np.arange(8) / 8))


def rotary(bug=""):
    def local(x):
        frequencies = (1e4 ** -(jnp.arange(8) / 8)).astype(BF16 if bug else F32)
        angles = (8 * me() + jnp.arange(8)).astype(F32)[:, None] * frequencies
        return x * jnp.cos(angles).astype(BF16)

    return by_hand(local, P("x"), ((64, 8), P("x"), BF16))


def mean_gradient_reference(gradients):
    return np.asarray(gradients, np.float32).mean(0)


def mean_gradient(bug=""):
    def local(gradients):
        return lax.pmean(gradients[0].astype(BF16 if bug else F32), "x").astype(F32)

    return by_hand(local, P(), ((8, 32), P("x"), BF16))


def running_total_reference(rows):
    return np.asarray(rows, np.float32).sum(0)


def running_total(bug=""):
    def local(rows):
        zeros = jnp.zeros(rows.shape[1], BF16 if bug else F32)
        return lax.scan(lambda total, row: (total + row, None), zeros, rows)[0].astype(BF16)

    return by_hand(local, P("x"), ((6, 64), P(None, "x"), BF16))


def padded_loss_reference(logits, labels):
    (logits,), labels = doubles(logits), np.asarray(labels)
    kept = np.flatnonzero(labels != -100)
    return (np.log(np.exp(logits[kept]).sum(-1)) - logits[kept, labels[kept]]).mean()


def padded_loss(bug=""):
    def local(logits, labels):
        logits = logits.astype(F32)
        chosen = jnp.take_along_axis(logits, jnp.clip(labels, 0, 127)[:, None], 1)[:, 0]
        losses = jnp.log(jnp.exp(logits).sum(-1)) - chosen
        kept = jnp.ones(len(labels), bool) if bug == "no_mask" else labels != -100
        count = len(labels) if bug == "padding_counted" else kept.sum()
        return lax.psum((losses * kept).sum(), "x") / lax.psum(count, "x")

    return by_hand(local, P(), ((16, 128), P("x"), BF16), ((16,), P("x"), jnp.int32))


def capped_logits_reference(x, w):
    x, w = doubles(x, w)
    return np.clip(x @ w, -30, 30)


def capped_logits(bug=""):
    def local(x, w):
        limit = 50 if bug == "other_limit" else 30
        return x @ w if bug == "no_limit" else jnp.clip(x @ w, -limit, limit)

    return by_hand(local, P(None, "x"), ((8, 16), P(), BF16), ((16, 32), P(None, "x"), BF16))


def in_place_reference(w, gradients):
    w = np.asarray(w)
    w -= 1e-3 * np.asarray(gradients).mean(0)
    return w


def in_place(bug=""):
    return by_hand(
        lambda w, g: w - 1e-3 * averaged(g[0], bug), P(), ((32,), P()), ((8, 32), P("x"))
    )
