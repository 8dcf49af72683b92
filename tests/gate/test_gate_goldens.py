import os
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from gate_samples import collective, gather, sample

from shardcheck.gate.facts_golden import FactsGolden
from shardcheck.gate.golden import Observation
from shardcheck.gate.text_golden import TextGolden
from shardcheck.passes.report import Tensor
from shardcheck.support.errors import BadInput
from shardcheck.tools.render.problems import problem_text

FORMATS = Path(__file__).with_name("formats")
PIECES = ["layer", "/", "{", "}", "{0..2}", "{nul}", "0", "07", "1", "12", "..", ",", '"', "\\"]
PIECES += ["\0", "\n", "\x7f", "\u2028", "é", "<<<<<<< ", "#2", "[", "]"]
FACTS = ["// fact: device order 0,1,2,...", "// fact: compiler options []"]
TEXT = "module {\n  a\n  b\n}\n"


@pytest.fixture(params=[FactsGolden, TextGolden])
def golden(request, tmp_path):
    return request.param(tmp_path / "golden" / f"case{request.param.suffix}")


@pytest.fixture
def facts(tmp_path):
    golden = FactsGolden(tmp_path / "case.toml")
    golden.update([seen()])
    return golden


def seen(jax="0.10.2", extra=0):
    """The sample, with `extra` more collectives and lines."""
    report = sample(jax=jax, collectives=sample().collectives + [collective(scope="head")] * extra)
    return Observation(report, TEXT.replace("  b\n", "  c\n" * extra or "  b\n"))


