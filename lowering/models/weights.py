"""The name, shape and dimensions of every weight."""

from dataclasses import dataclass

from .config import LayerKind, ModelConfig


@dataclass(frozen=True)
class Weight:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    columns: str | None = None
    """The output dimension of a projection, which the plan `gather` shards."""


def outer_weights(config: ModelConfig) -> dict[str, Weight]:
    weights = {
        "embed": _weight(config, "vocab hidden", columns="vocab"),
        "final_norm": _weight(config, "hidden"),
    }
    if not config.tied_embeddings:
        weights["head"] = _projection(config, "hidden vocab")
    return weights


def attention_weights(config: ModelConfig) -> dict[str, Weight]:
    weights = {"attention_norm": _weight(config, "hidden")}
    for name, heads in (("q", "heads"), ("k", "kv_heads"), ("v", "kv_heads")):
        weights[f"{name}_proj"] = _projection(config, f"hidden {heads}")
        if config.qkv_bias:
            weights[f"{name}_bias"] = _projection(config, heads)
    if config.qk_norm:
        weights["q_norm"] = weights["k_norm"] = _weight(config, "head_dim")
    weights["o_proj"] = _projection(config, "heads hidden")
    if config.output_bias:
        weights["o_bias"] = _weight(config, "hidden")
    return weights


def layer_weights(config: ModelConfig, kind: LayerKind) -> dict[str, Weight]:
    weights = attention_weights(config) | {"mlp_norm": _weight(config, "hidden")}
    if kind.experts is None:
        return weights | _swiglu(config, "", "ffn")
    weights["router"] = _weight(config, "hidden scores")
    weights |= _swiglu(config, "expert_", "expert_ffn", stack="experts")
    if kind.experts.shared_width:
        weights["shared_router"] = _weight(config, "hidden one")
        weights |= _swiglu(config, "shared_", "shared_ffn")
    return weights


def _swiglu(config: ModelConfig, prefix: str, width: str, stack: str = "") -> dict[str, Weight]:
    widen = _projection(config, f"{stack} hidden {width}")
    narrow = _projection(config, f"{stack} {width} hidden")
    return {f"{prefix}gate_proj": widen, f"{prefix}up_proj": widen, f"{prefix}down_proj": narrow}


def _projection(config: ModelConfig, dims: str) -> Weight:
    return _weight(config, dims, columns=dims.split()[-1])


def _weight(config: ModelConfig, dims: str, columns: str | None = None) -> Weight:
    sizes = {
        "hidden": config.hidden,
        "vocab": config.vocab,
        "heads": config.heads * config.head_dim,
        "kv_heads": config.kv_heads * config.head_dim,
        "head_dim": config.head_dim,
        "ffn": config.ffn,
        "one": 1,
    }
    if experts := config.experts:
        sizes |= {
            "experts": experts.count,
            "scores": experts.count,
            "expert_ffn": experts.width,
            "shared_ffn": experts.shared_width,
        }
    names = tuple(dims.split())
    return Weight(names, tuple(sizes[name] for name in names), columns)
