"""Hand-sharded programs. Each is right with no `bug`, and `NAME_reference` is what it computes."""

import jax
import jax.numpy as jnp
import numpy as np
from eight_devices import BF16, DEVICES, F32, FP8, RING, by_hand, me
from jax import P, lax

BUGS = {
    "sgd": ("no_mean", "sum_for_mean", "no_update", "half_the_batch"),
    "adam": ("local_variance", "swapped_moments", "epsilon", "epsilon_in_root"),
    "embedding": ("no_offset", "last_row_lost", "last_shard_lost"),
    "cross_entropy": ("local_maximum", "local_sum", "label_off_by_one"),
    "attention": ("own_keys", "local_mask", "no_scale"),
    "ring_matmul": ("direction", "hop_missing"),
    "mlp": ("bias_on_each_device", "gelu_before_sum", "one_percent"),
    "layer_norm": ("local_variance", "unbiased"),
    "stencil": ("no_halo", "wraps_around"),
    "cache_write": ("first_shard_only", "every_shard"),
    "experts": ("not_sent_back", "first_choice_twice"),
    "histogram": ("overwrites",),
    "prefix_sum": ("inclusive",),
    "dropout": ("one_key",),
    "best_token": ("local_index",),
    "centered": ("local_mean",),
    "statistics": ("swapped_keys",),
    "projection": ("summed_in_bf16", "bf16_operands"),
    "mixed_sgd": ("bf16_master_weights",),
    "rotary": ("local_positions", "one_percent"),
    "gather_bits": ("one_percent",),
    "fp8_matmul": ("three_percent",),
    "mean": ("six_digits",),
    "warmup": ("never_ends", "int16_step"),
    "normalised": ("lower_limit",),
    "capped_routing": ("no_cap",),
}


def gradient(w, x):
    return jax.grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(w)


def sgd_reference(w, x):
    return w - 1e-5 * (gradient(w, x) + 0.01 * w)


def sgd(bug=""):
    def local(w, x):
        g = gradient(w, x[:3] if bug == "half_the_batch" else x)
        if bug != "no_mean":
            g = lax.psum(g, "x") if bug == "sum_for_mean" else lax.pmean(g, "x")
        return w * (1 - 1e-7) - 1e-5 * (0 * g if bug == "no_update" else g)

    return by_hand(local, P(), ((96, 96), P(), BF16), ((48, 96), P("x"), BF16))


def adam_step(w, mu, nu, g, squares, bug=""):
    mu, nu = 0.9 * mu + 0.1 * g, 0.99 * nu + 0.01 * squares
    size = jnp.sqrt(nu) + (1e-7 if bug == "epsilon" else 1e-8)
    return w - 1e-3 * mu / (jnp.sqrt(nu + 1e-8) if bug == "epsilon_in_root" else size), mu, nu


def adam_reference(w, mu, nu, x):
    g = gradient(w, x)
    return adam_step(w, mu, nu, g, g * g)


def adam(bug=""):
    def local(w, mu, nu, x):
        own = gradient(w, x)
        g = lax.pmean(own, "x")
        squares = lax.pmean(own * own, "x") if bug == "local_variance" else g * g
        w, mu, nu = adam_step(w, mu, nu, g, squares, bug)
        return (w, nu, mu) if bug == "swapped_moments" else (w, mu, nu)

    return by_hand(local, P(), *[((64, 64), P())] * 3, ((48, 64), P("x")))


def embedding_reference(table, bias, ids):
    return table[ids] + bias


def embedding(bug=""):
    def local(table, bias, ids):
        rows = ids - me() * 512
        mine = (rows >= 0) & (rows < (511 if bug == "last_row_lost" else 512))
        if bug == "last_shard_lost":
            mine &= me() < 7
        found = table[ids if bug == "no_offset" else rows]
        return lax.psum(jnp.where(mine[:, None], found, 0), "x") + bias

    return by_hand(local, P(), ((4096, 16), P("x")), ((16,), P()), ((12,), P(), jnp.int32))


def cross_entropy_reference(logits, labels):
    return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 1024)).sum(-1).mean()


