"""Samplers, simulations, signal processing, statistics, search, graphs and collectives."""

import jax
import jax.numpy as jnp
from jax import lax, nn, random
from jax.experimental import sparse
from jax.experimental.ode import odeint
from jax.sharding import PartitionSpec as P
from shapes import array, floats, gradient, integers, mean_square, mesh

EVERY = "data", "model"


def _keys(count):
    return array((count,), EVERY, dtype=random.key(0).dtype)


def _per_device(function, *specs):
    return jax.jit(jax.shard_map(function, mesh=mesh(), in_specs=specs, out_specs=specs[0]))


def langevin_chains():
    def chain(key, start, features, labels):
        def move(w, key):
            slope = jax.grad(lambda w: nn.log_sigmoid(labels * (features @ w)).sum())(w)
            return (w + 1e-4 * slope + 0.014 * random.normal(key, w.shape),) * 2

        return lax.scan(move, start, random.split(key, 500))[1][100::4]

    arguments = _keys(2048), floats((2048, 300), EVERY), floats((100000, 300)), floats((100000,))
    return jax.jit(jax.vmap(chain, (0, 0, None, None))), arguments


def dirichlet_binomial_draws():
    def draw(key, concentration):
        first, second = random.split(key)
        return random.binomial(second, 1000, random.dirichlet(first, concentration, (256,)))

    return jax.jit(jax.vmap(draw)), (_keys(512), floats((512, 1000), EVERY))


def ising_checkerboard():
    def simulate(key, spins):
        def sweep(i, spins):
            field = sum(jnp.roll(spins, shift, axis) for shift in (1, -1) for axis in (0, 1))
            flip = random.bernoulli(random.fold_in(key, i), jnp.exp(-0.88 * spins * field))
            return jnp.where(flip & (jnp.indices(spins.shape).sum(0) % 2 == i % 2), -spins, spins)

        return lax.fori_loop(0, 100, sweep, spins)

    spins = array((32, 4096, 4096), EVERY, dtype=jnp.int8)
    return jax.jit(jax.vmap(simulate), donate_argnums=1), (_keys(32), spins)


def viterbi_paths():
    def decode(transitions, emissions):
        def forward(best, emission):
            scores = best[:, None] + transitions
            return scores.max(0) + emission, scores.argmax(0)

        best, pointers = lax.scan(forward, emissions[0], emissions[1:])
        return lax.scan(lambda s, back: (back[s], s), best.argmax(), pointers, reverse=True)

    emissions = floats((512, 2000, 256), "data")
    return jax.jit(jax.vmap(decode, (None, 0))), (floats((256, 256)), emissions)


def option_greeks():
    def price(volatility, keys):
        noise = jax.vmap(lambda key: random.normal(key, (252, 5)))(keys)
        paths = jnp.cumprod(1 + volatility * noise / 16, 1).mean(2)
        return (nn.relu(paths.mean(1) - 1) * nn.sigmoid(50 * (1.5 - paths.max(1)))).mean()

    return jax.jit(jax.value_and_grad(price)), (floats((252, 5)), _keys(2**18))


