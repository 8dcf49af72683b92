"""Saved outputs and NumPy references see faults that are smaller than a step of bfloat16."""

import numpy as np
import pytest
from verify.benchmark_cases import run_case, verify_case

from shardcheck.support.errors import BadInput
from shardcheck.verify.experiment import Inconclusive
from shardcheck.verify.inputs.domains import Domain
from shardcheck.verify.inputs.indices import IndexRange
from shardcheck.verify.inputs.seeding import Argument
from shardcheck.verify.reference_cases import with_padding_of
from shardcheck.verify.references import save_outputs

TABLE = np.sqrt(np.arange(1.0, 201.0))


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("descent", "sum_for_mean"),
        pytest.param("residual", "mean_for_sum", marks=pytest.mark.slow),
        pytest.param("norm_in_float32", "epsilon", marks=pytest.mark.slow),
        pytest.param("norm_in_float32", "local_variance", marks=pytest.mark.slow),
        pytest.param("embedding", "one_too_many", marks=pytest.mark.slow),
        pytest.param("cache", "one_too_many", marks=pytest.mark.slow),
        pytest.param("padded_loss", "no_mask", marks=pytest.mark.slow),
        pytest.param("capped_logits", "no_limit", marks=pytest.mark.slow),
        pytest.param("capped_logits", "other_limit", marks=pytest.mark.slow),
        ("in_place", "sum_for_mean"),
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


def test_a_reference_that_rounds_on_the_way_needs_a_tolerance():
    with pytest.raises(Inconclusive, match=r"give --tolerance 0\.016$"):
        verify_case("untraced", "rounded_on_the_way")
    assert verify_case("untraced", "rounded_on_the_way", tolerance=0.016).passed


def test_a_reference_that_rounds_still_fails_a_wrong_update():
    assert verify_case("untraced", "master_descent", "sum_for_mean").failure.kind == "value"


def saved(name, folder, with_program=False):
    path = str(folder / "outputs.npz")
    _, outputs = run_case("untraced", name, save=path if with_program else None, tolerance=0.016)
    save_outputs(path, outputs)
    return path


ROUNDED_RESIDUAL = """
from untraced import BF16, residual_reference

def reference(*arrays):
    return residual_reference(*arrays).astype(BF16)
"""


@pytest.mark.parametrize("source", ["numpy", "saved"])
def test_a_fault_within_the_tolerance_of_bfloat16_does_not_pass(source, tmp_path):
    (tmp_path / "rounded.py").write_text(ROUNDED_RESIDUAL)
    numpy_code = f"{tmp_path / 'rounded.py'}:reference"
    reference = saved("residual", tmp_path) if source == "saved" else numpy_code
    assert verify_case("untraced", "residual", reference=reference).passed
    with pytest.raises(Inconclusive, match="a small fault and the"):
        verify_case("untraced", "residual", "mean_for_sum", reference=reference)
    stated = verify_case(
        "untraced", "residual", "mean_for_sum", reference=reference, tolerance=2**-6
    )
    assert stated.passed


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bug", "kind"),
    [
        ("descent", "no_update", "value"),
        ("norm_in_float32", "epsilon", "value"),
        ("padded_loss", "padding_counted", "value"),
        ("running_total", "in_bf16", "rounding"),
    ],
)
def test_the_saved_program_shows_what_its_outputs_hide(name, bug, kind, tmp_path):
    reference = saved(name, tmp_path, with_program=True)
    right = verify_case("untraced", name, reference=reference)
    assert right.passed, right.summary
    assert verify_case("untraced", name, bug, reference=reference).failure.kind == kind


def resaved(path, change):
    arrays = dict(np.load(path))
    change(arrays)
    np.savez(path, **arrays)


def test_saved_outputs_count_even_if_their_program_agrees(tmp_path):
    reference = saved("in_place", tmp_path, with_program=True)
    resaved(reference, lambda arrays: arrays.update(result=-arrays["result"]))
    assert not verify_case("untraced", "in_place", reference=reference).passed


def test_a_saved_program_is_not_used_with_other_arguments(tmp_path):
    reference = saved("in_place", tmp_path, with_program=True)
    # The mean is the same.
    resaved(reference, lambda each: each.update(seeded_argument_1=each["seeded_argument_1"][::-1]))
    verdict = verify_case("untraced", "in_place", reference=reference)
    assert verdict.passed and "had other arguments" in verdict.notes[-1]


@pytest.mark.parametrize(
    ("reference", "padding"),
    [
        (lambda ids: TABLE[ids], None),
        (lambda ids: TABLE[ids] + ids, None),
        (lambda ids: TABLE[ids.clip(0)], None),
        (lambda ids: TABLE[ids] * (ids != -100), -100),
        (lambda ids: TABLE[ids] * (ids != -1), -1),
    ],
)
def test_padding_is_tried_only_if_numpy_code_looks_for_it(reference, padding):
    ids = Argument((8,), np.dtype(np.int32), Domain(indices=IndexRange(len(TABLE))))
    (found,) = with_padding_of(lambda inputs: [reference(*inputs)], [ids], [None], 0)
    assert found.domain.padding == padding
