"""The edits that mutations.py tries: faults, which change what is sharded or sent, and others."""
# ruff: noqa: E501

import runpy
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = """\
{"model_type": "qwen2", "hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 2,
 "num_attention_heads": 16, "num_key_value_heads": 4, "vocab_size": 151936,
 "hidden_act": "silu", "rms_norm_eps": 1e-06, "rope_theta": 1000000.0}
"""
MODELS = {
    "qwen": {"target": "qwen2.5-7b", "mesh": "data=2,model=4", "layers": 2},
    "qwen-train": {
        "target": "qwen2.5-7b",
        "mesh": "fsdp=2,model=4",
        "mode": "train",
        "scan": True,
    },
    "mixtral": {"target": "mixtral-8x7b", "mesh": "expert=4,model=2", "layers": 2},
    "config": {"mesh": "data=2,model=4"},
}


@dataclass(frozen=True)
class Edit:
    """Replaces text in a program's source or in CONFIG, or changes the keys of a case."""

    program: str
    what: str
    replace: dict[str, str] = field(default_factory=dict)
    keys: dict[str, object] = field(default_factory=dict)


def _stray(value: str, spec: str) -> str:
    return f"jax.lax.with_sharding_constraint({value}, on({spec}))"


_STREAM = _stray("x + out", '"data", "model"')
_UP = 'x @ weights["up"]'
_PSUM = 'jax.lax.psum(x @ matrix, "model")'
_GATHER = 'jax.lax.all_gather(bias, "model", tiled=True)'
_TO_EXPERTS = _stray("routed", '"data", "model"')