def cross_entropy(bug=""):
    def local(logits, labels):
        top = logits.max(-1, keepdims=True)
        shifted = logits - (top if bug == "local_maximum" else lax.pmax(top, "x"))
        total = jnp.exp(shifted).sum(-1)
        total = lax.pmean(total, "x") if bug == "local_sum" else lax.psum(total, "x")
        first = me() * 128 + (1 if bug == "label_off_by_one" else 0)
        chosen = lax.psum((shifted * jax.nn.one_hot(labels - first, 128)).sum(-1), "x")
        return (jnp.log(total) - chosen).mean()

    return by_hand(local, P(), ((24, 1024), P(None, "x")), ((24,), P(), jnp.int32))


def attend(scores, v, rows):
    visible = rows[:, None] >= jnp.arange(len(v))
    return jax.nn.softmax(jnp.where(visible, scores, -jnp.inf)) @ v


def attention_reference(q, k, v):
    return attend(q @ k.T / 48**0.5, v, jnp.arange(256))


def attention(bug=""):
    def local(q, k, v):
        k = jnp.tile(k, (8, 1)) if bug == "own_keys" else lax.all_gather(k, "x", tiled=True)
        rows = jnp.arange(32) + (0 if bug == "local_mask" else 32 * me())
        scores = (q if bug == "no_scale" else q * 48**-0.5) @ k.T
        return attend(scores, lax.all_gather(v, "x", tiled=True), rows)

    return by_hand(local, P("x"), *[((256, 48), P("x"), BF16)] * 3)


def ring_matmul_reference(x, w):
    return x @ w


def ring_matmul(bug=""):
    def local(x, w):
        def hop(step, carried):
            total, x = carried
            owner = (me() + step if bug == "direction" else me() - step) % DEVICES
            total += x @ lax.dynamic_slice_in_dim(w, owner * 16, 16)
            return total, lax.ppermute(x, "x", RING)

        hops = DEVICES - 1 if bug == "hop_missing" else DEVICES
        return lax.fori_loop(0, hops, hop, (jnp.zeros((32, 8), BF16), x))[0]

    columns = P(None, "x")
    return by_hand(local, columns, ((32, 128), columns, BF16), ((128, 64), columns, BF16))


def mlp_reference(x, up, down, bias):
    return x + jax.nn.gelu(jax.nn.relu(x @ up) @ down + bias)


def mlp(bug=""):
    def local(x, up, down, bias):
        part = jax.nn.relu(x @ up) @ down
        if bug == "bias_on_each_device":
            return x + jax.nn.gelu(lax.psum(part + bias, "x"))
        if bug == "gelu_before_sum":
            return x + lax.psum(jax.nn.gelu(part + bias / 8), "x")
        return x + jax.nn.gelu(lax.psum(part, "x") * (1.0078125 if bug else 1) + bias)

    shapes = (((16, 64), P()), ((64, 256), P(None, "x")), ((256, 64), P("x")), ((64,), P()))
    return by_hand(local, P(), *((*each, BF16) for each in shapes))


def layer_norm_reference(x):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-6)


def layer_norm(bug=""):
    def local(x):
        x = x - lax.pmean(x.mean(-1, keepdims=True), "x")
        squares = (x * x).sum(-1, keepdims=True)
        total = 8 * squares if bug == "local_variance" else lax.psum(squares, "x")
        return x * lax.rsqrt(total * (1 / (2999 if bug == "unbiased" else 3000)) + 1e-6)

    return by_hand(local, P(None, "x"), ((8, 3000), P(None, "x")))


def stencil_reference(u):
    padded = jnp.pad(u, 1)
    return u + 1e-4 * (padded[:-2] - 2 * u + padded[2:])


def stencil(bug=""):
    def local(u):
        pairs = RING if bug == "wraps_around" else RING[:-1]
        left = lax.ppermute(u[-1:], "x", pairs)
        right = lax.ppermute(u[:1], "x", [(b, a) for a, b in pairs])
        padded = jnp.pad(u, 1) if bug == "no_halo" else jnp.concatenate([left, u, right])
        return u + 1e-4 * (padded[:-2] + padded[2:] - 2 * u)

    return by_hand(local, P("x"), ((4096,), P("x")))


