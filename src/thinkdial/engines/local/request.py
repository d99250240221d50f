"""The instructions that need the model, on an engine that has all of its logits."""

from collections.abc import Sized
from functools import partial
from threading import get_ident
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from thinkdial.engines.interpreter import Interpreter, Steps
from thinkdial.engines.local.guessing import Guesser
from thinkdial.engines.local.runner import Output
from thinkdial.engines.local.steering import Steering
from thinkdial.program import Generate, Job, Pause, Probe, Probed

# Nats under the best token. A threshold is far cheaper than a top-k of the whole vocabulary.
NEAR_BEST = 18.0


class Outlook(NamedTuple):
    """What the model makes of the context so far."""

    output: Output
    row: int
    """In the batch."""
    place: int
    """Among the rows that have logits."""

    @property
    def logits(self) -> NDArray[np.float32]:
        return self.output.logits.whole(self.place)


class Memory(Sized, Protocol):
    """The start of the context, as far as the model has read it."""

    def truncate(self, length: int) -> None: ...


class Request[Kept: Memory](Interpreter):
    """The context is the prompt, then the trace, then the branch of a running probe."""

    def __init__(self, job: Job, cache: Kept, steer: Steering) -> None:
        super().__init__(job)
        self.cache, self._steer = cache, steer
        self.caller = get_ident()
        """The thread that submitted the job, and so steps the engine too."""
        self._branch: list[int] = []
        self._left_out = 0
        self._outlook: Outlook | None = None
        self._guesser = Guesser()

    def __len__(self) -> int:
        return self.trunk + len(self._branch)

    @property
    def trunk(self) -> int:
        return len(self.job.prompt) + len(self.job.trace) - self._left_out

    def context(self, start: int, end: int) -> list[int]:
        tokens: list[int] = []
        parts = (self.job.prompt, 0), (self.job.trace.tokens, self._left_out), (self._branch, 0)
        for part, left_out in parts:
            size = len(part) - left_out
            tokens += part[max(start, 0) : min(max(end, 0), size)]
            start, end = start - size, end - size
        return tokens

    def guess(self, most: int) -> list[int]:
        return self._guesser.guess(self.context, len(self), most)

    def _write(self, token: int) -> None:
        self.job.trace.append(token)
        self._outlook = None

    def _rewind(self, length: int) -> None:
        self.job.trace.rewind(length)
        self.cache.truncate(len(self))
        self._outlook = None

    def _peek(self, count: int | None) -> Steps[Pause]:
        return self._pause((yield from self._look()), count)

    def _generate(self, instruction: Generate) -> Steps[int]:
        return self._sample((yield from self._look()), instruction)

    def _look(self) -> Steps[Outlook]:
        if self._outlook is None:
            self.cache.truncate(len(self) - 1)
            outlook: Outlook = yield
            if penalties := self.job.sampling.penalties:
                penalties.apply(outlook.logits, self.job.trace.counts)
            self._outlook = outlook
        return self._outlook

    def _sample(self, outlook: Outlook, instruction: Generate) -> int:
        sampling, position = self.job.sampling, len(self.job.trace)
        is_plain = not (instruction.restrict or instruction.steer)
        few = is_plain and outlook.output.logits.shortlist(outlook.place, sampling.reach)
        if few and instruction.banned.isdisjoint(few[0].tolist()):
            return sampling.draw(few[1], position, few[0])
        logits, tokens = outlook.logits, None
        if instruction.banned:
            logits[list(instruction.banned)] = -np.inf
        if instruction.restrict:
            instruction.restrict(logits)
        if instruction.steer:
            residual = outlook.output.residual(outlook.row)
            tokens, logits = self._steer(instruction.steer, logits, residual)
        return sampling.draw(logits, position, tokens)

    def _probe(self, probe: Probe) -> Steps[Probed]:
        probed = Probed([], [])
        self._branch, self._left_out = list(probe.tokens), probe.back
        self.cache.truncate(self.trunk)
        while len(probed.tokens) < probe.limit and not probe.until(probed.tokens):
            self._outlook = None
            logits = (yield from self._look()).logits
            if (token := int(logits.argmax())) in self.job.trace.form.end_ids:
                break
            self._branch.append(token)
            probed.tokens.append(token)
            probed.logprobs.append(float(logits[token] - _near_best(logits)[1]))
        self.cache.truncate(self.trunk)
        self._branch, self._left_out, self._outlook = [], 0, None
        return probed

    def _pause(self, outlook: Outlook, count: int | None) -> Pause:
        logits = outlook.logits
        near, log_total = _near_best(logits)
        if count is None:
            candidates = np.arange(len(logits))
        else:
            if len(near) > count:
                near = near[np.argpartition(logits[near], -count)[-count:]]
            closer = self.job.trace.form.closer[0]
            candidates = near if closer in near else np.append(near, closer)
        state = partial(outlook.output.state, outlook.row)
        return Pause(candidates, logits[candidates] - log_total, state)


def _near_best(logits: NDArray[np.float32]) -> tuple[NDArray[np.int64], np.float32]:
    """The tokens that hold nearly all of the probability, and the logarithm of their total."""
    best = logits.max()
    near = np.flatnonzero(logits > best - NEAR_BEST)
    return near, best + np.log(np.exp(logits[near] - best).sum())
