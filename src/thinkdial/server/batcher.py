"""The one thread that steps the engine, for all requests."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from thinkdial.driver import Driver
from thinkdial.engines.workers import dismiss_workers
from thinkdial.methods.draft import Draft
from thinkdial.program import Job
from thinkdial.reply import Chunk
from thinkdial.server.faults import RefusalError

Event = tuple[int, list[Chunk]] | Exception


@dataclass(eq=False)
class Order:
    """One request's replies. Its events are each reply's chunks, the last of them `done`."""

    replies: Sequence[tuple[Draft, Job]]
    is_streamed: bool
    events: asyncio.Queue[Event] = field(default_factory=asyncio.Queue)
    is_cancelled: bool = False


class Batcher:
    def __init__(self, driver: Driver, capacity: int, on_step: Callable[[], object]) -> None:
        self._engine, self._capacity, self._on_step = driver.plan.engine, capacity, on_step
        self._arrived: list[Order] = []
        self._live: dict[Job, tuple[Order, int]] = {}
        self._change, self._is_stopping = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self.held = 0
        """Replies that are running or waiting."""

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        dismiss_workers()
        self._thread.start()

    def stop(self) -> None:
        with self._change:
            self._is_stopping = True
            self._change.notify()
        self._thread.join()

    def check_room(self, count: int) -> None:
        if count > self._capacity:
            raise RefusalError(400, f"n is {count}, and this server holds {self._capacity} replies")
        if self.held + count > self._capacity:
            raise RefusalError(429, "the queue is full; try again shortly", "queue_full")

    def submit(self, order: Order) -> None:
        with self._change:
            self.check_room(len(order.replies))
            self.held += len(order.replies)
            self._arrived.append(order)
            self._change.notify()

    def _run(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._arrived or self._live or self._is_stopping)
                if self._is_stopping:
                    return
                arrived, self._arrived = self._arrived, []
            self._live |= {j: (o, n) for o in arrived for n, (_, j) in enumerate(o.replies)}
            try:
                events = self._step(arrived)
            except Exception as error:  # The engine itself failed, so every reply in it has.
                events = [(order, error) for order, _ in self._live.values()]
                for job in list(self._live):
                    self._drop(job)
            if events:
                self._loop.call_soon_threadsafe(_deliver, events)

    def _step(self, arrived: list[Order]) -> list[tuple[Order, Event]]:
        events: list[tuple[Order, Event]] = []
        with self._engine.lock:
            for _, job in (reply for order in arrived for reply in order.replies):
                self._engine.submit(job)
            for job in [job for job, (order, _) in self._live.items() if order.is_cancelled]:
                self._drop(job)
            self._engine.step()
            self._on_step()
            for job, (order, index) in list(self._live.items()):
                draft = order.replies[index][0]
                if job.done:
                    events.append((order, job.error or (index, draft.last_chunks())))
                    self._drop(job)
                elif order.is_streamed and (chunks := draft.take_chunks()):
                    events.append((order, (index, chunks)))
        return events

    def _drop(self, job: Job) -> None:
        self._engine.release(job)
        del self._live[job]
        with self._change:
            self.held -= 1


def _deliver(events: list[tuple[Order, Event]]) -> None:
    for order, event in events:
        order.events.put_nowait(event)