def cache_write_reference(cache, entry, position):
    return lax.dynamic_update_slice(cache, entry, (position, 0))


def cache_write(bug=""):
    def local(cache, entry, position):
        written = lax.dynamic_update_slice(cache, entry, (position % 64, 0))
        owner = {"first_shard_only": 0, "every_shard": me()}.get(bug, position // 64)
        return jnp.where(owner == me(), written, cache)

    return by_hand(local, P("x"), ((512, 8), P("x")), ((1, 8), P()), ((), P(), jnp.int32))


def routing(x, router, second):
    weights, chosen = lax.top_k(jax.nn.softmax(x @ router), 2)
    return (jax.nn.one_hot(chosen[:, [0, second]], 8, dtype=x.dtype) * weights[..., None]).sum(1)


def experts_reference(x, router, w):
    return jnp.einsum("te,td,edf->tf", routing(x, router, 1), x, w)


def experts(bug=""):
    def local(x, router, w):
        gates = routing(x, router, 0 if bug == "first_choice_twice" else 1)
        done = lax.all_to_all(gates.T[..., None] * x, "x", 0, 0) @ w[0]
        return (done if bug == "not_sent_back" else lax.all_to_all(done, "x", 0, 0)).sum(0)

    shapes = (((256, 32), P("x")), ((32, 8), P()), ((8, 32, 32), P("x")))
    return by_hand(local, P("x"), *((*each, BF16) for each in shapes))


def histogram_reference(ids, weights):
    return jnp.zeros(100).at[ids].add(weights)


def histogram(bug=""):
    def local(ids, weights):
        bins = jnp.zeros(100).at[ids]
        return lax.psum(bins.set(weights) if bug else bins.add(weights), "x")

    return by_hand(local, P(), ((512,), P("x"), jnp.int32), ((512,), P("x")))


def prefix_sum_reference(x):
    return np.cumsum(np.asarray(x, np.float64))


def prefix_sum(bug=""):
    def local(x):
        earlier = jnp.arange(DEVICES) < (me() + 1 if bug else me())
        return jnp.cumsum(x) + (lax.all_gather(x.sum(), "x") * earlier).sum()

    return by_hand(local, P("x"), ((1024,), P("x")))


def dropped(x, key, shard):
    return x * jax.random.bernoulli(jax.random.fold_in(key, shard), 0.9, x.shape) / 0.9


def dropout_reference(x, key):
    return jnp.concatenate([dropped(part, key, at) for at, part in enumerate(jnp.split(x, 8))])


def dropout(bug=""):
    def local(x, key):
        return dropped(x, key, 0 if bug else me())

    return by_hand(local, P("x"), ((256,), P("x")), ((2,), P(), jnp.uint32))


def best_token_reference(x, head):
    return jnp.argmax(x @ head, -1)


def best_token(bug=""):
    def local(x, head):
        logits = x @ head
        own = logits.argmax(-1) + (0 if bug else 64 * me())
        return lax.pmin(jnp.where(logits.max(-1) == lax.pmax(logits.max(-1), "x"), own, 512), "x")

    return by_hand(local, P(), ((64, 32), P(), BF16), ((32, 512), P(None, "x"), BF16))


def centered_reference(x):
    return (x - x.mean(0)).mean(0)


def centered(bug=""):
    def local(x):
        mean = lax.pmax(x.mean(0), "x") if bug else lax.psum(x.sum(0), "x") * (1 / 1000)
        return lax.pmean((x - mean).mean(0), "x")

    return by_hand(local, P(), ((1000, 16), P("x")))


def statistics_reference(x):
    return {"low": x.min(0), "high": x.max(0)}


def statistics(bug=""):
    def local(x):
        low, high = lax.pmin(x.min(0), "x"), lax.pmax(x.max(0), "x")
        return {"high": low, "low": high} if bug else {"high": high, "low": low}

    return by_hand(local, P(), ((64, 16), P("x")))


def projection_reference(x, w):
    return x @ w


def projection(bug=""):
    def local(x, w):
        if bug == "bf16_operands":
            x, w = x.astype(BF16), w.astype(BF16)
        part = jnp.dot(x, w, preferred_element_type=F32)
        return lax.psum(part.astype(BF16) if bug == "summed_in_bf16" else part, "x").astype(F32)

    return by_hand(local, P(), ((16, 128), P(None, "x")), ((128, 16), P("x")))


def mixed_sgd_reference(w, x):
    return w - 1e-2 * gradient(w.astype(BF16), x).astype(F32)


def mixed_sgd(bug=""):
    def local(w, x):
        rounded = w.astype(BF16)
        g = lax.pmean(gradient(rounded, x), "x").astype(F32)
        return (rounded if bug else w) - 1e-2 * g

    return by_hand(local, P(), ((32, 32), P()), ((64, 32), P("x"), BF16))


def rotary_reference(x):
    angles = jnp.arange(256)[:, None] * 10_000 ** (-jnp.arange(16) / 16)
    return x * jnp.cos(angles).astype(BF16)


def rotary(bug=""):
    table = np.cos(np.arange(256)[:, None] * 10_000 ** (-np.arange(16) / 16))
    table = (table * (1.01 if bug == "one_percent" else 1)).astype(BF16)

    def local(x):
        return x * lax.dynamic_slice_in_dim(table, 0 if bug == "local_positions" else 32 * me(), 32)

    return by_hand(local, P("x"), ((256, 16), P("x"), BF16))


def gather_bits_reference(x, w):
    return x @ w


def gather_bits(bug=""):
    def local(x, w):
        rows = x @ w * (1.0078125 if bug else 1)
        return lax.all_gather(rows.view(jnp.uint32), "x", tiled=True).view(BF16)

    return by_hand(local, P(), ((64, 32), P("x"), BF16), ((32, 32), P(), BF16))


def fp8_matmul_reference(x, w):
    return (x @ w).astype(F32)


def fp8_matmul(bug=""):
    def local(x, w):
        return lax.psum((x @ w).astype(F32), "x") * (1.03125 if bug else 1)

    return by_hand(local, P(), ((16, 128), P(None, "x"), FP8), ((128, 16), P("x"), FP8))


def mean_reference(x):
    return jnp.tanh(x).mean(0)


def mean(bug=""):
    def local(x):
        return lax.psum(jnp.tanh(x).sum(0), "x") * (0.0416667 if bug else 1 / 24)

    return by_hand(local, P(), ((24, 64), P("x")))


def warmup_reference(g, step):
    return g.sum(0) * jnp.minimum(step, 500) / jnp.sqrt(jnp.abs(step) + 1.0)


def warmup(bug=""):
    def local(g, step):
        step = step.astype(jnp.int16) if bug == "int16_step" else step
        ramp = step if bug == "never_ends" else jnp.minimum(step, 500)
        return lax.psum(g.sum(0), "x") * ramp * lax.rsqrt(jnp.abs(step) + 1.0)

    return by_hand(local, P(), ((8, 64), P("x")), ((), P(), jnp.int32))


def halved_until_small(x, largest):
    return lax.while_loop(lambda x: largest(jnp.abs(x)) > 1, lambda x: x / 2, x)


def normalised_reference(x):
    return halved_until_small(jnp.clip(x, -20, 20), jnp.max)


def normalised(bug=""):
    def local(x):
        clipped = jnp.clip(x, -10 if bug else -20, 20)
        return halved_until_small(clipped, lambda sizes: lax.pmax(sizes.max(), "x"))

    return by_hand(local, P("x"), ((256,), P("x")))


def capped_routing_reference(x, router):
    return routing(jnp.clip(x, -50, 50), router, 1)


def capped_routing(bug=""):
    def local(x, router):
        logits = (x if bug else jnp.clip(x, -50, 50)) @ router
        best = jax.nn.one_hot(lax.top_k(logits, 2)[1], 8).sum(1)
        return best * jax.nn.softmax(logits)

    return by_hand(local, P("x"), ((256, 32), P("x")), ((32, 8), P()))
