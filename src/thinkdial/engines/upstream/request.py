"""The instructions that need the model, on a server that samples for itself and runs ahead.

Whatever it wrote stands for as long as the program would have written the same. Otherwise its
stream is dropped, and a new one starts from the program's tokens.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NoReturn

import numpy as np

from thinkdial.engines.interpreter import Interpreter, Steps
from thinkdial.engines.upstream.dialect import Ask, Step
from thinkdial.engines.upstream.stream import Stream
from thinkdial.errors import UpstreamError
from thinkdial.program import Choose, Generate, Job, Pause, Probe, Probed, Steer
from thinkdial.sampling import Sampling

# vLLM takes no more entries than this in a bias, and none larger than the second.
MOST_BIASED, STRONGEST = 1024, 100.0
LONGEST_STREAM = 4096


class UpstreamRequest(Interpreter):
    def __init__(
        self, job: Job, start: Callable[[Ask], Stream], context: int, vocabulary: int
    ) -> None:
        super().__init__(job)
        self._start, self._context, self._vocabulary = start, context, vocabulary
        self._bias = dict(job.sampling.penalties.bias) if job.sampling.penalties else {}
        self._main: Stream | None = None
        self.awaited: Stream | None = None
        self._pauses = False

    def close(self) -> None:
        for stream in filter(None, (self._main, self.awaited)):
            stream.close()
        self._main = None

    def _write(self, token: int) -> None:
        self.job.trace.append(token)
        if self._main and self._main.steps and self._main.steps[0].token == token:
            self._main.take()
        else:
            self.close()

    def _rewind(self, length: int) -> None:
        self.job.trace.rewind(length)
        self.close()

    def _ask(
        self, context: list[int], bias: Mapping[int, float], ahead: int | None, top: int = 0
    ) -> Ask:
        limit = max(min(self._context - len(context), LONGEST_STREAM), 1)
        pauses = self._pauses and self.job.trace.is_thinking
        return Ask(context, limit, self.job.sampling, bias, top, pauses, ahead)

    def _wait(self, stream: Stream) -> Steps[Step | None]:
        """The stream's next step, which stays in it; None if it has run dry."""
        self.awaited = stream
        while not stream.has_news:
            yield
        if stream.error:
            raise stream.error
        return stream.steps[0] if stream.steps else None

    def _look(
        self, bias: Mapping[int, float], ahead: int | None, wants_top: bool = False
    ) -> Steps[Step]:
        while True:
            if self._main and self._main.ask.bias == bias:
                step = yield from self._wait(self._main)
                was_asked = self._main.taken < self._main.ask.top
                if step and (step.top or was_asked or not wants_top):
                    return step
            self.close()
            context = self.job.prompt + self.job.trace.tokens
            self._main = self._start(self._ask(context, bias, ahead, int(wants_top)))

    def _peek(self, count: int | None) -> Steps[Pause]:
        self._pauses = True
        return self._pause((yield from self._look(self._bias, 1, wants_top=True)))

    def _pause(self, step: Step) -> Pause:
        top = step.top or {step.token: 0.0}
        logprobs = np.array([p + self._bias.get(token, 0) for token, p in top.items()], np.float32)
        if self._bias:
            logprobs -= np.logaddexp.reduce(logprobs)
        return Pause(np.array(list(top)), logprobs, _no_states)

    def _choose(self, choice: Choose) -> int:
        if not (self._main and self._main.steps):
            return super()._choose(choice)
        step = self._main.steps[0]
        drawn_from = self._pause(step)
        return self.job.sampling.redraw(
            step.token,
            (drawn_from.candidates, drawn_from.logprobs),
            (choice.candidates, choice.scores),
            len(self.job.trace),
        )

    def _generate(self, instruction: Generate) -> Steps[int]:
        steer = instruction.steer
        if steer and steer.within is not None:
            token = self._choose(_gated(steer, (yield from self._peek(None))))
        else:
            bias = self._steered(steer) if steer else self._bias
            token = (yield from self._look(bias, instruction.ahead)).token
        if token in instruction.banned or instruction.restrict:
            allowed = np.zeros(self._vocabulary, np.float32)
            allowed[list(instruction.banned)] = -np.inf
            if instruction.restrict:
                instruction.restrict(allowed)
            if allowed[token]:
                return (yield from self._draw_among(allowed == 0))
        return token

    def _steered(self, steer: Steer) -> dict[int, float]:
        lifts = np.clip(steer.strength * steer.lifts, -STRONGEST, STRONGEST)
        return dict(zip(steer.tokens.tolist(), lifts.tolist(), strict=True)) | self._bias

    def _draw_among(self, is_allowed: np.ndarray) -> Steps[int]:
        """Where the rule is too long to send, the commonest allowed tokens stand for all."""
        allowed, banned = np.flatnonzero(is_allowed).tolist(), np.flatnonzero(~is_allowed).tolist()
        if len(allowed) == 1:
            return int(allowed[0])
        if len(banned) < min(len(allowed), MOST_BIASED - len(self._bias)):
            bias = self._bias | dict.fromkeys(banned, -STRONGEST)
        else:
            bias = dict.fromkeys(allowed[:MOST_BIASED], STRONGEST)
        self.close()
        ask = replace(self._ask(self.job.prompt + self.job.trace.tokens, bias, 1), limit=1)
        step = yield from self._wait(self._start(ask))
        if not (step and is_allowed[step.token]):
            raise UpstreamError("the upstream ignores logit_bias")
        return step.token

    def _probe(self, probe: Probe) -> Steps[Probed]:
        trace, probed, stream = self.job.trace, Probed([], []), None
        context = [*self.job.prompt, *trace.tokens[: len(trace) - probe.back], *probe.tokens]
        while (left := probe.limit - len(probed.tokens)) and not probe.until(probed.tokens):
            if not (stream and (yield from self._wait(stream))):
                stream = self._start(
                    Ask(context + probed.tokens, left, Sampling(), self._bias, left)
                )
                continue
            token, top = stream.take()
            if token in trace.form.end_ids:
                break
            probed.tokens.append(token)
            probed.logprobs.append((top or {}).get(token, 0.0))
        if stream:
            stream.close()
        return probed


def _gated(steer: Steer, pause: Pause) -> Choose:
    """The gate keeps only likely tokens, so the bias can be added here, to the rivals alone."""
    lifts = dict(zip(steer.tokens.tolist(), steer.lifts.tolist(), strict=True))
    lifted = np.array([lifts.get(token, 0) for token in pause.candidates.tolist()], np.float32)
    is_near = pause.logprobs >= pause.logprobs.max() - (steer.within or 0)
    return Choose(
        pause.candidates, np.where(is_near, pause.logprobs + steer.strength * lifted, -np.inf)
    )


def _no_states(_: object) -> NoReturn:
    raise UpstreamError("an upstream shows no hidden states")