def random_report(rng):
    def name(layer):
        return "".join(rng.choice([*PIECES, *[str(layer)] * 8]) for _ in range(rng.randrange(5)))

    def in_layers(make):
        made = []
        for seed in (rng.random() for _ in range(rng.randrange(5))):
            for layer in rng.choices(range(14), k=rng.randrange(1, 12)):
                state = rng.getstate()
                rng.seed(seed)
                made.append(make(layer))
                rng.setstate(state)
        return made

    def make_collective(layer):
        return collective(
            scope=name(layer),
            argument=name(layer) or None,
            axes=[name(0)],
            operands=["f32[2,3]"] * rng.randrange(3),
            executions=rng.choice([None, 0, 1, 7]),
            in_loop=rng.random() < 0.5,
            phase=rng.choice(["forward", "backward"]),
        )

    def make_tensor(layer):
        sharding = rng.choice([None, [], [[name(0)], []]])
        return Tensor(name(layer), "f32[2,3]", sharding, 0, ("data",) * rng.randrange(2))

    return sample(
        mesh={name(0): 2, "model": rng.choice([2, 4])},
        collectives=in_layers(make_collective),
        arguments=in_layers(make_tensor),
        results=in_layers(make_tensor),
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_facts_come_back_exactly_under_each_release(tmp_path, seed):
    rng, golden = random.Random(seed), FactsGolden(tmp_path / "case.toml")
    all_seen = [Observation(replace(random_report(rng), jax=f"0.1{n}.0")) for n in range(3)]
    golden.update(all_seen)
    assert golden.read().records == {each.report.jax: golden.content(each) for each in all_seen}
    assert [golden.check(each).problem for each in all_seen] == [None] * 3
    written = golden.path.read_bytes()
    golden.path.unlink()
    for each in all_seen:
        rng.shuffle(each.report.collectives)
    golden.update(all_seen[::-1])
    assert golden.path.read_bytes() == written


@pytest.mark.parametrize("seed", range(20))
def test_any_text_comes_back_exactly_under_each_release(tmp_path, seed):
    rng, golden = random.Random(seed), TextGolden(tmp_path / "case.mlir")
    lines = ["a", "b", "c", "", "// +x", "// @@ after line 1, remove 1"]
    texts = {f"0.1{n}.0": [*rng.choices(lines, k=rng.randrange(12)), str(n)] for n in range(3)}
    golden.update([Observation(sample(jax=jax), "\n".join(text)) for jax, text in texts.items()])
    assert golden.read().records == {jax: [*text, *FACTS] for jax, text in texts.items()}


def test_equal_layers_are_one_line_with_no_source(facts):
    text = facts.path.read_text()
    assert text.count("all_gather") == 1
    assert """scope = "layer{0..2}/mlp", argument = "params[{0..2}]['w']\"""" in text
    assert "m.py" not in text


def test_every_format_that_was_ever_written_opens(golden):
    for number in range(1, golden.format + 1):
        old = type(golden)(FORMATS / f"format{number}{golden.suffix}")
        assert old.check(seen()).problem is None
        assert old.check(seen("0.12.2", extra=1)).problem is None
        assert old.check(seen(extra=1)).problem


def test_a_missing_golden_fails_and_is_not_created(golden):
    assert "missing" in golden.check(seen()).problem.summary
    assert not golden.path.parent.exists()


def test_one_golden_serves_the_releases_that_agree(golden):
    golden.update([seen("0.12.0.1")])
    written = golden.path.read_bytes()
    for jax in ("0.10.2", "0.12.2"):
        assert golden.check(seen(jax)).problem is None
        assert golden.check(seen(jax, extra=1)).problem
        assert golden.update([seen(jax)]) is None
    assert golden.path.read_bytes() == written


def test_a_release_that_differs_adds_only_its_difference(golden):
    golden.update([seen()])
    before = golden.path.read_text()
    assert golden.update([seen("0.12.0.1", extra=1)]) == ["0.10.2"]
    after = golden.path.read_text()
    assert after.startswith(before)
    assert len(after.splitlines()) - len(before.splitlines()) <= 6
    assert golden.check(seen()).problem is None
    assert golden.check(seen(extra=1)).problem
    for later in ("0.12.0.1", "0.12.2"):
        assert golden.check(seen(later, extra=1)).problem is None
        assert golden.check(seen(later)).problem


def test_an_update_keeps_what_other_releases_hold(golden):
    golden.update([seen(), seen("0.12.2", extra=1)])
    assert golden.update([seen(extra=2)]) == ["0.12.2"]
    assert golden.check(seen("0.12.2", extra=1)).problem is None
    golden.update([seen("0.12.2", extra=2)])
    assert list(golden.read().records) == ["0.10.2"]
    golden.update([seen("0.12.2", extra=3)], forget_others=True)
    assert list(golden.read().records) == ["0.12.2"]


def test_a_release_in_the_middle_may_differ_alone(golden):
    golden.update([seen("0.12.2")])
    all_seen = [seen(), seen("0.12.0.1", extra=1), seen("0.12.2")]
    golden.update(all_seen)
    assert [golden.check(each).problem for each in all_seen] == [None] * 3


def test_an_interrupted_update_leaves_the_old_golden(golden, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    golden.update([seen()])
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        golden.update([seen(extra=1)])
    assert golden.check(seen()).problem is None
    assert list(golden.path.parent.iterdir()) == [golden.path]


def test_a_bom_and_crlf_read_the_same(golden):
    golden.update([seen(), seen("0.12.2", extra=1)])
    records = golden.read().records
    golden.path.write_bytes(b"\xef\xbb\xbf" + golden.path.read_bytes().replace(b"\n", b"\r\n"))
    assert golden.read().records == records


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace("\n", "\n<<<<<<< HEAD\n", 1), ":2: a merge marker"),
        (lambda text: re.sub(r"format = \d", "format = 99", text), r":\d: format 99 is newer"),
        (lambda text: "", "not a golden"),
    ],
)
def test_a_bad_golden_is_refused_and_not_overwritten(golden, damage, cause):
    golden.update([seen()])
    golden.path.write_text(damaged := damage(golden.path.read_text()))
    with pytest.raises(BadInput, match=f"case.*{cause}"):
        golden.update([seen(extra=1)])
    assert golden.path.read_text() == damaged


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bytes = 768", 'bytes = "x"', r"collectives\[1\].bytes"),
        ("results = [", "result = [", "unknown field `result`"),
        ("results = [", "results = [[", "end of document"),
        ("{0..2}", "{0..999999999}", "longer than"),
        ("layer{0..2}", "layer{0..3}", "differ"),
        ("768 }", "768, count = 999999999 }", "more than"),
    ],
)
def test_damaged_facts_name_their_place(facts, old, new, cause):
    facts.path.write_text(facts.path.read_text().replace(old, new))
    with pytest.raises(BadInput, match=cause):
        facts.read()


