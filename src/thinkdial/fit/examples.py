"""Training examples from a trace store. Labels are held in memory and states are read as needed."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor
from torch.utils.data import Dataset

from thinkdial.errors import PackError
from thinkdial.fit.problem import question_of, questions_in
from thinkdial.fit.store import AUGMENTED, TraceStore

STORED = ("positions", "next_tokens", "line_starts", "remaining")
OPEN_SHARDS = 1024
NO_VERDICT = -1

Batch = dict[str, Tensor]


class Examples(Dataset[Batch]):
    """One for each position at which the store has every layer."""

    def __init__(self, store: TraceStore) -> None:
        self._keys = store.keys()
        self._tensors = lru_cache(OPEN_SHARDS)(lambda shard: store.read(self._keys[shard])[1])
        self.layers: Sequence[int] = ()
        questions = questions_in(self._keys)
        numbers = {question: number for number, question in enumerate(questions)}
        parts = []
        for shard, key in enumerate(self._keys):
            facts, tensors = store.read(key)
            verdicts = {
                p["position"]: p["correct"] for p in facts["probes"] if p["correct"] is not None
            }
            for prefix in ("", AUGMENTED):
                if f"{prefix}positions" not in tensors:
                    continue
                part = {name: tensors[prefix + name].clone() for name in STORED}
                positions = part["positions"].tolist()
                found = [
                    NO_VERDICT if prefix else int(verdicts.get(at, NO_VERDICT)) for at in positions
                ]
                constants = {
                    "shard": shard,
                    "problem": numbers[question_of(key)],
                    "augmented": bool(prefix),
                    "censored": bool(tensors[f"{prefix}censored"]),
                }
                part |= {
                    name: torch.full((len(positions),), value) for name, value in constants.items()
                }
                parts.append(
                    part | {"row": torch.arange(len(positions)), "verdict": torch.tensor(found)}
                )
        if not parts:
            raise PackError(f"{store.folder} holds no thinking to learn from")
        self.problems = len(questions)
        self.labels = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def where(self, mask: Tensor) -> Self:
        subset = copy.copy(self)
        subset.labels = {name: values[mask] for name, values in self.labels.items()}
        return subset

    def reading(self, layers: Sequence[int]) -> Self:
        subset = copy.copy(self)
        subset.layers = layers
        return subset

    def __len__(self) -> int:
        return len(self.labels["row"])

    def __getitems__(self, indices: list[int]) -> Batch:
        batch = {name: values[indices] for name, values in self.labels.items()}
        places = (batch[name].tolist() for name in ("shard", "augmented", "row"))
        layers = torch.tensor(self.layers)
        states = [
            self._tensors(shard)[AUGMENTED * augmented + "states"][row].index_select(0, layers)
            for shard, augmented, row in zip(*places, strict=True)
        ]
        return batch | {"states": torch.stack(states).float()}
