"""Attention of single tokens over the paged cache, in launches whose sizes never change."""

import torch
import triton
import triton.language as tl
from torch import Tensor

# A context is split until there are about this many programs, which keeps a large GPU busy.
PROGRAMS, MOST_SPLITS = 1024, 32
# The least size of a side in Triton's matrix products.
LEAST_SIDE = 16


def attend(
    queries: Tensor, memory: Tensor, tables: Tensor, positions: Tensor, scaling: float, window: int
) -> Tensor:
    """`memory` is one layer's [keys or values, page, token, head, dim]; each row has a table."""
    rows, query_heads, dim = queries.shape
    page, heads = memory.shape[2:4]
    splits = min(triton.next_power_of_2(triton.cdiv(PROGRAMS, rows * heads)), MOST_SPLITS)
    parts = queries.new_empty((rows, query_heads, splits, dim), dtype=torch.float32)
    log_totals, out = parts.new_empty(parts.shape[:-1]), queries.new_empty(queries.shape)
    group, padded_dim = query_heads // heads, max(triton.next_power_of_2(dim), LEAST_SIDE)
    padded_group = max(triton.next_power_of_2(group), LEAST_SIDE)
    inputs = queries.contiguous(), *memory, tables, positions, tables.stride(0), scaling
    sizes = window, page, heads, group, padded_group, dim, padded_dim, splits
    _attend_to_part[rows, heads, splits](parts, log_totals, *inputs, *sizes, num_stages=2)
    _join_parts[rows * query_heads,](out, parts, log_totals, dim, padded_dim, splits)
    return out


@triton.jit
def _attend_to_part(
    parts: tl.tensor,
    log_totals: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    tables: tl.tensor,
    positions: tl.tensor,
    table_width: tl.tensor,
    scaling: tl.tensor,
    window: tl.constexpr,
    page: tl.constexpr,
    heads: tl.constexpr,
    group: tl.constexpr,
    padded_group: tl.constexpr,
    dim: tl.constexpr,
    padded_dim: tl.constexpr,
    splits: tl.constexpr,
) -> None:
    """The queries that share one head of keys, over every `splits`-th page."""
    row, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    members, dims, slots = tl.arange(0, padded_group), tl.arange(0, padded_dim), tl.arange(0, page)
    own = (row * heads + head) * group + members
    is_dim = dims[None, :] < dim
    is_query = (members[:, None] < group) & is_dim
    asking = tl.load(queries + own[:, None] * dim + dims[None, :], is_query, 0.0)
    last = tl.load(positions + row).to(tl.int32)
    first = tl.maximum(last + 1 - window, 0) if window else 0

    best = tl.full([padded_group], float("-inf"), tl.float32)
    total = tl.zeros([padded_group], tl.float32)
    mixed = tl.zeros([padded_group, padded_dim], tl.float32)
    for index in range(first // page + split, last // page + 1, splits):
        start = tl.load(tables + row * table_width + index) * page
        cached = ((start + slots[:, None]) * heads + head) * dim + dims[None, :]
        past_keys = tl.load(keys + cached, is_dim, 0.0)
        past_values = tl.load(values + cached, is_dim, 0.0)
        scores = tl.dot(asking, tl.trans(past_keys), input_precision="ieee") * scaling
        at = index * page + slots[None, :]
        scores = tl.where((at >= first) & (at <= last), scores, float("-inf"))
        new_best = tl.maximum(best, tl.max(scores, 1))
        weights, fade = tl.exp(scores - new_best[:, None]), tl.exp(best - new_best)
        total, best = total * fade + tl.sum(weights, 1), new_best
        mixed *= fade[:, None]
        mixed += tl.dot(weights.to(past_values.dtype), past_values, input_precision="ieee")

    # A part with pages has a total of 1 at least, and one without gets no weight.
    total, place = tl.maximum(total, 1.0), own * splits + split
    tl.store(parts + place[:, None] * dim + dims[None, :], mixed / total[:, None], is_query)
    tl.store(log_totals + place, best + tl.log(total), members < group)


@triton.jit
def _join_parts(
    out: tl.tensor,
    parts: tl.tensor,
    log_totals: tl.tensor,
    dim: tl.constexpr,
    padded_dim: tl.constexpr,
    splits: tl.constexpr,
) -> None:
    query, dims = tl.program_id(0), tl.arange(0, padded_dim)
    places = query * splits + tl.arange(0, splits)
    logs = tl.load(log_totals + places)
    weights = tl.exp(logs - tl.max(logs, 0))
    found = tl.load(parts + places[:, None] * dim + dims[None, :], dims[None, :] < dim, 0.0)
    mixed = tl.sum(found * weights[:, None], 0) / tl.sum(weights, 0)
    tl.store(out + query * dim + dims, mixed, dims < dim)
