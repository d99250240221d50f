"""Decides which requests run, and which of their tokens go into the next forward pass."""

from collections import deque

from thinkdial.engines.local.int8.panel import ROWS
from thinkdial.engines.local.pages import Cache, PagePool, common_prefix, pages_for
from thinkdial.engines.local.request import Request

# Room kept for each running request to grow. Less would admit requests only to evict them.
HEADROOM_TOKENS = 512
# A shared prefix this long is worth waiting a step for.
WORTH_WAITING = 16
BUSY = 32
# A kept cache gives way to a newer one that holds this share of it.
MOST_KEPT, ALIKE = 16, 0.75


class Scheduler:
    """First come, first served. When memory runs out the newest request waits and is recomputed."""

    def __init__(self, pool: PagePool, batch_size: int, prefill_tokens: int) -> None:
        self.pool, self.batch_size, self._prefill_tokens = pool, batch_size, prefill_tokens
        self.waiting: deque[Request[Cache]] = deque()
        self.running: list[Request[Cache]] = []
        # Caches that outlive their requests, oldest first, for later ones that start alike.
        self._kept: list[Cache] = []

    def remove(self, request: Request[Cache]) -> None:
        if request in self.running:
            self.running.remove(request)
            self._keep(request.cache.fork(len(request.cache)))
        elif request in self.waiting:
            self.waiting.remove(request)
        request.cache.truncate(0)

    def _keep(self, cache: Cache) -> None:
        alike = [k for k in self._kept if common_prefix(k.tokens, cache.tokens) >= ALIKE * len(k)]
        for old in alike or self._kept[: 1 - MOST_KEPT]:
            self._forget(old)
        self._kept.append(cache)

    def _forget(self, cache: Cache) -> None:
        self._kept.remove(cache)
        cache.truncate(0)

    def schedule(self) -> list[tuple[Request[Cache], int]]:
        """The requests to feed, each with its number of tokens. Their pages are reserved."""
        planned: list[tuple[Request[Cache], int]] = []
        spare = self._prefill_tokens
        while len(planned) < len(self.running) or (spare and self._admit()):
            request = self.running[len(planned)]
            count = min(len(request) - len(request.cache), 1 + spare)
            if self._reserve(request, count):
                planned.append((request, count))
                spare -= count - 1
            else:
                break
        return _in_whole_tiles(planned)

    def _reserve(self, request: Request[Cache], count: int) -> bool:
        while not request.cache.reserve(count):
            if self._kept:
                self._forget(self._kept[0])
                continue
            newest = self.running.pop()
            newest.cache.truncate(0)
            self.waiting.appendleft(newest)
            if newest is request:
                return False
        return True

    def _admit(self) -> bool:
        if not self.waiting or len(self.running) >= self.batch_size:
            return False
        request = self.waiting[0]
        # The last token is always computed, for its logits; an observer must see the whole reply.
        end = len(request.job.prompt) if request.job.observer else len(request)
        tokens = request.context(0, end - 1)
        caches = [Cache(self.pool), *self._kept, *(other.cache for other in self.running)]
        source = max(caches, key=lambda cache: common_prefix(tokens, cache.tokens))
        shared = common_prefix(tokens, source.tokens)

        unread = [other for other in self.running if len(other.cache) < len(other.job.prompt)]
        if any(common_prefix(tokens, o.job.prompt) >= shared + WORTH_WAITING for o in unread):
            return False
        owed = sum(len(other) - len(other.cache) + HEADROOM_TOKENS for other in self.running)
        spare = [cache for cache in self._kept[:-1] if cache is not source]
        while self.running and pages_for(owed + len(request) - shared) + 1 > self.pool.free:
            if not spare:
                return False
            self._forget(spare.pop(0))
        request.cache = source.fork(shared)
        self.running.append(self.waiting.popleft())
        return True


def _in_whole_tiles(planned: list[tuple[Request[Cache], int]]) -> list[tuple[Request[Cache], int]]:
    """In a busy step, put off the few inserted tokens that would start another tile of rows."""
    excess = sum(count for _, count in planned) % ROWS
    if len(planned) < BUSY or excess > sum(count - 1 for _, count in planned):
        return planned
    for place, (request, count) in enumerate(planned):
        deferred = min(excess, count - 1)
        planned[place], excess = (request, count - deferred), excess - deferred
    return planned
