"""What the driver needs from an engine, and what an engine says it can offer."""

import threading
from abc import ABC, abstractmethod
from typing import Any, Protocol

import torch

from thinkdial.engines.interpreter import Interpreter
from thinkdial.program import Job


class Engine[Running: Interpreter](ABC):
    """Jobs join and leave between steps. Any thread may step the engine, and all jobs advance."""

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self._requests: dict[Job, Running] = {}

    @property
    def fullness(self) -> float:
        """The share of the cache that is in use, as far as the engine knows."""
        return 0.0

    def submit(self, job: Job) -> None:
        with self.lock:
            self._requests[job] = request = self._open(job)
            self._start(request)

    def release(self, job: Job) -> None:
        """End a job, finished or not, and free what it holds."""
        with self.lock:
            if (request := self._requests.pop(job, None)) is not None:
                self._close(request)
                job.done = True

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def _open(self, job: Job) -> Running: ...

    @abstractmethod
    def _close(self, request: Running) -> None: ...

    def _start(self, request: Running) -> None:
        self._resume(request)

    def _resume(self, request: Running, news: Any = None) -> None:
        if not request.resume(news):
            self.release(request.job)


class Plan(Protocol):
    """Everything that can be settled, or refused, before any weights are fetched."""

    name: str
    """As it reads in a message."""
    has_states: bool
    """Whether programs can read the model's hidden states, and steer them."""
    has_penalties: bool
    batch_size: int
    context: int
    precision: str
    device: torch.device

    @property
    def capacity(self) -> int:
        """The most tokens of cache that one request can hold."""

    @property
    def engine(self) -> Engine[Any]: ...
