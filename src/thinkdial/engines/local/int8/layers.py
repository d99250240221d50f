"""Drop-in 8-bit modules for a transformers model. Everything between them stays float32."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from thinkdial.engines.local.int8 import products
from thinkdial.engines.local.int8.panel import CACHE_LINE, COLUMNS, ROWS

# The kernels read these as they are stored, which saves a float32 copy.
AS_BITS = {torch.bfloat16: torch.uint16, torch.float16: torch.int16}


def aligned(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """An empty array that starts on a cache line. NumPy asks for huge pages; torch does not."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


class Rounded(NamedTuple):
    rows: NDArray[np.uint8]
    steps: NDArray[np.float32]


def round_input(values: Tensor) -> Rounded:
    flat = values.contiguous().numpy().reshape(-1, values.shape[-1])
    count, width = flat.shape
    # The spare line keeps a tile's rows out of each other's cache sets.
    rows = np.empty((-(-count // ROWS) * ROWS, width + CACHE_LINE), np.uint8)
    steps = np.empty(count, np.float32)
    products.round_rows(rows, steps, flat, numba.get_num_threads())
    return Rounded(rows, steps)


class SharedRounding:
    """Rounds a tensor once for the query, key and value projections that all read it."""

    def __init__(self) -> None:
        self._last: tuple[Tensor, Rounded] | None = None

    def __call__(self, values: Tensor) -> Rounded:
        if self._last is None or self._last[0] is not values:
            self._last = values, round_input(values)
        return self._last[1]


class Int8Linear(nn.Module):
    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        rounding: Callable[[Tensor], Rounded] = round_input,
        gate: Tensor | None = None,
    ) -> None:
        """With a `gate`, it gives silu(gate(x)) * weight(x)."""
        super().__init__()
        parts = [weight] if gate is None else [gate, weight]
        self.width, inputs = weight.shape
        self.padded_width = -(-self.width // COLUMNS) * COLUMNS
        self.rounding, self.gated = rounding, gate is not None
        self.offset = None if bias is None else bias.to(torch.float32, copy=True)
        columns = self.padded_width * len(parts)
        self.steps, self.sums = np.zeros(columns, np.float32), np.zeros(columns, np.float32)
        panels = aligned((columns // COLUMNS, inputs // 4, COLUMNS), np.int32)
        for place, part in enumerate(parts):
            values = part.view(AS_BITS[part.dtype]) if part.dtype in AS_BITS else part.float()
            source = values.contiguous().numpy(), place, len(parts)
            products.pack_weights(panels, self.steps, self.sums, *source, torch.get_num_threads())
        self.panels = panels.view(np.int8).reshape(len(panels), -1)

    def forward(self, values: Tensor) -> Tensor:
        rows, steps = self.rounding(values)
        out = torch.empty(len(steps), self.padded_width)
        weights = self.panels, self.steps, self.sums
        products.multiply(out.numpy(), rows, steps, *weights, self.gated, numba.get_num_threads())
        if self.padded_width != self.width:
            out = out[:, : self.width]
        out = out.view(*values.shape[:-1], self.width)
        return out if self.offset is None else out.add_(self.offset)


def gated_mlp(gate: Tensor, up: Tensor, down: Tensor) -> nn.Module:
    """down(silu(gate(x)) * up(x)), with the gate applied as the products are written."""
    return nn.Sequential(Int8Linear(up, gate=gate), Int8Linear(down))


class RMSNorm(nn.Module):
    def __init__(self, weight: Tensor, epsilon: float) -> None:
        super().__init__()
        self.weight, self.epsilon = weight.to(torch.float32, copy=True), epsilon

    def forward(self, values: Tensor) -> Tensor:
        values = values.contiguous()
        out = torch.empty_like(values)
        products.rms_norm(out.numpy(), values.numpy(), self.weight.numpy(), self.epsilon)
        return out
