"""The built-in models, at their published sizes."""

from .config import Experts, ModelConfig

# Positional: type, hidden, layers, heads, KV heads, head_dim, FFN, vocabulary, experts.
PRESETS: dict[str, ModelConfig] = {
    "qwen1.5-0.5b": ModelConfig(
        "qwen2", 1024, 24, 16, 16, 64, 2816, 151936, qkv_bias=True, tied_embeddings=True
    ),
    "qwen2.5-7b": ModelConfig("qwen2", 3584, 28, 28, 4, 128, 18944, 152064, qkv_bias=True),
    "qwen2.5-72b": ModelConfig(
        "qwen2", 8192, 80, 64, 8, 128, 29568, 152064, qkv_bias=True, norm_epsilon=1e-5
    ),
    "qwen1.5-moe-a2.7b": ModelConfig(
        *("qwen2_moe", 2048, 24, 16, 16, 128, 5632, 151936),
        Experts(60, 1408, top_k=4, renormalise=False, shared_width=5632),
        qkv_bias=True,
    ),
    "qwen3-30b-a3b": ModelConfig(
        "qwen3_moe", 2048, 48, 32, 4, 128, 6144, 151936, Experts(128, 768, top_k=8), qk_norm=True
    ),
    "qwen3-235b-a22b": ModelConfig(
        "qwen3_moe", 4096, 94, 64, 4, 128, 12288, 151936, Experts(128, 1536, top_k=8), qk_norm=True
    ),
    "mixtral-8x7b": ModelConfig(
        "mixtral", 4096, 32, 32, 8, 128, 14336, 32000, Experts(8, 14336, top_k=2), norm_epsilon=1e-5
    ),
    "mixtral-8x22b": ModelConfig(
        "mixtral", 6144, 56, 48, 8, 128, 16384, 32768, Experts(8, 16384, top_k=2), norm_epsilon=1e-5
    ),
}
