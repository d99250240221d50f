"""How much memory the cache may take."""

from pathlib import Path

import psutil
import torch

from thinkdial.engines.local.pages import PAGE
from thinkdial.errors import NotEnoughMemoryError

GB = 10**9
WORKING_BYTES = GB // 2
LEAST_TOKENS = 2048
SHARE_OF_FREE = 0.7
CPU_CACHE_BYTES = 10 * GB
# Bounds the bookkeeping, which a tiny model's small pages would otherwise swell.
MOST_PAGES = 65536
CGROUP = Path("/sys/fs/cgroup")


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = int(psutil.virtual_memory().available)
    # Inside a container psutil sees the host's memory, not the container's limit.
    limit = CGROUP / "memory.max"
    if limit.exists() and (text := limit.read_text().strip()).isdecimal():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def cache_pages(
    device: torch.device, weight_bytes: int, page_bytes: int, cache_gb: float | None
) -> int:
    free = free_bytes(device)
    cache = page_bytes * LEAST_TOKENS // PAGE if cache_gb is None else int(cache_gb * GB)
    if (needed := weight_bytes + WORKING_BYTES + cache) > free:
        raise NotEnoughMemoryError(
            f"the model needs {needed / GB:.1f} GB on {device} ({weight_bytes / GB:.1f} GB of "
            f"weights, {cache / GB:.1f} GB of cache) and {free / GB:.1f} GB is free. Free some "
            "memory, or choose a smaller model or precision"
        )
    if cache_gb is None:
        spare = int((free - weight_bytes - WORKING_BYTES) * SHARE_OF_FREE)
        cache = max(cache, spare if device.type == "cuda" else min(spare, CPU_CACHE_BYTES))
    if cache < 2 * page_bytes:
        raise NotEnoughMemoryError(f"cache_gb must be at least {2 * page_bytes / GB:.2g}")
    return min(cache // page_bytes, MOST_PAGES)
