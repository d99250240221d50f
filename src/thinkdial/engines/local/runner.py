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


@dataclass(frozen=True)
class Output:
    logits: NDArray[np.float32]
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
        self._layers.clear()
        self.storage.begin(batch)
        hidden = self.model.model(
            input_ids=torch.from_numpy(batch.tokens)[None].to(self.device),
            position_ids=torch.from_numpy(batch.positions)[None].to(self.device),
            use_cache=False,
            storage=self.storage,
        ).last_hidden_state[0]
        logits = self.model.lm_head(hidden[rows]).float().cpu() if rows else torch.empty(0, 0)
        return Output(logits.numpy(), list(self._layers))
