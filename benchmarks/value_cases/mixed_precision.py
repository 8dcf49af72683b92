"""Programs in bfloat16 whose references keep some values in float32. Each bug rounds one."""

import jax
import jax.numpy as jnp
from eight_devices import BF16, DEVICES, F32, RING, by_hand, me
from jax import P, lax

BUGS = {
    "accumulator": ("in_bf16",),
    "column_sum": ("in_bf16",),
    "microbatches": ("in_bf16", "summed_in_bf16"),
    "rms_norm": ("in_bf16", "summed_in_bf16"),
    "norms_in_a_scan": ("in_bf16",),
    "layer_norm_alone": ("in_bf16",),
    "softmax_alone": ("in_bf16",),
    "late_division": ("in_bf16",),
    "loss": ("in_bf16", "mean_in_bf16"),
    "mixed_adam": ("first_moment", "second_moment", "update", "master_weights"),
    "guarded_update": ("in_bf16",),
    "wide_logits": ("parts_in_bf16",),
    "rotary": ("frequencies", "angles"),
    "accumulated_gradient": ("in_bf16",),
    "fading_state": ("in_bf16",),
    "backwards": ("in_bf16",),
    "transposed_result": ("in_bf16",),
    "wholly_wide": (),
    "combined_experts": (),
    "ring_sum": (),
    "mean_by_sums": (),
    "three_microbatches": (),
}
ROWS, COLUMNS = P("x"), P(None, "x")


def in_bf16(local, out_specs, *arguments):
    return by_hand(local, out_specs, *((*each, BF16) for each in arguments))


def wide_unless(bug):
    return BF16 if bug == "in_bf16" else F32


def accumulated(xs, w, dtype):
    def add(total, x):
        return total + (x @ w).astype(dtype), None

    return lax.scan(add, jnp.zeros((xs.shape[1], w.shape[1]), dtype), xs)[0].astype(BF16)


def accumulator_reference(xs, w):
    return accumulated(xs, w, F32)


def accumulator(bug=""):
    def local(xs, w):
        return accumulated(xs, w, wide_unless(bug))

    return in_bf16(local, ROWS, ((4, 16, 8), COLUMNS), ((8, 8), P()))


def column_sum_reference(x):
    return x.astype(F32).sum(0).astype(BF16)


def column_sum(bug=""):
    def local(x):
        start = jnp.zeros(x.shape[1], wide_unless(bug))
        return lax.scan(lambda total, row: (total + row, None), start, x)[0].astype(BF16)

    return in_bf16(local, ROWS, ((200, 64), COLUMNS))


def gradient(w, x):
    def loss(w):
        return jnp.mean(jnp.tanh(x @ w.astype(BF16)).astype(F32) ** 2)

    return jax.grad(loss)(w)


def microbatches_reference(w, xs):
    return w - 0.5 * jax.vmap(gradient, (None, 0))(w, xs).mean(0)


def microbatches(bug=""):
    def local(w, xs):
        total = jnp.zeros_like(w, wide_unless(bug))
        for x in xs:
            total += gradient(w, x).astype(total.dtype)
        total = total.astype(BF16 if bug == "summed_in_bf16" else F32)
        return w - 0.5 * lax.psum(total, "x").astype(F32) / 32

    return by_hand(local, P(), ((16, 16), P()), ((4, 32, 16), COLUMNS, BF16))


def three_microbatches_reference(w, bias, xs):
    def loss(w, bias):
        return jnp.mean(jnp.tanh((xs @ w.astype(BF16)).astype(F32) + bias).astype(BF16) ** 2)

    return jax.grad(loss, (0, 1))(w, bias)


def three_microbatches(bug=""):
    def local(w, bias, xs):
        each = lax.map(lambda x: three_microbatches_reference(w, bias, x), xs)
        return jax.tree.map(lambda parts: lax.pmean(parts.mean(0), "x"), each)

    return by_hand(local, P(), ((16, 16), P()), ((16,), P()), ((3, 32, 16), COLUMNS, BF16))


def normed(x, dtype=F32, total=lambda squares: squares):
    wide = x.astype(dtype)
    variance = total((wide * wide).sum(-1, keepdims=True)) / 64
    return (wide * lax.rsqrt(variance + 1e-6)).astype(BF16)


def rms_norm_reference(x, w):
    return normed(x) @ w


def rms_norm(bug=""):
    def total(squares):
        return lax.psum(squares.astype(BF16) if bug else squares, "x").astype(squares.dtype)

    def local(x, w):
        return lax.psum(normed(x, wide_unless(bug), total) @ w, "x")

    return in_bf16(local, P(), ((16, 64), COLUMNS), ((64, 16), ROWS))


