"""Kernels for linear layers: a scale for each token and for each output channel.

Integer sums are exact, so a row's result does not depend on the rows beside it.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from thinkdial.engines.local.int8 import simd
from thinkdial.engines.local.int8.avx2.bounded import INPUT_LIMITS, WEIGHT_LIMITS
from thinkdial.engines.local.int8.panel import (
    CACHE_LINE,
    COLUMNS,
    ROWS,
    STEP_BYTES,
    TILE,
    ZERO_POINT,
)
from thinkdial.engines.local.int8.rounding import bounded_step, rotate, round_signed
from thinkdial.engines.local.int8.simd import LANES, kernel, load, parallel_kernel, store
from thinkdial.engines.local.int8.tile import FEW_ROWS, IS_BOUNDED, multiply_few, multiply_rows

Array = NDArray[Any]


@kernel
def share(count: int, worker: int, workers: int) -> tuple[int, int]:
    """One worker's run of `count` items."""
    return count * worker // workers, count * (worker + 1) // workers


@kernel
def _step(rotated: Array, peak: float, limits: tuple[int, int]) -> float:
    return max(peak / 127, bounded_step(rotated, *limits)) if IS_BOUNDED else peak / 127


@parallel_kernel
def pack_weights(
    panels: Array, steps: Array, sums: Array, weights: Array, part: int, parts: int, workers: int
) -> None:
    """Round `weights` [out, in] into `panels` [out / 32, in / 4, 32], four bytes to an int32.

    Several `parts` take turns, 16 columns at a time.
    """
    count, width = weights.shape
    for worker in prange(workers):
        values = np.empty(width, np.float32)
        # The spare line keeps the columns out of each other's cache sets.
        rounded = np.zeros((LANES, width + CACHE_LINE), np.int8)
        fours = rounded.view(np.int32)
        for group in range(*share(-(-count // LANES), np.int64(worker), workers)):
            first = (group * parts + part) * LANES
            for lane in range(min(LANES, count - group * LANES)):
                for i in range(0, width, LANES):
                    store(values, i, load(weights, (group * LANES + lane) * width + i))
                column = first + lane
                steps[column] = _step(values, rotate(values, values, 0, width), WEIGHT_LIMITS)
                sums[column] = round_signed(rounded[lane], values, 0, width, steps[column])
            panel, left = divmod(first, COLUMNS)
            for i in range(width // 4):
                for lane in range(LANES):
                    panels[panel, i, left + lane] = fours[lane, i]


@parallel_kernel
def round_rows(rows: Array, steps: Array, values: Array, workers: int) -> None:
    """Round activations to unsigned bytes around the zero point."""
    count, width = values.shape
    for worker in prange(workers):
        rotated = np.empty(width, np.float32)
        for row in range(*share(count, np.int64(worker), workers)):
            steps[row] = _step(rotated, rotate(rotated, values, row * width, width), INPUT_LIMITS)
            scale = 1 / steps[row]
            for i in range(0, width, LANES):
                store(rows, row * rows.shape[1] + i, load(rotated, i) * scale + ZERO_POINT)


@parallel_kernel
def multiply(
    out: Array,
    rows: Array,
    row_steps: Array,
    panels: Array,
    steps: Array,
    sums: Array,
    gated: bool,
    workers: int,
) -> None:
    """`rows` times the weights. A gated panel is 16 gate and 16 up columns: silu(gate) * up."""
    count, out_width = out.shape
    panel_bytes, stride = panels.shape[1], rows.shape[1]
    depth = panel_bytes // COLUMNS
    tiles = len(rows) // ROWS
    # Each tile fetches its part of the next panel, so memory and arithmetic overlap.
    ahead_step = -(-STEP_BYTES // tiles)
    for worker in prange(workers):
        tile = np.empty(TILE, np.int32)
        for panel in range(*share(len(panels), np.int64(worker), workers)):
            at, column = panel * panel_bytes, panel * COLUMNS
            step_a, step_b = load(steps, column), load(steps, column + LANES)
            zero_a, zero_b = (
                load(sums, column) * ZERO_POINT,
                load(sums, column + LANES) * ZERO_POINT,
            )
            for part in range(tiles):
                first, line = part * ROWS, part * ROWS * stride
                ahead = at + (panel_bytes + part * panel_bytes // tiles if tiles > 1 else 4096)
                if count - first > FEW_ROWS:
                    multiply_rows(tile, 0, rows, line, panels, at, stride, depth, ahead, ahead_step)
                else:
                    multiply_few(tile, 0, rows, line, panels, at, stride, depth, ahead, ahead_step)
                for row in range(first, min(first + ROWS, count)):
                    place = (row - first) * COLUMNS
                    a = (load(tile, place) - zero_a) * step_a * row_steps[row]
                    b = (load(tile, place + LANES) - zero_b) * step_b * row_steps[row]
                    if gated:
                        store(out, row * out_width + column // 2, a * b / (1.0 + simd.exp(0.0 - a)))
                    else:
                        store(out, row * out_width + column, a)
                        store(out, row * out_width + column + LANES, b)


@kernel
def rms_norm(out: Array, values: Array, gain: Array, epsilon: float) -> None:
    width = len(gain)
    for at in range(0, values.size, width):
        squares = simd.splat(0.0)
        for i in range(at, at + width, LANES):
            squares = squares + load(values, i) * load(values, i)
        scale = 1 / np.sqrt(simd.total(squares) / width + epsilon)
        for i in range(0, width, LANES):
            store(out, at + i, load(values, at + i) * scale * load(gain, i))
