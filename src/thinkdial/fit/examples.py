"""Training examples from a trace store. Labels are held in memory and states are read as needed."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.data import Dataset

from thinkdial.chat.format import ThinkingFormat
from thinkdial.errors import OptionError, PackError
from thinkdial.fit.problem import question_of, questions_in
from thinkdial.fit.store import AUGMENTED, TraceStore
from thinkdial.fit.texts import text_tensors

STORED = ("positions", "next_tokens", "line_starts", "remaining")
# Mapping a shard takes as long as reading fifty examples. Linux allows 65,530 mappings.
OPEN_SHARDS = 32768
UNKNOWN = -1
START_WEIGHT = 8

Batch = dict[str, Tensor]


class Examples(Dataset[Batch]):
    """One for each position at which the store has every layer, or with `form`, from its text."""

    def __init__(
        self, store: TraceStore, form: ThinkingFormat | None = None, hold_out: str | None = None
    ) -> None:
        keys, texts, parts = store.keys(), {}, []
        numbers = {question: number for number, question in enumerate(questions_in(keys))}
        for shard, (facts, tensors) in enumerate(map(store.read, keys)):
            if form:
                tensors = texts[shard] = text_tensors(form, facts, tensors["tokens"])
            is_apart = hold_out is not None and facts["source"] in (hold_out, Path(hold_out).name)
            constants = {"shard": shard, "problem": numbers[question_of(keys[shard])]}
            parts += [
                _labels(facts, tensors, prefix, **constants, apart=is_apart)
                for prefix in ("", AUGMENTED)
                if f"{prefix}positions" in tensors
            ]
        if not parts:
            raise PackError(f"{store.folder} holds no thinking to learn from")

        @lru_cache(OPEN_SHARDS)
        def states(shard: int) -> Batch:
            tensors = texts.get(shard) or store.read(keys[shard])[1]
            return {name: tensors[name] for name in tensors if name.endswith("states")}

        self._tensors = states
        self._layers: Sequence[int] = ()
        self.reads_text, self.problems = form is not None, len(numbers)
        self.labels = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        if hold_out and not self.labels["apart"].any():
            raise OptionError(f"hold_out: {store.folder} has no traces from {hold_out}")

    def where(self, chosen: Tensor) -> Self:
        subset = copy.copy(self)
        subset.labels = {name: values[chosen] for name, values in self.labels.items()}
        return subset

    def stressing_starts(self) -> Self:
        """The first position gives the estimate, yet is only one example in a hundred."""
        starts = ((self.labels["row"] == 0) & ~self.labels["brisk"]).nonzero()[:, 0]
        return self.where(torch.cat([torch.arange(len(self)), starts.repeat(START_WEIGHT - 1)]))

    def reading(self, layers: Sequence[int]) -> Self:
        subset = copy.copy(self)
        subset._layers = layers
        return subset

    def __len__(self) -> int:
        return len(self.labels["row"])

    def __getitems__(self, indices: list[int]) -> Batch:
        batch = {name: values[indices] for name, values in self.labels.items()}
        places = (batch[name].tolist() for name in ("shard", "augmented", "row"))
        layers = torch.tensor(self._layers or [0])
        states = [
            self._tensors(shard)[AUGMENTED * augmented + "states"][row].index_select(0, layers)
            for shard, augmented, row in zip(*places, strict=True)
        ]
        return batch | {"states": torch.stack(states).float()}


def _labels(facts: dict[str, Any], tensors: Batch, prefix: str, **constants: int) -> Batch:
    labels = {name: tensors[prefix + name].clone() for name in STORED}
    positions = labels["positions"]
    constants |= {"augmented": bool(prefix), "censored": bool(tensors[f"{prefix}censored"])}
    constants["brisk"] = facts["brisk"]
    labels |= {name: torch.full(positions.shape, value) for name, value in constants.items()}
    reached = answer_reached(positions, facts["probes"])
    if prefix and facts["probes"]:
        reached = torch.zeros_like(positions)  # A written solution ends by itself.
    labels |= {"row": torch.arange(len(positions)), "reached": reached}
    # Where the copy starts as the trace does, it would only teach a false, short estimate.
    is_alike = prefix and labels["next_tokens"][0] in tensors.get("next_tokens", positions[:0])[:1]
    return {name: values[1:] for name, values in labels.items()} if is_alike else labels


def answer_reached(positions: Tensor, probes: list[dict[str, Any]]) -> Tensor:
    """1 where a right answer has been stated and the next probe keeps it, and otherwise 0.

    It is unknown between two probes that differ, and past the last probe unless that gave 1.
    """
    graded = [probe for probe in probes if probe["correct"] is not None]
    reached = torch.full_like(positions, UNKNOWN)
    if not graded:
        return reached
    before, was_reached = graded[0]["position"] // 2, False
    reached[positions <= before] = 0
    for probe, following in zip(graded, [*graded[1:], graded[-1]], strict=True):
        is_reached = probe["correct"] and following["correct"] and (was_reached or probe["stated"])
        first = before + 1 if is_reached == was_reached else probe["position"]
        reached[(first <= positions) & (positions <= probe["position"])] = int(is_reached)
        before, was_reached = probe["position"], is_reached
    if was_reached:
        reached[positions > before] = 1
    return reached
