"""The local engine's loop: schedule, run, update."""

import itertools
from collections.abc import Sequence
from threading import get_ident

from thinkdial.engines.contract import Engine
from thinkdial.engines.local.batch import Batch, Segment
from thinkdial.engines.local.pages import PAGE, Cache, PagePool
from thinkdial.engines.local.request import Outlook, Request
from thinkdial.engines.local.runner import Output, Runner
from thinkdial.engines.local.scheduler import Scheduler
from thinkdial.engines.local.steering import Steerer
from thinkdial.engines.workers import dismiss_workers
from thinkdial.errors import NotEnoughMemoryError
from thinkdial.program import Job

PREFILL_TOKENS = {"cpu": 256, "mps": 512, "cuda": 2048}


class LocalEngine(Engine[Request[Cache]]):
    def __init__(self, runner: Runner, pages: int, batch_size: int) -> None:
        super().__init__()
        self.runner = runner
        self.pool = PagePool(pages, runner.storage.prepare)
        self.scheduler = Scheduler(self.pool, batch_size, PREFILL_TOKENS[runner.device.type])
        self._steerer = Steerer(runner.model)

    @property
    def fullness(self) -> float:
        return 1 - self.pool.free / self.pool.size

    def _open(self, job: Job) -> Request[Cache]:
        request = Request(job, Cache(self.pool), self._steerer.apply)
        self.scheduler.waiting.append(request)
        return request

    def _close(self, request: Request[Cache]) -> None:
        self.scheduler.remove(request)

    def step(self) -> None:
        with self.lock:
            planned = self.scheduler.schedule()
            if not planned:
                return
            guesses = self._guesses(planned)
            segments = [
                Segment(r.context(len(r.cache), len(r.cache) + n) + g, len(r.cache), r.cache.pages)
                for (r, n), g in zip(planned, guesses, strict=True)
            ]
            batch = Batch(segments)
            wanted = [
                range(end - len(guess) - (len(r.cache) + n == len(r)), end)
                for (r, n), guess, end in zip(planned, guesses, batch.ends, strict=True)
            ]
            output = self.runner.run(batch, [row for rows in wanted for row in rows])

            places = itertools.count()
            for (request, count), segment, rows in zip(planned, segments, wanted, strict=True):
                request.cache.tokens += segment.tokens[:count]
                self._show_observer(request, segment, output, rows.stop)
                outlooks = [Outlook(output, row, next(places)) for row in rows]
                self._advance(request, outlooks, segment.tokens[count:])
            if any(request.caller != get_ident() for request, _ in planned):
                dismiss_workers()

    def _guesses(self, planned: list[tuple[Request[Cache], int]]) -> list[list[int]]:
        """For the rows that a small step gets for nothing."""
        share = (self.runner.free_rows - sum(count for _, count in planned)) // len(planned)
        return [
            # A cache gives back the pages past its end, so a guess stays on the last one.
            r.guess(min(share, -len(r) % PAGE))
            if share > 0 and len(r.cache) + count == len(r) and not r.job.observer
            else []
            for r, count in planned
        ]

    def _advance(
        self, request: Request[Cache], outlooks: list[Outlook], guess: Sequence[int]
    ) -> None:
        """The program goes on for as long as it writes the guessed tokens and nothing else."""
        cache = request.cache
        for outlook, token in itertools.zip_longest(outlooks, guess):
            length = len(cache)
            self._resume(request, outlook)
            if len(cache) != length or request.context(length, length + 2) != [token]:
                return
            cache.tokens.append(token)

    def _show_observer(
        self, request: Request[Cache], segment: Segment, output: Output, end: int
    ) -> None:
        if request.job.observer is None:
            return
        last_of_prompt, stop = len(request.job.prompt) - 1, segment.start + len(segment.tokens)
        first, last = max(segment.start, last_of_prompt), min(stop, request.trunk)
        if first < last:
            states = output.states(end - stop + first, end - stop + last)
            request.job.observer(first - last_of_prompt, states)

    def _resume(self, request: Request[Cache], news: Outlook | None = None) -> None:
        super()._resume(request, news)
        if not request.job.done and len(request) > (capacity := self.pool.size * PAGE):
            request.job.error = NotEnoughMemoryError(f"the cache holds only {capacity:,} tokens")
            self.release(request.job)
