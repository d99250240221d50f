"""Length predictors: from the model's state, a Gamma for each candidate next token."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import gelu, softplus

from thinkdial.pack.gamma import Gamma

# Near the mean of ln(L + 1) and the Gamma's shape on real traces, so that training starts close.
TYPICAL_MEAN, TYPICAL_SHAPE = 6.0, 30.0

StateReader = Callable[[Sequence[int]], Tensor]


@dataclass(frozen=True)
class PredictorConfig:
    kind: str
    layers: list[int]
    width: int
    vocabulary: int
    hidden: int = 0
    depth: int = 0
    known_tokens: int = 0


class LengthPredictor(nn.Module):
    sharpness: Tensor

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config = config
        # Calibrates the spread on problems that training did not see.
        self.register_buffer("sharpness", torch.ones(()))

    def forward(self, states: Tensor, tokens: Tensor) -> Gamma:
        """`states` is [batch, config.layers, width] and `tokens` is [batch, candidates]."""
        return self.predict(states, tokens).sharpened(self.sharpness)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        raise NotImplementedError

    @torch.inference_mode()
    def at(self, state: StateReader, candidates: NDArray[np.int64]) -> Gamma:
        """For one position."""
        read = state(self.config.layers).to(self.sharpness)
        shape, rate = self(read[None], torch.from_numpy(candidates)[None].to(read.device))
        return Gamma(shape[0].cpu(), rate[0].cpu())


class Standardiser(nn.Module):
    """Brings each layer to unit length, then each coordinate to zero mean and unit variance."""

    mean: Tensor
    scale: Tensor

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(layers, width))
        self.register_buffer("scale", torch.ones(layers, width))

    def adapt(self, sample: Tensor) -> None:
        spread, self.mean = torch.std_mean(nn.functional.normalize(sample, dim=-1), 0, correction=0)
        self.scale = 1 / (spread + 0.1 * spread.mean() + 1e-6)

    def forward(self, states: Tensor) -> Tensor:
        unit = states / torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        return unit.sub_(self.mean).mul_(self.scale).flatten(1)


class TokenTable(nn.Module):
    """A vector for each token that training met often. Others get zero: the state's own view."""

    rows: Tensor

    def __init__(self, config: PredictorConfig, size: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(config.vocabulary, dtype=torch.int32))
        self.vectors = nn.Embedding(config.known_tokens + 1, size, padding_idx=0)
        nn.init.zeros_(self.vectors.weight)

    def adapt(self, known: Tensor) -> None:
        self.rows[known] = torch.arange(1, len(known) + 1, dtype=torch.int32)

    def forward(self, tokens: Tensor) -> Tensor:
        rows = self.rows[tokens]
        if self.training:
            rows = rows * (torch.rand(rows.shape, device=rows.device) > 0.1)
        vectors: Tensor = self.vectors(rows)
        return vectors


def gamma_from(outputs: Tensor) -> Gamma:
    """Two free numbers, near zero for a typical trace, as a mean and a shape."""
    mean = softplus(outputs[..., 0] + TYPICAL_MEAN) + math.log(2)
    return Gamma.around(mean, TYPICAL_SHAPE * outputs[..., 1].clamp(-3, 4).exp())


class LinearPredictor(LengthPredictor):
    """The paper's ablation: one linear layer. Tokens share its weights and keep their own bias."""

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__(config)
        self.standardise = Standardiser(len(config.layers), config.width)
        self.reader = nn.Linear(len(config.layers) * config.width, 2)
        self.tokens = TokenTable(config, 2)
        nn.init.zeros_(self.reader.weight)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        return gamma_from(self.reader(self.standardise(states))[:, None] + self.tokens(tokens))


class CompactPredictor(LengthPredictor):
    """One narrow hidden layer in which the state and the token meet."""

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__(config)
        self.standardise = Standardiser(len(config.layers), config.width)
        self.reader = nn.Linear(len(config.layers) * config.width, config.hidden)
        self.tokens = TokenTable(config, config.hidden)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(config.hidden, 2)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        hidden = self.reader(self.standardise(states))[:, None] + self.tokens(tokens)
        return gamma_from(self.head(self.dropout(gelu(hidden))))


class BertPredictor(LengthPredictor):
    """The paper's: BERT reads the layers as a sequence, and two vocabulary-wide heads follow."""

    def __init__(self, config: PredictorConfig) -> None:
        from transformers import BertConfig
        from transformers.models.bert.modeling_bert import BertEncoder

        super().__init__(config)
        bert = BertConfig(
            hidden_size=config.hidden,
            num_hidden_layers=config.depth,
            num_attention_heads=max(config.hidden // 64, 1),
            intermediate_size=4 * config.hidden,
        )
        bert._attn_implementation = "sdpa"
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, config.hidden))
        self.encoder = nn.Sequential(nn.Linear(config.width, config.hidden), BertEncoder(bert))
        self.alpha_head = nn.Linear(config.hidden, config.vocabulary)
        self.lam_head = nn.Linear(config.hidden, config.vocabulary)
        nn.init.constant_(self.alpha_head.bias, TYPICAL_SHAPE)
        nn.init.constant_(self.lam_head.bias, TYPICAL_SHAPE / TYPICAL_MEAN)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        project, bert = self.encoder
        sequence = torch.cat([self.cls_token.expand(len(states), -1, -1), project(states)], dim=1)
        summary = bert(sequence).last_hidden_state[:, 0]
        shape, rate = (
            softplus(head(summary).gather(1, tokens)) + 1e-4
            for head in (self.alpha_head, self.lam_head)
        )
        return Gamma(shape, rate)


PREDICTORS: dict[str, type[LengthPredictor]] = {
    "compact": CompactPredictor,
    "linear": LinearPredictor,
    "bert": BertPredictor,
}
