"""Saved outputs and NumPy references see faults that are smaller than a step of bfloat16."""

import pytest
from verify.benchmark_cases import run_case, verify_case

from shardcheck.support.errors import BadInput
from shardcheck.verify.experiment import Inconclusive
from shardcheck.verify.references import save_outputs


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("descent", "sum_for_mean"),
        ("master_descent", "sum_for_mean"),
        pytest.param("residual", "mean_for_sum", marks=pytest.mark.slow),
        pytest.param("norm_in_float32", "epsilon", marks=pytest.mark.slow),
        pytest.param("norm_in_float32", "local_variance", marks=pytest.mark.slow),
        pytest.param("embedding", "one_too_many", marks=pytest.mark.slow),
        pytest.param("cache", "one_too_many", marks=pytest.mark.slow),
    ],
)
def test_only_the_right_form_equals_numpy(name, bug):
    right = verify_case("untraced", name)
    assert right.passed, right.summary
    assert verify_case("untraced", name, bug).failure.kind == "value"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bug"),
    [("rotary", "frequencies"), ("mean_gradient", "summed_in_bf16"), ("running_total", "in_bf16")],
)
def test_a_dropped_upcast_shows_against_numpy(name, bug):
    right = verify_case("untraced", name)
    assert right.passed, right.summary
    assert verify_case("untraced", name, bug).failure.kind == "rounding"


def test_a_numpy_reference_may_round():
    assert verify_case("untraced", "rounded_on_the_way").passed


def saved(name, folder):
    path = str(folder / "outputs.npz")
    save_outputs(path, run_case("untraced", name)[1])
    return path


def test_saved_master_weights_show_a_wrong_update(tmp_path):
    reference = saved("master_descent", tmp_path)
    assert verify_case("untraced", "master_descent", reference=reference).passed
    assert not verify_case("untraced", "master_descent", "sum_for_mean", reference=reference).passed


def test_saved_outputs_bring_their_seeded_arguments(tmp_path):
    reference = saved("rounded_on_the_way", tmp_path)
    assert verify_case("untraced", "rounded_on_the_way", reference=reference, seed=1).passed
    with pytest.raises(BadInput, match="was saved for other arguments"):
        verify_case("untraced", "descent", reference=reference)


def test_saved_weights_that_hide_their_update_prove_nothing(tmp_path):
    with pytest.raises(Inconclusive, match="a wrong update would pass too"):
        verify_case("untraced", "descent", "no_update", reference=saved("descent", tmp_path))
