"""Hand-sharded programs in which each bug is on one line: the one that has its name."""

import inspect

import jax
import jax.numpy as jnp
from eight_devices import DEVICES, RING, by_hand, me
from jax import P, lax

BUGS = {
    "mlp": ("activation", "no_sum", "mean_for_sum", "bias_in_each_part"),
    "gated_mlp": ("gate_twice", "gathered_backwards"),
    "attention": ("no_scale", "local_rows", "own_values", "softmax_axis"),
    "split_keys": ("local_maximum", "local_total"),
    "rms_norm": ("local_squares", "epsilon", "first_gains"),
    "layer_norm": ("local_mean", "unbiased"),
    "experts": ("not_sent_back", "not_normalised", "other_gates"),
    "training": ("sum_for_mean", "no_mean", "decay", "no_root"),
    "layers": ("no_residual", "no_sum"),
    "ring": ("direction",),
    "accumulation": ("overwrites", "not_divided"),
    "vocabulary": ("no_offset", "local_total"),
    "low_rank": ("scale", "no_sum"),
}
ROWS, COLUMNS = P("x"), P(None, "x")


def faulty_line(name, bug):
    lines, first = inspect.getsourcelines(globals()[name])
    (found,) = (number for number, line in enumerate(lines, first) if f'"{bug}"' in line)
    return found


def mlp_reference(x, up, down, bias):
    return x + jnp.tanh(jax.nn.silu(x @ up) @ down + bias)


def mlp(bug=""):
    def local(x, up, down, bias):
        hidden = x @ up
        hidden = jax.nn.gelu(hidden) if bug == "activation" else jax.nn.silu(hidden)
        part = hidden @ down if bug == "no_sum" else lax.psum(hidden @ down, "x")
        part = part / DEVICES if bug == "mean_for_sum" else part
        y = lax.psum(bias, "x") + part if bug == "bias_in_each_part" else part + bias
        y = jnp.tanh(y)
        return x + y

    return by_hand(local, P(), ((8, 16), P()), ((16, 64), COLUMNS), ((64, 16), ROWS), ((16,), P()))


def gated_mlp_reference(x, gate, up, down):
    return ((x @ gate) / (1 + jnp.exp(-x @ gate)) * (x @ up)) @ down


def gated_mlp(bug=""):
    def local(x, gate, up, down):
        gate = lax.all_gather(gate, "x", tiled=True)
        up = lax.all_gather(up, "x")[:: -1 if bug == "gathered_backwards" else 1].reshape(16, 32)
        opened = jax.nn.silu(x @ gate)
        values = x @ up
        hidden = opened * values * (opened if bug == "gate_twice" else 1)
        return hidden @ down

    return by_hand(local, ROWS, ((16, 16), ROWS), *[((16, 32), ROWS)] * 2, ((32, 16), P()))


def attention_reference(q, k, v):
    scores = jnp.where(jnp.tri(32, dtype=bool), q @ k.T / 4, -1e9)
    return jax.nn.softmax(scores) @ v


def attention(bug=""):
    def local(q, k, v):
        k = lax.all_gather(k, "x", tiled=True)
        v = jnp.tile(v, (8, 1)) if bug == "own_values" else lax.all_gather(v, "x", tiled=True)
        scores = (q if bug == "no_scale" else q / 4) @ k.T
        rows = jnp.arange(4) + (0 if bug == "local_rows" else 4 * me())
        visible = rows[:, None] >= jnp.arange(32)
        scores = jnp.where(visible, scores, -1e9)
        weights = jax.nn.softmax(scores, 0 if bug == "softmax_axis" else 1)
        return weights @ v

    return by_hand(local, ROWS, *[((32, 16), ROWS)] * 3)


def split_keys_reference(q, k, v):
    return jax.nn.softmax(q @ k.T) @ v


def split_keys(bug=""):
    def local(q, k, v):
        scores = q @ k.T
        top = scores.max(-1) if bug == "local_maximum" else lax.pmax(scores.max(-1), "x")
        weights = jnp.exp(scores - top[:, None])
        mixed = lax.psum(weights @ v, "x")
        sums = weights.sum(-1) if bug == "local_total" else lax.psum(weights.sum(-1), "x")
        return mixed / sums[:, None]

    return by_hand(local, P(), ((8, 16), P()), *[((64, 16), ROWS)] * 2)


def rms_norm_reference(x, gain, w):
    return x / jnp.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * gain @ w


def rms_norm(bug=""):
    def local(x, gain, w):
        squares = (x * x).sum(-1, keepdims=True)
        mean = squares / 8 if bug == "local_squares" else lax.psum(squares, "x") / 64
        mean += 1e-3 if bug == "epsilon" else 1e-5
        gain = lax.dynamic_slice_in_dim(gain, 0 * me() if bug == "first_gains" else 8 * me(), 8)
        scale = lax.rsqrt(mean) * gain
        return lax.psum(x * scale @ w, "x")

    return by_hand(local, P(), ((8, 64), COLUMNS), ((64,), P()), ((64, 16), ROWS))


