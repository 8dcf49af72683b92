"""Training and inference steps, with their losses, optimizers, caches and augmentation."""

import jax
import jax.numpy as jnp
from jax import lax, nn, random
from shapes import array, floats, integers, layer_norm, mean_square, on, sgd


def _key():
    return array((), dtype=random.key(0).dtype)


def _pick(values, indices):
    return jnp.take_along_axis(values, indices[..., None], -1)[..., 0]


def _convolve(x, kernel, stride=1):
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", dimension_numbers=layout)


def speculative_verification():
    def verify(head, hidden, draft, tokens, key):
        target = nn.softmax((hidden @ head).astype(jnp.float32))
        accepted = random.uniform(key, tokens.shape) < _pick(target, tokens) / _pick(draft, tokens)
        count = jnp.cumprod(accepted, 1).sum(1)
        residual = nn.relu(target - draft)[jnp.arange(256), count]
        return count, random.categorical(random.fold_in(key, 1), jnp.log(residual))

    head, hidden = array((2048, 128256), None, "model"), array((256, 6, 2048), "data")
    draft = floats((256, 6, 128256), "data", None, "model")
    return jax.jit(verify), (head, hidden, draft, integers((256, 6), "data"), _key())


def cache_eviction():
    def evict(cache, query):
        scores = nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", query, cache[0]).astype(jnp.float32))
        keep = jnp.sort(lax.top_k(scores.sum(2), 2048)[1]).swapaxes(1, 2)[..., None]
        return [part.at[:, :2048].set(jnp.take_along_axis(part, keep, 1)) for part in cache]

    cache, query = (array((32, n, 16, 128), "data", None, "model") for n in (8192, 32))
    return jax.jit(evict, donate_argnums=0), ([cache] * 2, query)


def relative_position_buckets():
    def loss(params, x):
        offset = jnp.arange(1024)[:, None] - jnp.arange(1024)
        bucket = 16 * (offset > 0) + (2 * jnp.log1p(abs(offset))).astype(int)
        bias = params["bias"][bucket].transpose(2, 0, 1)[None]
        q, k, v = jnp.einsum("btd,sdhe->sbthe", x, params["qkv"])
        return mean_square(nn.dot_product_attention(q, k, v, bias))

    params = {"bias": floats((32, 16)), "qkv": array((3, 1024, 16, 64), None, None, "model")}
    return sgd(loss, params, array((32, 1024, 1024), "data"))


def mixture_of_depths():
    def loss(layers, x):
        rows = jnp.arange(len(x))[:, None]
        for router, up, down in layers:
            gate, chosen = lax.top_k(x @ router, 512)
            x = x.at[rows, chosen].add(gate[..., None] * (nn.gelu(x[rows, chosen] @ up) @ down))
        return mean_square(x)

    layer = array((2048,)), array((2048, 8192), None, "model"), array((8192, 2048), "model")
    return sgd(loss, [layer] * 2, array((16, 4096, 2048), "data"))


def eight_bit_adam():
    def step(weight, moments, grad):
        blocks = grad.reshape(-1, 256).astype(jnp.float32)
        m, v = (codes * scale for codes, scale in moments)
        m, v = 0.9 * m + 0.1 * blocks, 0.99 * v + 0.01 * blocks**2
        scales = [(x, abs(x).max(1, keepdims=True) / 127) for x in (m, v)]
        moments = [(jnp.round(x / scale).astype(jnp.int8), scale) for x, scale in scales]
        return weight - 1e-3 * (m * lax.rsqrt(v + 1e-8)).reshape(weight.shape), moments

    moment = array((2**20, 256), "data", dtype=jnp.int8), floats((2**20, 1), "data")
    arguments = floats((16384, 16384), "data"), [moment] * 2, array((16384, 16384), "data")
    return jax.jit(step, donate_argnums=(0, 1)), arguments


