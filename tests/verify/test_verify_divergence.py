"""A failure names the faulty line or, where that cannot be told, says no more than was seen."""

import numpy as np
import pytest
from verify.benchmark_cases import source_line, verify_case

from shardcheck.verify.counterparts import Counterparts
from shardcheck.verify.suspects import DIVERGES

SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "bug", "said"),
    [
        ("layer_norm", "local_mean", "one device's part of a sum"),
        pytest.param("layers", "no_sum", "one device's part of a sum", marks=SLOW),
        pytest.param("mlp", "mean_for_sum", "0.125 times the reference's", marks=SLOW),
        pytest.param("rms_norm", "epsilon", DIVERGES, marks=SLOW),
        pytest.param("gated_mlp", "gathered_backwards", "chosen wrongly", marks=SLOW),
    ],
)
def test_the_faulty_line_is_named(name, bug, said):
    failure = verify_case("faulty_lines", name, bug).failure
    assert f'"{bug}"' in source_line(failure) and said in failure.message


def test_another_way_to_compute_is_not_called_the_fault():
    failure = verify_case("faulty_lines", "low_rank", "scale").failure
    assert DIVERGES not in failure.message
    assert "or after it if the two compute in different ways" in failure.message


def test_a_shared_mask_does_not_make_values_equal():
    theirs, ours = np.random.default_rng(0).normal(size=(2, 1, 64))
    theirs[:, 1:] = ours[:, 1:] = -1e30
    counterparts = Counterparts({"scores": theirs}, 1e-9)
    assert counterparts.find(ours) is None and counterparts.find(theirs)
