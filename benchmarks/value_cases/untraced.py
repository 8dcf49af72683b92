"""Programs in bfloat16 whose references are NumPy code. Each bug is within their rounding."""

import jax.numpy as jnp
import numpy as np
from eight_devices import BF16, F32, by_hand
from jax import P, lax

BUGS = {
    "descent": ("sum_for_mean", "no_update"),
    "master_descent": ("sum_for_mean",),
    "residual": ("mean_for_sum",),
    "rounded_on_the_way": (),
}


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