def layers(x, weights, dtype):
    return lax.scan(lambda x, w: (x + normed(x, dtype) @ w, None), x, weights)[0]


def norms_in_a_scan_reference(x, weights):
    return layers(x, weights, F32)


def norms_in_a_scan(bug=""):
    def local(x, weights):
        return layers(x, weights, wide_unless(bug))

    return in_bf16(local, ROWS, ((16, 64), ROWS), ((3, 64, 64), P()))


def layer_norm_alone_reference(x):
    x = x.astype(F32)
    return ((x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True))).astype(BF16)


def layer_norm_alone(bug=""):
    def local(x):
        x = x.astype(wide_unless(bug))
        x -= lax.pmean(x.mean(-1, keepdims=True), "x")
        return (x * lax.rsqrt(lax.pmean((x * x).mean(-1, keepdims=True), "x"))).astype(BF16)

    return in_bf16(local, COLUMNS, ((16, 64), COLUMNS))


def softmax_alone_reference(x):
    return jax.nn.softmax(x.astype(F32)).astype(BF16)


def softmax_alone(bug=""):
    def local(x):
        return jax.nn.softmax(x.astype(wide_unless(bug))).astype(BF16)

    return in_bf16(local, ROWS, ((16, 64), ROWS))


def late_division_reference(q, k, v):
    return jax.nn.softmax((q @ k.T).astype(F32)).astype(BF16) @ v


def late_division(bug=""):
    """Rounds the weights before it divides them by their sum, as flash attention does."""

    def local(q, k, v):
        scores = (q @ k.T).astype(wide_unless(bug))
        weights = jnp.exp(scores - lax.pmax(scores.max(-1, keepdims=True), "x"))
        total = lax.psum(weights.sum(-1, keepdims=True), "x")
        return (lax.psum(weights.astype(BF16) @ v, "x") / total).astype(BF16)

    return in_bf16(local, P(), ((16, 16), P()), ((64, 16), ROWS), ((64, 16), ROWS))


def surprisals(x, w, labels, dtype):
    logits = jax.nn.log_softmax((x @ w).astype(dtype))
    return -jnp.take_along_axis(logits, labels[:, None], 1)


def loss_reference(x, w, labels):
    return surprisals(x, w, labels, F32).mean()


def loss(bug=""):
    def local(x, w, labels):
        own = surprisals(x, w, labels, wide_unless(bug)).mean()
        return lax.pmean(own.astype(BF16 if bug else F32), "x").astype(F32)

    arguments = ((32, 16), ROWS, BF16), ((16, 32), P(), BF16), ((32,), ROWS, jnp.int32)
    return by_hand(local, P(), *arguments)


def adam_step(w, mu, nu, g, bug=""):
    def held(name, value):
        return value.astype(BF16).astype(F32) if bug == name else value

    mu = held("first_moment", 0.9 * mu + 0.1 * g)
    nu = held("second_moment", 0.99 * nu + 0.01 * g * g)
    w = held("master_weights", w - held("update", 1e-3 * mu / (jnp.sqrt(nu) + 1e-8)))
    return w, w.astype(BF16), mu, nu


def mixed_adam_reference(w, mu, nu, x):
    return adam_step(w, mu, nu, gradient(w, x))


def mixed_adam(bug=""):
    def local(w, mu, nu, x):
        return adam_step(w, mu, nu, lax.pmean(gradient(w, x), "x"), bug)

    return by_hand(local, P(), *[((16, 16), P())] * 3, ((32, 16), ROWS, BF16))


def momentum_if_finite(mu, g, dtype):
    def update():
        return (0.9 * mu.astype(dtype) + g.astype(dtype)).astype(F32)

    return lax.cond(jnp.isfinite(g).all(), update, lambda: mu)


def guarded_update_reference(w, mu, x):
    return momentum_if_finite(mu, gradient(w, x), F32)


def guarded_update(bug=""):
    def local(w, mu, x):
        return momentum_if_finite(mu, lax.pmean(gradient(w, x), "x"), wide_unless(bug))

    return by_hand(local, P(), *[((16, 16), P())] * 2, ((32, 16), ROWS, BF16))


def wide_logits_reference(x, up, head):
    return jnp.dot(jnp.tanh(x @ up), head, preferred_element_type=F32)


def wide_logits(bug=""):
    def local(x, up, head):
        part = jnp.dot(jnp.tanh(x @ up), head, preferred_element_type=BF16 if bug else F32)
        return lax.psum(part.astype(F32), "x")

    return in_bf16(local, P(), ((16, 16), P()), ((16, 64), COLUMNS), ((64, 16), ROWS))


