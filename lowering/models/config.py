"""The architecture of a decoder, in the terms that decide its graph."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Experts:
    count: int
    width: int
    top_k: int
    renormalise: bool = True
    """Whether a token's top-k weights are scaled to sum to one."""
    shared_width: int = 0
    """The width of a gated expert that every token visits; 0 for none."""
    dense_layers: tuple[int, ...] = ()
    """The layers that have an ordinary MLP instead."""


@dataclass(frozen=True)
class RopeScaling:
    """Divides RoPE's low frequencies by `factor`, to stretch the context."""

    kind: str
    factor: float
    original_length: float = 0
    slow_turns: float = 0
    """A frequency that turns fewer times than this in the original length is divided in full."""
    fast_turns: float = 0
    """One that turns more often is left alone. Those between are blended."""
    amplitude: float = 1.0
    truncate: bool = True


@dataclass(frozen=True)
class LayerKind:
    """All that can differ between a model's layers."""

    experts: Experts | None
    window: int | None


@dataclass(frozen=True)
class ModelConfig:
    model_type: str
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn: int
    vocab: int
    experts: Experts | None = None
    tied_embeddings: bool = False
    qkv_bias: bool = False
    output_bias: bool = False
    qk_norm: bool = False
    norm_epsilon: float = 1e-6
    rope_theta: float = 1e6
    rope_scaling: RopeScaling | None = None
    window: int | None = None
    windowed_layers: tuple[int, ...] = ()
    untrainable_settings: tuple[str, ...] = ()
    """Settings that change only the training graph and are not implemented."""

    def layer_kinds(self) -> list[LayerKind]:
        dense = set(self.experts.dense_layers if self.experts else ())
        windowed = set(self.windowed_layers)
        return [
            LayerKind(None if i in dense else self.experts, self.window if i in windowed else None)
            for i in range(self.layers)
        ]
