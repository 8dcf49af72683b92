"""The expected axes are those over which an H100's compile differs from the CPU's."""

import runpy
import sys
from functools import partial

import jax
import jax.numpy as jnp
import pytest
from harness import PARTITIONERS, PROGRAMS, ROOT, run
from jax import lax
from jax.sharding import PartitionSpec as P

from shardcheck.lowering import jax_internals, stages, tracing
from shardcheck.lowering.options import CompileOptions
from shardcheck.passes.analyses.backend_dependence import backend_dependent_ops

SAMPLES = runpy.run_path(str(PROGRAMS / "backend_dependent.py"))
array, mesh, write = SAMPLES["array"], SAMPLES["mesh"], SAMPLES["write"]


def listed(function, *arguments, partitioner="shardy", **options):
    with jax_internals.using_partitioner(partitioner):
        lowered = tracing.from_lowered(jax.jit(function).lower(*arguments))
    return backend_dependent_ops(stages.at_stage(lowered, CompileOptions(**options)))


def summary(function, *arguments, **options):
    return [(each.op, each.axes) for each in listed(function, *arguments, **options)]


def cache_arguments(*spec):
    return array((8, 64, 16), *spec), array((), dtype=jnp.int32), array((8, 16), spec[0])


@pytest.mark.parametrize("partitioner", PARTITIONERS)
@pytest.mark.parametrize(
    ("name", "op", "axis"),
    [
        ("cache_write", "scatter", "model"),
        ("cache_read", "gather", "model"),
        ("top_k", "top_k", "model"),
        ("approx_max_k", "approx_top_k", "model"),
        ("cumsum", "cumsum", "model"),
        ("ragged_dot", "ragged_dot", "data"),
    ],
)
def test_ops_that_differ_are_listed(name, op, axis, partitioner):
    function, arguments = SAMPLES[name]()
    (found,) = listed(function, *arguments, partitioner=partitioner)
    assert found.op == op
    assert axis in found.axes


@pytest.mark.parametrize("stage", ["partitioned", "optimized"])
def test_an_op_has_its_place(stage):
    def decode(cache, position, new):
        return lax.fori_loop(0, position, lambda i, carried: write(carried, i, new), cache)

    (found,) = listed(decode, *cache_arguments("data", "model"), stage=stage)
    assert (found.op, found.scope, found.phase, found.in_loop) == (
        "scatter",
        "cache",
        "forward",
        True,
    )
    assert found.source.startswith("backend_dependent.py:")
    assert "model" in found.axes


def test_ops_whose_dimension_is_whole_are_spared():
    assert summary(write, *cache_arguments("data", None, "model")) == []
    assert summary(partial(jnp.cumsum, axis=1), array((16, 64), "data")) == []
    assert summary(partial(lax.top_k, k=2), array((16, 64))) == []


@pytest.mark.parametrize("stride", [1, 2])
def test_sum_pooling_is_no_cumsum(stride):
    def pool(x):
        pooled = lax.reduce_window(x, 0.0, lax.add, (2, 1), (stride, 1), "VALID")
        return lax.with_sharding_constraint(pooled, array(()).sharding)

    assert summary(pool, array((64, 16), None, "model")) == []


def test_one_index_on_each_device_is_not_one_index():
    tokens = array((2,), "data", dtype=jnp.int32)
    assert summary(lambda table, ids: table[ids], array((64, 16), "model"), tokens) == []


@pytest.mark.parametrize("partitioner", PARTITIONERS)
def test_a_full_shard_map_is_spared(partitioner):
    spec = P("data", "model")
    body = jax.jit(lambda x: lax.approx_max_k(x, 2)[0])
    function = jax.shard_map(body, mesh=mesh(), in_specs=spec, out_specs=spec)
    assert summary(function, array((16, 64), *spec), partitioner=partitioner) == []


def test_a_partial_shard_map_spares_only_its_axes():
    spec = P("data")
    function = jax.shard_map(
        write, mesh=mesh(), in_specs=(spec, P(), spec), out_specs=spec, axis_names={"data"}
    )
    assert summary(function, *cache_arguments("data", "model")) == [("scatter", ["model"])]


def test_a_branch_for_another_platform_could_use_any_axis():
    function = partial(lax.platform_dependent, cpu=lambda x: x, default=jnp.flip)
    assert summary(function, array((16, 16), "data")) == [("platform_dependent", ["data", "model"])]
    assert summary(jnp.diagonal, array((16, 16))) == []


@pytest.mark.cuda
def test_no_difference_on_an_h100_is_missed():
    chosen = ["-kone index", "-kragged", "-kouter", "-ksum of", "-kzeros", "-ktransposes"]
    done = run(
        sys.executable, ROOT / "benchmarks" / "compare_backends.py", "--shardings=4", *chosen
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[-4]) > 0, "no program differed"


def test_attention_is_listed_only_with_a_gradient_or_a_dimension_of_one():
    def attend(q, k, v):
        return jax.nn.softmax(q @ k.swapaxes(-1, -2)) @ v

    def ops(function, queries=16):
        keys = array((8, 8, 16, 8), None, None, None, "model")
        q = array((8, 8, queries, 8), None, None, None, "model")
        return {op for op, _ in summary(function, q, keys, keys)}

    assert ops(attend) == set()
    assert ops(attend, queries=1) == {"dot_general"}
    assert ops(jax.grad(lambda *inputs: attend(*inputs).sum())) == {"dot_general"}
