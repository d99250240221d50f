"""Swaps a loaded model's modules for 8-bit ones."""

from typing import Any

import torch

from thinkdial.checkpoint import Checkpoint
from thinkdial.engines.local.attention import CacheShape
from thinkdial.engines.local.int8.avx2.wide import MOST_DEPTH
from thinkdial.engines.local.int8.layers import (
    Int8Linear,
    RMSNorm,
    SharedRounding,
    gated_mlp,
    round_input,
)
from thinkdial.engines.local.int8.panel import COLUMNS
from thinkdial.engines.local.int8.tile import EMITTERS
from thinkdial.progress import SlowWorkBar


def obstacle(config: Any, device: torch.device) -> str | None:
    """Why this model cannot run at int8 here, if it cannot."""
    if device.type != "cpu" or not EMITTERS:
        return "it needs an x86 CPU with AVX2"
    if config.hidden_act != "silu" or getattr(config, "mlp_bias", False):
        return "it needs SiLU feed-forward layers with no bias"
    if getattr(config, "num_experts", 0):
        return "it does not run mixtures of experts"
    if getattr(config, "sliding_window", None):
        return "it does not run sliding-window attention"
    sizes = config.hidden_size, config.intermediate_size, CacheShape.of(config).dim
    if any(size % COLUMNS for size in sizes):
        return f"it needs layer sizes that are multiples of {COLUMNS}"
    if CacheShape.of(config).dim > MOST_DEPTH:
        return f"it needs attention heads of at most {MOST_DEPTH} dimensions"
    return None


def convert(model: Any, checkpoint: Checkpoint) -> None:
    """Weights are read afresh, one at a time: the model's own mapping would keep them resident."""
    read = checkpoint.weights.tensor
    layers = SlowWorkBar(model.model.layers, "Rounding to int8", leave=False)
    for index, layer in enumerate(layers):
        prefix, shared = f"model.layers.{index}", SharedRounding()
        for name in ("q_proj", "k_proj", "v_proj", "o_proj"):
            weight = read(f"{prefix}.self_attn.{name}.weight")
            rounding = round_input if name == "o_proj" else shared
            bias = getattr(layer.self_attn, name).bias
            setattr(layer.self_attn, name, Int8Linear(weight, bias, rounding))
        layer.mlp = gated_mlp(
            *(read(f"{prefix}.mlp.{n}_proj.weight") for n in ("gate", "up", "down"))
        )
    for name, module in list(model.named_modules()):
        if hasattr(module, "variance_epsilon"):
            model.set_submodule(name, RMSNorm(module.weight, module.variance_epsilon))
    tied = model.lm_head.weight is model.model.embed_tokens.weight
    model.lm_head = Int8Linear(read("model.embed_tokens.weight" if tied else "lm_head.weight"))
    model.model.embed_tokens.register_forward_hook(lambda _module, _ids, rows: rows.float())
