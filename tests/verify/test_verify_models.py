import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tiny import CHECKPOINTS, QUICK

from shardcheck.lowering.models.presets import PRESETS
from shardcheck.lowering.models.views import LocalView
from shardcheck.lowering.options import ModelOptions, Request
from shardcheck.lowering.resolving import resolve
from shardcheck.support.errors import BadInput
from shardcheck.verify import dispatch, memory
from shardcheck.verify.meaning.check import MeaningChanged
from shardcheck.verify.models import runnable_step, verify_model
from shardcheck.verify.verdict import VerifyOptions


def verify(folder, random_weights=False, **options):
    request = Request(str(folder), ModelOptions(layers=1, **options), QUICK)
    settings = VerifyOptions(random_weights=random_weights)
    return verify_model(resolve(request), settings)[0]


def test_a_training_step_equals_one_device():
    verdict = verify(CHECKPOINTS / "qwen2", True, mesh="fsdp=2,model=4", mode="train")
    assert verdict.passed
    # The loss, the step count, and each of the 14 weights with its two moments.
    assert verdict.outputs == 2 + 3 * 14


def test_dropped_tokens_are_the_same_on_one_device():
    options = {"mesh": "expert=4,seq=2", "moe": "capacity", "capacity_factor": 0.5}
    assert verify(CHECKPOINTS / "mixtral", plan="manual", **options).passed


def test_megablox_says_what_the_cpu_cannot_run():
    verdict = verify(CHECKPOINTS / "qwen3_moe", mesh="expert=2", moe="megablox", mode="decode")
    assert verdict.passed
    assert re.search("interpret mode.*cannot run ragged_all_to_all", " ".join(verdict.notes))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_plan_that_drops_a_sum_fails(monkeypatch, dtype):
    options = {"mesh": "seq=2", "plan": "manual", "mode": "decode", "dtype": dtype}
    assert verify(CHECKPOINTS / "llama", **options).passed
    # The softmax's sum over the two halves of the cache becomes their maximum.
    monkeypatch.setattr(LocalView, "sum", LocalView.max)
    failure = verify(CHECKPOINTS / "llama", **options).failure
    assert failure.output == "result['logits']"
    assert failure.first.scope.startswith("layer0/att")


@pytest.mark.slow
def test_a_pass_on_a_16_bit_model_has_its_meaning_checked():
    model = ModelOptions(layers=1, mesh="model=2", dtype="bf16")
    options = replace(QUICK, pipeline=("exec=sed s/stablehlo.rsqrt/stablehlo.sqrt/",))
    target = resolve(Request(str(CHECKPOINTS / "llama"), model, options))
    with pytest.raises(MeaningChanged):
        verify_model(target, VerifyOptions())


@pytest.mark.slow
def test_a_16_bit_model_is_also_run_in_float32(monkeypatch):
    model = ModelOptions(layers=1, mesh="seq=2", plan="manual", mode="decode", dtype="bf16")
    target = resolve(Request(str(CHECKPOINTS / "llama"), model, QUICK))
    monkeypatch.setattr(dispatch, "configure_jax", lambda _: None)  # JAX has started.
    assert dispatch.verify(target, VerifyOptions()).passed
    total = LocalView.sum
    monkeypatch.setattr(LocalView, "sum", lambda *args, **kwargs: total(*args, **kwargs) + 0.005)
    verdict = dispatch.verify(target, VerifyOptions())
    assert not verdict.passed and "rounding hides" in verdict.notes[-1]


@pytest.mark.slow
def test_a_16_bit_model_passes_only_on_saved_outputs_that_it_can_prove(monkeypatch, tmp_path):
    def verdict(dtype, **options):
        model = ModelOptions(layers=1, mesh="model=2", dtype=dtype)
        target = resolve(Request(str(CHECKPOINTS / "llama"), model, QUICK))
        return dispatch.verify(target, VerifyOptions(**options))

    monkeypatch.setattr(dispatch, "configure_jax", lambda _: None)  # JAX has started.
    path = str(tmp_path / "outputs.npz")
    for dtype in ("bf16", "f32"):
        assert verdict(dtype, save=path).passed
        assert verdict("bf16", reference=path).passed
    np.savez(path, **{name: 1.002 * each for name, each in np.load(path).items()})
    with pytest.raises(BadInput, match="it differs in float32 too"):
        verdict("bf16", reference=path)


def test_a_model_too_large_is_refused_with_options_that_fit(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 64 << 30)
    config = PRESETS["qwen2.5-7b"]
    with pytest.raises(BadInput, match=r"would fit: --layers \d+$") as refusal:
        runnable_step(config, ModelOptions(), QUICK)
    layers = int(str(refusal.value).split()[-1])
    assert runnable_step(config, ModelOptions(layers=layers), QUICK).layout.config.layers == layers
    with pytest.raises(BadInput, match="would fit"):
        runnable_step(config, ModelOptions(layers=layers + 1), QUICK)


NAME = "model.layers.0.self_attn.k_proj.weight"


def edit_tensors(change):
    def edit(folder):
        tensors = load_file(folder / "model.safetensors")
        change(tensors)
        save_file(tensors, folder / "model.safetensors")

    return edit


def index_of(file):
    def edit(folder):
        (folder / "model.safetensors").rename(folder.parent / "outside.safetensors")
        (folder / "model.safetensors.index.json").write_text(
            json.dumps({"weight_map": {NAME: file}})
        )

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_tensors(lambda t: t.pop(NAME)), f"has no tensor {NAME}"),
        (
            edit_tensors(lambda t: t.update({NAME: t[NAME][:8]})),
            r"is \[8, 32\].*implies \[16, 32\]",
        ),
        (edit_tensors(lambda t: t.update({NAME: t[NAME].astype(np.int8)})), "is I8"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "cannot read .* as safetensors"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickled"),
        (index_of("absent.safetensors"), "absent.safetensors', which is not a file beside it"),
        (index_of("../outside.safetensors"), "not a file beside it"),
    ],
)
def test_a_damaged_checkpoint_names_the_cause(tmp_path, damage, message):
    folder = shutil.copytree(CHECKPOINTS / "qwen2", tmp_path / "model")
    damage(folder)
    with pytest.raises(BadInput, match=message):
        verify(folder, mesh="model=2")
