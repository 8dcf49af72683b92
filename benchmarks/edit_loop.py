"""Times `--watch`, and runs that share their imports, beside compiling by hand."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from measure import HERE, SCRIPTS, Result, Run, in_turn, once

from shardcheck.lowering.script.offline import OFFLINE

_EDITS = 7
_SETTLING_SECONDS = 3
"""After a report, `--watch` prepares its next run, which would slow the compile by hand."""
_MAXTEXT = ("python", "-m", "maxtext.trainers.pre_train.train")
_MAXTEXT_FLAGS = (
    *("model_name=llama3.1-8b", "ici_fsdp_parallelism=16", "ici_tensor_parallelism=4"),
    *("per_device_batch_size=1", "hardware=cpu", "attention=dot_product"),
    *("dataset_type=synthetic", "run_name=check", "base_output_directory=output"),
    *("enable_checkpointing=false", "enable_tensorboard=false", "skip_jax_distributed_system=true"),
    *("enable_goodput_recording=false", "monitor_goodput=false", "log_config=false"),
    *("monitor_step_time_deviation=false", "enable_gcp_goodput_metrics=false", "jax_cache_dir="),
)


def reruns(
    words: tuple[str, ...], edit: Callable[[int], object], by_hand: Callable[[], Run], folder: str
) -> tuple[float, float]:
    """Returns the median seconds from an edit to its report, and of compiling by hand.

    Each edit must change the traffic.
    """
    edit(0)
    command = [SCRIPTS / "shardcheck", "report", "--watch", "--format", "json", *words]
    variables = os.environ | {"SHARDCHECK_CACHE": f"{folder}/cache"}
    with subprocess.Popen(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:

        def rerun() -> Run:
            start = time.perf_counter()
            edit(len(reports))
            reports.append(process.stdout.readline())
            return Run(time.perf_counter() - start, mebibytes=math.nan)

        def by_hand_once_idle() -> Run:
            time.sleep(_SETTLING_SECONDS)
            return by_hand()

        try:
            reports = [process.stdout.readline()]
            theirs, ours = in_turn(by_hand_once_idle, rerun, rounds=_EDITS)
        finally:
            process.terminate()
    sent = {json.loads(each)["totals"]["bytes_sent"] for each in reports}
    assert len(sent) == _EDITS + 1, "a report was stale"
    return ours.seconds, theirs.seconds


def _speed_up(work: str, ours: float, theirs: float, target: float) -> Result:
    ratio = theirs / ours
    line = f"{work}: {ours:.2f} s; {ratio:.2f}x as fast as by hand ({theirs:.2f} s)"
    return line, ratio >= target


def watch() -> Iterator[Result]:
    """Each edit changes the decoder's sequence length, so nothing comes from the cache."""
    source = (HERE / "decoder.py").read_text()
    for name in ("forward", "train"):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "decoder.py")

            def edit(number: int, file: Path = file) -> None:
                file.write_text(source.replace("SEQ = 2, 128", f"SEQ = 2, {128 + 8 * number}"))

            by_hand = partial(once, sys.executable, HERE / "by_hand.py", f"{file}:{name}")
            ours, theirs = reruns((f"decoder.py:{name}",), edit, by_hand, folder)
        yield _speed_up(name, ours, theirs, 2.5)


def maxtext() -> Iterator[Result]:
    """Needs the environment of examples/maxtext."""
    package = find_spec("maxtext")
    if not package or not package.origin:
        sys.exit("the benchmark maxtext needs MaxText; see examples/maxtext")
    base = Path(package.origin).parent / "configs" / "base.yml"
    cases = [
        (f"max_target_length={length}", f"remat_policy={policy}")
        for length, policy in product((1024, 2048, 4096, 8192), ("full", "minimal"))
    ]
    with tempfile.TemporaryDirectory() as folder:
        by_hand = partial(_maxtext_by_hand, folder)

        def edit(number: int) -> None:
            settings = f"base_config: {base}\nmax_target_length: {2048 + 128 * number}\n"
            Path(folder, "run.yml").write_text(settings)

        words = ("--devices", "64", "--", *_MAXTEXT, "run.yml", *_MAXTEXT_FLAGS)
        ours, theirs = reruns(words, edit, partial(by_hand, "run.yml"), folder)
        yield _speed_up("--watch", ours, theirs, 5)

        Path(folder, "shardcheck.toml").write_text(
            "".join(
                f'[[case]]\nname = "case{number}"\nbackend = "cpu"\ndevices = 64\n'
                f"command = {json.dumps([*_MAXTEXT, str(base), *_MAXTEXT_FLAGS, *flags])}\n"
                for number, flags in enumerate(cases)
            )
        )
        gate = once("shardcheck", "gate", "--update", folder=folder)
        theirs = sum(by_hand(str(base), *flags).seconds for flags in cases)
    yield _speed_up(f"8 cases in {gate.mebibytes:.0f} MiB", gate.seconds, theirs, 5)


def _maxtext_by_hand(folder: str, settings_file: str, *flags: str) -> Run:
    topology = ("compile_topology=v6e-64", "compile_topology_num_slices=1")
    script = (sys.executable, HERE / "maxtext_by_hand.py", settings_file)
    return once(*script, *_MAXTEXT_FLAGS, *flags, *topology, folder=folder, **OFFLINE)