def wholly_wide_reference(x, up, down):
    x, up, down = (each.astype(F32) for each in (x, up, down))
    for _ in range(4):
        x = x + jax.nn.gelu(x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) @ up) @ down
    return x.astype(BF16)


def wholly_wide(bug=""):
    def local(x, up, down):
        for _ in range(4):
            x = x + lax.psum(jax.nn.gelu(normed(x, BF16) @ up) @ down, "x")
        return x

    return in_bf16(local, P(), ((8, 64), P()), ((64, 64), COLUMNS), ((64, 64), ROWS))


def ring_sum_reference(x):
    return jnp.tanh(jnp.sin(x).sum(0))


def ring_sum(bug=""):
    def local(x):
        parts, total = jnp.sin(x).sum(0).reshape(DEVICES, -1), 0
        for step in range(DEVICES):
            total = lax.ppermute(total, "x", RING) if step else total
            total += parts[(me() - step - 1) % DEVICES]
        return jnp.tanh(total)

    return in_bf16(local, ROWS, ((32, 64), ROWS))


def mean_by_sums_reference(x):
    return x - jnp.tanh(x).mean(0)


def mean_by_sums(bug=""):
    def local(x):
        return x - lax.psum(jnp.tanh(x).sum(0), "x") / 88

    return in_bf16(local, ROWS, ((88, 16), ROWS))


def rotary_reference(x, positions, bug=""):
    frequencies = (1e4 ** -(jnp.arange(8) / 8)).astype(BF16 if bug == "frequencies" else F32)
    angles = (positions.astype(F32)[:, None] * frequencies).astype(BF16 if bug == "angles" else F32)
    return (x * jnp.cos(angles.astype(F32))).astype(BF16)


def rotary(bug=""):
    def local(x, positions):
        return rotary_reference(x, positions, bug)

    return by_hand(local, ROWS, ((16, 8), ROWS, BF16), ((16,), ROWS, jnp.int32))


def accumulated_gradient_reference(w, xs):
    return jax.grad(lambda w: jnp.sin(xs @ w.astype(BF16)).astype(F32).sum())(w)


def accumulated_gradient(bug=""):
    def local(w, xs):
        def add(total, x):
            return total + accumulated_gradient_reference(w, x).astype(total.dtype), None

        total = lax.scan(add, jnp.zeros(w.shape, wide_unless(bug)), xs)[0]
        return lax.psum(total.astype(F32), "x")

    return by_hand(local, P(), ((8, 8), P()), ((4, 16, 8), COLUMNS, BF16))


def gated(x, experts, gates):
    return (jnp.einsum("td,edf->tef", x, experts).astype(F32) * gates[..., None]).sum(1)


def combined_experts_reference(x, experts, gates):
    return gated(x, experts, gates).astype(BF16)


def combined_experts(bug=""):
    def local(x, experts, gates):
        return lax.psum(gated(x, experts, gates).astype(BF16), "x")

    return by_hand(local, P(), ((8, 8), P(), BF16), ((8, 8, 8), ROWS, BF16), ((8, 8), COLUMNS))


def activation(row, dtype=F32):
    return jnp.exp(jnp.sin((row * row).astype(F32)).astype(dtype).astype(F32))


def fading_state_reference(rows):
    def step(state, row):
        return state / 4 + activation(row), None

    return lax.scan(step, jnp.zeros(rows.shape[1]), rows)[0].astype(BF16)


def fading_state(bug=""):
    """The first trips of the loop leave no trace in its result."""

    def step(state, row):
        return activation(row, wide_unless(bug)) + state / 4, None

    def local(rows):
        return lax.scan(step, jnp.zeros(rows.shape[1]), rows)[0].astype(BF16)

    return in_bf16(local, ROWS, ((64, 32), COLUMNS))


def backwards_reference(rows):
    return lax.map(lambda row: activation(row).astype(BF16), rows)


def backwards(bug=""):
    """Its first trips are the reference's last."""

    def local(rows):
        return lax.map(lambda row: activation(row, wide_unless(bug)).astype(BF16), rows[::-1])[::-1]

    return in_bf16(local, COLUMNS, ((18, 32), COLUMNS))


def transposed_result_reference(x):
    return activation(x).astype(BF16).T


def transposed_result(bug=""):
    def local(x):
        return activation(x.T, wide_unless(bug)).astype(BF16)

    return in_bf16(local, COLUMNS, ((16, 8), ROWS))