FAULTS = [
    Edit("blocks", "the stream's constraint drops an axis", {_STREAM: _stray("x + out", '"data"')}),
    Edit("blocks", "the stream's axes swap", {'out, on("data", "model")': 'out, on("model", "data")'}),
    Edit("blocks", "a stray constraint replicates the hidden layer", {_UP: _stray(_UP, "")}),
    Edit("blocks", "a stray constraint gathers a weight", {_UP: "x @ " + _stray('weights["up"]', "")}),
    Edit("blocks", "the up weights are unsharded", {'(1024, 4096), None, "model"': "(1024, 4096)"}),
    Edit("blocks", "the down weights are unsharded", {'(4096, 1024), "model"': "(4096, 1024)"}),
    Edit("blocks", "one layer's weight is unsharded", {"[layer] * 3": '[layer, layer | {"down": array((4096, 1024))}, layer]'}),
    Edit("blocks", "a weight's other dimension is sharded", {'4096), None, "model"': '4096), "model"'}),
    Edit("blocks", "the axes swap roles, with equal counts", {'4), ("data", "model")': '4), ("model", "data")'}),
    Edit("blocks", "the reduction widens to f32", {'hidden @ weights["down"]': 'jnp.dot(hidden, weights["down"], preferred_element_type=jnp.float32).astype(x.dtype)'}),
    Edit("blocks", "the result is replicated", {"jax.jit(forward)": "jax.jit(forward, out_shardings=on())"}),
    Edit("blocks", "the batch arrives unsharded", {'(256, 1024), "data", "model"': "(256, 1024)"}),
    Edit("blocks", "a layer runs twice", {"x = block(x, weights)": "x = block(block(x, weights), weights)"}),
    Edit("fsdp", "the activations' constraint is dropped", {_stray("jnp.tanh(x @ whole)", '"data"'): "jnp.tanh(x @ whole)"}),
    Edit("fsdp", "the weights are gathered over both axes", {'weight, on(None, "model")': "weight, on()"}),
    Edit("fsdp", "the weights are gathered as f32", {"constraint(weight,": "constraint(weight.astype(jnp.float32),", "x @ whole": "x @ whole.astype(x.dtype)"}),
    Edit("fsdp", "the scan has one more trip", {"(6, 512, 512)": "(7, 512, 512)"}),
    Edit("fsdp", "the scan is unrolled by two", {"batch, stack)": "batch, stack, unroll=2)"}),
    Edit("fsdp", "rematerialisation is dropped", {"jax.checkpoint(layer)": "layer"}),
    Edit("fsdp", "the head's axes swap", {'2048), "data", "model"': '2048), "model", "data"'}),
    Edit("fsdp", "the head is unsharded", {'(512, 2048), "data", "model"': "(512, 2048)"}),
    Edit("fsdp", "an updated weight is replicated", {"(stack.sharding, head.sharding)": "(stack.sharding, on())"}),
    Edit("solver", "the gather moves into the loop", {f"    shift = {_GATHER}\n": "", "+ shift": f"+ {_GATHER}"}),
    Edit("solver", "the trip count doubles", {"fori_loop(0, 8": "fori_loop(0, 16"}),
    Edit("solver", "the trip count depends on data", {"fori_loop(0, 8": "fori_loop(0, shift[0].astype(int)"}),
    Edit("solver", "the psum widens to f32", {_PSUM: 'jax.lax.psum((x @ matrix).astype(jnp.float32), "model").astype(x.dtype)'}),
    Edit("solver", "the psum is over the wrong axis", {'matrix, "model")': 'matrix, "data")'}),
    Edit("solver", "the psum is over both axes", {'matrix, "model")': 'matrix, ("data", "model"))'}),
    Edit("solver", "the psum is dropped", {_PSUM: "x @ matrix"}),
    Edit("solver", "two reductions swap axes", {'matrix, "model")': 'matrix, "data")', 'state), "data")': 'state), "model")'}),
    Edit("solver", "a tensor is reduced where a scalar was", {'jax.lax.pmax(jnp.max(state), "data")': 'jnp.max(jax.lax.pmax(state, "data"))'}),
    Edit("schedule", "a dot takes six passes", {"rounds, weight)": 'rounds, weight, precision="BF16_BF16_F32_X6")'}),
    Edit("schedule", "every device prints", {'"{}", step': '"{}", step, partitioned=True'}),
    Edit("schedule", "the layers' flags are inverted", {"% 8 == 0": "% 8 != 0"}),
    Edit("schedule", "a remainder becomes a quotient", {"step % 50": "step // 50"}),
    Edit("schedule", "a branch tests another argument", {"step % 50": "rounds % 50"}),
    Edit("schedule", "a bound doubles", {"(0, rounds": "(0, rounds + rounds"}),
    Edit("schedule", "a bound is squared", {"(0, rounds": "(0, rounds * rounds"}),
    Edit("schedule", "a bound is another argument", {"(0, rounds": "(0, step"}),
    Edit("schedule", "short sorts become long ones", {"4096, 32, 8": "4096, 1, 256"}),
    Edit("schedule", "a window widens", {"(1, 3)": "(1, 129)"}),
    Edit("experts", "the dispatch's constraint is dropped", {f"        routed = {_TO_EXPERTS}\n": ""}),
    Edit("experts", "every expert gets every token", {_TO_EXPERTS: _stray("routed", '"data"')}),
    Edit("experts", "the experts' axes swap", {'routed, on("data", "model")': 'routed, on("model", "data")'}),
    Edit("experts", "an expert weight is unsharded", {'(8, 256, 1024), "model"': "(8, 256, 1024)"}),
    Edit("experts", "the tokens travel as f32", {"tokens, routes)\n": "tokens, routes).astype(jnp.float32)\n"}),
    Edit("experts", "the result is replicated", {"jax.jit(mixture)": "jax.jit(mixture, out_shardings=on())"}),
    Edit("experts", "the order of the groups' axes swaps", {'groups = ("data", "model")': 'groups = ("model", "data")'}),
    Edit("qwen", "the down projections are unsharded", keys={"shard": "down_proj=None,None"}),
    Edit("qwen", "one layer's weight is transposed on the mesh", keys={"shard": "layers.1.up_proj=model,None"}),
    Edit("qwen", "a bias is unsharded", keys={"shard": "layers.0.k_bias=None"}),
    Edit("qwen", "the axes' sizes swap", keys={"mesh": "data=4,model=2"}),
    Edit("qwen", "everything widens to f32", keys={"dtype": "f32"}),
    Edit("qwen", "each projection is gathered", keys={"plan": "gather"}),
    Edit("qwen-train", "the scan loses a trip", keys={"layers": 27}),
    Edit("qwen-train", "a weight leaves FSDP", keys={"shard": "o_proj=model,None"}),
    Edit("qwen-train", "the head's axes swap", keys={"shard": "head=model,fsdp"}),
    Edit("mixtral", "the embedding is unsharded", keys={"shard": "embed=None,None"}),
    Edit("mixtral", "the axes' sizes swap", keys={"mesh": "expert=2,model=4"}),
    Edit("config", "the hidden size grows", {"896": "1024"}),
]  # fmt: skip