def magnitude_pruning():
    def prune(layers):
        threshold = jnp.quantile(jnp.concatenate([abs(w).ravel() for w in layers]), 0.9)
        return [jnp.where(abs(w) > threshold, w, 0) for w in layers]

    return jax.jit(prune, donate_argnums=0), ([floats((4096, 8192), None, "model")] * 3,)


def crop_and_cutmix():
    def crop(image, key):
        top, left, flip = random.randint(key, (3,), 0, 32)
        image = lax.dynamic_slice(image, (top, left, 0), (224, 224, 3)) / 255
        return jnp.where(flip % 2, image[:, ::-1], image)

    def augment(images, key):
        box, crops = random.split(key)
        images = jax.vmap(crop)(images, random.split(crops, len(images)))
        rows, columns = abs(jnp.arange(224) - random.randint(box, (2, 1), 0, 224)) < 48
        return jnp.where((rows[:, None] & columns)[..., None], images[::-1], images)

    return jax.jit(augment), (array((2048, 256, 256, 3), "data", dtype=jnp.uint8), _key())


def gradient_penalty():
    def critic(kernels, x):
        for kernel in kernels:
            x = nn.leaky_relu(_convolve(x, kernel, 2))
        return x.sum()

    def loss(kernels, real, fake):
        slopes = jax.grad(critic, 1)(kernels, (real + fake) / 2)
        penalty = mean_square(jnp.sqrt(jnp.square(slopes).sum((1, 2, 3))) - 1)
        return critic(kernels, fake) - critic(kernels, real) + 10 * penalty

    kernels = [floats((4, 4, *widths)) for widths in [(3, 64), (64, 128), (128, 256)]]
    return sgd(loss, kernels, *[floats((256, 128, 128, 3), "data")] * 2)