@pytest.mark.parametrize(
    "change",
    [
        {"axes": ["model"]},
        {"results": ["f32[8,32]"]},
        {"executions": 2},
        {"in_loop": True},
        {"asynchronous": True},
        {"phase": "backward"},
        {"scope": "head"},
        {"argument": "params[1]['w']"},
    ],
)
def test_each_fact_of_a_collective_is_compared(facts, change):
    changed = sample(collectives=[gather(0, **change), *sample().collectives[1:]])
    problem = facts.check(Observation(changed)).problem
    assert "m.py:7" in problem_text(problem)
    assert problem.source == ("/project/m.py", 7)


def test_renames_pass_but_hide_nothing(facts):
    def renamed(text):
        return text and text.replace("params", "weights").replace("layer", "Block_")

    usual = sample()
    report = sample(
        arguments=[replace(each, name=renamed(each.name)) for each in usual.arguments],
        collectives=[
            replace(each, scope=renamed(each.scope), argument=renamed(each.argument))
            for each in usual.collectives
        ],
        scopes=tuple(map(renamed, usual.scopes)),
    )
    assert facts.check(Observation(report)).problem is None
    unsharded = [replace(report.arguments[0], sharding=[[], []]), *report.arguments[1:]]
    assert facts.check(Observation(replace(report, arguments=unsharded))).problem
    assert facts.check(Observation(replace(report, collectives=report.collectives[1:]))).problem
    assert facts.check(Observation(replace(report, scopes=report.scopes + usual.scopes))).problem


@pytest.mark.parametrize("number", [1, 2])
def test_an_older_record_stays_until_its_own_release_updates(golden, number):
    golden.path.parent.mkdir()
    golden.path.write_bytes((FORMATS / f"format{number}{golden.suffix}").read_bytes())
    newer = golden.read().records["0.12.2"]
    assert golden.update([seen()]) == ["0.12.2"]
    assert golden.read().records == {"0.10.2": golden.content(seen()), "0.12.2": newer}
    assert golden.check(seen()).notes == ()
    outcome = golden.check(seen("0.12.2", extra=1))
    assert not outcome.problem and f"format {number}" in outcome.notes[0]
    assert golden.check(seen("0.12.2")).problem


def test_both_kinds_record_donation_and_the_device_order(golden):
    golden.update([seen()])
    donated = [replace(each, donated=True) for each in sample().arguments]
    for change in ({"arguments": donated}, {"device_order": (1, 0, 2, 3, 4, 5, 6, 7)}):
        assert golden.check(Observation(sample(**change), TEXT)).problem


@pytest.mark.parametrize(
    "change",
    [
        {"host_transfers": (collective(kind="load_from_host", axes=[]),)},
        {"compiler_options": ("xla_gpu_enable_triton_gemm=false",)},
        {"arguments": [replace(each, memory_layout="{0,1}") for each in sample().arguments]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_both_kinds_record_what_format_2_lacks(golden, change):
    changed = Observation(sample(**change), TEXT)
    assert not type(golden)(FORMATS / f"format2{golden.suffix}").check(changed).problem
    golden.update([seen()])
    assert golden.check(changed).problem
    golden.update([seen(), Observation(sample(jax="0.12.2", **change), TEXT)])
    assert golden.check(seen("0.12.2")).problem
    assert not golden.check(Observation(sample(jax="0.12.2", **change), TEXT)).problem
