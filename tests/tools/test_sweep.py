import json
import math
import shlex

import pytest
from harness import PROGRAMS, run

from shardcheck.ir.mesh import Mesh
from shardcheck.lowering.models.meshes import sensible_meshes
from shardcheck.lowering.models.presets import PRESETS

MLP = f"{PROGRAMS / 'sized.py'}:mlp"


def sweep(*words):
    done = run("shardcheck", "sweep", *words, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_what_fits_comes_first_and_refusals_are_explained():
    found = sweep(MLP, "--hardware=h100", "--vary=param.data=2,8,16", "--vary=param.width=8,131072")
    order = [(*row["options"].values(), row["fits"]) for row in found["rows"]]
    assert order == [(8, 8, True), (2, 8, True), (8, 131072, False), (2, 131072, False)]
    assert [each["options"]["param.data"] for each in found["refused"]] == [16, 16]
    assert "cannot reshape" in found["refused"][0]["reason"]
    best = run(*shlex.split(found["rows"][0]["command"]), "--format", "json")
    assert json.loads(best.stdout)["totals"] == found["rows"][0]["totals"]


@pytest.mark.slow
def test_a_close_peak_is_in_doubt_and_batches_rank_by_time_per_sequence():
    model = "qwen1.5-0.5b", "--layers=1", "--mesh=fsdp=4", "--topology=v5e:2x2"
    rows = sweep(*model, "--vary=batch=4,16,80,128", "--seq=2048")["rows"]
    order = [(row["options"]["batch"], row["fits"]) for row in rows]
    assert order == [(16, True), (4, True), (80, None), (128, False)]
    assert rows[2]["need"]["likely"] < rows[2]["memory_bytes"] < rows[2]["need"]["most"]


@pytest.mark.slow
def test_every_mesh_of_a_model_gets_the_same_work():
    rows = sweep("qwen2.5-7b", "--layers=1", "--devices=4", "--batch=2", "--hardware=v5e")["rows"]
    assert {row["options"]["mesh"] for row in rows} == {
        *("data=2,seq=2", "fsdp=2,seq=2", "data=2,model=2", "fsdp=2,model=2", "model=4")
    }
    assert len({row["totals"]["flops"] for row in rows}) == 1


@pytest.mark.parametrize("name", PRESETS)
def test_sensible_meshes_use_every_device_once(name):
    config = PRESETS[name]
    meshes = [Mesh.parse(text) for text in sensible_meshes(config, 48, None)]
    assert len(set(meshes)) == len(meshes) > 5 and {mesh.size for mesh in meshes} == {48}
    assert all(math.gcd(n := mesh.shape.get("model", 1), config.heads) == n for mesh in meshes)


def test_the_page_plots_each_row_and_keeps_text_as_text():
    vary = "--vary=param.activation=relu,gelu,<script>x"
    page = run("shardcheck", "sweep", MLP, "--hardware=h100", vary, "--format=html").stdout
    assert page.count("<circle") == 2 and "<script>x" not in page and "&lt;script&gt;x" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([MLP, "--vary=param.data=2"], "needs --hardware"),
        ([MLP, "--hardware=h100"], "nothing is varied"),
        ([MLP, "--hardware=h100", "--vary=bacth=1"], "Did you mean 'batch'"),
        (["qwen2.5-7b", "--hardware=h100", "--layers=99"], "more than the model's 28"),
        (["qwen2.5-7b", "--hardware=h100", "--devices=-4"], "more than 0"),
    ],
)
def test_bad_input(words, message):
    done = run("shardcheck", "sweep", *words)
    assert done.returncode == 2 and message in done.stderr
