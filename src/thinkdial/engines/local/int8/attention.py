"""Kernels for causal attention over a paged 8-bit cache.

A page holds one head's 64 tokens: keys as two panels of 32 tokens, then values as panels of 32
dimensions. Queries and weights keep 16 bits, as a tile of four high-byte and four low-byte rows.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from thinkdial.engines.local.int8 import simd
from thinkdial.engines.local.int8.panel import COLUMNS, QUAD, ROWS, STEP_BYTES, TILE
from thinkdial.engines.local.int8.products import share
from thinkdial.engines.local.int8.rounding import peak, rotate, round_signed
from thinkdial.engines.local.int8.simd import LANES, kernel, load, parallel_kernel, prefetch, store
from thinkdial.engines.local.int8.tile import accumulate_tile, multiply_tile
from thinkdial.engines.local.pages import PAGE

Array = NDArray[Any]
QUERY_ZERO = 32768
# The rows of a page's float table.
FLOAT_ROWS = 3
KEY_STEP, KEY_SUM, VALUE_STEP = range(FLOAT_ROWS)


@parallel_kernel
def append(pages: Array, floats: Array, keys: Array, values: Array, slots: Array) -> None:
    """Store `keys` and `values` [token, head, dim] in `pages` [page, head, 2, 64 * dim]."""
    count, heads, dim = keys.shape
    for head in prange(heads):
        rotated, rounded = np.empty(dim, np.float32), np.empty(dim, np.int8)
        for row in range(count):
            page, token = divmod(slots[row], PAGE)
            source = (row * heads + np.int64(head)) * dim

            step = rotate(rotated, keys, source, dim) / 127
            floats[page, head, KEY_STEP, token] = step
            floats[page, head, KEY_SUM, token] = round_signed(rounded, rotated, 0, dim, step)
            at = token // COLUMNS * COLUMNS * dim + token % COLUMNS * 4
            for i in range(dim):
                pages[page, head, 0, at + i // 4 * STEP_BYTES + i % 4] = rounded[i]

            step = peak(values, source, dim) / 127
            floats[page, head, VALUE_STEP, token] = step
            round_signed(rounded, values, source, dim, step)
            at = token // 4 * STEP_BYTES + token % 4
            for i in range(dim):
                place = at + i // COLUMNS * COLUMNS * PAGE + i % COLUMNS * 4
                pages[page, head, 1, place] = rounded[i]


@kernel
def _split_bytes(rows: Array, at: int, stride: int, value: Any) -> None:
    whole = simd.rounded(value)
    high = simd.floor(whole * (1 / 256))
    store(rows, at, high)
    store(rows, at + QUAD * stride, whole - high * 256.0)


@kernel
def _join_bytes(sums: Array, at: int) -> Any:
    return load(sums, at) * 256.0 + load(sums, at + QUAD * COLUMNS)


@kernel
def _weigh(
    weights: Array,
    scores: Array,
    steps: Array,
    row: int,
    length: int,
    pages: Array,
    value_pages: Array,
) -> float:
    """Softmax of one row of scores, times the values' steps, as bytes. Returns their unit."""
    stride = scores.shape[1]
    start, padded = row * stride, -(-length // PAGE) * PAGE
    for i in range(length, padded):
        scores[row, i], steps[i] = -np.inf, 0.0
    tops = simd.splat(-np.inf)
    for i in range(0, padded, LANES):
        tops = simd.maximum(tops, load(scores, start + i))
    top, sums, heaviest = simd.largest(tops), simd.splat(0.0), simd.splat(1e-30)
    for i in range(0, padded, LANES):
        # The floor keeps the products below out of the slow subnormal range.
        weight = simd.exp(simd.maximum(load(scores, start + i) - top, -40.0))
        sums = sums + weight
        # Memory would sit idle here, so the rows share the fetching of each value page's start.
        ahead = value_pages[i // PAGE] + (row * PAGE + i % PAGE) * 16
        for line in range(0, 256, 64):
            prefetch(pages, ahead + line)
        weight = weight * load(steps, i)
        heaviest = simd.maximum(heaviest, weight)
        store(scores, start + i, weight)
    scale = 65535 / simd.largest(heaviest)
    for i in range(0, padded, LANES):
        _split_bytes(weights, start + i, stride, load(scores, start + i) * scale)
    return 1 / (scale * simd.total(sums))


@parallel_kernel
def attend(
    out: Array,
    queries: Array,
    pages: Array,
    floats: Array,
    tables: Array,
    owners: Array,
    positions: Array,
    scaling: float,
    workers: int,
) -> None:
    """Each row of `queries` [token, head, dim] attends to its owner's pages up to its position."""
    count, query_heads, dim = queries.shape
    heads, half = pages.shape[1], PAGE * dim
    group, stride = query_heads // heads, tables.shape[1] * PAGE + PAGE
    for worker in prange(workers):
        rotated, units = np.empty(dim, np.float32), np.empty(QUAD, np.float32)
        query_bytes, weights = np.empty((ROWS, dim), np.uint8), np.empty((ROWS, stride), np.uint8)
        scores, steps = np.empty((QUAD, stride), np.float32), np.empty(stride, np.float32)
        sums, route = np.empty(ROWS * dim, np.int32), np.empty(2 * stride // PAGE, np.int64)
        for item in range(*share(heads * count, np.int64(worker), workers)):
            head, row = divmod(item, count)
            length, table = positions[row] + 1, owners[row]
            used = -(-length // PAGE)
            # Where the keys and then the values lie, so that each read can fetch the next.
            for i in range(used):
                route[i] = (tables[table, i] * heads + head) * 2 * half
                route[used + i] = route[i] + half
            following = owners[min(row + 1, count - 1)]
            route[2 * used] = (tables[following, 0] * heads + head) * 2 * half

            for first in range(head * group, (head + 1) * group, QUAD):
                live, source = min(QUAD, (head + 1) * group - first), (row * query_heads + first)
                for q in range(live):
                    step = rotate(rotated, queries, (source + q) * dim, dim) / (QUERY_ZERO - 1)
                    units[q] = step * scaling
                    for i in range(0, dim, LANES):
                        value = load(rotated, i) * (1 / step) + QUERY_ZERO
                        _split_bytes(query_bytes, q * dim + i, dim, value)

                for i in range(used):
                    table_at = (tables[table, i] * heads + head) * FLOAT_ROWS * PAGE
                    next_at = route[min(i + 1, used - 1)] // (2 * half) * FLOAT_ROWS * PAGE
                    for entry in range(0, FLOAT_ROWS * PAGE, LANES):
                        prefetch(floats, next_at + entry)
                    for token in range(0, PAGE, COLUMNS):
                        at, ahead = route[i] + token * dim, route[i + 1] + token * dim
                        multiply_tile(
                            sums, 0, query_bytes, 0, pages, at, dim, dim, ahead, STEP_BYTES
                        )
                        for lane in range(0, COLUMNS, LANES):
                            entry, place = table_at + token + lane, i * PAGE + token + lane
                            key_step = load(floats, entry + KEY_STEP * PAGE)
                            zero = load(floats, entry + KEY_SUM * PAGE) * QUERY_ZERO
                            store(steps, place, load(floats, entry + VALUE_STEP * PAGE))
                            for q in range(live):
                                dot = _join_bytes(sums, q * COLUMNS + lane) - zero
                                store(scores, q * stride + place, dot * key_step * units[q])

                for q in range(live):
                    units[q] = _weigh(weights, scores, steps, q, length, pages, route[used:])

                for i in range(len(sums)):
                    sums[i] = 0
                for i in range(used):
                    for panel in range(dim // COLUMNS):
                        offset = panel * COLUMNS * PAGE
                        at, ahead = route[used + i] + offset, route[used + i + 1] + offset
                        accumulate_tile(
                            sums, panel * TILE, weights, i * PAGE, pages, at,
                            stride, PAGE, ahead, STEP_BYTES,
                        )  # fmt: skip
                for q in range(live):
                    for i in range(0, dim, LANES):
                        mixed = _join_bytes(sums, i // COLUMNS * TILE + q * COLUMNS + i % COLUMNS)
                        store(out, (source + q) * dim + i, mixed * units[q])
