"""Training examples from a trace store. Labels are held in memory and states are read as needed."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.data import Dataset

from thinkdial.errors import PackError
from thinkdial.fit.problem import question_of, questions_in
from thinkdial.fit.store import AUGMENTED, TraceStore

STORED = ("positions", "next_tokens", "line_starts", "remaining")
OPEN_SHARDS = 1024
UNKNOWN = -1

Batch = dict[str, Tensor]


class Examples(Dataset[Batch]):
    """One for each position at which the store has every layer."""

    def __init__(self, store: TraceStore) -> None:
        keys = store.keys()
        self._tensors = lru_cache(OPEN_SHARDS)(lambda shard: store.read(keys[shard])[1])
        self._layers: Sequence[int] = ()
        numbers = {question: number for number, question in enumerate(questions_in(keys))}
        parts = [
            _labels(facts, tensors, prefix, shard=shard, problem=numbers[question_of(keys[shard])])
            for shard, (facts, tensors) in enumerate(map(store.read, keys))
            for prefix in ("", AUGMENTED)
            if f"{prefix}positions" in tensors
        ]
        if not parts:
            raise PackError(f"{store.folder} holds no thinking to learn from")
        self.problems = len(numbers)
        self.labels = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def where(self, mask: Tensor) -> Self:
        subset = copy.copy(self)
        subset.labels = {name: values[mask] for name, values in self.labels.items()}
        return subset

    def reading(self, layers: Sequence[int]) -> Self:
        subset = copy.copy(self)
        subset._layers = layers
        return subset

    def __len__(self) -> int:
        return len(self.labels["row"])

    def __getitems__(self, indices: list[int]) -> Batch:
        batch = {name: values[indices] for name, values in self.labels.items()}
        places = (batch[name].tolist() for name in ("shard", "augmented", "row"))
        layers = torch.tensor(self._layers)
        states = [
            self._tensors(shard)[AUGMENTED * augmented + "states"][row].index_select(0, layers)
            for shard, augmented, row in zip(*places, strict=True)
        ]
        return batch | {"states": torch.stack(states).float()}


def _labels(facts: dict[str, Any], tensors: Batch, prefix: str, **constants: int) -> Batch:
    labels = {name: tensors[prefix + name].clone() for name in STORED}
    positions = labels["positions"]
    constants |= {"augmented": bool(prefix), "censored": bool(tensors[f"{prefix}censored"])}
    labels |= {name: torch.full(positions.shape, value) for name, value in constants.items()}
    reached = answer_reached(positions, facts["probes"])
    if prefix and facts["probes"]:
        reached = torch.zeros_like(positions)  # A written solution ends by itself.
    return labels | {"row": torch.arange(len(positions)), "reached": reached}


def answer_reached(positions: Tensor, probes: list[dict[str, Any]]) -> Tensor:
    """1 from the first probe whose answer is stated, right, and never wrong again; 0 before.

    It is unknown between that probe and the one before it, or past the last if there is none.
    """
    graded = [probe for probe in probes if probe["correct"] is not None]
    before, first = 0, None
    for probe in graded:
        if not probe["correct"] or (first is None and not probe["stated"]):
            before, first = probe["position"], None
        elif first is None:
            first = probe["position"]
    reached = torch.full_like(positions, UNKNOWN)
    if graded:
        reached[positions <= max(before, graded[0]["position"] // 2)] = 0
    if first is not None:
        reached[positions >= first] = 1
    return reached
