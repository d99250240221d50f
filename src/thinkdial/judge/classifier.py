"""The default judge: a small sentence encoder, tuned on the strategies' examples."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from thinkdial.errors import ModelError

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
STEPS, BATCH, RATE, HEAD_RATE = 100, 16, 1.5e-4, 3e-3
# A sentence shows its strategy in its first words.
MOST_TOKENS = 24
LEADS = ("", "", "", "Wait, ", "But ", "Wait, but ", "So ")


class Classifier(nn.Module):
    def __init__(
        self, name: str, examples: Mapping[str, Sequence[str]], plain: Sequence[str]
    ) -> None:
        super().__init__()
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self.encoder: Any = AutoModel.from_pretrained(
                name, trust_remote_code=False, use_kernels=False
            )
        except (OSError, ValueError) as error:
            raise ModelError(f"the judge's encoder {name} cannot be loaded: {error}") from None
        self._labels = ["", *examples]
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.head = nn.Linear(self.encoder.config.hidden_size, len(self._labels))
            self._tune([plain, *examples.values()])

    def forward(self, sentences: Sequence[str]) -> Tensor:
        batch = self._tokenizer(
            list(sentences),
            padding=True,
            truncation=True,
            max_length=MOST_TOKENS,
            return_tensors="pt",
        )
        states, mask = self.encoder(**batch).last_hidden_state, batch["attention_mask"][..., None]
        return self.head((states * mask).sum(1) / mask.sum(1))

    @torch.inference_mode()
    def labels(self, sentences: Sequence[str]) -> list[str]:
        """Empty for a sentence with no strategy."""
        parts = (sentences[at : at + 4 * BATCH] for at in range(0, len(sentences), 4 * BATCH))
        return [self._labels[best] for part in parts for best in self(part).argmax(1).tolist()]

    def _tune(self, groups: Sequence[Sequence[str]]) -> None:
        dice = random.Random(0)
        self.encoder.get_input_embeddings().requires_grad_(False)
        rates = (self.encoder, RATE), (self.head, HEAD_RATE)
        optimiser = torch.optim.AdamW(
            [{"params": part.parameters(), "lr": rate} for part, rate in rates], fused=True
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
        self.train()
        for _ in range(STEPS):
            # Plain sentences are the commonest kind in real thinking too.
            kinds = dice.choices(range(len(groups)), [3] + [1] * (len(groups) - 1), k=BATCH)
            texts = [_varied(dice.choice(groups[kind]), groups[0], dice) for kind in kinds]
            nn.functional.cross_entropy(self(texts), torch.tensor(kinds)).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
        self.eval()


def _varied(sentence: str, plain: Sequence[str], dice: random.Random) -> str:
    """Neither a turn's opener nor a sentence's length and topic may tell its strategy."""
    tail = f", {dice.choice(plain)}" if dice.random() < 0.5 else sentence[-1]
    return dice.choice(LEADS) + sentence.removeprefix("Wait, ")[:-1] + tail
