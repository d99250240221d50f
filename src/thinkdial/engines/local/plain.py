"""Runs any architecture, one request at a time, on transformers' own cache."""

from functools import cached_property
from typing import Any

import torch
from transformers import DynamicLayer

from thinkdial.checkpoint import Checkpoint
from thinkdial.engines.contract import Engine
from thinkdial.engines.local.loading import choose_device, read_model
from thinkdial.engines.local.logits import Logits
from thinkdial.engines.local.request import Outlook, Request
from thinkdial.engines.local.runner import Output
from thinkdial.engines.local.steering import steer_by_bias
from thinkdial.errors import OptionError
from thinkdial.options import LoadOptions
from thinkdial.program import Job

# Taking turns gains no speed, and each request's cache is unbounded, so few run at once.
MOST_AT_ONCE = 4


class OwnCache:
    def __init__(self) -> None:
        self.cache: Any = None
        self.length = 0

    def __len__(self) -> int:
        return self.length

    def truncate(self, length: int) -> None:
        """A recurrent state or a window cannot go back, so the context is then read again."""
        if length >= self.length:
            return
        layers = getattr(self.cache, "layers", [None])
        if length and all(type(layer) is DynamicLayer for layer in layers):
            self.cache.crop(length - self.length)
            self.length = length
        else:
            self.cache, self.length = None, 0


class PlainEngine(Engine[Request[OwnCache]]):
    def __init__(self, model: Any, batch_size: int) -> None:
        super().__init__()
        self._model, self._batch_size = model, batch_size

    def _open(self, job: Job) -> Request[OwnCache]:
        return Request(job, OwnCache(), steer_by_bias)

    def _close(self, request: Request[OwnCache]) -> None:
        request.cache.truncate(0)

    def step(self) -> None:
        with self.lock:
            for request in list(self._requests.values())[: self._batch_size]:
                self._resume(request, self._catch_up(request))

    @torch.no_grad()
    def _catch_up(self, request: Request[OwnCache]) -> Outlook:
        """Only as `generate` does: some layers mistake a later run of tokens for a new prompt."""
        own = request.cache
        unread = torch.tensor([request.context(len(own), len(request))], device=self._model.device)
        for tokens in unread.split(1 if len(own) else unread.shape[1], dim=1):
            out = self._model(tokens, cache=own.cache, use_cache=True, logits_to_keep=1)
            own.cache, own.length = out.cache, own.length + tokens.shape[1]
        return Outlook(Output(Logits(out.logits[:, -1]), [torch.empty(1, 0)]), 0, 0)


class PlainPlan:
    name = "the plain engine"
    has_states, has_penalties = False, True

    def __init__(self, checkpoint: Checkpoint, options: LoadOptions, model: Any = None) -> None:
        if options.precision == "int8":
            raise OptionError(f"precision: int8 does not run {checkpoint.config.model_type} models")
        self._checkpoint, self._model = checkpoint, model
        self.batch_size = min(options.batch_size, MOST_AT_ONCE)
        self.context = self.capacity = checkpoint.context
        self.device = choose_device(options.device)
        self.precision: str = options.precision

    @cached_property
    def engine(self) -> PlainEngine:
        model = self._model or read_model(self._checkpoint, self.precision, self.device)
        return PlainEngine(model, self.batch_size)
