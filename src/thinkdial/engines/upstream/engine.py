"""The upstream engine's loop: wait for tokens, then let their programs go on."""

from functools import partial
from itertools import islice

from thinkdial.engines.contract import Engine
from thinkdial.engines.upstream.dialect import Dialect
from thinkdial.engines.upstream.request import UpstreamRequest
from thinkdial.engines.upstream.stream import Stream
from thinkdial.program import Job

# A step with no news still ends, so that its caller can admit or cancel jobs.
LONGEST_STEP = 0.02


class UpstreamEngine(Engine[UpstreamRequest]):
    def __init__(self, dialect: Dialect, batch_size: int, context: int, vocabulary: int) -> None:
        super().__init__()
        self._stream = partial(Stream, dialect, news=self.lock)
        self._batch_size, self._context, self._vocabulary = batch_size, context, vocabulary

    def _open(self, job: Job) -> UpstreamRequest:
        return UpstreamRequest(job, self._stream, self._context, self._vocabulary)

    def _start(self, request: UpstreamRequest) -> None:
        """Not before it has a place in the batch, since its first instruction calls the server."""

    def _close(self, request: UpstreamRequest) -> None:
        request.close()

    def step(self) -> None:
        with self.lock:
            for request in self.lock.wait_for(self._ready, LONGEST_STEP):
                self._resume(request)

    def _ready(self) -> list[UpstreamRequest]:
        running = islice(self._requests.values(), self._batch_size)
        return [r for r in running if r.awaited is None or r.awaited.has_news]
