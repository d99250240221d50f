"""One training loop for every part of a pack, on as many processes as Accelerate was given."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from thinkdial.fit.examples import Batch, Examples
from thinkdial.progress import SlowWorkBar

WARM_UP_STEPS = 20
# Most tokens are rare, so their vectors must learn much from each example.
TOKEN_RATE = 1e-2
# A small collection gets smaller batches, so that an epoch still has enough steps to judge.
LEAST_STEPS, LEAST_BATCH = 50, 16
# The weights that are kept are a running average over at most this many steps.
AVERAGED_STEPS = 100

Measure = Callable[[Any, Batch], Tensor]


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    wide_rate: float
    """The learning rate of the weights that read the model's state."""
    rate: float
    wide_decay: float = 0.0


class Trainer:
    def __init__(self, accelerator: Accelerator, seed: int) -> None:
        self._accelerator, self._seed = accelerator, seed

    def _batches(self, examples: Examples, size: int, shuffle: bool) -> Any:
        dice = torch.Generator().manual_seed(self._seed)
        loader = DataLoader(examples, size, shuffle, collate_fn=lambda batch: batch, generator=dice)
        return self._accelerator.prepare(loader)

    @torch.no_grad()
    def measure(self, module: Any, measure: Measure, examples: Examples) -> Tensor:
        """`measure` for each example, in order."""
        module.to(self._accelerator.device).eval()
        gather = self._accelerator.gather_for_metrics
        batches = self._batches(examples.reading(module.config.layers), 256, shuffle=False)
        return torch.cat([gather(measure(module, batch).contiguous()).cpu() for batch in batches])

    def train(
        self,
        module: Any,
        loss: Measure,
        examples: Examples,
        recipe: Recipe,
        judge: Callable[[nn.Module], float] | None = None,
    ) -> int:
        """Train in place, and return the epoch kept: the last, or the one `judge` scores lowest."""
        accelerator = self._accelerator
        module.to(accelerator.device)
        size = min(recipe.batch_size, max(len(examples) // LEAST_STEPS, LEAST_BATCH))
        batches = self._batches(examples.reading(module.config.layers), size, shuffle=True)
        optimiser = _optimiser(module, recipe)
        warm_up = torch.optim.lr_scheduler.LinearLR(optimiser, 0.05, total_iters=WARM_UP_STEPS)
        decay = 1 - 1 / min(AVERAGED_STEPS, len(batches))
        average = AveragedModel(module, multi_avg_fn=get_ema_multi_avg_fn(decay))
        model, optimiser = accelerator.prepare(module, optimiser)

        best = (math.inf, 0, average.module.state_dict())
        with SlowWorkBar(
            desc=f"Training {module.config.kind}", total=recipe.epochs * len(batches), leave=False
        ) as bar:
            for epoch in range(1, recipe.epochs + 1):
                model.train()
                for batch in batches:
                    accelerator.backward(loss(model, batch).mean())
                    accelerator.clip_grad_norm_(model.parameters(), 5.0)
                    optimiser.step()
                    optimiser.zero_grad()
                    warm_up.step()
                    average.update_parameters(module)
                    bar.update()
                score = judge(average.module) if judge else -epoch
                if score < best[0]:
                    best = (score, epoch, copy.deepcopy(average.module.state_dict()))
                elif epoch >= best[1] + 2:
                    break
        module.load_state_dict(best[2])
        module.eval()
        accelerator.free_memory()
        return best[1]


def _optimiser(module: Any, recipe: Recipe) -> torch.optim.Optimizer:
    special = {
        "reader.weight": {"lr": recipe.wide_rate, "weight_decay": recipe.wide_decay},
        "tokens.vectors.weight": {"lr": TOKEN_RATE},
    }
    groups = [{"params": [p], **special.get(name, {})} for name, p in module.named_parameters()]
    return torch.optim.AdamW(groups, recipe.rate, weight_decay=0.0, fused=True)
