"""On a machine with an H100: compares a compile with no device against one on the device.

One GPU is enough. XLA compiles for eight through the real client, and autotunes on it.
"""

import os

# The CPU comes first, so that programs are lowered on its simulated devices.
os.environ["JAX_PLATFORMS"] = "cpu,cuda"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, product
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import jax
import msgspec
from backend_programs import PROGRAMS
from compare_backends import randomly_sharded

from shardcheck.ir import bindings
from shardcheck.ir.hlo.proto import decode
from shardcheck.lowering import tracing
from shardcheck.lowering.backends import gpu, xla
from shardcheck.lowering.lowered import from_lowered
from shardcheck.lowering.modules import Lowering
from shardcheck.lowering.options import CompileOptions, ModelOptions, Request
from shardcheck.lowering.resolving import resolve
from shardcheck.passes.analyses.reporting import build_report
from shardcheck.passes.options import CheckOptions
from shardcheck.support.errors import CompilerFailure

SHARDINGS = 3
PROCESSES = 6
MATMULS = Path(__file__).parent.parent / "tests" / "programs" / "matmuls.py"
OVERLAP = "xla_gpu_threshold_for_windowed_einsum_mib=0"
QWEN = {"mesh": "model=4", "layers": 2, "sequence_parallel": True}
TARGETS = {
    f"{MATMULS}:gather_then_matmul": {},
    f"{MATMULS}:matmul_then_scatter": {},
    "qwen2.5-7b": QWEN,
}


def summary(report):
    return {
        "collectives": dict(Counter(each["kind"] for each in report["collectives"])),
        "bytes sent": report["totals"]["bytes_sent"],
        "patterns": dict(Counter(each["pattern"] for each in report["collective_matmuls"] or ())),
        "memory": report["memory"]["total"],
    }


def with_no_device(target, model, xla_options):
    words = [
        sys.executable,
        "-c",
        "from shardcheck.tools.cli import main; main()",
        "report",
        target,
    ]
    words += ["--backend=h100", "--stage=optimized", "--format=json", "--timeout=90"]
    words += [f"--xla-option={option}" for option in xla_options]
    for key, value in model.items():
        flag = f"--{key.replace('_', '-')}"
        words.append(flag if value is True else f"{flag}={value}")
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return json.loads(subprocess.run(words, env=hidden, stdout=subprocess.PIPE, check=True).stdout)


@contextmanager
def real_client():
    """Makes shardcheck compile through the real GPU's client."""
    described = gpu.compile_only_client

    def on_the_gpu(options, count):
        devices = described(options, count)[1]
        topology = bindings.xla().get_topology_for_devices(devices)

        def compile(module, _, settings):
            client = jax.devices("cuda")[0].client
            return client.compile(module, topology=topology, compile_options=settings)

        return SimpleNamespace(compile=compile), devices

    with patch.object(gpu, "compile_only_client", on_the_gpu):
        yield


def on_the_device(target, model, xla_options):
    options = CompileOptions(
        backend="h100", stage="optimized", xla_option=xla_options, no_cache=True
    )
    with real_client(), patch.object(tracing, "configure_jax"):
        (module,) = Lowering(resolve(Request(target, ModelOptions(**model), options))).modules
    return msgspec.to_builtins(build_report(module, CheckOptions(), jax.__version__))


def compare_optimized():
    for target, model in TARGETS.items():
        for xla_options in ((), (OVERLAP,)):
            print(Path(target).name, *xla_options)
            for way in (with_no_device, on_the_device):
                print(f"  {way.__name__}: {summary(way(target, model, xla_options))}", flush=True)


def as_text(hlo):
    return bindings.hlo().HloModule.from_serialized_hlo_module_proto(hlo).to_string()


def early_stop_verdict(name, seed):
    """Compares the early stop with what a full compile on the device dumps at that point."""
    function, arguments = randomly_sharded(name, seed)
    options = CompileOptions(backend="h100")
    lowered = from_lowered(jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)))
    early = xla.partition(lowered, options).hlo
    with tempfile.TemporaryDirectory() as folder, real_client():
        dump = (f"xla_dump_to={folder}", "xla_dump_hlo_as_proto=true", "xla_dump_hlo_pass_re=spmd")
        xla.compile_fully(lowered, options, dump)
        file = min(Path(folder).glob("*after_spmd-partitioning*.hlo.pb"))
        full = decode("Dump", file.read_bytes()).module
    return "same" if as_text(early) == as_text(full) else "different"


def early_stop_verdicts(names):
    """XLA aborts on some programs, so they are compiled in a process that can be replaced."""
    start = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    worker, verdicts = start(), []
    for name, seed in product(names, range(SHARDINGS)):
        try:
            verdict, cause = worker.submit(early_stop_verdict, name, seed).result(), ""
        except (CompilerFailure, NotImplementedError) as error:
            verdict, cause = "failed", str(error)[:200]
        except BrokenProcessPool:
            verdict, cause, worker = "failed", "XLA aborted", start()
        if verdict != "same":
            print(f"  {verdict}: {name}, seed {seed} {cause}", flush=True)
        verdicts.append(verdict)
    worker.shutdown()
    return verdicts


def compare_early_stop():
    shares = [list(PROGRAMS)[first::PROCESSES] for first in range(PROCESSES)]
    with ThreadPoolExecutor(PROCESSES) as threads:
        counts = Counter(chain.from_iterable(threads.map(early_stop_verdicts, shares)))
    print(f"the early stop, on {len(PROGRAMS)} programs: {dict(counts)}", flush=True)


if __name__ == "__main__":
    compare_early_stop()
    compare_optimized()