HARMLESS = [
    Edit("blocks", "lines move", {"def block(": "# A comment.\n\n\ndef block("}),
    Edit("blocks", "locals are renamed", {"hidden": "inner", "out =": "y =", "+ out": "+ y"}),
    Edit("blocks", "functions are renamed", {"forward": "apply", "block(": "residual("}),
    Edit("blocks", "parameters are renamed", {"params": "variables"}),
    Edit("blocks", "a scope is renamed", {"layer{index}": "block{index}"}),
    Edit("blocks", "another activation", {"jax.nn.gelu": "jax.nn.relu"}),
    Edit("blocks", "the residual is scaled", {"x + out": "x + 0.5 * out"}),
    Edit("blocks", "the block is jitted", {"def block(": "@jax.jit\ndef block("}),
    Edit("blocks", "a constraint states what is already so", {_UP: _stray(_UP, '"data", "model"')}),
    Edit("blocks", "a spec is padded with None", {'1024), "model")': '1024), "model", None)'}),
    Edit("fsdp", "another activation", {"jnp.tanh": "jax.nn.sigmoid"}),
    Edit("fsdp", "another learning rate", {"0.1": "0.003"}),
    Edit("fsdp", "weight decay is added", {"stack - 0.1": "0.99 * stack - 0.1"}),
    Edit("fsdp", "functions are renamed", {"loss": "objective", "step": "update"}),
    Edit("fsdp", "a constraint that decided nothing is dropped", {_stray("weight", 'None, "model"'): "weight"}),
    Edit("fsdp", "another loss", {"jnp.square": "jnp.abs"}),
    Edit("solver", "another activation", {"jax.nn.relu": "jnp.tanh"}),
    Edit("solver", "functions and locals are renamed", {"sweep": "body", "product": "y"}),
    Edit("solver", "the loop counts from one", {"fori_loop(0, 8": "fori_loop(1, 9"}),
    Edit("solver", "the arguments of a sum swap", {f"{_PSUM} + shift": f"shift + {_PSUM}"}),
    Edit("schedule", "a test is respelled and its branches swap", {"== 0, center, jnp.sin": "> 0, jnp.sin, center"}),
    Edit("schedule", "the bound is renamed", {"rounds": "sweeps"}),
    Edit("schedule", "the loop counts from one", {"(0, rounds": "(1, rounds + 1"}),
    Edit("experts", "another activation", {"jax.nn.silu": "jax.nn.gelu"}),
    Edit("experts", "an einsum's letters change", {"gecf,efd->gecd": "abcx,bxy->abcy"}),
    Edit("experts", "the arguments are reordered", {"mixture(tokens, routes,": "mixture(routes, tokens,", "(tokens, routes, *": "(routes, tokens, *"}),
    Edit("qwen", "an override states what is already so", keys={"shard": "down_proj=model,None"}),
    Edit("mixtral", "the mesh is written with spaces", keys={"mesh": "expert = 4, model = 2"}),
    Edit("config", "another epsilon", {"1e-06": "1e-05"}),
    Edit("config", "another RoPE base", {"1000000.0": "10000.0"}),
]  # fmt: skip


# The tests' edits are each a function with the parameter `edited`.
_PAIRS = Path(__file__).parents[1] / "tests" / "programs" / "edits.py"
_functions = runpy.run_path(str(_PAIRS))
for _edits, _names in ((FAULTS, _functions["FAULTS"]), (HARMLESS, _functions["HARMLESS"])):
    for _name in _names:
        MODELS[_name] = {"target": f"{_PAIRS}:{_name}", "param": "edited=False"}
        _edits.append(Edit(_name, _name.replace("_", " "), keys={"param": "edited=True"}))
