"""Records the forward pass once for each size of step, and then replays it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from thinkdial.engines.local.attention import FloatStorage
from thinkdial.engines.local.batch import Batch
from thinkdial.engines.local.cuda.attention import attend
from thinkdial.engines.local.runner import Runner, States

# Each row reads its past by itself, which would be wasteful for more of a prompt than this.
MOST_ROWS = 512


class GraphRunner(Runner):
    # Up to here a step takes as long as reading the weights.
    free_rows = 32

    def __init__(self, model: Any, storage: FloatStorage, device: torch.device, pages: int) -> None:
        """`pages` is the most that one request can hold."""
        super().__init__(model, storage, device)
        self._new_graph = partial(_Graph, storage, pages, device)
        self._graphs: dict[int, _Graph] = {}
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def _forward(self, batch: Batch) -> States:
        if (count := len(batch.tokens)) > MOST_ROWS:
            return super()._forward(batch)
        size = max(1 << (count - 1).bit_length(), self.free_rows // 2)
        with torch.cuda.device(self.device):
            if size not in self._graphs:
                graph = self._new_graph(size)
                graph.fill(batch)
                graph.record(self._call, self._pool, self._stream)
                self._graphs[size] = graph
            return self._graphs[size].replay(batch)


class _Graph:
    """Stands in for the storage while it records, so that attention reads its fixed inputs."""

    def __init__(self, storage: FloatStorage, pages: int, device: torch.device, size: int) -> None:
        self._storage, self._graph = storage, torch.cuda.CUDAGraph()
        self._inputs = torch.zeros((size, 3 + pages), dtype=torch.int64, device=device)

    def fill(self, batch: Batch) -> None:
        """Spare rows repeat the last token, and so write to the cache what it writes."""
        rows = np.minimum(np.arange(len(self._inputs)), len(batch.tokens) - 1)
        columns = batch.tokens, batch.positions, batch.slots, batch.tables[batch.owners]
        inputs = torch.from_numpy(np.column_stack(columns)[rows])
        self._inputs[:, : inputs.shape[1]] = inputs.to(self._inputs.device)

    def record(self, call: Callable[..., States], pool: Any, stream: torch.cuda.Stream) -> None:
        def forward() -> Tensor:
            tokens, self._positions, self._slots = self._inputs[:, :3].T.contiguous()
            normed, layers = call(tokens, self._positions, self)
            return torch.stack([normed, *layers])

        forward()  # Kernels are compiled and chosen at their first run.
        with torch.cuda.graph(self._graph, pool, stream, "thread_local"):
            self._states = forward()

    def replay(self, batch: Batch) -> States:
        self.fill(batch)
        self._graph.replay()
        normed, *layers = self._states[:, : len(batch.tokens)].clone()
        return normed, layers

    def attend(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, scaling: float, window: int
    ) -> Tensor:
        memory = self._storage.write(layer, self._slots, keys, values)
        return attend(queries, memory, self._inputs[:, 3:], self._positions, scaling, window)
