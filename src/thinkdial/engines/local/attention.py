"""The attention function that transformers calls, and the plain PyTorch cache behind it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from thinkdial.engines.local.batch import Batch
from thinkdial.engines.local.pages import PAGE, pages_for

# Cached tokens gathered for one attention call. On a CPU they should stay in the processor's cache.
GATHERED_TOKENS = {"cpu": 4096, "cuda": 262144, "mps": 65536}


@dataclass(frozen=True)
class CacheShape:
    layers: int
    heads: int
    dim: int

    @classmethod
    def of(cls, config: Any) -> CacheShape:
        dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        return cls(config.num_hidden_layers, config.num_key_value_heads, dim)


class Storage(Protocol):
    """The cache's memory, and attention over it. Tensors are [token, head, dim]."""

    def prepare(self, page: int, copy_of: int | None) -> None: ...

    def begin(self, batch: Batch) -> None: ...

    def attend(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scaling: float, window: int
    ) -> Tensor: ...


def register() -> str:
    """Make `_attend` known to transformers, and return its name."""
    AttentionInterface.register("thinkdial", _attend)
    return "thinkdial"


def _attend(
    module: Any,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: None,
    *,
    scaling: float,
    storage: Storage,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    queries, keys, values = (tensor[0].transpose(0, 1) for tensor in (queries, keys, values))
    mixed = storage.attend(module.layer_idx, queries, keys, values, scaling, sliding_window or 0)
    return mixed[None], None


@dataclass
class _Group:
    """Segments with equally many new tokens, attended to in one padded call."""

    rows: Tensor
    tables: Tensor
    positions: Tensor
    masks: dict[int, Tensor] = field(default_factory=dict, init=False)

    def mask(self, window: int, repeats: int) -> Tensor:
        if window not in self.masks:
            cached = torch.arange(self.tables.shape[1] * PAGE, device=self.tables.device)
            distance = self.positions.repeat_interleave(repeats, 1)[:, None, :, None] - cached
            self.masks[window] = (distance >= 0) & (distance < (window or len(cached)))
        return self.masks[window]


class FloatStorage:
    def __init__(
        self, shape: CacheShape, pages: int, dtype: torch.dtype, device: torch.device
    ) -> None:
        size = (shape.layers, 2, pages, PAGE, shape.heads, shape.dim)
        self._memory = torch.empty(size, dtype=dtype, device=device)

    @staticmethod
    def page_bytes(shape: CacheShape, dtype: torch.dtype) -> int:
        return shape.layers * 2 * PAGE * shape.heads * shape.dim * dtype.itemsize

    def prepare(self, page: int, copy_of: int | None) -> None:
        # Masked entries are still multiplied by zero, so they must be finite.
        self._memory[:, :, page] = 0 if copy_of is None else self._memory[:, :, copy_of]

    def begin(self, batch: Batch) -> None:
        device = self._memory.device
        self._slots = torch.from_numpy(batch.slots).to(device)
        self._groups = []
        for members in _similar_segments(batch, GATHERED_TOKENS[device.type]):
            count = batch.counts[members[0]]
            rows = batch.ends[members, None] + np.arange(-count, 0)
            tables = batch.tables[members, : pages_for(batch.lengths[members[0]])]
            arrays = rows, tables, batch.positions[rows]
            self._groups.append(_Group(*(torch.from_numpy(a).to(device) for a in arrays)))

    def write(self, layer: int, slots: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Returns the layer's memory."""
        memory = self._memory[layer]
        memory.flatten(1, 2)[:, slots] = torch.stack([keys, values])
        return memory

    def attend(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scaling: float, window: int
    ) -> Tensor:
        memory = self.write(layer, self._slots, keys, values)
        heads, dim = keys.shape[1:]
        repeats = queries.shape[1] // heads
        out = queries.new_empty(queries.shape)
        for group in self._groups:
            members, count = group.rows.shape
            past_keys, past_values = (
                half.index_select(0, group.tables.flatten()).view(members, -1, heads, dim)
                for half in memory
            )
            # Heads that share keys are stacked as extra queries, so the cache is read once.
            stacked = queries[group.rows].unflatten(2, (heads, repeats)).transpose(1, 2)
            mixed = scaled_dot_product_attention(
                stacked.flatten(2, 3),
                past_keys.transpose(1, 2),
                past_values.transpose(1, 2),
                group.mask(window, repeats),
                scale=scaling,
            )
            out[group.rows] = mixed.unflatten(2, (count, repeats)).transpose(1, 2).flatten(2, 3)
        return out


def _similar_segments(batch: Batch, most_tokens: int) -> Iterator[list[int]]:
    """Groups with equal token counts and similar lengths, each with its longest member first."""
    group: list[int] = []
    for segment in np.lexsort((-batch.lengths, batch.counts)):
        if group and (
            batch.counts[segment] != batch.counts[group[0]]
            or (len(group) + 1) * batch.lengths[group[0]] > most_tokens
        ):
            yield group
            group = []
        group.append(int(segment))
    yield group