def segmentation_with_dice_loss():
    def loss(kernels, images, labels):
        x = nn.relu(_convolve(images, kernels[0], 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        logits = jax.image.resize(_convolve(x, kernels[1]), (*labels.shape, 21), "bilinear")
        guess, truth = nn.softmax(logits), nn.one_hot(labels, 21)
        return -((guess * truth).sum((1, 2)) / (guess + truth).sum((1, 2))).mean()

    batch = floats((32, 513, 513, 3), "data"), integers((32, 513, 513), "data")
    return sgd(loss, [floats((7, 7, 3, 64)), floats((3, 3, 64, 21))], *batch)


def box_suppression():
    def suppress(boxes, scores):
        low, high = jnp.split(boxes[jnp.argsort(-scores)[:3000]], 2, -1)
        sides = jnp.minimum(high[:, None], high) - jnp.maximum(low[:, None], low)
        shared, area = nn.relu(sides).prod(-1), (high - low).prod(-1)
        hides = jnp.triu(shared / (area[:, None] + area - shared) > 0.5, 1)
        return lax.fori_loop(0, 3000, lambda i, keep: keep & ~(hides[i] & keep[i]), area > 0)

    return jax.jit(jax.vmap(suppress)), (
        floats((64, 25200, 4), "data"),
        floats((64, 25200), "data"),
    )


def stereo_cost_volume():
    def loss(kernel, left, right, truth):
        left, right = _convolve(left, kernel, 2), _convolve(right, kernel, 2)
        volume = jax.vmap(lambda shift: left * jnp.roll(right, shift, 2))(jnp.arange(48))
        disparity = jnp.tensordot(jnp.arange(48.0), nn.softmax(volume.mean(-1), 0), 1)
        return abs(disparity - truth).mean()

    image = floats((16, 256, 512, 3), "data")
    return sgd(loss, floats((5, 5, 3, 32)), image, image, floats((16, 128, 256), "data"))


def dynamic_thresholding():
    def sample(kernels, x, prompt):
        def denoise(x, alpha):
            hidden = jnp.tile(_convolve(x, kernels[0]), (2, 1, 1, 1))
            hidden += jnp.concatenate([prompt, 0 * prompt])[:, None, None]
            guided, free = jnp.split(_convolve(nn.silu(hidden), kernels[1]), 2)
            clean = x - alpha * (free + 7.5 * (guided - free))
            limit = jnp.percentile(abs(clean), 99.5, (1, 2, 3), keepdims=True)
            return jnp.clip(clean, -limit, limit) / limit, None

        return lax.scan(denoise, x, jnp.linspace(1, 0, 20))[0]

    kernels = floats((3, 3, 3, 128)), floats((3, 3, 128, 3))
    return jax.jit(sample), (kernels, floats((32, 256, 256, 3), "data"), floats((32, 128), "data"))


def connectionist_temporal_loss():
    def loss(head, frames, labels):
        states = jnp.zeros((len(labels), 201), int).at[:, 1::2].set(labels)
        emitted = jnp.take_along_axis(nn.log_softmax(frames @ head), states[:, None], 2)

        def advance(alpha, emission):
            padded = jnp.pad(alpha, ((0, 0), (2, 0)), constant_values=-1e9)
            paths = jnp.stack([alpha, padded[:, 1:-1], padded[:, :-2]])
            return nn.logsumexp(paths, 0) + emission, None

        return -lax.scan(advance, emitted[:, 0], emitted.swapaxes(0, 1))[0][:, -2:].mean()

    batch = floats((128, 750, 512), "data"), integers((128, 100), "data")
    return sgd(loss, floats((512, 5001)), *batch)


def prioritized_replay():
    def step(frames, priorities, fresh, cursor, key):
        frames = lax.dynamic_update_slice_in_dim(frames, fresh, cursor, 0)
        rows = random.choice(key, len(frames), (512,), p=priorities / priorities.sum())
        return frames, frames[rows[:, None] - jnp.arange(4)].transpose(0, 2, 3, 1) / 255

    frames, fresh = (array((n, 84, 84), "data", dtype=jnp.uint8) for n in (200000, 256))
    arguments = frames, floats((200000,), "data"), fresh, integers(()), _key()
    return jax.jit(step, donate_argnums=0), arguments


def evolution_strategies():
    def step(weight, observations, key):
        noise = lax.with_sharding_constraint(random.normal(key, (1024, 376, 512)), on("data"))
        rewards = jax.vmap(lambda e: jnp.tanh(observations @ (weight + 0.02 * e)).mean())(noise)
        return weight + jnp.tensordot(rewards.argsort().argsort() / 1023 - 0.5, noise, 1)

    return jax.jit(step), (floats((376, 512)), floats((200, 376)), _key())


def embedding_bags_with_row_adagrad():
    def step(table, sums, ids, targets):
        rows, inverse = jnp.unique(ids, return_inverse=True, size=ids.size, fill_value=len(table))
        grads = jax.grad(lambda used: mean_square(used[inverse].sum(1) - targets))(table[rows])
        sums = sums.at[rows].add(jnp.square(grads).mean(1))
        return table.at[rows].add(-0.1 * grads * lax.rsqrt(sums[rows])[:, None]), sums

    state = floats((4_000_000, 128), "model"), floats((4_000_000,), "model")
    batch = integers((16384, 40), "data"), floats((16384, 128), "data")
    return jax.jit(step, donate_argnums=(0, 1)), (*state, *batch)


def pairwise_ranking():
    def loss(params, documents, relevance):
        scores = nn.relu(documents @ params[0]) @ params[1]
        discount = 1 / jnp.log2(2.0 + jnp.argsort(jnp.argsort(-scores)))
        margin, gain, swap = (x[..., None] - x[:, None] for x in (scores, relevance, discount))
        return (nn.relu(gain) * abs(swap) * nn.softplus(-margin)).mean()

    batch = floats((512, 1000, 136), "data"), floats((512, 1000), "data")
    return sgd(loss, (floats((136, 256)), floats((256,))), *batch)


def outer_product_mean():
    def loss(params, alignment, bins):
        left, right = jnp.split(layer_norm(alignment) @ params[0], 2, -1)
        pair = jnp.einsum("bsic,bsjd->bijcd", left, right) / 128
        logits = jnp.tensordot(pair, params[1]).astype(jnp.float32)
        return -_pick(nn.log_softmax(logits + logits.swapaxes(1, 2)), bins).mean()

    batch = array((4, 128, 384, 256), "data", "model"), integers((4, 384, 384), "data")
    return sgd(loss, (array((256, 64)), array((32, 32, 64))), *batch)


def interatomic_force_matching():
    def energy(positions, filters, neighbours):
        distance = jnp.linalg.norm(positions[:, None] - positions[neighbours], axis=-1)
        basis, h = jnp.exp(-((distance[..., None] - jnp.linspace(0, 5, 50)) ** 2)), 1.0
        for radial, mix in filters:
            h = jnp.broadcast_to(h, (len(positions), 128))
            h += nn.silu((h[neighbours] * (basis @ radial)).sum(1) @ mix)
        return h.sum()

    def loss(filters, positions, neighbours, forces):
        slopes = jax.vmap(jax.grad(energy), (0, None, 0))(positions, filters, neighbours)
        return mean_square(slopes + forces)

    vectors, filters = floats((128, 300, 3), "data"), [(floats((50, 128)), floats((128, 128)))] * 2
    return sgd(loss, filters, vectors, integers((128, 300, 32), "data"), vectors)


def saturation_mutagenesis():
    def effects(motifs, sequence, sites, bases):
        mutants = jax.vmap(lambda i, base: nn.one_hot(sequence.at[i].set(base), 4))(sites, bases)
        hits = nn.relu(lax.conv(mutants.swapaxes(1, 2), motifs, (1,), "VALID"))
        return hits.reshape(3000, 300, -1, 2).max(-1).mean(-1)

    edits = integers((3000,), "data")
    return jax.jit(effects), (floats((300, 4, 19)), integers((1000,)), edits, edits)


def spiking_network():
    def loss(params, inputs):
        def fire(state, current):
            voltage = 0.9 * state[0] * (1 - state[1]) + current + state[1] @ params[1]
            smooth = nn.sigmoid(4 * (voltage - 1))
            spikes = smooth + lax.stop_gradient((voltage > 1) - smooth)
            return (voltage, spikes), spikes

        rest = jnp.zeros((512, 1024))
        return mean_square(lax.scan(fire, (rest, rest), inputs @ params[0], unroll=2)[1].mean(0))

    inputs = array((250, 512, 700), None, "data", dtype=bool)
    return sgd(loss, (floats((700, 1024)), floats((1024, 1024))), inputs)


def hash_grid_encoding():
    def level(table, resolution, points):
        corners = jnp.indices((2, 2, 2)).reshape(3, 8).T
        cell, inside = jnp.divmod(points[:, None] * resolution, 1)
        x, y, z = jnp.unstack((cell + corners).astype(jnp.uint32), axis=-1)
        entries = table[(x ^ y * 19349663 ^ z * 83492791) % len(table)]
        return (entries * jnp.where(corners, inside, 1 - inside).prod(-1, keepdims=True)).sum(1)

    def loss(params, points, distances):
        features = jax.vmap(level, (0, 0, None), 1)(params[0], jnp.geomspace(16, 2048, 16), points)
        return mean_square(nn.relu(features.reshape(-1, 32) @ params[1]).sum(1) - distances)

    params = floats((16, 2**19, 2)), floats((32, 64))
    return sgd(loss, params, floats((2**20, 3), "data"), floats((2**20,), "data"))


def integrated_gradients():
    def attribute(kernels, images):
        def score(x):
            return _convolve(nn.gelu(_convolve(x, kernels[0])), kernels[1], 2).max((1, 2)).sum()

        fractions = jnp.linspace(0, 1, 50)
        return images * lax.map(lambda a: jax.grad(score)(a * images), fractions, batch_size=8).sum(
            0
        )

    kernels = floats((3, 3, 3, 64)), floats((3, 3, 64, 64))
    return jax.jit(attribute), (kernels, floats((16, 224, 224, 3), "data"))
