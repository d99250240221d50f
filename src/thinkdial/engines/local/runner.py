"""One forward pass over a packed batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thinkdial.engines.local.attention import Storage
from thinkdial.engines.local.batch import Batch
from thinkdial.engines.local.logits import Logits

States = tuple[Tensor, list[Tensor]]
"""The last layer's output after the final norm, and `Output.layers`."""


@dataclass(frozen=True)
class Output:
    logits: Logits
    layers: list[Tensor]
    """The embeddings, then each layer's output."""

    def states(self, start: int, end: int) -> Tensor:
        """[tokens, layers, width] for these rows of the batch."""
        return torch.stack([layer[start:end] for layer in self.layers[1:]], dim=1)

    def state(self, row: int, layers: Sequence[int]) -> Tensor:
        return torch.stack([self.layers[layer + (layer >= 0)][row] for layer in layers])

    def residual(self, row: int) -> NDArray[np.float32]:
        return self._residuals[row]

    @cached_property
    def _residuals(self) -> NDArray[np.float32]:
        """The last layer's states leave the device together, however many requests are steered."""
        return self.layers[-1].float().cpu().numpy()


class Runner:
    free_rows = 1
    """A step of this many tokens takes little longer than a step of one."""

    def __init__(self, model: Any, storage: Storage, device: torch.device) -> None:
        self.model, self.storage, self.device = model, storage, device
        # Hooks, because the last of transformers' `hidden_states` is taken after the final norm.
        layers: list[Tensor] = []
        self.hooks = [
            module.register_forward_hook(lambda _module, _input, out: layers.append(out[0]))
            for module in (model.model.embed_tokens, *model.model.layers)
        ]
        self._layers = layers

    @torch.no_grad()
    def run(self, batch: Batch, rows: list[int]) -> Output:
        """Write the batch to the cache, and return the logits of `rows`."""
        normed, layers = self._forward(batch)
        logits = self.model.lm_head(normed[rows]) if rows else torch.empty(0, 0)
        return Output(Logits(logits), layers)

    def _forward(self, batch: Batch) -> States:
        self.storage.begin(batch)
        inputs = torch.from_numpy(np.stack([batch.tokens, batch.positions])).to(self.device)
        return self._call(inputs[0], inputs[1], self.storage)

    def _call(self, tokens: Tensor, positions: Tensor, storage: object) -> States:
        self._layers.clear()
        out = self.model.model(
            input_ids=tokens[None], position_ids=positions[None], use_cache=False, storage=storage
        )
        return out.last_hidden_state[0], list(self._layers)
