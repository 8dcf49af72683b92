import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from tiny import QUICK, use_partitioner

from shardcheck.lowering.targets import Function
from shardcheck.support.errors import BadInput
from shardcheck.verify.functions import verify_function
from shardcheck.verify.references import save_outputs
from shardcheck.verify.transfers import verify_no_transfers
from shardcheck.verify.verdict import VerifyOptions
from verify import programs_to_verify

CASES = Path(__file__).parents[1] / "programs" / "cases"
PROGRAMS = programs_to_verify.__name__
FAULTS = {"kv_write_past_end": "value", "shard_map_missing_psum": "replica"}
WHOLLY_MANUAL = ("row_parallel_psum_scatter", "shard_map_psum_mixes_tokens")
either_partitioner = pytest.mark.parametrize("partitioner", ["shardy", "gspmd"])


def run(target, partitioner="shardy", **options):
    target = target if ":" in target else f"{PROGRAMS}:{target}"
    with use_partitioner(partitioner):
        return verify_function(Function(target, QUICK, "."), VerifyOptions(**options))


def verify(*args, **options):
    return run(*args, **options)[0]


@either_partitioner
@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.py")))
def test_only_the_wrong_cases_fail(name, partitioner):
    target = f"{CASES / name}.py:build"
    if name in WHOLLY_MANUAL:
        with pytest.raises(BadInput, match="give --reference, or --replicas-only"):
            verify(target, partitioner)
        return
    verdict = verify(target, partitioner)
    assert (verdict.failure and verdict.failure.kind) == FAULTS.get(name)
    assert verdict.passed == (name not in FAULTS)


def test_a_failure_names_the_output_and_the_place():
    failure = verify(f"{CASES}/kv_write_past_end.py:build").failure
    assert (failure.output, failure.index[1]) == ("result", 31)
    assert f"{list(failure.index)}" in failure.message and f"{failure.error:.3g}" in failure.message


def test_code_that_is_wrong_on_every_mesh_needs_a_reference():
    target = f"{CASES}/shard_map_psum_mixes_tokens.py:build"
    verdict = verify(target, reference=f"{PROGRAMS}:every_expert_sees_every_token")
    assert verdict.failure.kind == "value"


@pytest.mark.parametrize(
    ("name", "passes"),
    [("right_by_hand", True), ("dropped_term", False), ("dropped_term_bf16", False)],
)
def test_the_tolerance_passes_rounding_and_fails_a_dropped_term(name, passes):
    assert verify(name, reference=f"{PROGRAMS}:matmul").passed == passes


def test_the_tolerance_can_be_set():
    assert verify("dropped_term", reference=f"{PROGRAMS}:matmul", tolerance=2.0).passed


def test_concrete_arguments_are_taken_as_given():
    verdict, outputs = run("every_kind_of_argument")
    assert verdict.passed
    noise = {each.name: each.whole for each in outputs}["result['x']"] - np.arange(32).reshape(
        8, 4
    ) * 1.5
    assert 0 < np.abs(noise).max() < 5


def test_a_program_that_lowered_itself():
    assert verify("explicit_mesh_lowered").passed


@either_partitioner
def test_the_code_around_a_shard_map_is_run_unsharded(partitioner):
    assert verify("shard_map_in_a_loop", partitioner).passed
    assert verify("wrong_after_shard_map", partitioner).failure.index == (7,)


def test_nan_never_passes():
    failure = verify("square_root_of_negative").failure
    assert (failure.kind, failure.index) == ("nan", (2,))


def test_seeded_values_turn_positive_where_signed_ones_give_nan():
    verdict = verify("square_root")
    assert verdict.passed and "positive" in verdict.notes[1]


def test_saved_outputs(tmp_path):
    saved = str(tmp_path / "outputs.npz")
    save_outputs(saved, run("right_by_hand", replicas_only=True)[1])
    assert verify("right_by_hand", reference=saved).passed
    save_outputs(saved, run("right_by_hand", replicas_only=True)[1][:1])  # With no arguments.
    assert verify("right_by_hand", reference=saved).passed
    assert not verify("right_by_hand", reference=saved, seed=1).passed
    assert verify("square_root", reference=saved).failure.kind == "shape"


def test_saved_outputs_are_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(BadInput, match="cannot read saved outputs"):
        verify("square_root", reference=str(tmp_path / "objects.npy"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("calls_python", {}, "calls back into Python.*--reference"),
        ("too_large", {}, "TiB.*smaller shapes"),
        ("square_root", {"reference": "absent.npz"}, "absent.npz"),
        ("square_root", {"reference": "matmul"}, "neither file.py:name nor"),
        ("square_root", {"reference": f"{PROGRAMS}:matmul"}, "(?s)the reference.*TypeError"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(BadInput, match=message):
        verify(name, **options)


def test_inputs_made_on_each_device_need_no_transfer():
    assert verify_no_transfers(f"{PROGRAMS}:made_on_each_device").passed


@pytest.mark.parametrize("name", ["broadcast_from_one_device", "key_left_on_one_device"])
def test_a_transfer_is_traced_to_its_line(name):
    lines, first = inspect.getsourcelines(getattr(programs_to_verify, name))
    (line,) = (first + i for i, text in enumerate(lines) if "# copies" in text)
    verdict = verify_no_transfers(f"{PROGRAMS}:{name}")
    assert not verdict.passed
    assert re.search(rf"programs_to_verify\.py:{line}$", verdict.failure.source)
