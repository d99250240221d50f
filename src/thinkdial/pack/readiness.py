"""The chance that the thinking has already reached the right answer."""

import torch
from torch import Tensor, nn

from thinkdial.pack.predictors import PredictorConfig, Standardiser, StateReader


class Readiness(nn.Module):
    """Logistic regression on the state, learned from probed answers and their verdicts."""

    def __init__(self, config: PredictorConfig) -> None:
        super().__init__()
        self.config = config
        self.standardise = Standardiser(len(config.layers), config.width)
        self.reader = nn.Linear(len(config.layers) * config.width, 1)
        nn.init.zeros_(self.reader.weight)

    def forward(self, states: Tensor) -> Tensor:
        """Log-odds for `states` [batch, config.layers, width]."""
        return self.reader(self.standardise(states))[:, 0]

    @torch.inference_mode()
    def at(self, state: StateReader) -> float:
        return float(self(state(self.config.layers).to(self.reader.weight)[None]).sigmoid())
