"""Who holds which page of the attention cache. No tensors here."""

import heapq
from array import array
from collections.abc import Callable, Sequence

PAGE = 64


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class PagePool:
    """Counts references. The lowest free page goes first, so unused memory stays untouched."""

    def __init__(self, size: int, prepare: Callable[[int, int | None], None]) -> None:
        self.size, self._prepare = size, prepare
        self._free = list(range(size))
        self._holders = [0] * size

    @property
    def free(self) -> int:
        return len(self._free)

    def take(self, copy_of: int | None = None) -> int:
        page = heapq.heappop(self._free)
        self._holders[page] = 1
        self._prepare(page, copy_of)
        return page

    def share(self, page: int) -> int:
        self._holders[page] += 1
        return page

    def is_shared(self, page: int) -> bool:
        return self._holders[page] > 1

    def release(self, page: int) -> None:
        self._holders[page] -= 1
        if not self._holders[page]:
            heapq.heappush(self._free, page)


class Cache:
    """One request's cached tokens. A fork shares its pages until either side writes to one."""

    def __init__(self, pool: PagePool) -> None:
        self._pool = pool
        self.tokens: list[int] = []
        # Every step copies these, which from a list would take longer as the reply grows.
        self.pages = array("q")

    def __len__(self) -> int:
        return len(self.tokens)

    def fork(self, length: int) -> Cache:
        fork = Cache(self._pool)
        fork.tokens = self.tokens[:length]
        fork.pages.extend(map(self._pool.share, self.pages[: pages_for(length)]))
        return fork

    def truncate(self, length: int) -> None:
        del self.tokens[length:]
        while len(self.pages) > pages_for(len(self)):
            self._pool.release(self.pages.pop())

    def reserve(self, count: int) -> bool:
        """Make room to write `count` more tokens, if the pool has it."""
        last = len(self) // PAGE
        must_copy = last < len(self.pages) and self._pool.is_shared(self.pages[last])
        missing = max(pages_for(len(self) + count) - len(self.pages), 0)
        if missing + must_copy > self._pool.free:
            return False
        if must_copy:
            shared, self.pages[last] = self.pages[last], self._pool.take(self.pages[last])
            self._pool.release(shared)
        self.pages.extend(self._pool.take() for _ in range(missing))
        return True


def common_prefix(a: Sequence[int], b: Sequence[int]) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((i for i, (x, y) in pairs if x != y), min(len(a), len(b)))
