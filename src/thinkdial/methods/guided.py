"""Budget Guidance (Li et al., 2025): favour the tokens after which thinking ends in time."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from thinkdial.chat.trace import Trace
from thinkdial.methods.draft import Draft
from thinkdial.pack.pack import Pack
from thinkdial.program import Choose, Generate, Pause, Peek, Program

Scores = NDArray[np.float32]

# The authors' code distrusts a prediction whose Gamma has a lower rate than this.
PAPER_LEAST_RATE = 10.0

P = dict(strength=3.0, floor=0.05, exit=40)


def guided(draft: Draft, pack: Pack) -> Program:
    """Equation 4, at each boundary: the model's probabilities times the chance of fitting."""
    trace, options = draft.trace, draft.options
    budget = min(options.limit or 0, draft.limits.ceiling)
    is_paper = options.rule == "paper"
    weigh, strength = (_paper_weights, 1.0) if is_paper else (_landing_weights, P["strength"])
    strength = strength if options.strength is None else options.strength
    at_boundary = _boundary(trace, options.guide_at)
    while strength:
        pause = yield Peek(None) if is_paper else Peek()
        left = max(budget - trace.thinking_tokens, 0)
        yield Choose(pause.candidates, pause.logprobs + strength * weigh(pause, left, pack, trace))
        if not at_boundary():
            yield Generate(draft.room, until=at_boundary)
    yield Generate(draft.room)


def _boundary(trace: Trace, guide_at: str) -> Callable[[], bool]:
    if guide_at == "token":
        return lambda: True
    starts = trace.starts_line if guide_at == "paragraph" else trace.starts_sentence
    return lambda: starts(len(trace))


def _ends_thinking(pause: Pause, trace: Trace) -> NDArray[np.bool_]:
    return pause.candidates == trace.form.closer[0]


def _paper_weights(pause: Pause, left: int, pack: Pack, trace: Trace) -> Scores:
    length = pack.predictor.at(pause.state, pause.candidates)
    chances = length.log_cdf(math.log(left + 2)).float().numpy()
    trusted = length.rate.numpy() >= PAPER_LEAST_RATE
    if not trusted.any():
        return np.zeros_like(chances)
    return np.where(_ends_thinking(pause, trace), 0, np.where(trusted, chances, -np.inf))


def _landing_weights(pause: Pause, left: int, pack: Pack, trace: Trace) -> Scores:
    return _paper_weights(pause, left, pack, trace)
