"""`shardcheck verify` as a user calls it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TESTS = Path(__file__).parents[1]
PROGRAMS = "verify/programs_to_verify.py"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def verify(*words):
    command = [sys.executable, "-c", "from shardcheck.tools.cli import main; main()", "verify"]
    return subprocess.run([*command, *map(str, words)], cwd=TESTS, capture_output=True, text=True)


def test_a_wrong_program_exits_1():
    done = verify("programs/cases/shard_map_missing_psum.py:build")
    assert done.returncode == 1
    assert done.stdout.startswith("FAILED: result should be equal on devices 0 and 1")


def test_a_transfer_exits_1_with_its_line():
    done = verify(f"{PROGRAMS}:broadcast_from_one_device", "--no-transfers")
    assert done.returncode == 1
    assert f"{PROGRAMS}:" in done.stdout and "jax.device_put(x, on())" in done.stdout


def test_a_key_on_the_host_is_not_on_a_device():
    assert verify(f"{PROGRAMS}:key_on_the_host", "--no-transfers").returncode == 0


def test_a_checkpoint_passes_and_saves_its_outputs(tmp_path):
    folder = TESTS / "lowering" / "models" / "checkpoints" / "qwen2"
    done = verify(folder, "--mesh", "model=2", "--save", tmp_path / "out.npz", "--format", "json")
    assert (done.returncode, done.stderr) == (0, "")
    assert "the checkpoint's weights" in json.loads(done.stdout)["notes"][0]
    assert np.load(tmp_path / "out.npz")["result"].shape == (2, 16, 40)


@pytest.mark.slow
def test_a_prompt_is_continued_as_transformers_would(tmp_path):
    folder = shutil.copytree(
        TESTS / "lowering" / "models" / "checkpoints" / "mistral", tmp_path / "model"
    )
    words = {"type": "WordLevel", "vocab": {f"w{i}": i for i in range(40)}, "unk_token": "w0"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": words}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), "utf-8-sig")
    expected = np.load(folder / "expected.npz")
    prompt = " ".join(f"w{token}" for token in expected["tokens"][0])
    options = ("--mesh", "seq=2,model=2", "--plan", "manual", "--format", "json")
    done = verify(folder, "--prompt", prompt, "--new-tokens", 5, *options)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["tokens"] == expected["greedy"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("qwen3-235b-a22b", "TiB"),
        ("qwen1.5-0.5b --prompt hello", "needs a checkpoint with a tokenizer.json"),
        ("qwen1.5-0.5b --new-tokens 3", "--new-tokens does not apply without --prompt"),
        ("qwen1.5-0.5b --no-transfers", "--no-transfers does not apply to a model"),
        ("qwen1.5-0.5b --backend tpu", "--backend does not apply"),
        ("qwen1.5-0.5b --tolerance nan", "--tolerance must be 0 or more"),
        (f"{PROGRAMS}:square_root --prompt hello", "--prompt does not apply to your own function"),
        (
            "../lit_tests/triage/xla_faults/wrong_pad.mlir --save a.npz",
            "does not apply to an IR file",
        ),
    ],
)
def test_bad_input_exits_2(words, message):
    done = verify(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.fixture(scope="module")
def continuation():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    prompt = "The three primary colours are"
    inputs = AutoTokenizer.from_pretrained(SMOL)(prompt, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    tokens = model.generate(**inputs, max_new_tokens=24, do_sample=False)
    return prompt, tokens[0, inputs["input_ids"].shape[1] :].tolist()


@pytest.mark.network
@pytest.mark.reference
@pytest.mark.parametrize("plan", ["auto", "manual", "gather"])
def test_trained_weights_decode_as_in_transformers(continuation, plan):
    prompt, tokens = continuation
    options = ("--mesh", "model=3", "--plan", plan, "--format", "json")
    done = verify(f"hf:{SMOL}", "--prompt", prompt, "--new-tokens", len(tokens), *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(tokens) == 24 and json.loads(done.stdout)["tokens"] == tokens
