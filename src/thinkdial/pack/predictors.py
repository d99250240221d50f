"""Length predictors: from the model's state, a Gamma for each candidate next token."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import gelu, softplus
lazy from transformers import BertConfig
lazy from transformers.models.bert.modeling_bert import BertEncoder

from thinkdial.pack.gamma import Gamma
from thinkdial.pack.moment import Moment

# Near the mean of ln(L + 1) and the Gamma's shape on real traces, so that training starts close.
TYPICAL_MEAN, TYPICAL_SHAPE = 6.0, 30.0


@dataclass(frozen=True)
class PredictorConfig:
    kind: str
    layers: list[int]
    width: int
    vocabulary: int
    hidden: int = 0
    depth: int = 0
    known_tokens: int = 0

    @property
    def reads_text(self) -> bool:
        return not self.layers

    @property
    def inputs(self) -> int:
        return max(len(self.layers), 1) * self.width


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
    def at(self, moment: Moment, candidates: NDArray[np.int64]) -> Gamma:
        read = moment.inputs(self.config.layers).to(self.sharpness)
        if self.config.reads_text:
            candidates = moment.hashed(candidates)
        shape, rate = self(read[None], torch.from_numpy(candidates)[None].to(read.device))
        return Gamma(shape[0].cpu(), rate[0].cpu())


class Standardiser(nn.Module):
    """Brings each layer to unit length, then each coordinate to zero mean and unit variance."""

    mean: Tensor
    scale: Tensor

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self._has_layers = not config.reads_text
        self.register_buffer("mean", torch.zeros(config.inputs).view(-1, config.width))
        self.register_buffer("scale", torch.ones_like(self.mean))

    def adapt(self, sample: Tensor) -> None:
        spread, self.mean = torch.std_mean(self._unit(sample), 0, correction=0)
        self.scale = 1 / (spread + (0.1 if self._has_layers else 1) * spread.mean() + 1e-6)

    def forward(self, states: Tensor) -> Tensor:
        return (self._unit(states) - self.mean).mul_(self.scale).flatten(1)

    def _unit(self, states: Tensor) -> Tensor:
        if not self._has_layers:
            return states
        return states / torch.linalg.vector_norm(states, dim=-1, keepdim=True)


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
        self.standardise = Standardiser(config)
        self.reader = nn.Linear(config.inputs, 2)
        self.tokens = TokenTable(config, 2)
        nn.init.zeros_(self.reader.weight)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        return gamma_from(self.reader(self.standardise(states))[:, None] + self.tokens(tokens))


class CompactPredictor(LengthPredictor):
    """One narrow hidden layer in which the state and the token meet."""

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__(config)
        self.standardise = Standardiser(config)
        self.reader = nn.Linear(config.inputs, config.hidden)
        self.tokens = TokenTable(config, config.hidden)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(config.hidden, 2)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        hidden = self.reader(self.standardise(states))[:, None] + self.tokens(tokens)
        return gamma_from(self.head(self.dropout(gelu(hidden))))


class BertPredictor(LengthPredictor):
    """The paper's: BERT reads the layers as a sequence, and two vocabulary-wide heads follow."""

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__(config)
        bert = BertConfig(
            hidden_size=config.hidden,
            num_hidden_layers=config.depth,
            num_attention_heads=max(config.hidden // 64, 1),
            intermediate_size=4 * config.hidden,
        )
        bert._attn_implementation = "sdpa"
        self.cls_token = nn.Parameter(torch.zeros(1, 1, config.width))
        self.encoder = nn.Sequential(nn.Linear(config.width, config.hidden), BertEncoder(bert))
        self.alpha_head = nn.Linear(config.hidden, config.vocabulary)
        self.lam_head = nn.Linear(config.hidden, config.vocabulary)
        nn.init.constant_(self.alpha_head.bias, TYPICAL_SHAPE)
        nn.init.constant_(self.lam_head.bias, TYPICAL_SHAPE / TYPICAL_MEAN)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        sequence = torch.cat([self.cls_token.expand(len(states), -1, -1), states], dim=1)
        summary = self.encoder(sequence).last_hidden_state[:, 0]
        shape, rate = (
            softplus(head(summary).gather(1, tokens)) + 1e-4
            for head in (self.alpha_head, self.lam_head)
        )
        return Gamma(shape, rate)


class ReleasedPredictor(BertPredictor):
    """As the authors trained it: no biases, and the last layer read after the final norm."""

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__(config)
        for head in self.alpha_head, self.lam_head:
            head.register_parameter("bias", None)
        self.norm = nn.RMSNorm(config.width)

    def predict(self, states: Tensor, tokens: Tensor) -> Gamma:
        return super().predict(torch.cat([states[:, :-1], self.norm(states[:, -1:])], 1), tokens)


PREDICTORS: dict[str, type[LengthPredictor]] = {
    "text": CompactPredictor,
    "compact": CompactPredictor,
    "linear": LinearPredictor,
    "bert": BertPredictor,
}
