import re
from collections import Counter
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardcheck.support.errors import BadInput
from shardcheck.support.names import fold, in_scope, matches

NAMES = [
    "".join(parts) for parts in product(("", "q2/"), ("layer", "l0"), "01239", ("", "/w1", "/w2"))
]


def unfolded(name):
    """The names that `layer{0..2,5}` stands for, read without the code under test."""
    if not (numbers := re.search(r"\{([\d.,]+)\}", name)):
        return [name]
    runs = ([int(end) for end in run.split("..")] for run in numbers[1].split(","))
    return [name.replace(numbers[0], str(n)) for run in runs for n in range(run[0], run[-1] + 1)]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(NAMES)))
def test_folding_loses_nothing(names):
    groups = fold(names, lambda name: (name,), lambda _: None)
    restored = [name for group in groups for name in unfolded(group.names[0]) * group.each]
    assert Counter(restored) == Counter(names)


def test_the_number_that_varies_is_folded():
    (group,) = fold(range(28), lambda n: (f"qwen2/layer{n}", f"params[{n}]['w2']"), lambda _: None)
    assert group.names == ("qwen2/layer{0..27}", "params[{0..27}]['w2']")


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("params['layers'][*]['up']", True),
        ("layers.*.up", True),
        ("up", True),
        ("*u?*", True),
        ("p", False),
        ("params['layers'][0]['up']", False),
    ],
)
def test_argument_globs(glob, expected):
    assert matches("params['layers'][3]['up']", glob) is expected


def test_a_scope_holds_what_is_inside_it():
    assert in_scope("layer1/mlp", "layer1")
    assert not in_scope("layer10/mlp", "layer1")


@pytest.mark.parametrize("glob", ["layer{0..1,5}", "*{0..1,5}*"])
def test_a_range_matches_whole_numbers(glob):
    assert [n for n in range(16) if in_scope(f"layer{n}/mlp", glob)] == [0, 1, 5]


def test_an_empty_range_is_refused():
    with pytest.raises(BadInput, match=r"\{3..1\} is empty"):
        matches("w1", "w{3..1}")