def layer_norm_reference(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


def layer_norm(bug=""):
    def local(x):
        mean = x.mean(-1) if bug == "local_mean" else lax.pmean(x.mean(-1), "x")
        centered = x - mean[:, None]
        squares = lax.psum((centered**2).sum(-1, keepdims=True), "x")
        variance = squares / (63 if bug == "unbiased" else 64)
        return centered * lax.rsqrt(variance)

    return by_hand(local, COLUMNS, ((8, 64), COLUMNS))


def experts_reference(x, router, w):
    weights, chosen = lax.top_k(jax.nn.softmax(x @ router), 2)
    weights /= weights.sum(-1, keepdims=True)
    outputs = jnp.tanh(jnp.einsum("td,tkdf->tkf", x, w[chosen]))
    return (weights[..., None] * outputs).sum(1)


def experts(bug=""):
    def local(x, router, w):
        weights, chosen = lax.top_k(jax.nn.softmax(x @ router), 2)
        weights = weights * 2 if bug == "not_normalised" else weights / weights.sum(-1)[:, None]
        slots = jax.nn.one_hot(chosen, 8)
        sent = lax.all_to_all(slots.sum(1).T[..., None] * x, "x", 0, 0)
        done = jnp.tanh(sent @ w[0])
        done = done[::-1] if bug == "not_sent_back" else lax.all_to_all(done, "x", 0, 0)
        weights = weights[:, ::-1] if bug == "other_gates" else weights
        gates = (slots * weights[..., None]).sum(1)
        return (gates.T[..., None] * done).sum(0)

    return by_hand(local, ROWS, ((32, 16), ROWS), ((16, 8), P()), ((8, 16, 16), ROWS))


def gradient(w, x):
    return jax.grad(lambda w: jnp.mean(jnp.tanh(jnp.tanh(x @ w) @ w.T) ** 2))(w)


def training_reference(w, mu, nu, x):
    g = gradient(w, x)
    mu, nu = 0.9 * mu + 0.1 * g, 0.99 * nu + 0.01 * g * g
    return w - 1e-3 * mu / (jnp.sqrt(nu) + 1e-8), mu, nu


def training(bug=""):
    def local(w, mu, nu, x):
        g = gradient(w, x) if bug == "no_mean" else lax.pmean(gradient(w, x), "x")
        g = lax.psum(g, "x") if bug == "sum_for_mean" else g
        mu = (0.8 if bug == "decay" else 0.9) * mu + 0.1 * g
        nu = 0.99 * nu + 0.01 * g**2
        size = (nu if bug == "no_root" else jnp.sqrt(nu)) + 1e-8
        return w - 1e-3 * (mu / size), mu, nu

    return by_hand(local, P(), *[((16, 16), P())] * 3, ((32, 16), ROWS))


def layers_reference(x, ups, downs):
    for up, down in zip(ups, downs, strict=True):
        x = x + jnp.tanh(x @ up) @ down
    return x


def layers(bug=""):
    def layer(x, weights):
        hidden = jnp.tanh(x @ weights[0])
        y = hidden @ weights[1] if bug == "no_sum" else lax.psum(hidden @ weights[1], "x")
        x = y + y if bug == "no_residual" else x + y
        return x, None

    def local(x, ups, downs):
        return lax.scan(layer, x, (ups, downs))[0]

    return by_hand(
        local, P(), ((8, 16), P()), ((3, 16, 32), P(None, None, "x")), ((3, 32, 16), COLUMNS)
    )


def ring_reference(x, w):
    return jnp.tanh(x @ w)


def ring(bug=""):
    def local(x, w):
        def hop(step, carried):
            y, x = carried
            owner = (me() + step if bug == "direction" else me() - step) % DEVICES
            rows = lax.dynamic_slice_in_dim(w, owner * 4, 4)
            y += x @ rows
            return y, lax.ppermute(x, "x", RING)

        return jnp.tanh(lax.fori_loop(0, DEVICES, hop, (jnp.zeros((8, 4)), x))[0])

    return by_hand(local, COLUMNS, ((8, 32), COLUMNS), ((32, 32), COLUMNS))


def accumulation_reference(w, xs):
    return w - 0.1 * gradient(w, xs.reshape(-1, 16))


def accumulation(bug=""):
    def local(w, xs):
        def add(so_far, x):
            g = gradient(w, x)
            return (g + g if bug == "overwrites" else so_far + g), None

        summed = lax.scan(add, jnp.zeros_like(w), xs)[0]
        g = lax.psum(summed, "x") / (8 if bug == "not_divided" else 32)
        return w - 0.1 * g

    return by_hand(local, P(), ((16, 16), P()), ((4, 16, 16), COLUMNS))


def vocabulary_reference(x, head, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(x @ head), labels[:, None], 1)[:, 0]


def vocabulary(bug=""):
    def local(x, head, labels):
        logits = x @ head
        sums = jnp.exp(logits).sum(-1)
        sums = lax.pmax(sums, "x") if bug == "local_total" else lax.psum(sums, "x")
        columns = labels % 8 if bug == "no_offset" else labels - 8 * me()
        chosen = lax.psum((logits * jax.nn.one_hot(columns, 8)).sum(-1), "x")
        return jnp.log(sums) - chosen

    return by_hand(local, P(), ((16, 16), P()), ((16, 64), COLUMNS), ((16,), P(), jnp.int32))


def low_rank_reference(x, w, a, b):
    return jnp.tanh(x @ (w + 0.3 * a @ b))


def low_rank(bug=""):
    def local(x, w, a, b):
        base = lax.psum(x @ w, "x")
        narrow = x @ a if bug == "no_sum" else lax.psum(x @ a, "x")
        change = narrow @ b
        change *= 0.7 if bug == "scale" else 0.3
        return jnp.tanh(base + change)

    shapes = ((8, 32), COLUMNS), ((32, 16), ROWS), ((32, 4), ROWS), ((4, 16), P())
    return by_hand(local, P(), *shapes)
