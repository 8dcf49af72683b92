"""Partitions small programs for the CPU and for another back end, and compares their collectives.

    python benchmarks/compare_backends.py [--backend h100] [--shardings 12] [-k TEXT] [--verbose]

Each program gets random shardings of its arguments. If the other back end sends more over a mesh
axis by any kind of collective, `backend_dependent_ops` must name that axis. The columns count:

    same      equal collectives, and no op listed
    less      the other back end only sends less, and no op listed
    found     different collectives, and the axes named
    missed    the other back end sends more over an axis that was not named; the script exits 1
    needless  equal collectives, yet an op listed
    failed    a back end refused the program

It needs the `cuda` extra, unless the back end is `tpu`, which compares only JAX's lowering rules.
"""

import argparse
import multiprocessing
import random
import sys
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import jax
from backend_programs import PROGRAMS
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from shardcheck.lowering import stages, tracing
from shardcheck.lowering.options import CompileOptions
from shardcheck.passes.analyses.backend_dependence import backend_dependent_ops
from shardcheck.support.errors import CompilerFailure

MESH = {"a": 2, "b": 4}
COLUMNS = ("same", "less", "found", "missed", "needless", "failed")


def random_spec(shape, chance):
    """Puts each mesh axis on a dimension that it divides, or on none."""
    spec = [None] * len(shape)
    for axis, size in MESH.items():
        free = [d for d, length in enumerate(shape) if spec[d] is None and length % size == 0]
        if free and chance.random() < 0.7:
            spec[chance.choice(free)] = axis
    return PartitionSpec(*spec)


def partitioned(function, arguments, backend):
    options = CompileOptions(backend=backend)
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=(options.platform,))
    return stages.at_stage(tracing.from_lowered(lowered), options)


def traffic(module):
    """The bytes that a device sends, by kind of collective and mesh axes."""
    sent = Counter()
    for each in module.program.collectives:
        axes = tuple(sorted({axis.name for axis in each.axes}))
        sent[each.kind, axes] += each.bytes_sent * (each.executions or 1)
    return dict(sent)


def randomly_sharded(name, seed):
    """One of the programs, and its abstract arguments."""
    function, *types = PROGRAMS[name]
    chance = random.Random(f"{name} {seed}")
    mesh = jax.make_mesh(tuple(MESH.values()), tuple(MESH), (AxisType.Auto,) * len(MESH))
    specs = [random_spec(shape, chance) for shape, _ in types]
    arguments = [
        jax.ShapeDtypeStruct(shape, dtype, sharding=NamedSharding(mesh, spec))
        for (shape, dtype), spec in zip(types, specs, strict=True)
    ]
    return function, arguments


def compare(name, seed, backend):
    """One of COLUMNS, and the details."""
    function, arguments = randomly_sharded(name, seed)
    on_cpu = partitioned(function, arguments, None)
    cpu, other = traffic(on_cpu), traffic(partitioned(function, arguments, backend))
    more = {axis for key in other if other[key] > cpu.get(key, 0) for axis in key[1]}
    ops = backend_dependent_ops(on_cpu)
    named = {axis.partition(":")[0] for op in ops for axis in op.axes}
    if cpu == other:
        verdict = "needless" if named else "same"
    elif not more <= named:
        verdict = "missed"
    else:
        verdict = "found" if named else "less"
    listed = {op.op: op.axes for op in ops}
    specs = [tuple(each.sharding.spec) for each in arguments]
    return verdict, f"{specs} cpu={cpu} {backend}={other} named={listed}"


def start_worker(partitioner):
    """XLA aborts on some programs, so they are compiled in a process that can be replaced."""
    options = CompileOptions(partitioner=partitioner)
    context = multiprocessing.get_context("fork")
    return ProcessPoolExecutor(1, context, tracing.configure_jax, (options,))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--backend", default="h100")
    parser.add_argument("--partitioner", default="shardy")
    parser.add_argument("--shardings", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-k", action="append", help="only programs with this text in their name")
    parser.add_argument("--verbose", action="store_true", help="show needless and failed too")
    flags = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")

    worker, totals = start_worker(flags.partitioner), Counter()
    print(f"{'':32}" + "".join(f"{column:>10}" for column in COLUMNS))
    for name in PROGRAMS:
        if flags.k and not any(text in name for text in flags.k):
            continue
        results = []
        for seed in range(flags.seed, flags.seed + flags.shardings):
            try:
                results.append(worker.submit(compare, name, seed, flags.backend).result())
            except (CompilerFailure, NotImplementedError) as error:
                results.append(("failed", str(error)[:200]))
            except BrokenProcessPool:
                results.append(("failed", "XLA aborted"))
                worker = start_worker(flags.partitioner)
        counts = Counter(verdict for verdict, _ in results)
        totals += counts
        print(f"{name:32}" + "".join(f"{counts[column]:10}" for column in COLUMNS), flush=True)
        for verdict, details in dict.fromkeys(results):
            if verdict == "missed" or (flags.verbose and verdict in ("needless", "failed")):
                print(f"    {verdict}: {details}")
    print(f"{'total':32}" + "".join(f"{totals[column]:10}" for column in COLUMNS))
    sys.exit(1 if totals["missed"] else 0)


if __name__ == "__main__":
    main()