def lattice_boltzmann():
    def step(_, f):
        directions = jnp.indices((3, 3)).reshape(2, 9).T - 1
        density = f.sum(-1, keepdims=True)
        velocity = f @ directions / density
        along, speed = velocity @ directions.T, (velocity**2).sum(-1, keepdims=True)
        weights = 4 / 9 * 0.25 ** abs(directions).sum(1)
        f += 1.7 * (weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * speed) - f)
        return jnp.stack(
            [jnp.roll(f[..., i], (i // 3 - 1, i % 3 - 1), (0, 1)) for i in range(9)], 2
        )

    return jax.jit(lambda f: lax.fori_loop(0, 50, step, f)), (floats((8192, 4096, 9), "data"),)


def particle_mesh_gravity():
    def forces(positions):
        cells = tuple(positions.astype(int).T)
        density = jnp.zeros((384,) * 3).at[cells].add(1)
        k = jnp.meshgrid(*[jnp.fft.fftfreq(384)] * 2, jnp.fft.rfftfreq(384), indexing="ij")
        potential = jnp.fft.rfftn(density) / (sum(each**2 for each in k) + 1e-9)
        return jnp.stack([jnp.fft.irfftn(1j * each * potential)[cells] for each in k], 1)

    return jax.jit(forces), (floats((2**25, 3), EVERY),)


def waveform_inversion():
    def misfit(speed, sources, recorded):
        def advance(fields, observed):
            past, now = fields
            around = sum(jnp.roll(now, shift, axis) for shift in (1, -1) for axis in (1, 2))
            return (now, 2 * now - past + speed**2 * (around - 4 * now)), now[:, 2] - observed

        segment = jax.checkpoint(lambda fields, chunk: lax.scan(advance, fields, chunk))
        return mean_square(lax.scan(segment, (sources, sources), recorded)[1])

    recorded = floats((30, 40, 32, 1001), None, None, EVERY)
    return gradient(misfit, floats((401, 1001)), floats((32, 401, 1001), EVERY), recorded)


def adjoint_oscillators():
    def loss(coupling, phases):
        def rate(phase, _, coupling):
            sin, cos = jnp.sin(phase), jnp.cos(phase)
            return cos * (sin @ coupling) - sin * (cos @ coupling)

        return mean_square(odeint(rate, phases, jnp.linspace(0, 1, 10), coupling))

    return gradient(loss, floats((1024, 1024)), floats((4096, 1024), "data"))


def quantum_circuit():
    def energy(angles, state):
        for angle, qubit in zip(angles, (0, 11, 24), strict=True):
            gate = jnp.cos(angle) * jnp.eye(2) - 1j * jnp.sin(angle) * jnp.eye(2)[::-1]
            state = jnp.einsum("ij,bljr->blir", gate, state.reshape(8, 2**qubit, 2, -1))
        return abs(state[:, :, 0]).sum()

    return gradient(energy, floats((3,)), array((8, 2**25), EVERY, dtype=jnp.complex64))


def wavefunction_laplacian():
    def kinetic(weights, electrons):
        def amplitude(x):
            return jnp.tanh(jnp.tanh(x @ weights[0]) @ weights[1]).sum()

        return jnp.trace(jax.hessian(amplitude)(electrons)) + mean_square(
            jax.grad(amplitude)(electrons)
        )

    weights = floats((90, 512)), floats((512, 512))
    return jax.jit(jax.vmap(kinetic, (None, 0))), (weights, floats((8192, 90), EVERY))


def empirical_tangent_kernel():
    def kernel(weights, x):
        rows = jax.vmap(jax.jacrev(lambda w, x: jnp.tanh(x @ w[0]) @ w[1]), (None, 0))(weights, x)
        return sum(jnp.einsum("aoij,bpij->abop", each, each) for each in rows)

    return jax.jit(kernel), ((floats((784, 256)), floats((256, 10))), floats((256, 784), "data"))


def safeguarded_newton():
    def solve(mean, eccentricity):
        def residual(x):
            return x - eccentricity * jnp.sin(x) - mean

        def refine(x):
            step = residual(x) / jax.grad(residual)(x)
            return x - lax.cond(abs(step) < 1, lambda: step, lambda: jnp.sign(step) / 2)

        return lax.while_loop(lambda x: abs(residual(x)) > 1e-6, refine, mean)

    orbits = floats((32768, 8192), *EVERY), floats((32768,), "data")
    return jax.jit(jax.vmap(jax.vmap(solve, (0, None)))), orbits


def median_filter():
    def despeckle(images):
        patches = lax.conv_general_dilated_patches(images, (5, 5), (1, 1), "SAME")
        return jnp.median(patches, 1)

    return jax.jit(despeckle), (floats((32, 1, 1080, 1920), EVERY),)


def volume_registration():
    def mismatch(flow, moving, fixed):
        grid = jnp.indices(moving.shape) + jax.image.resize(flow, (3, *moving.shape), "cubic")
        return mean_square(jax.scipy.ndimage.map_coordinates(moving, list(grid), 1) - fixed)

    volume = floats((4, 160, 192, 224), "data")
    return jax.jit(jax.vmap(jax.grad(mismatch))), (
        floats((4, 3, 20, 24, 28), "data"),
        volume,
        volume,
    )


def filtered_backprojection():
    def reconstruct(sinogram):
        filtered = jnp.fft.irfft(jnp.fft.rfft(sinogram, 1024) * jnp.fft.rfftfreq(1024))[:, :512]
        axis, angles = jnp.arange(-256.0, 256), jnp.linspace(0, jnp.pi, 360)[:, None, None]
        offsets = axis[:, None] * jnp.cos(angles) + axis * jnp.sin(angles)
        return jax.vmap(jnp.interp, (0, None, 0))(offsets, axis, filtered).sum(0)

    return jax.jit(jax.vmap(reconstruct)), (floats((16, 360, 512), EVERY),)


def bootstrap_quantiles():
    def resample(key, values):
        return jnp.nanquantile(random.choice(key, values, values.shape), jnp.array([0.05, 0.95]))

    return jax.jit(jax.vmap(resample, (0, None))), (_keys(2000), floats((250000,)))


def rank_correlation():
    def spearman(samples):
        return jnp.corrcoef(jax.scipy.stats.rankdata(samples, axis=1))

    return jax.jit(spearman), (floats((8000, 20000), "data"),)


def boosted_tree_histograms():
    def best_splits(bins, nodes, moments):
        def histogram(column):
            return jax.ops.segment_sum(moments, nodes * 256 + column, 64 * 256).reshape(64, 256, 2)

        left = jax.vmap(histogram, 1)(bins).cumsum(2)
        return sum(s[..., 0] ** 2 / (s[..., 1] + 1) for s in (left, left[:, :, -1:] - left)).argmax(
            2
        )

    bins = array((4_000_000, 100), "data", dtype=jnp.uint8)
    return jax.jit(best_splits), (
        bins,
        integers((4_000_000,), "data"),
        floats((4_000_000, 2), "data"),
    )


def suffix_array():
    def double(level, rank):
        later = jnp.roll(rank, -(1 << level))
        order = jnp.lexsort((later, rank))
        differs = (jnp.diff(rank[order]) != 0) | (jnp.diff(later[order]) != 0)
        return rank.at[order].set(jnp.cumulative_sum(differs, include_initial=True))

    text = jax.ShapeDtypeStruct((50_000_000,), jnp.int32)
    return jax.jit(lambda text: lax.fori_loop(0, 26, double, text).argsort()), (text,)


def sparse_page_rank():
    def rank(weights, edges, seeds):
        links = sparse.BCOO((weights, edges), shape=(len(seeds),) * 2)
        return lax.fori_loop(0, 30, lambda _, r: 0.85 * (links @ r) + 0.15 * seeds, seeds)

    graph = floats((2**25,), "data"), integers((2**25, 2), "data")
    return jax.jit(rank), (*graph, floats((2**21, 16), None, "model"))


def all_pairs_shortest_paths():
    def relax(k, distance):
        return jnp.minimum(distance, distance[:, k, None] + distance[k])

    solve = jax.jit(lambda d: lax.fori_loop(0, len(d), relax, d), donate_argnums=0)
    return solve, (floats((30000, 30000), *EVERY),)


def parallel_matrix_recurrence():
    def combine(first, second):
        return second[0] @ first[0], second[0] @ first[1] + second[1]

    steps = floats((64, 8192, 12, 12), None, "data"), floats((64, 8192, 12, 1), None, "data")
    return jax.jit(lambda steps: lax.associative_scan(combine, steps)[1]), (steps,)


def pencil_fourier_transform():
    def transform(block):
        block = lax.all_to_all(jnp.fft.fft(block, axis=2), "model", 2, 1, tiled=True)
        block = lax.all_to_all(jnp.fft.fft(block, axis=1), "data", 1, 0, tiled=True)
        return jnp.fft.fft(block, axis=0)

    return _per_device(transform, P(*EVERY)), (array((768,) * 3, *EVERY, dtype=jnp.complex64),)


def sample_sort():
    def exchange(values):
        values = jnp.sort(values)
        pivots = jnp.sort(lax.all_gather(values[:: 2**21], EVERY, tiled=True))[::8]
        slots = jnp.searchsorted(values, pivots)[:, None] + jnp.arange(2**22)
        ends = jnp.append(slots[1:, 0], len(values))[:, None]
        outgoing = jnp.where(slots < ends, values[slots], jnp.inf)
        return jnp.sort(lax.all_to_all(outgoing, EVERY, 0, 0), axis=None)

    return _per_device(exchange, P(EVERY)), (floats((2**27,), EVERY),)


def halo_exchange_automaton():
    def generation(_, cells):
        above = lax.ppermute(cells[-1:], EVERY, [(i, (i + 1) % 8) for i in range(8)])
        below = lax.ppermute(cells[:1], EVERY, [(i, (i - 1) % 8) for i in range(8)])
        padded = jnp.pad(jnp.vstack([above, cells, below]), ((0, 0), (1, 1)), "wrap")
        count = lax.reduce_window(padded, jnp.uint8(0), lax.add, (3, 3), (1, 1), "VALID")
        return ((count == 3) | (count - cells == 3)).astype(cells.dtype)

    evolve = _per_device(lambda cells: lax.fori_loop(0, 100, generation, cells), P(EVERY))
    return evolve, (array((65536, 32768), EVERY, dtype=jnp.uint8),)
